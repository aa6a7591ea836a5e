"""Filters, orders and counts of tasks and delegations."""

from datetime import datetime
from enum import auto
from typing import Annotated

import orjson
from pydantic import Field, TypeAdapter

from muster.model.labels import LabelMatch, check_label_matches
from muster.model.limits import Limits, is_storable
from muster.model.paging import page_cursor, parse_page_cursor
from muster.model.records import Name, record, replace
from muster.model.selectors import Selector
from muster.model.work.records import LAST_TURN, Work
from muster.model.work.states import DelegationState, EndReason, WorkState

_Number = Annotated[int, Field(ge=-LAST_TURN, le=LAST_TURN)]
_SORT_KEY = TypeAdapter(tuple[_Number, _Number, str])

TaskSortKey = tuple[int, int, str]
"""The priority negated, the arrival, and the id. Only the order of the queue uses the first two."""


@record
class DelegationFilter:
    worker_id: str | None = None
    parent_id: str | None = None
    states: tuple[DelegationState, ...] | None = None
    search: str | None = None
    has_task: bool | None = None

    def check(self, limits: Limits) -> None:
        limits.check_id("workerId", self.worker_id)
        limits.check_id("parentId", self.parent_id)
        limits.check_text("search", self.search)


@record
class TaskFilter:
    states: tuple[WorkState, ...] | None = None
    labels: tuple[LabelMatch, ...] | None = None
    search: str | None = None
    for_worker: str | None = None
    parent_id: str | None = None
    submitted_after: datetime | None = None
    queue_id: str | None = None
    ids: tuple[str, ...] | None = None
    end_reasons: tuple[EndReason, ...] | None = None
    ended_after: datetime | None = None
    ended_before: datetime | None = None
    worker_id: str | None = None
    definition_version: str | None = None
    has_parent: bool | None = None

    @property
    def has_condition(self) -> bool:
        # Empty labels and a blank search match every task. Any other empty list matches none.
        if self.labels or (self.search or "").strip():
            return True
        return replace(self, labels=None, search=None) != TaskFilter()

    def check(self, limits: Limits) -> None:
        limits.check_count("bulk_size", "states", len(self.states or ()))
        check_label_matches(limits, "labels", self.labels or ())
        limits.check_count(
            "labels", "labels.values", sum(len(each.values or ()) for each in self.labels or ())
        )
        limits.check_text("search", self.search)
        limits.check_id("forWorker", self.for_worker)
        limits.check_id("parentId", self.parent_id)
        limits.check_id("queueId", self.queue_id)
        limits.check_ids("ids", self.ids)
        limits.check_count("bulk_size", "endReasons", len(self.end_reasons or ()))
        limits.check_id("workerId", self.worker_id)
        limits.check_id("definitionVersion", self.definition_version)


class TaskOrder(Name):
    NEWEST = auto()
    OLDEST = auto()
    QUEUE = auto()

    def cursor_of(self, task: Work) -> str:
        rank = (task.rank, task.turn) if self is TaskOrder.QUEUE else (0, 0)
        return page_cursor(self.lower(), orjson.dumps([*rank, task.id]).decode())

    def key_after(self, cursor: str | None) -> TaskSortKey | None:
        return None if cursor is None else parse_page_cursor(cursor, self.lower(), _parse)


def _parse(text: str) -> TaskSortKey:
    sort_key = _SORT_KEY.validate_json(text, strict=True)
    if not is_storable(sort_key[2]):
        raise ValueError(text)
    return sort_key


@record
class QueueSummary:
    id: str
    selector: Selector
    pool_name: str | None
    queued: int
    oldest_queued_at: datetime


@record
class TaskStateCount:
    state: WorkState
    count: int


@record
class Percentiles:
    p50: float
    p95: float
    max: float
