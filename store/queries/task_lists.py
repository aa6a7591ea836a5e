"""Pages and counts of tasks.

No planner can tell a rare label, state or hour from a common one. So the filter's indexes are asked for a few
ids, and then for more, until one of them runs out or fills the page.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from muster.model.work.lists import (
    Percentiles,
    QueueSummary,
    TaskFilter,
    TaskOrder,
    TaskSortKey,
    TaskStateCount,
)
from muster.model.work.records import TASK_PREFIX, Work
from muster.model.work.states import WorkState
from muster.store.queries.projections import Projection
from muster.store.queries.queues import QUEUES
from muster.store.queries.task_filters import Matching, matching
from muster.store.queries.task_ranges import EVERY_TASK, PageStart
from muster.store.queries.work import WORK
from muster.store.reader import TENANT, Condition, Reader, Statement, grouped
from muster.store.sql.lookups import PARENT, at_keys, first_of_each, index_range, unindexed

_QUICK_IDS = 4_000
"""The most ids that a page asks of one index outside a scan."""
_MOST_IDS = 100_000
"""With more to look up than this, one pass over the table is about as good."""
_GROWTH = 8

_c = WORK.c
_QUEUED_ONLY = TaskFilter(states=(WorkState.QUEUED,))
_IS_LATER_CHILD = (WORK.in_tenant, _c.parent_id == PARENT, _c.id > sa.bindparam("after"))
_CHILDREN_OF_EACH = WORK.select_everywhere.where(first_of_each(WORK.table, _IS_LATER_CHILD, _c.id)).order_by(
    _c.id
)


def queued_in_queue(
    limit: int | sa.ColumnElement[int], due_after: object = None, at_most: sa.ColumnElement[int] | None = None
) -> sa.Subquery:
    """For a statement on `task_queues`: a queue's queued tasks, the first due first."""
    index = (_c.tenant, _c.queue_id, _c.state, _c.due_at)
    prefix = (QUEUES.c.tenant, QUEUES.c.id, WorkState.QUEUED)
    return index_range(index, prefix, limit, beyond=due_after, at_most=at_most)


OLDEST_IN_QUEUE = sa.select(queued_in_queue(sa.literal_column("1")).c.due_at).scalar_subquery()


async def quick_page(
    reader: Reader,
    wanted: TaskFilter,
    order: TaskOrder,
    after: TaskSortKey | None,
    limit: int,
    columns: Projection[Work],
) -> list[Work] | None:
    """Reads a bounded number of rows. None if that was not enough: use `scanned_page`."""
    found, is_first, bounds = await matching(reader, wanted), after is None, _bounds(after, limit)

    async def read(rows: Sequence[Condition]) -> list[Work]:
        return await columns.find(reader, _page(columns.select, rows, order, is_first), **bounds)

    if wanted.ids is not None:
        return await read(_among(wanted.ids, found))
    if order is TaskOrder.QUEUE and wanted == _QUEUED_ONLY:  # `queued_work` holds these in order.
        return await read([WORK.in_tenant, *found.conditions])
    is_by_id = order is not TaskOrder.QUEUE
    start = PageStart(after[2] if after and is_by_id else None, order is TaskOrder.NEWEST)
    paths = found.paths if any(path.is_in_id_order for path in found.paths) else [*found.paths, EVERY_TASK]
    for size in _sizes(limit, max(limit, _QUICK_IDS)):
        for path in paths:
            ids = await path.ids(reader, start, size)
            is_all = len(ids) < size
            if is_all or (is_by_id and path.is_in_id_order):
                statement = _page_at_keys(columns, found, order, is_first)
                tasks = await columns.find(reader, statement, keys=ids, **bounds)
                if is_all or len(tasks) == limit:
                    return tasks
    return None


async def scanned_page(
    reader: Reader,
    wanted: TaskFilter,
    order: TaskOrder,
    after: TaskSortKey | None,
    limit: int,
    columns: Projection[Work],
) -> list[Work]:
    found, keys = await _narrowed(reader, wanted)
    statement = _page(columns.select, _rows(found, keys is not None), order, after is None)
    return await columns.find(reader, statement, keys=keys, **_bounds(after, limit))


async def still_matching(reader: Reader, wanted: TaskFilter, ids: Sequence[str]) -> list[Work]:
    """Oldest first."""
    rows = _among(ids, await matching(reader, wanted))
    statement = _page(WORK.select_everywhere, rows, TaskOrder.OLDEST, is_first=True)
    return await reader.find(WORK, statement, limit=len(ids))


async def children_of(reader: Reader, ids: list[str], after: str, limit: int) -> dict[str, list[Work]]:
    found = await reader.find(
        WORK, _CHILDREN_OF_EACH, parents=ids, after=max(after, TASK_PREFIX), limit=limit
    )
    return grouped(ids, found, lambda task: task.parent_id or "")


async def count(reader: Reader, wanted: TaskFilter) -> int:
    found, keys = await _narrowed(reader, wanted)
    total: int = await reader.scalar(_count(found, keys is not None), keys=keys)
    return total


