"""Prints for people and for scripts. Users' text is shown, never obeyed."""

from collections.abc import Iterable, Sequence

import orjson
import typer
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

# Output that goes to a pipe has no width to fit.
_UNBOUNDED_WIDTH = 10_000


def plain(value: object) -> str:
    """Spells out control characters, so that none can steer the terminal."""
    text = "" if value is None else str(value)
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(plain(cell)) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=_UNBOUNDED_WIDTH)).print(table)


def print_json(value: object) -> None:
    typer.echo(orjson.dumps(value, option=orjson.OPT_INDENT_2))
