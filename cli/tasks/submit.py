"""`muster tasks submit`, and the wait for a task's end."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Annotated, NoReturn, cast

import typer

from muster.cli.calls import with_client
from muster.cli.formats import state_text, wait_text
from muster.cli.inputs import BODY_HELP, read_body
from muster.cli.options import AsJson
from muster.cli.output import plain, print_json, print_notice, print_text
from muster.cli.queries import WAITING_ON, read_task_details, read_task_summary
from muster.cli.tasks.options import future_time, with_selector, with_template
from muster.cli.times import When
from muster.client import Client, Json, Selector, TaskOptions, TemplateOptions
from muster.client.tasks import TaskRecord
from muster.model.errors import MusterError
from muster.model.work.states import WorkState

_PROGRESS = f"subscription ($id: ID!) {{ live {{ task(id: $id) {{ state endedAt {WAITING_ON} }} }} }}"
# 1 and 2 are the command's own failures, after which the task may still be open.
_FAILED = 3
_EXIT_STATUSES: dict[str, int] = {WorkState.COMPLETED: 0, WorkState.CANCELLED: 4, WorkState.EXPIRED: 5}

Key = Annotated[
    str | None, typer.Option(help="With the same key, a repeat gets the same task.", show_default="a new one")
]
Wait = Annotated[bool, typer.Option("--wait", help="Wait for the task to end, and print its result.")]


@with_selector
@with_template
def submit(
    body: Annotated[str, typer.Argument(metavar="BODY", help=BODY_HELP)] = "{}",
    *,
    selector: Selector,
    template: TemplateOptions,
    not_before: Annotated[When | None, future_time("No worker takes it earlier.")] = None,
    deadline: Annotated[When | None, future_time("It expires if it has not ended by then.")] = None,
    detached: Annotated[
        bool, typer.Option("--detached", help="As a child, it goes on if its parent is cancelled or fails.")
    ] = False,
    key: Key = None,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Submit a task, and print its id.

    With no condition on workers, any worker may take it. With --wait, exits with 0 if it completed, 3 if it
    failed, 4 if it was cancelled and 5 if it expired. With --json, prints the whole task.
    """
    content = read_body(body)
    due, end = not_before or When(), deadline or When()
    if end.seconds is not None and end.seconds <= 0:
        raise MusterError("--deadline must lie ahead.")
    own = {
        "not_before": due.time,
        "delay": due.seconds,
        "deadline": end.time,
        "expires_in": end.seconds,
        "detached": detached,
    }
    options = cast("TaskOptions", {**template, **selector, **own})
    submit_and_report(
        lambda client: client.tasks.submit(content, key=key, **options), wait=wait, as_json=as_json
    )


def submit_and_report(
    submit: Callable[[Client], Awaitable[TaskRecord]], *, wait: bool, as_json: bool
) -> None:
    async def send(client: Client) -> Json:
        task = await submit(client)
        if not wait:
            return await read_task_summary(client, task.id) if as_json else {"id": task.id}
        print_notice(f"Submitted {task.id}.")
        return await _wait_for_end(client, task.id)

    task = with_client(send)
    if wait:
        _exit_by_outcome(task, as_json)
    if as_json:
        print_json(task)
    else:
        typer.echo(plain(task["id"]))


async def _wait_for_end(client: Client, task_id: str) -> Json:
    """Waits through any outage, and prints each new state or reason to wait."""
    if client.run_id:  # A run's token may not read `waitingOn`.
        await client.tasks.watcher.wait(task_id)
        return await read_task_details(client, task_id)
    printed = None
    async with aclosing(client.live(_PROGRESS, {"id": task_id})) as answers:
        async for answer in answers:
            task = answer["task"]
            if task is None or task["endedAt"]:
                break
            progress = task["state"], task["waitingOn"] and task["waitingOn"]["reason"]
            if progress != printed:
                printed = progress
                print_notice(f"{task_id} is {task['state']}. {wait_text(task) or ''}".rstrip())
    return await read_task_details(client, task_id)


def exit_status(task: Json) -> int:
    return _EXIT_STATUSES.get(task["state"], _FAILED)


def _exit_by_outcome(task: Json, as_json: bool) -> NoReturn:
    if as_json:
        print_json(task)
    elif isinstance(task["result"], str):
        print_text(task["result"])
    elif task["result"] is not None:
        print_json(task["result"])
    if status := exit_status(task):
        print_notice(f"error: {task['id']} is {state_text(task)}.")
    raise typer.Exit(status)
