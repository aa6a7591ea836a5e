"""A task's values in words. A value that a newer gateway has added is shown by its name."""

import orjson

from muster.cli.output import to_the_second
from muster.cli.tasks.finding import Task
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


def state_text(task: Task) -> str:
    cause = _ENDS.get(task["endReason"])
    return f"{task['state']} ({cause})" if cause else str(task["state"])


def wait_text(task: Task) -> str | None:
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
