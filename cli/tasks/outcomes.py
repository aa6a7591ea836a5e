"""Waits for a task to end, and reports how it did."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Annotated, NoReturn

import typer

from muster.cli.output import plain, print_json, print_notice, print_text
from muster.cli.tasks.finding import WAITING_ON, Task, find, summary
from muster.cli.tasks.wording import state_text, wait_text
from muster.client import Client, connect
from muster.client.tasks import TaskRecord
from muster.model.work.states import WorkState

_PROGRESS = f"subscription ($id: ID!) {{ live {{ task(id: $id) {{ state endedAt {WAITING_ON} }} }} }}"
# 1 and 2 are the command's own failures, after which the task may still be open.
_FAILED = 3
_EXIT_STATUSES: dict[str, int] = {WorkState.COMPLETED: 0, WorkState.CANCELLED: 4, WorkState.EXPIRED: 5}

Key = Annotated[
    str | None, typer.Option(help="With the same key, a repeat gets the same task.", show_default="a new one")
]
Waits = Annotated[bool, typer.Option("--wait", help="Print its result once it has ended.")]


def submit_and_report(
    submit: Callable[[Client], Awaitable[TaskRecord]], *, wait: bool, as_json: bool
) -> None:
    async def send() -> Task:
        async with connect() as client:
            task = await submit(client)
            if not wait:
                return await summary(client, task.id) if as_json else {"id": task.id}
            print_notice(f"Submitted {task.id}.")
            return await wait_for_end(client, task.id)

    task = asyncio.run(send())
    if wait:
        exit_by_outcome(task, as_json)
    if as_json:
        print_json(task)
    else:
        typer.echo(plain(task["id"]))


async def wait_for_end(client: Client, task_id: str) -> Task:
    """Outlasts any outage, and tells of each new state or reason to wait."""
    if client.run_id:  # A run's token may not ask why.
        await client.tasks.watcher.wait(task_id)
        return await find(client, task_id)
    told = None
    async with aclosing(client.live(_PROGRESS, {"id": task_id})) as answers:
        async for answer in answers:
            task = answer["task"]
            if task is None or task["endedAt"]:
                break
            progress = task["state"], task["waitingOn"] and task["waitingOn"]["reason"]
            if progress != told:
                told = progress
                print_notice(f"{task_id} is {task['state']}. {wait_text(task) or ''}".rstrip())
    return await find(client, task_id)


def exit_status(task: Task) -> int:
    return _EXIT_STATUSES.get(task["state"], _FAILED)


def exit_by_outcome(task: Task, as_json: bool) -> NoReturn:
    if as_json:
        print_json(task)
    elif isinstance(task["result"], str):
        print_text(task["result"])
    elif task["result"] is not None:
        print_json(task["result"])
    if status := exit_status(task):
        print_notice(f"error: {task['id']} is {state_text(task)}.")
    raise typer.Exit(status)
