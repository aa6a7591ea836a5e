"""Arguments that several calls share, and their form in the API."""

import secrets
from collections.abc import Awaitable, Callable, Iterable, Mapping, Set
from datetime import datetime
from enum import Enum
from types import UnionType
from typing import Any, Literal, NamedTuple, Required, TypedDict, get_args, get_origin

from muster.model.errors import SetupError

Json = dict[str, Any]
LabelMatches = Mapping[str, str | Iterable[str] | None]
"""For each key, the value, any of several values, or None for any value."""


class Selector(TypedDict, total=False):
    """Which workers may do something. Every condition must hold."""

    capabilities: Iterable[str] | None
    kinds: Iterable[str] | None
    worker_ids: Iterable[str] | None
    worker_labels: LabelMatches | None
    owners: Iterable[str] | None


class Escalation(TypedDict, total=False):
    """What changes about a task that is still queued `after` so many seconds."""

    after: Required[int]
    to: Selector
    priority: int


class Amounts(TypedDict, total=False):
    tokens: int
    tool_calls: int
    cost_micros: int


class Grant(TypedDict):
    tools: Iterable[str]
    max_depth: int


class ThrottleUse(NamedTuple):
    name: str
    key: str | None = None


ThrottleUses = Iterable[str | tuple[str, str | None]] | Mapping[str, str | None]
"""Each is a throttle's name, or its name and a key."""


class Parent:
    """The run that new work belongs to, if any."""

    def __init__(self, run_id: str | None, traceparent: str | None) -> None:
        self.run_id = run_id
        self.traceparent = traceparent
        """The trace that new work joins where no span is current."""

    def is_replay(self, key: str) -> bool:
        """Whether an earlier call of a function is known to have started the work with this key."""
        return False

    async def start(self, fields: Json, key: str | None, write: Callable[[Json], Awaitable[Json]]) -> Json:
        """Writes new work or a message, under `key` or one that is chosen here."""
        return await write(fields | {"key": new_key() if key is None else key})


def new_key() -> str:
    return secrets.token_urlsafe()


def texts(values: Iterable[str] | None) -> list[str] | None:
    """Makes a list. A lone string counts as one value."""
    if values is None:
        return None
    if isinstance(values, Set):  # A set's order varies, and a replay must send the same request.
        return sorted(values)
    return [values] if isinstance(values, str) else list(values)


def instant(name: str, time: datetime | None) -> datetime | None:
    _check_type(name, time, datetime, "a datetime")
    if time and time.utcoffset() is None:
        raise SetupError(f"`{name}` has no time zone. Give it one, as in `datetime.now(UTC)`.")
    return time


def seconds(name: str, length: int | None) -> int | None:
    _check_type(name, length, int, "a whole number of seconds")
    return length


def milliseconds(name: str, length: float | None) -> int | None:
    _check_type(name, length, int | float, "a number of seconds")
    return None if length is None else round(length * 1000)


def labels_input(labels: Mapping[str, str] | None) -> list[Json] | None:
    _check_type("labels", labels, Mapping, "a dictionary")
    return None if labels is None else [{"key": key, "value": value} for key, value in labels.items()]


def matches_input(labels: LabelMatches | None) -> list[Json] | None:
    _check_type("labels", labels, Mapping, "a dictionary")
    return None if labels is None else [{"key": key, "values": texts(each)} for key, each in labels.items()]


def selector_input(selector: Selector) -> Json:
    """The result is also a valid `WorkerFilter`."""
    check_names(selector, Selector)
    return {
        "capabilities": texts(selector.get("capabilities")),
        "kinds": texts(selector.get("kinds")),
        "ids": texts(selector.get("worker_ids")),
        "labels": matches_input(selector.get("worker_labels")),
        "owners": texts(selector.get("owners")),
    }


def escalation_input(escalation: Escalation) -> Json:
    check_names(escalation, Escalation)
    return {
        "afterSeconds": escalation["after"],
        "selector": selector_input(escalation["to"]) if "to" in escalation else None,
        "priority": escalation.get("priority"),
    }


def amounts_input(amounts: Amounts | None) -> Json | None:
    if amounts is None:
        return None
    check_names(amounts, Amounts)
    return {
        "tokens": amounts.get("tokens"),
        "toolCalls": amounts.get("tool_calls"),
        "costMicros": amounts.get("cost_micros"),
    }


def grant_input(grant: Grant | None) -> Json | None:
    return None if grant is None else {"tools": texts(grant["tools"]), "maxDepth": grant["max_depth"]}


def throttles_input(uses: ThrottleUses | None) -> list[Json] | None:
    """Sorted, so that a set gives the same in every process."""
    _check_type("throttles", uses, Iterable, "a list")
    given = [uses] if isinstance(uses, str) else uses.items() if isinstance(uses, Mapping) else uses or ()
    in_order = sorted(map(_throttle_use, given), key=lambda use: (use.name, use.key or ""))
    return [use._asdict() for use in in_order] or None


def _throttle_use(given: object) -> ThrottleUse:
    match given:
        case str(name):
            return ThrottleUse(name)
        case (str(name), str() | None as key):
            return ThrottleUse(name, key)
    raise TypeError(f"Each of `throttles` must be a name, or a name and a key as text, not {given!r}.")


def choices_input(choices: Iterable[str | Enum] | None) -> list[str] | None:
    """An enum gives its values, and a `Literal` its arguments."""
    if choices is None:
        return None
    _check_type("choices", choices, Iterable, "a list")
    if isinstance(choices, str):
        raise TypeError(f"`choices` must be a list, such as `[{choices!r}]`, not str.")
    listed = get_args(choices) if get_origin(choices) is Literal else choices
    values = [each.value if isinstance(each, Enum) else each for each in listed]
    for value in values:
        if not isinstance(value, str):
            raise TypeError(f"Each of `choices` must be text, not {value!r}.")
    return sorted(values) if isinstance(choices, Set) else values


def text(name: str, value: str | None) -> str | None:
    _check_type(name, value, str, "text")
    return value


def without_none(fields: Json) -> Json:
    """For an input in which null means more than leaving a field out."""
    return {name: value for name, value in fields.items() if value is not None}


def _check_type(name: str, value: object, wanted: type | UnionType, in_words: str) -> None:
    if value is not None and not isinstance(value, wanted):
        raise TypeError(f"`{name}` must be {in_words}, not {type(value).__name__}.")


def check_names(given: Mapping[str, object], shape: type) -> None:
    # A misspelt condition must not come to mean "any worker".
    for name in given.keys() - shape.__annotations__.keys():
        raise TypeError(f"Unexpected `{name}`. `{shape.__name__}` has: {', '.join(shape.__annotations__)}.")
