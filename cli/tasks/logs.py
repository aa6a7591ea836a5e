"""`muster tasks logs`."""

import asyncio
import logging
import sys
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from typing import Annotated

import orjson
import typer

from muster.cli.formats import state_text, to_the_second, wait_text
from muster.cli.options import AsJson
from muster.cli.output import ignoring_broken_pipe, plain, plain_lines, print_json
from muster.cli.queries import WAITING_ON, read_task
from muster.cli.tasks.options import TaskId
from muster.cli.tasks.submit import exit_status
from muster.client import Client, Json, connect, updates

_NO_UPDATES = "They come from `run.report`, or from a command's output under `muster work --stream`."

# The update that `muster work --stream` sends. Any of the keys may be absent.
_OUTPUT_TYPES = {"stdout": str, "stderr": str, "skippedBytes": int}


def logs(
    task_id: TaskId,
    *,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the task has ended.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a task's progress updates and streamed output.

    With -f, exits with 0 if it completed, 3 if it failed, 4 if it was cancelled and 5 if it expired. With
    --json, each line has an `update`, with its `at` and its `run`. The token must be allowed to see the
    task's content, and may not be a worker's or a run's.
    """
    with ignoring_broken_pipe(), _without_the_opening_notice():
        raise typer.Exit(asyncio.run(_print_updates(task_id, follow, as_json)))


class Transcript:
    """Prints a command's output as it was written, and any other update as one line."""

    def __init__(self) -> None:
        self._run_id: str | None = None
        self._share_a_terminal = sys.stdout.isatty() and sys.stderr.isatty()
        self._unfinished_lines: set[str] = set()
        """The streams whose last write ended within a line."""

    def add(self, change: Json) -> None:
        run_id, update = change["run"] and change["run"]["id"], change["update"]
        if self._run_id and run_id != self._run_id:
            self._finish_line("stdout")
            self.note("(next run)")
        self._run_id = run_id
        if not _is_output(update):
            text = update if isinstance(update, str) else orjson.dumps(update).decode()
            self._write_line("stdout", f"{to_the_second(change['at'])}  {text}")
            return
        if skipped := update.get("skippedBytes"):
            self.note(f"({skipped:,} bytes of output skipped)")
        for stream in ("stdout", "stderr"):
            self._write(stream, plain_lines(update.get(stream, "")))

    def note(self, text: str) -> None:
        self._write_line("stderr", text)

    def _write_line(self, stream: str, text: str) -> None:
        self._finish_line(stream)
        self._write(stream, f"{plain(text)}\n")

    def _finish_line(self, stream: str) -> None:
        if stream in self._unfinished_lines:
            self._write(stream, "\n")

    def _write(self, stream: str, text: str) -> None:
        if not text:
            return
        typer.echo(text, nl=False, err=stream == "stderr")
        moved = {"stdout", "stderr"} if self._share_a_terminal else {stream}
        if text.endswith("\n"):
            self._unfinished_lines -= moved
        else:
            self._unfinished_lines |= moved


def _is_output(update: object) -> bool:
    if not isinstance(update, dict) or not update:
        return False
    return all(type(value) is _OUTPUT_TYPES.get(key) for key, value in update.items())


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