async def states(reader: Reader, wanted: TaskFilter) -> tuple[TaskStateCount, ...]:
    found, keys = await _narrowed(reader, wanted)
    counts = {row[0]: row[1] for row in await reader.rows(_by_state(found, keys is not None), keys=keys)}
    return tuple(TaskStateCount(state, counts[state]) for state in WorkState if state in counts)


async def wait_seconds(reader: Reader, wanted: TaskFilter) -> Percentiles | None:
    return await _percentiles(reader, wanted, _c.waited_ms)


async def run_seconds(reader: Reader, wanted: TaskFilter) -> Percentiles | None:
    return await _percentiles(reader, wanted, _c.ran_ms, _c.ended_at.is_not(None))


async def queues(reader: Reader, limit: int | None, skip: int) -> list[QueueSummary]:
    return [QueueSummary(*row) for row in await reader.rows(_queues(limit, skip))]


def _page(select: Statement, rows: Sequence[Condition], order: TaskOrder, is_first: bool) -> Statement:
    """Its parameters are those of `_bounds`."""
    statement = select.where(*rows).limit(sa.bindparam("limit"))
    place = (_c.rank, _c.turn, _c.id)
    *after_rank, after_id = (sa.bindparam(f"after_{each.name}", type_=each.type) for each in place)
    if order is TaskOrder.QUEUE:
        statement, follows = statement.order_by(*place), sa.tuple_(*place) > sa.tuple_(*after_rank, after_id)
    elif order is TaskOrder.NEWEST:
        statement, follows = statement.order_by(_c.id.desc()), _c.id < after_id
    else:
        statement, follows = statement.order_by(_c.id), _c.id > after_id
    return statement if is_first else statement.where(follows)


# A live query asks the same again and again, and building a statement costs more than running it.
@lru_cache(maxsize=128)
def _page_at_keys(columns: Projection[Work], found: Matching, order: TaskOrder, is_first: bool) -> Statement:
    return _page(columns.select, _among(None, found), order, is_first)


@lru_cache(maxsize=128)
def _count(found: Matching, is_by_key: bool) -> Statement:
    return sa.select(sa.func.count()).select_from(WORK.table).where(*_rows(found, is_by_key))


@lru_cache(maxsize=128)
def _by_state(found: Matching, is_by_key: bool) -> Statement:
    return sa.select(_c.state, sa.func.count()).where(*_rows(found, is_by_key)).group_by(_c.state)


@lru_cache(maxsize=128)
def _queues(limit: int | None, skip: int) -> Statement:
    oldest = OLDEST_IN_QUEUE.label("oldest")
    statement = sa.select(QUEUES.c.id, QUEUES.c.selector, QUEUES.c.pool_name, QUEUES.c.queued, oldest)
    statement = statement.where(QUEUES.in_tenant, QUEUES.c.has_work == sa.true())
    return statement.order_by(oldest, QUEUES.c.id).limit(limit).offset(skip)


def _bounds(after: TaskSortKey | None, limit: int) -> dict[str, object]:
    return dict(zip(("after_rank", "after_turn", "after_id"), after or (), strict=False), limit=limit)


async def _percentiles(
    reader: Reader, wanted: TaskFilter, milliseconds: sa.ColumnElement[Any], *conditions: Condition
) -> Percentiles | None:
    """By nearest rank, over the tasks that have been taken."""
    found, keys = await _narrowed(reader, wanted)
    where = (*_rows(found, keys is not None), unindexed([_c.started_at.is_not(None), *conditions]))
    # Equal times are counted first, since a window costs far more for each row than a group does.
    tasks = sa.func.count()
    place, total = sa.func.sum(tasks).over(order_by=milliseconds), sa.func.sum(tasks).over()
    ranked = sa.select(milliseconds.label("value"), place.label("place"), total.label("total"))
    c = ranked.where(*where).group_by(milliseconds).subquery().c
    firsts = (
        sa.func.min(sa.case((c.place * 100 >= c.total * percent, c.value))) for percent in (50, 95, 100)
    )
    (values,) = await reader.rows(sa.select(*firsts), keys=keys)
    return None if values[0] is None else Percentiles(*(value / 1000 for value in values))


async def _narrowed(reader: Reader, wanted: TaskFilter) -> tuple[Matching, Sequence[str] | None]:
    """Also gives the ids of all the tasks that may match, if an index narrows them enough."""
    found = await matching(reader, wanted)
    if wanted.ids is not None:
        return found, wanted.ids
    # States alone are counted from their index, with no row read, so few are worth looking up.
    most = _QUICK_IDS if wanted == TaskFilter(states=wanted.states) else _MOST_IDS
    for size in _sizes(_QUICK_IDS // _GROWTH, most):
        for path in found.paths:
            if len(ids := await path.ids(reader, PageStart(), size)) < size:
                return found, ids
    return found, None


def _rows(found: Matching, is_by_key: bool) -> list[Condition]:
    """The conditions for all the tasks that match: among the parameter `keys`, or in the whole tenant."""
    return _among(None, found) if is_by_key else [WORK.in_tenant, *found.conditions]


def _among(ids: Sequence[str] | None, found: Matching) -> list[Condition]:
    return [at_keys(_c.id, TENANT, ids), unindexed([sa.true(), *found.conditions])]


def _sizes(first: int, last: int) -> Iterator[int]:
    while first < last:
        yield first
        first *= _GROWTH
    yield last
