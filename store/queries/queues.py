"""The queues of tasks, and the work at the front of each line."""

from collections.abc import Collection

import sqlalchemy as sa

from muster.model.expiry import EVER
from muster.model.work.queues import NO_OFFER, BacklogSize, Bound, Offer, TaskQueue
from muster.store import tables
from muster.store.queries.work import IS_PAST_DEADLINE, IS_TASK, WORK
from muster.store.reader import TENANT, Reader, Records
from muster.store.tables.expressions import PARENT, first_of_each
from muster.store.tables.work import TENANT_OF_LINE
from muster.store.transaction import Transaction, read_of

QUEUES: Records[TaskQueue] = Records(
    tables.task_queues, TaskQueue, derived={"has_work": lambda queue: queue.queued > 0}
)
BACKLOG_SIZES = Records(tables.backlog_sizes, BacklogSize)

_c = WORK.c
_IN_LINE = (TENANT_OF_LINE == TENANT, _c.line == PARENT, ~(IS_TASK & IS_PAST_DEADLINE))
_FRONTS = sa.select(_c.line, _c.rank, _c.turn, _c.id, _c.pool_name).where(
    first_of_each(tables.work, _IN_LINE, _c.rank, _c.turn, _c.id)
)
_WORK_AT_FRONTS = WORK.select_everywhere.where(first_of_each(tables.work, _IN_LINE, _c.rank, _c.turn, _c.id))


def read_work_at_fronts(tx: Transaction, lines: Collection[str], limit: int) -> None:
    """Along with the next query."""
    tx.read_ahead(read_of(WORK, _WORK_AT_FRONTS, parents=list(lines), limit=limit, now=tx.now))


async def fronts(tx: Transaction, lines: list[str], limit: int) -> dict[str, list[Offer]]:
    """The best `limit` of each line, in no order. Tasks whose deadline has passed are left out."""
    found: dict[str, list[Offer]] = {line: [] for line in lines}
    for line, *offer in await tx.rows(_FRONTS, parents=lines, limit=limit, now=tx.now):
        found[line].append(Offer(*offer))
    return found


async def bounds(reader: Reader, lines: list[str]) -> dict[str, Bound]:
    """The place of each line's best task. Overdue tasks count, since a clock that was ahead may go back."""
    rows = await reader.rows(_FRONTS, parents=lines, limit=1, now=EVER)
    return dict.fromkeys(lines, NO_OFFER) | {line: (rank, turn) for line, rank, turn, *_ in rows}
