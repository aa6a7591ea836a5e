"""Delegations, their messages and their runs."""

from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from muster.model.choosing import Offer
from muster.model.content import Content, text_content
from muster.model.cursors import Cursor
from muster.model.delegation_requests import DelegationFilter
from muster.model.delegations import (
    Delegation,
    Message,
    MessageState,
    Run,
    Summary,
    Update,
    summarised_messages,
)
from muster.store import tables
from muster.store.reader import Condition, Reader, Records, grouped, tenant_has
from muster.store.tables.columns import whole
from muster.store.tables.expressions import PARENT, IndexOf, first_of_each, named

DELEGATIONS: Records[Delegation] = Records(
    tables.delegations, Delegation, derived={"state": lambda delegation: delegation.state}
)
MESSAGES = Records(tables.messages, Message)
RUNS = Records(tables.runs, Run)
UPDATES = Records(tables.updates, Update)

_c = DELEGATIONS.c
# Spelt out, not bound, so that a prepared statement may use the partial index.
_IS_WAITING = _c.state == sa.literal_column("'STARTING'")
# A task's delegation has no `queued_since`, as it is taken only through its task.
_WAITS_FOR_PARENT = (DELEGATIONS.in_tenant, _c.worker_id == PARENT, _IS_WAITING, _c.queued_since >= 0)
_FRONTS = sa.select(_c.worker_id, _c.queued_since, _c.id, _c.pool_name).where(
    first_of_each(tables.delegations, _WAITS_FOR_PARENT, _c.queued_since)
)
_OLDEST_RUN = (RUNS.c.began_at, RUNS.c.id)
_IS_LATER_RUN = sa.tuple_(*_OLDEST_RUN) > sa.tuple_(
    sa.bindparam("began_after", type_=RUNS.c.began_at.type), sa.bindparam("after", type_=sa.Text)
)
_RUNS_OF_EACH = RUNS.select_everywhere.where(
    first_of_each(tables.runs, (RUNS.in_tenant, RUNS.c.delegation_id == PARENT, _IS_LATER_RUN), *_OLDEST_RUN)
).order_by(*_OLDEST_RUN)
_OVERDUE = _c.ended_at.is_(None) & (_c.expires_at <= sa.bindparam("now")) & ~_c.stop_requested
_IS_LATER_OF_PARENT = (
    MESSAGES.in_tenant,
    MESSAGES.c.delegation_id == PARENT,
    MESSAGES.c.sequence > sa.bindparam("after"),
)
_MESSAGES_OF_EACH = MESSAGES.select_everywhere.where(
    first_of_each(tables.messages, _IS_LATER_OF_PARENT, MESSAGES.c.sequence)
).order_by(MESSAGES.c.sequence)
_QUEUED_AFTER = (
    MESSAGES.select.where(
        MESSAGES.c.delegation_id == sa.bindparam("of_delegation"),
        MESSAGES.c.sequence > sa.bindparam("after"),
        named(MESSAGES.c.state, [MessageState.QUEUED]),
    )
    .order_by(MESSAGES.c.sequence)
    .limit(sa.bindparam("limit"))
)

HAS_OVERDUE = tenant_has(tables.delegations, _OVERDUE)
OVERDUE = DELEGATIONS.select_ids.where(_OVERDUE)


def matching(wanted: DelegationFilter) -> list[Condition]:
    equalities = ((_c.worker_id, wanted.worker_id), (_c.parent_id, wanted.parent_id))
    conditions = [column == value for column, value in equalities if value is not None]
    if wanted.search:
        # Both sides are folded by the database, as the two databases fold different letters.
        part = sa.func.lower(sa.literal(wanted.search, sa.Text))
        conditions.append(sa.or_(*(IndexOf(sa.func.lower(each), part) > 0 for each in (_c.id, _c.worker_id))))
    return conditions if wanted.states is None else [*conditions, named(_c.state, wanted.states)]


async def summarise(snapshot: Reader, delegations: Sequence[Delegation], at: Cursor) -> list[Summary]:
    """`snapshot` must be the one that `delegations` and `at` were read from."""
    message_ids = {
        message_id for each in delegations for message_id in summarised_messages(each) if message_id
    }
    messages = await snapshot.get_many(MESSAGES, message_ids)
    runs = await snapshot.get_many(RUNS, [each.run_id for each in delegations if each.run_id])
    return [Summary.of(each, messages, runs, at) for each in delegations]


async def fronts(reader: Reader, worker_ids: list[str], limit: int) -> dict[str, list[Offer]]:
    """The longest waiting of each worker, in no order."""
    found: dict[str, list[Offer]] = {worker_id: [] for worker_id in worker_ids}
    for worker_id, arrival, delegation_id, pool in await reader.rows(
        _FRONTS, parents=worker_ids, limit=limit
    ):
        found[worker_id].append(Offer(0, arrival, delegation_id, pool, is_task=False))
    return found


async def runs_of(
    reader: Reader, ids: list[str], first: int, began_after: datetime, after: str
) -> dict[str, list[Run]]:
    found = await reader.find(
        RUNS, _RUNS_OF_EACH, parents=ids, limit=first, began_after=began_after, after=after
    )
    return grouped(ids, found, lambda run: run.delegation_id)


async def whole_result(reader: Reader, run: Run) -> Content | None:
    if run.result is None or run.result.text is not None:
        return run.result
    statement = sa.select(whole(RUNS.c.result)).where(RUNS.in_tenant, RUNS.c.id == run.id)
    return text_content(await reader.scalar(statement))


async def newest_first(
    reader: Reader, conditions: Sequence[Condition], before: str, limit: int
) -> list[Delegation]:
    statement = DELEGATIONS.select.where(*conditions).order_by(_c.id.desc()).limit(limit)
    return await reader.find(DELEGATIONS, statement.where(_c.id < before) if before else statement)


async def queued_after(reader: Reader, message: Message, limit: int) -> list[Message]:
    """The next in the same inbox."""
    return await reader.find(
        MESSAGES, _QUEUED_AFTER, of_delegation=message.delegation_id, after=message.sequence, limit=limit
    )


async def messages_of(reader: Reader, ids: list[str], after: int, first: int) -> dict[str, list[Message]]:
    found = await reader.find(MESSAGES, _MESSAGES_OF_EACH, parents=ids, after=after, limit=first)
    return grouped(ids, found, lambda message: message.delegation_id)
