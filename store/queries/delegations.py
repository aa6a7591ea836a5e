"""Work, read as delegations."""

from collections.abc import Sequence
from functools import lru_cache

import sqlalchemy as sa

from muster.model.cursors import Cursor
from muster.model.work.delegations import Delegation, shown_messages
from muster.model.work.lines import line_of
from muster.model.work.lists import DelegationFilter
from muster.model.work.records import Work
from muster.store import tables
from muster.store.queries.projections import Projection
from muster.store.queries.work import IS_TASK, MESSAGES, RUNS, WORK, by_delegation
from muster.store.queries.workers import WORKERS
from muster.store.reader import TENANT, Condition, Reader, Statement, grouped
from muster.store.sql.functions import IndexOf
from muster.store.sql.lookups import PARENT, first_of_each, named
from muster.store.tables.work import TENANT_OF_LINE

_c = WORK.c
_IN_LINE = (TENANT_OF_LINE == TENANT, _c.line == PARENT, ~IS_TASK)
_WAITING = WORK.select.where(first_of_each(tables.work, _IN_LINE, _c.rank, _c.turn, _c.id))


async def views(snapshot: Reader, found: Sequence[Work], at: Cursor) -> list[Delegation]:
    """`snapshot` must be the one that `found` and `at` were read from."""
    later = {each for work in found for each in shown_messages(work) if each and each != work.message_id}
    messages = await snapshot.get_many(MESSAGES, later)
    runs = await snapshot.get_many(RUNS, [work.run_id for work in found if work.run_id])
    return [Delegation.of(work, messages, runs.get(work.run_id or ""), at) for work in found]


async def page(
    reader: Reader,
    wanted: DelegationFilter,
    after: str,
    limit: int,
    columns: Projection[Work],
    *,
    descending: bool,
) -> list[Work]:
    statement = _page(columns, await _matching(reader, wanted), is_first=not after, descending=descending)
    return await columns.find(reader, statement, after=after, limit=limit)


@lru_cache(maxsize=128)
def _page(
    columns: Projection[Work], conditions: tuple[Condition, ...], *, is_first: bool, descending: bool
) -> Statement:
    order, after = _c.delegation_id, sa.bindparam("after", type_=_c.delegation_id.type)
    statement = columns.select.where(WORK.in_tenant, *conditions).limit(sa.bindparam("limit"))
    if not is_first:
        statement = statement.where(order < after if descending else order > after)
    return statement.order_by(order.desc() if descending else order)


async def waiting_for(reader: Reader, worker_ids: list[str], first: int) -> dict[str, list[Work]]:
    """The delegations that each worker could take, in the order in which it would."""
    found = await reader.find(WORK, _WAITING, parents=[line_of(each) for each in worker_ids], limit=first)
    found.sort(key=lambda work: (work.rank, work.turn, work.id))
    return grouped(worker_ids, found, lambda work: str(work.worker_id))


async def count(reader: Reader, wanted: DelegationFilter) -> int:
    return await reader.count(WORK, await _matching(reader, wanted))


async def _matching(reader: Reader, wanted: DelegationFilter) -> tuple[Condition, ...]:
    parent = (await by_delegation(reader, [wanted.parent_id]))[wanted.parent_id] if wanted.parent_id else None
    return _conditions(wanted, parent.id if parent else None)


@lru_cache(maxsize=128)
def _conditions(wanted: DelegationFilter, parent_work_id: str | None) -> tuple[Condition, ...]:
    conditions: list[Condition] = [_c.delegation_id.is_not(None)]
    if wanted.worker_id is not None:
        conditions.append(_c.worker_id == wanted.worker_id)
    if wanted.has_task is not None:
        conditions.append(IS_TASK if wanted.has_task else ~IS_TASK)
    if wanted.parent_id is not None:
        conditions.append(_c.parent_id == parent_work_id if parent_work_id else sa.false())
    if wanted.search:
        conditions.append(_mentions(wanted.search.casefold()))
    if wanted.states is not None:
        conditions.append(named(_c.delegation_state, wanted.states))
    return tuple(conditions)


def _mentions(text: str) -> Condition:
    workers = sa.select(WORKERS.c.id).where(WORKERS.in_tenant, IndexOf(WORKERS.c.search_text, text) > 0)
    return sa.or_(
        IndexOf(sa.func.lower(_c.delegation_id), text) > 0,
        IndexOf(_c.search_text, text) > 0,
        _c.worker_id.in_(workers),
    )
