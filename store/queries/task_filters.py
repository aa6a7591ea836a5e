"""What a `TaskFilter` asks of a task's row, and the indexes that lead to the rows that may match."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

import orjson
import sqlalchemy as sa

from muster.model.delegations import EndReason
from muster.model.labels import Label, LabelMatch
from muster.model.selectors import anchors_of
from muster.model.task_requests import TaskFilter
from muster.model.tasks import TaskState
from muster.store import tables
from muster.store.queries.tasks import TASKS, queues_at
from muster.store.queries.workers import WORKERS
from muster.store.reader import TENANT, Condition, Reader, Statement
from muster.store.tables.expressions import IndexOf, SpaceJoined, among, has_key, named
from muster.store.tables.ranges import index_range

_c = TASKS.c
_delegations = tables.delegations.c
_OPEN = frozenset({TaskState.QUEUED, TaskState.RUNNING, TaskState.SUSPENDED})
_MOST_QUEUES = 16
"""A worker that matches more is not led to its tasks by them: each is a range to read."""


@dataclass(frozen=True)
class Walk:
    """Where a page starts, in the order of ids."""

    after: str | None = None
    descending: bool = False


Range = Callable[[Walk, int], Statement]
"""Selects up to that many ids from one range of an index, as the column `id`."""


@dataclass(frozen=True)
class Lead:
    """Ranges that between them hold every task that matches, and maybe others."""

    ranges: Sequence[Range]
    is_in_id_order: bool = False

    async def ids(self, reader: Reader, walk: Walk, limit: int) -> list[str]:
        """Fewer than `limit` are all that it has. Otherwise they are the first, if it is in id order."""
        if not self.ranges:
            return []
        found = sa.union_all(*(each(walk, limit) for each in self.ranges)).subquery().c.id
        some = sa.select(found).limit(limit)
        if self.is_in_id_order:
            some = some.order_by(found.desc() if walk.descending else found)
        # As one value, since decoding many rows would hold up the event loop.
        joined = await reader.scalar(sa.select(SpaceJoined(some.subquery().c.id)))
        return joined.split(" ") if joined else []


@dataclass(frozen=True)
class Matching:
    conditions: Sequence[Condition]
    leads: Sequence[Lead]
    """The likeliest to be short come first."""


async def matching(reader: Reader, wanted: TaskFilter) -> Matching:
    queue_ids = None if wanted.queue_id is None else [wanted.queue_id]
    if wanted.for_worker is not None:
        admitted = await _queues_for(reader, wanted.for_worker, wanted.states)
        queue_ids = [each for each in admitted if wanted.queue_id in (None, each)]
    return Matching(list(_conditions(wanted, queue_ids)), list(_leads(wanted, queue_ids)))


async def _queues_for(reader: Reader, worker_id: str, states: Sequence[TaskState] | None) -> list[str]:
    worker = await reader.get(WORKERS, worker_id)
    if worker is None:
        return []
    found = await queues_at(reader, anchors_of(worker))
    if states is None or set(states) != {TaskState.QUEUED}:
        found += await queues_at(reader, anchors_of(worker), has_work=False)
    return [queue.id for queue in found if queue.selector.admits(worker)]


def _conditions(wanted: TaskFilter, queue_ids: list[str] | None) -> Iterable[Condition]:
    yield from map(_has_label, wanted.labels or ())
    yield from _of_times(wanted)
    if wanted.ids is not None:
        yield among(_c.id, wanted.ids)
    if wanted.states is not None:
        yield named(_c.state, wanted.states)
    if wanted.end_reasons is not None:
        yield named(_c.end_reason, wanted.end_reasons)
    if wanted.search:
        yield IndexOf(_c.search_text, wanted.search.casefold()) > 0
    if wanted.parent_id is not None:
        yield _c.parent_id == wanted.parent_id
    if queue_ids is not None:
        yield among(_c.queue_id, queue_ids)
    if wanted.worker_id is not None:
        yield _c.worker_id == wanted.worker_id
    if wanted.definition_version is not None:
        yield _last_ran_version(wanted.definition_version)


def _of_times(wanted: TaskFilter) -> Iterable[Condition]:
    if wanted.submitted_after:
        yield _c.created_at > wanted.submitted_after
        # Implied, unless the clock was put back during the task's life. The lead relies on it.
        yield _c.ended_at.is_(None) | (_c.ended_at > wanted.submitted_after)
    if wanted.ended_after:
        yield _c.ended_at > wanted.ended_after
    if wanted.ended_before:
        yield _c.ended_at < wanted.ended_before


def _has_label(match: LabelMatch) -> Condition:
    if match.values is None:
        parts = [orjson.dumps(Label(match.key, "")).removesuffix(b'""}')]
    else:
        parts = [orjson.dumps(Label(match.key, value)) for value in match.values]
    return sa.or_(sa.false(), *(_json_holds(_c.labels, part) for part in parts))


def _last_ran_version(version: str) -> Condition:
    is_its_own = has_key(_delegations.id, TENANT, _c.delegation_id)
    pin = sa.select(_delegations.definition).where(is_its_own).correlate(tables.tasks).scalar_subquery()
    return _json_holds(pin, b'"version":' + orjson.dumps(version))


def _json_holds(stored: sa.ColumnElement[Any], part: bytes) -> Condition:
    """Stored JSON has one spelling. No text can pose as a part of it: quotes are escaped."""
    return IndexOf(sa.type_coerce(stored, sa.Text), part.decode()) > 0


def _leads(wanted: TaskFilter, queue_ids: list[str] | None) -> Iterable[Lead]:
    states = _possible_states(wanted)
    if wanted.parent_id is not None:
        children = _by_id((_c.parent_id,), (wanted.parent_id,), _c.parent_id.is_not(None))
        yield Lead([children], is_in_id_order=True)
    if states != set(TaskState):
        yield Lead(_in_states(states), is_in_id_order=True)
    if wanted.ended_after or wanted.ended_before:
        yield Lead([partial(_ended, wanted.ended_after, wanted.ended_before)])
    if wanted.submitted_after:
        # What was submitted since then is open, or has ended since. That spares every task an index.
        yield Lead([*_in_states(states & _OPEN), partial(_ended, wanted.submitted_after, None)])
    if queue_ids is not None and len(queue_ids) <= _MOST_QUEUES:
        state = tuple(states) if len(states) == 1 else ()
        yield Lead([partial(_in_queue, (queue_id, *state)) for queue_id in queue_ids])
    if wanted.worker_id is not None:
        yield Lead([partial(_last_run_by, wanted.worker_id)])


def _possible_states(wanted: TaskFilter) -> set[TaskState]:
    states = set(TaskState if wanted.states is None else wanted.states)
    if wanted.end_reasons is not None:
        states -= _OPEN
        if EndReason.DONE not in wanted.end_reasons:
            states.discard(TaskState.COMPLETED)
    return states


def _by_id(
    columns: Sequence[sa.ColumnElement[Any]],
    values: Sequence[object],
    condition: Condition | None = None,
    task_id: sa.ColumnElement[str] = _c.id,
) -> Range:
    """A range of an index on the tenant, the `columns` and the task's id."""
    index = (task_id.table.c.tenant, *columns, task_id)

    def ids(walk: Walk, limit: int) -> Statement:
        entries = index_range(
            index, (TENANT, *values), limit, beyond=walk.after, descending=walk.descending, partial=condition
        )
        return sa.select(entries.c[task_id.name].label("id"))

    return ids


