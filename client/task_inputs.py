"""The options of a submission and the conditions of a filter, and their form in the API."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from enum import Enum
from typing import TypedDict, cast

from muster.client import inputs
from muster.client.inputs import Amounts, Escalation, Grant, Json, LabelMatches, Selector, ThrottleUses


class TemplateOptions(Selector, total=False):
    """The options that a schedule can give its tasks. `expires_in`, `timeout` and `backoff` are in seconds.

    `throttles` may also map names to keys. Where `choices` is an enum, a function may return its member,
    and `result(TheEnum)` gives the member back.
    """

    title: str | None
    labels: Mapping[str, str] | None
    priority: int | None
    pool: str | None
    expires_in: int | None
    timeout: int | None
    attempts: int
    backoff: float
    escalations: Iterable[Escalation]
    budget: Amounts | None
    fairness_key: str | None
    throttles: ThrottleUses | None
    workspace: str | None
    choices: Iterable[str | Enum] | None


class TaskOptions(TemplateOptions, total=False):
    """`delay` is in seconds."""

    not_before: datetime | None
    delay: int | None
    deadline: datetime | None
    grant: Grant | None
    detached: bool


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
    has_parent: bool | None


_NOT_IN_A_TEMPLATE = ("notBefore", "delaySeconds", "deadline", "grant", "detached")
_RENAMED = {"expires_in": "expiresInSeconds", "timeout": "timeoutSeconds", "fairness_key": "fairnessKey"}
_OF_RETRY = {"attempts": "maxAttempts", "backoff": "backoffMs"}


def template_input(options: TemplateOptions) -> Json:
    inputs.check_names(options, TemplateOptions)
    fields = task_input(cast("TaskOptions", options))
    return {name: value for name, value in fields.items() if name not in _NOT_IN_A_TEMPLATE}


def edited_template(stored: Json, options: TemplateOptions) -> Json:
    """The options that say who may take it replace the selector together."""
    given, edited = template_input(options), dict(stored)
    for name in options:
        if part := _OF_RETRY.get(name):
            edited["retry"] = edited["retry"] | {part: given["retry"][part]}
        else:
            field = "selector" if name in Selector.__annotations__ else _RENAMED.get(name, name)
            edited[field] = given.get(field)
    return edited


def task_input(options: TaskOptions) -> Json:
    inputs.check_names(options, TaskOptions)
    selector = {name: value for name, value in options.items() if name in Selector.__annotations__}
    # Left out when unset: a suspended parent finds its children again by a digest of these fields.
    optional = {
        "fairnessKey": inputs.text("fairness_key", options.get("fairness_key")),
        "throttles": inputs.throttles_input(options.get("throttles")),
        "workspace": inputs.text("workspace", options.get("workspace")),
        "choices": inputs.choices_input(options.get("choices")),
    }
    return {
        "selector": inputs.selector_input(cast("Selector", selector)),
        "title": options.get("title"),
        "labels": inputs.labels_input(options.get("labels")),
        "priority": options.get("priority"),
        "pool": options.get("pool"),
        "notBefore": inputs.instant("not_before", options.get("not_before")),
        "delaySeconds": inputs.seconds("delay", options.get("delay")),
        "deadline": inputs.instant("deadline", options.get("deadline")),
        "expiresInSeconds": inputs.seconds("expires_in", options.get("expires_in")),
        "timeoutSeconds": inputs.seconds("timeout", options.get("timeout")),
        "retry": {
            "maxAttempts": options.get("attempts", 1),
            "backoffMs": inputs.milliseconds("backoff", options.get("backoff", 1)),
        },
        "escalations": [inputs.escalation_input(each) for each in options.get("escalations", ())],
        "budget": inputs.amounts_input(options.get("budget")),
        "grant": inputs.grant_input(options.get("grant")),
        "detached": options.get("detached", False),
        **inputs.without_none(optional),
    }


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
        "hasParent": only.get("has_parent"),
    }
