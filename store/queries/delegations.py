"""Work, read as delegations."""

from collections.abc import Sequence

import sqlalchemy as sa

from muster.model.cursors import Cursor
from muster.model.work.delegations import Delegation, shown_messages
from muster.model.work.lists import DelegationFilter
from muster.model.work.records import Work
from muster.store.queries.work import MESSAGES, RUNS, WORK, by_delegation
from muster.store.queries.workers import WORKERS
from muster.store.reader import Condition, Reader
from muster.store.tables.expressions import IndexOf, named

_c = WORK.c


async def views(snapshot: Reader, found: Sequence[Work], at: Cursor) -> list[Delegation]:
    """`snapshot` must be the one that `found` and `at` were read from."""
    later = {each for work in found for each in shown_messages(work) if each and each != work.message_id}
    messages = await snapshot.get_many(MESSAGES, later) if later else {}
    runs = await snapshot.get_many(RUNS, [work.run_id for work in found if work.run_id])
    return [Delegation.of(work, messages, runs.get(work.run_id or ""), at) for work in found]


async def page(
    reader: Reader, wanted: DelegationFilter, after: str, limit: int, *, descending: bool
) -> list[Work]:
    order = _c.delegation_id
    statement = WORK.select.where(*await _matching(reader, wanted)).limit(limit)
    if after:
        statement = statement.where(order < after if descending else order > after)
    return await reader.find(WORK, statement.order_by(order.desc() if descending else order))


async def count(reader: Reader, wanted: DelegationFilter) -> int:
    return await reader.count(WORK, await _matching(reader, wanted))


async def _matching(reader: Reader, wanted: DelegationFilter) -> list[Condition]:
    conditions: list[Condition] = [_c.delegation_id.is_not(None)]
    if wanted.worker_id is not None:
        conditions.append(_c.worker_id == wanted.worker_id)
    if wanted.parent_id is not None:
        parent = (await by_delegation(reader, [wanted.parent_id]))[wanted.parent_id]
        conditions.append(_c.parent_id == parent.id if parent else sa.false())
    if wanted.search:
        conditions.append(_mentions(wanted.search.casefold()))
    if wanted.states is not None:
        conditions.append(named(_c.delegation_state, wanted.states))
    return conditions


def _mentions(text: str) -> Condition:
    workers = sa.select(WORKERS.c.id).where(WORKERS.in_tenant, IndexOf(WORKERS.c.search_text, text) > 0)
    return sa.or_(
        IndexOf(sa.func.lower(_c.delegation_id), text) > 0,
        IndexOf(_c.search_text, text) > 0,
        _c.worker_id.in_(workers),
    )
