"""Prints a task's updates: a command's output as it was written, and any other update as one line."""

import sys

import orjson
import typer

from muster.cli.output import plain, plain_lines, to_the_second
from muster.client import Json

# What `muster work --stream` sends. Any of the keys may be absent.
_OUTPUT_TYPES = {"stdout": str, "stderr": str, "skippedBytes": int}


class Transcript:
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
