"""Prints for people and for scripts. Control characters are escaped, so that no text can steer a terminal."""

import csv
import io
import json
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TextIO

import orjson
import typer
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from muster.model.errors import MusterError, SetupError

# Output that goes to a pipe has no width to fit.
_UNBOUNDED_WIDTH = 10_000
# In much of Europe, a spreadsheet also starts a cell after a semicolon.
_BEFORE_A_FORMULA = re.compile(r'(?:^|(?<=;))(?=[ "]*[-+=@\uff0d\uff0b\uff1d\uff20])')


def plain(value: object) -> str:
    """Escapes control characters."""
    text = "" if value is None else str(value)
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def plain_lines(text: str) -> str:
    """Like `plain`, but keeps line breaks and tabs."""
    return re.sub(r"[^\n\t -~]+", lambda match: plain(match[0]), text)


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], numeric_from: int | None = None
) -> None:
    """The columns from `numeric_from` on are aligned to the right."""
    table = Table(
        *(Column(Text(plain(each)), overflow="fold") for each in headings), box=None, pad_edge=False
    )
    for column in table.columns[len(headings) if numeric_from is None else numeric_from :]:
        column.justify = "right"
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(plain(cell)) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=_UNBOUNDED_WIDTH)).print(table)


def print_fields(fields: Mapping[str, object]) -> None:
    """One record, less its empty fields."""
    print_table(["Field", "Value"], (row for row in fields.items() if row[1]))


def print_csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A text that a spreadsheet would take for a formula gets an apostrophe before it."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, row) for row in (headings, *rows))
    typer.echo(text.getvalue().encode(), nl=False)


def _csv_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6f}"
    return _BEFORE_A_FORMULA.sub("'", plain(value)) if isinstance(value, str) else plain(value)


def print_json(value: object, *, one_line: bool = False) -> None:
    text = orjson.dumps(value, option=None if one_line else orjson.OPT_INDENT_2).decode()
    # JSON lets some control characters stand unescaped, and terminals obey those too.
    typer.echo(re.sub(r"[^\n -~]", _escaped_for_json, text).encode())


def _escaped_for_json(match: re.Match[str]) -> str:
    return match[0] if match[0].isprintable() else json.dumps(match[0])[1:-1]


def print_text(text: str) -> None:
    if text:
        typer.echo(plain_lines(text.removesuffix("\n")))


def print_notice(text: str) -> None:
    typer.echo(plain(text), err=True)


def print_error(error: MusterError) -> None:
    message = f"error: {error}"
    # A line break in anything but Muster's own list of bad settings would come from a user's text.
    for line in message.split("\n") if isinstance(error, SetupError) else [message]:
        print_notice(line)


@contextmanager
def ignoring_broken_pipe() -> Iterator[None]:
    """A closed pipe, as after `| head`, is the normal end of endless output."""
    try:
        yield
    except BrokenPipeError:
        _discard(sys.stdout)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            print_notice(self.format(record))
        except OSError:  # The reader of standard error has gone, but the work goes on.
            _discard(sys.stderr)


@contextmanager
def showing_notices() -> Iterator[None]:
    """Prints what the client logs."""
    logger, handler = logging.getLogger("muster.client"), _Notices()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


def _discard(stream: TextIO) -> None:
    """Points the stream at /dev/null, so that Python does not complain of the broken pipe at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
