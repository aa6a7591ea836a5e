"""The queues of tasks: the work at their fronts, their lanes, and the anchors by which workers find them."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from muster.model.durations import EPOCH
from muster.model.work.queues import NO_OFFER, BacklogSize, Bound, Offer, TaskQueue
from muster.store import tables
from muster.store.database.statements import Row
from muster.store.queries.work import IS_PAST_DEADLINE, IS_TASK, WORK
from muster.store.reader import TENANT, Reader, Records
from muster.store.tables.expressions import PARENT, first_of_each_by_one_plan, hidden
from muster.store.tables.work import TENANT_OF_LINE
from muster.store.transaction import Read, Transaction, read_of

QUEUES: Records[TaskQueue] = Records(
    tables.task_queues, TaskQueue, derived={"has_work": lambda queue: queue.queued > 0}
)
BACKLOG_SIZES = Records(tables.backlog_sizes, BacklogSize)

_c = WORK.c
_IN_LINE = (hidden(TENANT) == TENANT_OF_LINE, _c.line == PARENT, ~(IS_TASK & IS_PAST_DEADLINE))
_AT_FRONTS = first_of_each_by_one_plan(tables.work, _IN_LINE, _c.rank, _c.turn, _c.id)
_FRONTS = sa.select(_c.line, _c.rank, _c.turn, _c.id, _c.pool_name).where(_AT_FRONTS)
_FRONTS_WITH_DEADLINES = _FRONTS.add_columns(_c.deadline)
_WORK_AT_FRONTS = WORK.select_everywhere.where(_AT_FRONTS)

Fronts = dict[str, list[Offer]]
"""The best offers of each line, in no order. Tasks whose deadline has passed are left out."""


def read_of_work_at_fronts(lines: Collection[str], limit: int, now: datetime) -> Read:
    return read_of(WORK, _WORK_AT_FRONTS, parents=list(lines), limit=limit, now=now)


async def fronts(tx: Transaction, lines: list[str], limit: int) -> Fronts:
    return _by_line(lines, await tx.rows(_FRONTS, parents=lines, limit=limit, now=tx.now))


def read_of_fronts(
    lines: Collection[str], limit: int, now: datetime, keep: Callable[[Transaction, Fronts], None]
) -> Read:
    """Like `fronts`, for a transaction whose time is not known yet. Nothing is kept if that time matters."""

    def keep_if_current(tx: Transaction, rows: Sequence[Row]) -> None:
        if now <= tx.now and all(tx.now < row[-1] for row in rows):
            keep(tx, _by_line(lines, rows))

    return Read(_FRONTS_WITH_DEADLINES, {"parents": list(lines), "limit": limit, "now": now}, keep_if_current)


def _by_line(lines: Collection[str], rows: Sequence[Row]) -> Fronts:
    found: Fronts = {line: [] for line in lines}
    for line, rank, turn, work_id, pool_name, *_ in rows:
        found[line].append(Offer(rank, turn, work_id, pool_name))
    return found


async def bounds(reader: Reader, lines: list[str]) -> dict[str, Bound]:
    """The bound of each line. Overdue tasks count, since a clock that was ahead may go back."""
    rows = await reader.rows(_FRONTS, parents=lines, limit=1, now=EPOCH)
    return dict.fromkeys(lines, NO_OFFER) | {line: (rank, turn) for line, rank, turn, *_ in rows}
