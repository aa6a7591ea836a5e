"""The conditions by which tasks are listed, retried and cancelled."""

from collections.abc import Iterable
from datetime import datetime
from typing import TypedDict

from muster.client import inputs
from muster.client.inputs import Json, LabelMatches


class TaskFilter(TypedDict, total=False):
    """Every condition must hold. None is no condition, and an empty list matches no task."""

    ids: Iterable[str] | None
    states: Iterable[str] | None
    end_reasons: Iterable[str] | None
    labels: LabelMatches | None
    search: str | None
    submitted_after: datetime | None
    ended_after: datetime | None
    ended_before: datetime | None
    worker_id: str | None
    definition_version: str | None
    for_worker: str | None
    queue_id: str | None
    parent_id: str | None


def filter_input(only: TaskFilter) -> Json:
    inputs.check_names(only, TaskFilter)
    return {
        "ids": inputs.texts(only.get("ids")),
        "states": inputs.texts(only.get("states")),
        "endReasons": inputs.texts(only.get("end_reasons")),
        "labels": inputs.matches_input(only.get("labels")),
        "search": only.get("search"),
        "submittedAfter": inputs.instant("submitted_after", only.get("submitted_after")),
        "endedAfter": inputs.instant("ended_after", only.get("ended_after")),
        "endedBefore": inputs.instant("ended_before", only.get("ended_before")),
        "workerId": only.get("worker_id"),
        "definitionVersion": only.get("definition_version"),
        "forWorker": only.get("for_worker"),
        "queueId": only.get("queue_id"),
        "parentId": only.get("parent_id"),
    }