EVERY_TASK = Lead([_by_id((), ())], is_in_id_order=True)


def _in_states(states: Iterable[TaskState]) -> list[Range]:
    return [_by_id((_c.state,), (state,)) for state in sorted(states)]


def _ended(after: datetime | None, before: datetime | None, _walk: Walk, limit: int) -> Statement:
    index, has_ended = (_c.tenant, _c.ended_at), _c.ended_at.is_not(None)
    entries = index_range(index, (TENANT,), limit, beyond=after, partial=has_ended, also=(_c.id,)).c
    return sa.select(entries.id).where(*([entries.ended_at < before] if before else []))


def _in_queue(queue_and_state: Sequence[str], _walk: Walk, limit: int) -> Statement:
    index = (_c.tenant, _c.queue_id, _c.state, _c.due_at)
    return sa.select(index_range(index, (TENANT, *queue_and_state), limit, also=(_c.id,)).c.id)


def _last_run_by(worker_id: str, _walk: Walk, limit: int) -> Statement:
    index = (_delegations.tenant, _delegations.worker_id, _delegations.id)
    entries = index_range(index, (TENANT, worker_id), limit, also=(_delegations.task_id,)).c
    # A delegation with no task still counts toward the limit, under an id that finds no task.
    return sa.select(sa.func.coalesce(entries.task_id, entries.id).label("id"))
