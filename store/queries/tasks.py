"""Tasks and their queues, as writers need them."""

from operator import attrgetter

import sqlalchemy as sa

from muster.model.choosing import Offer
from muster.model.expiry import EVER
from muster.model.task_lists import rank_of
from muster.model.tasks import NO_OFFER, BacklogSize, Bound, Task, TaskQueue
from muster.store import tables
from muster.store.reader import TENANT, Reader, Records, tenant_has
from muster.store.tables.backlog import TENANT_OF_LINE
from muster.store.tables.columns import whole
from muster.store.tables.expressions import PARENT, first_of_each, has_one_of_keys
from muster.store.transaction import Transaction

TASKS: Records[Task] = Records(
    tables.tasks,
    Task,
    derived={
        **{name: attrgetter(name) for name in ("queue_id", "line", "wake_at", "waited_ms")},
        "rank": lambda task: rank_of(task)[0],
        "turn": lambda task: rank_of(task)[1],
        # Case-folded text holds no capital, so no search can match across the two.
        "search_text": lambda task: f"{task.id.casefold()}X{(task.title or '').casefold()}",
    },
)
QUEUES: Records[TaskQueue] = Records(
    tables.task_queues, TaskQueue, derived={"has_work": lambda queue: queue.queued > 0}
)
BACKLOG_SIZES = Records(tables.backlog_sizes, BacklogSize)

_c = TASKS.c
_IS_DUE = _c.wake_at <= sa.bindparam("now")
# A subquery hides the time from the planner. By old statistics every task is overdue, so a sort looks free.
_IS_OVERDUE = _c.deadline <= sa.select(sa.bindparam("now", type_=_c.deadline.type)).scalar_subquery()
_IN_LINE = (TENANT_OF_LINE == TENANT, _c.line == PARENT)
_FRONTS = sa.select(_c.line, _c.rank, _c.turn, _c.id, _c.pool_name).where(
    first_of_each(tables.tasks, (*_IN_LINE, ~_IS_OVERDUE), _c.rank, _c.turn, _c.id)
)
_BODIES = sa.select(_c.id, whole(_c.body)).where(has_one_of_keys(_c.id, TENANT, "keys"))

HAS_DUE_TASKS = tenant_has(tables.tasks, _IS_DUE)
DUE_BEFORE_THE_DEADLINE = TASKS.select_ids.where(_IS_DUE, ~_IS_OVERDUE).order_by(_c.wake_at)
OVERDUE = TASKS.select_ids.where(_IS_DUE, _IS_OVERDUE).order_by(_c.wake_at)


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


async def bodies(reader: Reader, task_ids: list[str]) -> dict[str, str]:
    return {row[0]: row[1] for row in await reader.rows(_BODIES, keys=task_ids)}
