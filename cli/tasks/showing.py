"""`muster tasks show`."""

import asyncio

from muster.cli.options import AsJson
from muster.cli.output import print_json, print_table, to_the_second
from muster.cli.tasks.finding import OPEN_STATES, Task, find, find_first
from muster.cli.tasks.options import TaskId
from muster.cli.tasks.wording import (
    choices_text,
    content_text,
    selector_text,
    state_text,
    throttle_text,
    wait_text,
)
from muster.cli.workers.wording import labels_text
from muster.client import Json, connect

_MOST_CHILDREN = 32


def show(task_id: TaskId, as_json: AsJson = False) -> None:
    """Show one task, and why it waits."""

    async def read() -> tuple[Task, list[str]]:
        async with connect() as client:
            task = await find(client, task_id)
            if not task["delegation"]:
                return task, []
            only = {"parentId": task["delegation"]["id"], "states": OPEN_STATES}
            children, has_more = await find_first(client, only, "OLDEST", _MOST_CHILDREN)
            return task, [child["id"] for child in children] + (["and more"] if has_more else [])

    task, open_children = asyncio.run(read())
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
    print_table(["Field", "Value"], (row for row in rows.items() if row[1]))


def _outcome_text(run: Json) -> str:
    return "WAITING" if run["disposition"] == "WAITING" else run["outcome"] or "open"
