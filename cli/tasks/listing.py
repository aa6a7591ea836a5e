"""`muster tasks list`."""

import asyncio
from enum import StrEnum, auto
from typing import Annotated

import typer

from muster.cli.options import AsJson
from muster.cli.output import print_json, print_notice, print_table, to_the_second
from muster.cli.tasks.finding import Task, find_first
from muster.cli.tasks.wording import selector_text
from muster.cli.workers import finding as workers
from muster.cli.workers.filters import label_matches
from muster.cli.workers.wording import labels_text
from muster.client import connect
from muster.model.work.states import WorkState


class Order(StrEnum):
    NEWEST = auto()
    OLDEST = auto()
    QUEUE = auto()


def list_tasks(
    *,
    state: Annotated[
        list[WorkState] | None,
        typer.Option(case_sensitive=False, help="Only this state. Repeat for any of several."),
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY[=VALUE]",
            help="Only with this. Repeat for all of several keys, or any of a key's values.",
        ),
    ] = None,
    search: Annotated[str | None, typer.Option(help="Text within the id or title.")] = None,
    for_worker: Annotated[
        str | None, typer.Option(metavar="ID", help="Only those that this worker matches.")
    ] = None,
    order_by: Annotated[
        Order, typer.Option(case_sensitive=False, help="`queue` is the order in which they are taken.")
    ] = Order.NEWEST,
    limit: Annotated[int, typer.Option(min=1, help="At most so many.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List tasks."""
    only = {"states": state, "labels": label_matches(label or ()), "search": search, "forWorker": for_worker}

    async def read() -> tuple[list[Task], bool]:
        async with connect() as client:
            if for_worker is not None:
                await workers.find(client, for_worker)  # A mistyped id would match nothing.
            return await find_first(client, only, order_by.name, limit)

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
        "Priority": [each["priority"] or None for each in tasks],
        "Submitted": [to_the_second(each["createdAt"]) for each in tasks],
        "For": [selector_text(each["selector"]) for each in tasks],
        "Title": [each["title"] for each in tasks],
        "Labels": [labels_text(each["labels"]) for each in tasks],
    }
    used = {heading: cells for heading, cells in columns.items() if any(cells)}
    print_table(list(used), zip(*used.values(), strict=True))
