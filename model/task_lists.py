"""Lists and counts of tasks."""

from datetime import datetime
from enum import auto
from typing import Annotated

import orjson
from pydantic import Field, TypeAdapter

from muster.model.limits import is_storable
from muster.model.paging import page_cursor, place_in
from muster.model.records import Name, record
from muster.model.selectors import Selector
from muster.model.tasks import Task, TaskState

_LAST = 2**63 - 1
_Number = Annotated[int, Field(ge=-_LAST, le=_LAST)]
_PLACE = TypeAdapter(tuple[_Number, _Number, str])

TaskPlace = tuple[int, int, str]
"""The priority negated, the arrival, and the id. Only the order of the queue uses the first two."""


def rank_of(task: Task) -> tuple[int, int]:
    """One that is not due comes after those of its priority that are."""
    return -task.priority, _LAST if task.arrival is None else task.arrival


class TaskOrder(Name):
    NEWEST = auto()
    OLDEST = auto()
    QUEUE = auto()

    def cursor_of(self, task: Task) -> str:
        rank = rank_of(task) if self is TaskOrder.QUEUE else (0, 0)
        return page_cursor(self.lower(), orjson.dumps([*rank, task.id]).decode())

    def place_after(self, cursor: str | None) -> TaskPlace | None:
        return None if cursor is None else place_in(cursor, self.lower(), _parse)


def _parse(text: str) -> TaskPlace:
    place = _PLACE.validate_json(text, strict=True)
    if not is_storable(place[2]):
        raise ValueError(text)
    return place


@record
class QueueSummary:
    id: str
    selector: Selector
    pool_name: str | None
    queued: int
    oldest_queued_at: datetime


@record
class TaskStateCount:
    state: TaskState
    count: int


@record
class Percentiles:
    p50: float
    p95: float
    max: float
