"""Pages and counts of tasks."""

from collections.abc import Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from muster.model.labels import Label, LabelMatch
from muster.model.selectors import anchors_of
from muster.model.task_lists import Percentiles, QueueSummary, TaskOrder, TaskPlace, TaskStateCount
from muster.model.task_requests import TaskFilter
from muster.model.tasks import Task, TaskState
from muster.store.queries.tasks import QUEUES, TASKS, queues_at
from muster.store.queries.workers import WORKERS
from muster.store.reader import Condition, Reader
from muster.store.tables.expressions import IndexOf, among, named

_c = TASKS.c
_IS_QUEUED = named(_c.state, [TaskState.QUEUED])
OLDEST_IN_QUEUE = (
    sa.select(_c.due_at)
    .where(_c.tenant == QUEUES.c.tenant, _c.queue_id == QUEUES.c.id, _IS_QUEUED)
    .order_by(_c.due_at)
    .limit(1)
    .scalar_subquery()
)


async def page(
    reader: Reader, wanted: TaskFilter, order: TaskOrder, after: TaskPlace | None, limit: int
) -> list[Task]:
    statement = TASKS.select.where(*await _matching(reader, wanted)).limit(limit)
    if order is TaskOrder.QUEUE:
        place = (_c.rank, _c.turn, _c.id)
        statement = statement.order_by(*place)
        follows = after and sa.tuple_(*place) > after
    else:
        statement = statement.order_by(_c.id.desc() if order is TaskOrder.NEWEST else _c.id)
        follows = after and (_c.id < after[2] if order is TaskOrder.NEWEST else _c.id > after[2])
    return await reader.find(TASKS, statement if follows is None else statement.where(follows))


async def count(reader: Reader, wanted: TaskFilter) -> int:
    return await reader.count(TASKS, await _matching(reader, wanted))


async def states(reader: Reader, wanted: TaskFilter) -> tuple[TaskStateCount, ...]:
    groups = sa.select(_c.state, sa.func.count()).where(TASKS.in_tenant, *await _matching(reader, wanted))
    counts = {row[0]: row[1] for row in await reader.rows(groups.group_by(_c.state))}
    return tuple(TaskStateCount(state, counts[state]) for state in TaskState if state in counts)


async def wait_seconds(reader: Reader, wanted: TaskFilter) -> Percentiles | None:
    return await _percentiles(reader, wanted, _c.waited_ms)


async def run_seconds(reader: Reader, wanted: TaskFilter) -> Percentiles | None:
    return await _percentiles(reader, wanted, _c.ran_ms, _c.ended_at.is_not(None))


async def queues(reader: Reader, limit: int, skip: int) -> list[QueueSummary]:
    oldest = OLDEST_IN_QUEUE.label("oldest")
    statement = sa.select(QUEUES.c.id, QUEUES.c.selector, QUEUES.c.pool_name, QUEUES.c.queued, oldest)
    statement = statement.where(QUEUES.in_tenant, QUEUES.c.has_work == sa.true())
    statement = statement.order_by(oldest, QUEUES.c.id).limit(limit).offset(skip)
    return [QueueSummary(*row) for row in await reader.rows(statement)]


async def _percentiles(
    reader: Reader, wanted: TaskFilter, milliseconds: sa.ColumnElement[Any], *conditions: Condition
) -> Percentiles | None:
    """By nearest rank, over the tasks that have been taken."""
    where = (TASKS.in_tenant, _c.started_at.is_not(None), *conditions, *await _matching(reader, wanted))
    place, total = sa.func.row_number().over(order_by=milliseconds), sa.func.count().over()
    ranked = sa.select(milliseconds.label("value"), place.label("place"), total.label("total")).where(*where)
    c = ranked.subquery().c
    firsts = (
        sa.func.min(sa.case((c.place * 100 >= c.total * percent, c.value))) for percent in (50, 95, 100)
    )
    (values,) = await reader.rows(sa.select(*firsts))
    return None if values[0] is None else Percentiles(*(value / 1000 for value in values))


async def _matching(reader: Reader, wanted: TaskFilter) -> list[Condition]:
    conditions = [_has_label(match) for match in wanted.labels or ()]
    if wanted.states is not None:
        conditions.append(named(_c.state, wanted.states))
    if wanted.search:
        conditions.append(IndexOf(_c.search_text, wanted.search.casefold()) > 0)
    if wanted.parent_id is not None:
        conditions.append(_c.parent_id == wanted.parent_id)
    if wanted.queue_id is not None:
        conditions.append(_c.queue_id == wanted.queue_id)
    if wanted.submitted_after:
        conditions.append(_c.created_at > wanted.submitted_after)
    if wanted.for_worker is not None:
        conditions.append(among(_c.queue_id, await _queues_for(reader, wanted.for_worker, wanted.states)))
    return conditions


async def _queues_for(reader: Reader, worker_id: str, states: Sequence[TaskState] | None) -> list[str]:
    worker = await reader.get(WORKERS, worker_id)
    if worker is None:
        return []
    found = await queues_at(reader, anchors_of(worker))
    if states is None or set(states) != {TaskState.QUEUED}:
        found += await queues_at(reader, anchors_of(worker), has_work=False)
    return [queue.id for queue in found if queue.selector.admits(worker)]


def _has_label(match: LabelMatch) -> Condition:
    """Looks in the stored JSON, which has one spelling. No text can pose as it: quotes are escaped."""
    if match.values is None:
        parts = [orjson.dumps(Label(match.key, "")).removesuffix(b'""}')]
    else:
        parts = [orjson.dumps(Label(match.key, value)) for value in match.values]
    stored = sa.type_coerce(_c.labels, sa.Text)
    return sa.or_(sa.false(), *(IndexOf(stored, part.decode()) > 0 for part in parts))
