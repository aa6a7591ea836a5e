"""`muster tasks list` and `show`."""

from enum import StrEnum, auto
from typing import Annotated

import typer

from muster.cli.calls import with_client
from muster.cli.formats import (
    choices_text,
    content_text,
    labels_text,
    selector_text,
    state_text,
    throttle_text,
    to_the_second,
    wait_text,
)
from muster.cli.options import AsJson
from muster.cli.output import print_fields, print_json, print_notice, print_table
from muster.cli.queries import OPEN_STATES, find_tasks, read_task_details
from muster.cli.tasks.options import TaskId, check_ids_exist, with_filters
from muster.client import Client, Json, TaskFilter
from muster.client.task_inputs import filter_input
from muster.model.work.states import EndReason

# End reasons that only repeat the state.
_PLAIN_ENDS = (EndReason.DONE, EndReason.CANCELLED, EndReason.DEADLINE_PASSED)

_MOST_CHILDREN = 32


class Order(StrEnum):
    NEWEST = auto()
    OLDEST = auto()
    QUEUE = auto()


@with_filters
def list_tasks(
    *,
    filters: TaskFilter,
    order_by: Annotated[
        Order, typer.Option(case_sensitive=False, help="`queue` is the order in which they are taken.")
    ] = Order.NEWEST,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="The most to print.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List the tasks that pass every filter."""

    async def read(client: Client) -> tuple[list[Json], bool]:
        tasks, has_more = await find_tasks(client, filter_input(filters), order_by.name, limit)
        if not tasks:
            await check_ids_exist(client, filters)
        return tasks, has_more

    tasks, has_more = with_client(read)
    if as_json:
        print_json(tasks)
    elif tasks:
        _print_list(tasks)
    else:
        print_notice("No task matches.")
    if has_more:
        print_notice(f"More than {limit} match. Raise --limit to see them.")


def _print_list(tasks: list[Json]) -> None:
    columns: dict[str, list[object]] = {
        "Id": [each["id"] for each in tasks],
        "State": [each["state"] for each in tasks],
        "End reason": [None if each["endReason"] in _PLAIN_ENDS else each["endReason"] for each in tasks],
        "Priority": [each["priority"] or None for each in tasks],
        "Submitted": [to_the_second(each["createdAt"]) for each in tasks],
        "For": [selector_text(each["selector"]) for each in tasks],
        "Title": [each["title"] for each in tasks],
        "Labels": [labels_text(each["labels"]) for each in tasks],
    }
    used = {heading: cells for heading, cells in columns.items() if any(cells)}
    print_table(list(used), zip(*used.values(), strict=True))


def show(task_id: TaskId, as_json: AsJson = False) -> None:
    """Show a task, its runs and result, and why it waits."""

    async def read(client: Client) -> tuple[Json, list[str]]:
        task = await read_task_details(client, task_id)
        if not task["delegation"]:
            return task, []
        filters = {"parentId": task["delegation"]["id"], "states": OPEN_STATES}
        children, has_more = await find_tasks(client, filters, "OLDEST", _MOST_CHILDREN)
        return task, [child["id"] for child in children] + (["and more"] if has_more else [])

    task, open_children = with_client(read)
    if as_json:
        print_json(task)
        return
    rows = {
        "Id": task["id"],
        "Title": task["title"],
        "State": state_text(task),
        "Waiting": wait_text(task),
        "For": selector_text(task["selector"]),
        "Pool": task["pool"] and task["pool"]["name"],
        "Workspace": task["workspace"],
        "Priority": task["priority"],
        "Fairness key": task["fairnessKey"],
        "Throttles": ", ".join(map(throttle_text, task["throttles"])),
        "Worker": task["delegation"] and task["delegation"]["worker"]["id"],
        "Runs": ", ".join(f"{_outcome_text(run)} on {run['claim']['worker']['id']}" for run in task["runs"]),
        "Open child tasks": ", ".join(open_children),
        "Failures": task["failures"] and f"{task['failures']} of {task['maxAttempts']}",
        "Labels": labels_text(task["labels"]),
        "Submitter": task["submitter"],
        "Submitted": to_the_second(task["createdAt"]),
        "Started": to_the_second(task["startedAt"]),
        "Ended": to_the_second(task["endedAt"]),
        "Deadline": None if task["endedAt"] else to_the_second(task["deadline"]),
        "Body": content_text(task["body"]) if task["contentVisible"] else "(not shown to this token)",
        "Choices": choices_text(task["choices"]),
        "Result": content_text(task["result"]),
    }
    print_fields(rows)


def _outcome_text(run: Json) -> str:
    return "WAITING" if run["disposition"] == "WAITING" else run["outcome"] or "open"
