"""`muster tasks logs`."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from typing import Annotated

import typer

from muster.cli.options import AsJson
from muster.cli.output import print_json, until_the_reader_leaves
from muster.cli.tasks.finding import WAITING_ON, read_task
from muster.cli.tasks.options import TaskId
from muster.cli.tasks.outcomes import exit_status
from muster.cli.tasks.transcript import Transcript
from muster.cli.tasks.wording import state_text, wait_text
from muster.client import Client, connect, updates

_NO_UPDATES = "They come from `run.report`, or from a command's output under `muster work --stream`."


def logs(
    task_id: TaskId,
    *,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the task has ended.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a task's updates, such as the output of a command under `muster work --stream`.

    With -f, exits with 0 if it completed, 3 if it failed, 4 if it was cancelled and 5 if it expired.
    """
    with until_the_reader_leaves(), _without_the_opening_notice():
        raise typer.Exit(asyncio.run(_print_updates(task_id, follow, as_json)))


async def _print_updates(task_id: str, follow: bool, as_json: bool) -> int:
    transcript = Transcript()
    async with connect() as client:
        await _explain_silence(client, task_id, transcript)
        async with aclosing(updates.read(client, task_id, follow=follow)) as changes:
            async for change in changes:
                if as_json:
                    print_json({name: change[name] for name in ("at", "run", "update")}, one_line=True)
                else:
                    transcript.add(change)
        if not follow:
            return 0
        task = await read_task(client, task_id, "state endReason endedAt")
    if status := exit_status(task):
        outcome = f"is {state_text(task)}" if task["endedAt"] else "did not complete, and has been retried"
        transcript.note(f"error: {task_id} {outcome}.")
    return status


async def _explain_silence(client: Client, task_id: str, transcript: Transcript) -> None:
    task = await read_task(client, task_id, f"state contentVisible progress {WAITING_ON}")
    if task["contentVisible"] and task["progress"] is None:
        transcript.note(f"{task_id} is {task['state']}, and has no updates. {wait_text(task) or _NO_UPDATES}")


@contextmanager
def _without_the_opening_notice() -> Iterator[None]:
    """The stream opens after the history is printed, so its notice would land amid the command's output."""

    def is_wanted(record: logging.LogRecord) -> bool:
        return not record.getMessage().startswith("Watching")

    logger = logging.getLogger("muster.client")
    logger.addFilter(is_wanted)
    try:
        yield
    finally:
        logger.removeFilter(is_wanted)
