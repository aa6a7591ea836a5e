"""A `TaskFilter` as SQL conditions, and the access paths to the rows that may match it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import orjson
import sqlalchemy as sa

from muster.model.ids import Prefix
from muster.model.labels import Label, LabelMatch
from muster.model.selectors import anchors_of, traits_of
from muster.model.work.lists import TaskFilter
from muster.model.work.records import TASK_PREFIX
from muster.model.work.states import EndReason, WorkState
from muster.store.queries import task_ranges as ranges
from muster.store.queries.queues import queues_at
from muster.store.queries.task_ranges import AccessPath, Range
from muster.store.queries.work import IS_TASK, WORK, by_delegation
from muster.store.queries.workers import WORKERS
from muster.store.reader import Condition, Reader
from muster.store.sql.functions import IndexOf
from muster.store.sql.lookups import among, named

_c = WORK.c
_OPEN = frozenset({WorkState.QUEUED, WorkState.RUNNING, WorkState.SUSPENDED})
_MOST_LABELS = 8
"""How many of a filter's labels are tried as access paths."""
_MOST_RANGES = 16
"""The most queues, or values of a label, that make one access path."""


@dataclass(frozen=True)
class Matching:
    """A filter, with its worker's queues looked up. Hashable, so that equal filters share a statement."""

    wanted: TaskFilter
    queue_ids: tuple[str, ...] | None

    @cached_property
    def conditions(self) -> Sequence[Condition]:
        return list(_conditions(self.wanted, self.queue_ids))

    @cached_property
    def paths(self) -> Sequence[AccessPath]:
        """The paths that are likeliest to be short come first."""
        return list(_access_paths(self.wanted, self.queue_ids))


async def matching(reader: Reader, wanted: TaskFilter) -> Matching:
    if wanted.parent_id and wanted.parent_id.startswith(Prefix.DELEGATION):
        parent = (await by_delegation(reader, [wanted.parent_id]))[wanted.parent_id]
        wanted = replace(wanted, parent_id=parent.id if parent else wanted.parent_id)
    queue_ids: tuple[str, ...] | None = None if wanted.queue_id is None else (wanted.queue_id,)
    if wanted.for_worker is not None:
        admitted = await _queues_for(reader, wanted.for_worker, wanted.states)
        queue_ids = tuple(each for each in admitted if wanted.queue_id in (None, each))
    return Matching(wanted, queue_ids)


async def _queues_for(reader: Reader, worker_id: str, states: Sequence[WorkState] | None) -> list[str]:
    worker = await reader.get(WORKERS, worker_id)
    if worker is None:
        return []
    found = await queues_at(reader, anchors_of(traits_of(worker)))
    if states is None or set(states) != {WorkState.QUEUED}:
        found += await queues_at(reader, anchors_of(traits_of(worker)), has_work=False)
    return [queue.id for queue in found if queue.selector.admits(worker)]


def _conditions(wanted: TaskFilter, queue_ids: Sequence[str] | None) -> Iterable[Condition]:
    yield IS_TASK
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
    if wanted.has_parent is not None:
        yield _c.parent_id.is_not(None) if wanted.has_parent else _c.parent_id.is_(None)
    if queue_ids is not None:
        yield among(_c.queue_id, queue_ids)
    if wanted.worker_id is not None:
        yield _c.worker_id == wanted.worker_id
    if wanted.definition_version is not None:
        yield _json_holds(_c.definition, b'"version":' + orjson.dumps(wanted.definition_version))


def _of_times(wanted: TaskFilter) -> Iterable[Condition]:
    if wanted.submitted_after:
        yield _c.created_at > wanted.submitted_after
        # Implied, unless the clock was put back during the task's life. The access path relies on it.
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


def _json_holds(stored: sa.ColumnElement[Any], part: bytes) -> Condition:
    """A substring search is exact here: stored JSON is canonical, and quotes in a value are escaped."""
    return IndexOf(sa.type_coerce(stored, sa.Text), part.decode()) > 0


def _access_paths(wanted: TaskFilter, queue_ids: Sequence[str] | None) -> Iterable[AccessPath]:
    states = _possible_states(wanted)
    if wanted.search and (text := wanted.search.casefold()).startswith(TASK_PREFIX):
        # Such text is either the start of a task's id, or in a title that names a task.
        start = TASK_PREFIX + text.removeprefix(TASK_PREFIX).upper()
        # "~" sorts after all that an id holds.
        yield AccessPath([(ranges.ids_between, start, f"{start}~"), (ranges.naming_a_task,)])
    by_breadth = sorted(
        wanted.labels or (), key=lambda match: (match.values is None, len(match.values or ()))
    )
    yield from map(_by_label, by_breadth[:_MOST_LABELS])
    if wanted.parent_id is not None:
        yield AccessPath([(ranges.children, wanted.parent_id)], is_in_id_order=True)
    if states != set(WorkState):
        yield AccessPath(_in_states(states), is_in_id_order=True)
    if wanted.ended_after or wanted.ended_before:
        yield AccessPath([(ranges.ended, wanted.ended_after, wanted.ended_before)])
    if wanted.submitted_after:
        # A task submitted since then is open or has ended since, so `created_at` needs no index.
        yield AccessPath([*_in_states(states & _OPEN), (ranges.ended, wanted.submitted_after, None)])
    if queue_ids is not None and len(queue_ids) <= _MOST_RANGES:
        state = min(states) if len(states) == 1 else None
        yield AccessPath([(ranges.in_queue, queue_id, state) for queue_id in queue_ids])
    if wanted.worker_id is not None:
        yield AccessPath([(ranges.last_run_by, wanted.worker_id)])
    if wanted.has_parent:
        yield AccessPath([(ranges.with_a_parent,)])
    elif wanted.has_parent is False:
        yield AccessPath([(ranges.without_a_parent,)], is_in_id_order=True)


def _possible_states(wanted: TaskFilter) -> set[WorkState]:
    states = set(WorkState if wanted.states is None else wanted.states)
    if wanted.end_reasons is not None:
        states -= _OPEN
        if EndReason.DONE not in wanted.end_reasons:
            states.discard(WorkState.COMPLETED)
    return states


def _by_label(match: LabelMatch) -> AccessPath:
    if match.values is None or len(match.values) > _MOST_RANGES:
        return AccessPath([(ranges.with_key, match.key)])
    return AccessPath(
        [(ranges.with_label, match.key, value) for value in set(match.values)], is_in_id_order=True
    )


def _in_states(states: Iterable[WorkState]) -> list[Range]:
    return [(ranges.in_state, state) for state in states]
