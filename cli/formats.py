"""The API's values as text. A value that a newer gateway has added is shown by its name."""

from collections.abc import Iterable
from typing import Any

import orjson
from rich.text import Text

from muster.cli.output import plain
from muster.client import Json

_SHORTAGES = {
    "ACQUIRE_TIMEOUT": "is full",
    "SPEND_CAP": "has reached its spend cap",
    "POOL_DISABLED": "is disabled or draining",
    "DRIVER_ERROR": "cannot start machines",
}
_ENDS = {
    "RUN_FAILED": "its run failed",
    "RUN_LOST": "its runs were lost",
    "TIMED_OUT": "its run timed out",
    "BUDGET_SPENT": "its budget is spent",
    "DEADLINE_PASSED": "its deadline passed",
}


def tasks_text(count: int) -> str:
    return "1 task" if count == 1 else f"{count} tasks"


def state_text(task: Json) -> str:
    cause = _ENDS.get(task["endReason"])
    return f"{task['state']} ({cause})" if cause else str(task["state"])


def wait_text(task: Json) -> str | None:
    if (wait := task["waitingOn"]) is None:
        return None
    match wait["reason"]:
        case "NOT_DUE":
            return f"It is not due until {to_the_second(wait['until'])}."
        case "THROTTLED":
            return _throttled_text(wait)
        case "NO_MATCHING_WORKER":
            return "No worker matches it."
        case "NO_ELIGIBLE_WORKER":
            refusals = ", ".join(f"{each['count']} {_in_words(each['reason'])}" for each in wait["refusals"])
            return f"No worker that matches can take work now: {refusals}."
        case "NO_MACHINE" if wait["machine"]:
            return f"Its workspace's machine, {wait['machine']['id']}, is full."
        case "NO_MACHINE":
            return f"Its pool {_SHORTAGES.get(wait['noCapacity'], 'has no machine for it')}."
        case "NOT_TAKEN":
            cause = "A worker could take it, but has not asked for work, or has other work ahead of it."
            was_suspended = any(run["disposition"] == "WAITING" for run in task.get("runs", [])[-1:])
            return f"{cause} For 30 s it is kept for its last worker." if was_suspended else cause
        case reason:
            return str(reason)


def choices_text(choices: list[str] | None) -> str:
    """Quoted, since a choice may hold a comma."""
    return ", ".join(orjson.dumps(choice).decode() for choice in choices or ())


def content_text(content: object) -> str | None:
    return content if content is None or isinstance(content, str) else orjson.dumps(content).decode()


def _throttled_text(wait: Json) -> str:
    use, until = wait["throttle"], wait["until"]
    if wait["throttlePaused"]:
        return f"The throttle {use['name']} is paused."
    for_key = "" if use["key"] is None else f" for the key {use['key']}"
    if until:
        return f"The throttle {use['name']} has reached its rate{for_key}, until {to_the_second(until)}."
    return f"The throttle {use['name']} is full{for_key}."


def throttle_text(use: Json) -> str:
    return str(use["name"]) if use["key"] is None else f"{use['name']}={use['key']}"


def selector_text(selector: Json) -> str:
    """An empty list of capabilities or labels asks for nothing. Any other matches nobody."""
    any_of = {"id": selector["ids"], "kind": selector["kinds"], "owner": selector["owners"]}
    conditions = [
        *(f"capability {ref}" for ref in selector["capabilities"] or ()),
        *(f"label {_label_text(match)}" for match in selector["labels"] or ()),
        *(f"{name} {_any_text(values)}" for name, values in any_of.items() if values is not None),
    ]
    return ", ".join(conditions) or "any worker"


def _label_text(match: Json) -> str:
    return str(match["key"]) if match["values"] is None else f"{match['key']}={_any_text(match['values'])}"


def _any_text(values: list[str]) -> str:
    return " or ".join(values) if values else "(none)"


def _in_words(name: str) -> str:
    return name.lower().replace("_", " ")


def load_text(worker: Json) -> str:
    current, ceiling = worker["concurrency"]["current"], worker["concurrency"]["maxConcurrent"]
    return str(current) if ceiling is None else f"{current}/{ceiling}"


def subject_text(subject: Json) -> str:
    return "{kind} {ref}".format_map(subject)


def definition_text(pin: Json) -> str:
    return "{definitionId} {version} {hash}".format_map(pin)


def capabilities_text(capabilities: Iterable[Json]) -> str:
    return ", ".join(
        "{ref}={hash}".format_map(each) if each["hash"] else each["ref"] for each in capabilities
    )


def labels_text(labels: Iterable[Json]) -> str:
    return ", ".join("{key}={value}".format_map(each) for each in labels)


def workers_text(count: int) -> str:
    return "1 worker" if count == 1 else f"{count} workers"


def to_the_second(time: str | None) -> str | None:
    return time and f"{time[:19]}Z"


def eligibility_text(eligibility: dict[str, Any]) -> Text:
    if eligibility["canBid"]:
        return Text("can bid", style="green")
    detail = f" ({plain(eligibility['detail'])})" if eligibility["detail"] else ""
    return Text(", ".join(eligibility["blockers"]) + detail, style="yellow")
