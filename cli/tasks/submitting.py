"""`muster tasks submit`."""

import asyncio
from typing import Annotated

import typer

from muster.cli.durations import LARGEST_INT, When, parse_seconds
from muster.cli.options import AsJson
from muster.cli.output import plain, print_json, print_notice
from muster.cli.tasks.bodies import BODY_HELP, read_body
from muster.cli.tasks.finding import Task, summary
from muster.cli.tasks.options import future_time, read_labels, read_throttles, with_selector
from muster.cli.tasks.outcomes import exit_by_outcome, wait_for_end
from muster.client import Selector, connect
from muster.model.errors import MusterError


@with_selector
def submit(
    body: Annotated[str, typer.Argument(metavar="BODY", help=BODY_HELP)] = "{}",
    *,
    selector: Selector,
    title: Annotated[str | None, typer.Option(help="A line for people. Any reader sees it.")] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="The task's own. Repeat for several.")
    ] = None,
    pool: Annotated[str | None, typer.Option(metavar="NAME", help="Each run leases a machine here.")] = None,
    workspace: Annotated[
        str | None, typer.Option(metavar="NAME", help="Runs with this name share one machine of the pool.")
    ] = None,
    fairness_key: Annotated[
        str | None, typer.Option(metavar="KEY", help="Within one priority, keys take turns.")
    ] = None,
    throttle: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[=KEY]", help="A run begins only when this has room. Repeat for up to 4."),
    ] = None,
    priority: Annotated[
        int | None,
        typer.Option(
            min=-LARGEST_INT,
            max=LARGEST_INT,
            help="Higher is taken first.",
            show_default="its parent's, or 0",
        ),
    ] = None,
    not_before: Annotated[When | None, future_time("No worker takes it earlier.")] = None,
    deadline: Annotated[When | None, future_time("When it expires, if it must.")] = None,
    timeout: Annotated[
        int | None,
        typer.Option(parser=parse_seconds, metavar="DURATION", help="The longest that one run may take."),
    ] = None,
    attempts: Annotated[
        int | None,
        typer.Option(min=1, max=LARGEST_INT, help="It fails at so many failures.", show_default="1"),
    ] = None,
    detached: Annotated[
        bool, typer.Option("--detached", help="As a child, it goes on if its parent is cancelled or fails.")
    ] = False,
    key: Annotated[
        str | None,
        typer.Option(help="With the same key, a repeat gets the same task.", show_default="a new one"),
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Print its result once it has ended.")] = False,
    as_json: AsJson = False,
) -> None:
    """Submit a task, and print its id.

    With --wait, exits with 0 if it completed, 3 if it failed, 4 if it was cancelled and 5 if it expired.
    """
    labels, content = read_labels(label), read_body(body)
    due, end = not_before or When(), deadline or When()
    if end.seconds is not None and end.seconds <= 0:
        raise MusterError("--deadline must lie ahead.")

    async def send() -> Task:
        async with connect() as client:
            task = await client.tasks.submit(
                content,
                title=title,
                labels=labels,
                pool=pool,
                workspace=workspace,
                fairness_key=fairness_key,
                throttles=read_throttles(throttle),
                priority=priority,
                not_before=due.time,
                delay=due.seconds,
                deadline=end.time,
                expires_in=end.seconds,
                timeout=timeout,
                attempts=attempts or 1,
                detached=detached,
                key=key,
                **selector,
            )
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
