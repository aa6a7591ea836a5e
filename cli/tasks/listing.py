"""`muster tasks list`."""

import asyncio
from enum import StrEnum, auto
from typing import Annotated

import typer

from muster.cli.options import AsJson
from muster.cli.output import print_json, print_notice, print_table, to_the_second
from muster.cli.tasks.filters import check_ids_exist, with_filters
from muster.cli.tasks.finding import Task, find_first
from muster.cli.tasks.wording import selector_text
from muster.cli.workers.wording import labels_text
from muster.client import TaskFilter, connect
from muster.client.task_inputs import filter_input
from muster.model.work.states import EndReason

# The state says as much.
_PLAIN_ENDS = (EndReason.DONE, EndReason.CANCELLED, EndReason.DEADLINE_PASSED)


class Order(StrEnum):
    NEWEST = auto()
    OLDEST = auto()
    QUEUE = auto()


@with_filters
def list_tasks(
    *,
    only: TaskFilter,
    order_by: Annotated[
        Order, typer.Option(case_sensitive=False, help="`queue` is the order in which they are taken.")
    ] = Order.NEWEST,
    limit: Annotated[int, typer.Option(min=1, help="At most so many.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List tasks."""

    async def read() -> tuple[list[Task], bool]:
        async with connect() as client:
            tasks, has_more = await find_first(client, filter_input(only), order_by.name, limit)
            if not tasks:
                await check_ids_exist(client, only)
            return tasks, has_more

    tasks, has_more = asyncio.run(read())
    if as_json:
        print_json(tasks)
    elif tasks:
        _print(tasks)
    else:
        print_notice("No task matches.")
    if has_more:
        print_notice(f"More than {limit} match. Raise --limit to see them.")


def _print(tasks: list[Task]) -> None:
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
