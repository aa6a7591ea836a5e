"""`muster tasks send`."""

import asyncio
from typing import Annotated

import typer

from muster.cli.options import AsJson
from muster.cli.output import plain, print_json
from muster.cli.tasks.bodies import BODY_HELP, read_body
from muster.cli.tasks.finding import summary
from muster.cli.tasks.options import TaskId
from muster.client import connect


def send(
    task_id: TaskId,
    body: Annotated[str, typer.Argument(metavar="BODY", help=BODY_HELP)],
    *,
    key: Annotated[
        str | None,
        typer.Option(help="With the same key, a repeat sends nothing more.", show_default="a new one"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send a task a message, for its open run or its next. That wakes it if it is suspended."""
    content = read_body(body)

    async def write() -> None:
        async with connect() as client:
            task = await client.tasks.send(task_id, content, key=key)
            if as_json:
                print_json(await summary(client, task_id))
            else:
                typer.echo(plain(f"Sent to {task.id}, which is {task.state}."))

    asyncio.run(write())
