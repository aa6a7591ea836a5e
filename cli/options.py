"""Options that several commands take."""

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from muster.model.errors import MusterError, SetupError

Config = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        envvar="MUSTER_CONFIG",
        help="A settings file: YAML, or Markdown with front matter.",
    ),
]
Database = Annotated[
    str | None,
    typer.Option(
        "--database",
        metavar="URL",
        help="A SQLite file, or a PostgreSQL URL or connection string.",
        show_default="muster.db",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
LabelFilter = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KEY[=VALUE]",
        help="Only those with this label. Repeat for all of several keys, or any of a key's values.",
    ),
]


def any_of(noun: str, **options: Any) -> Any:
    """A filter that may be repeated."""
    help_text = f"Only those with this {noun}. Repeat for any of several."
    return typer.Option(help=help_text, case_sensitive=False, **options)


LARGEST_INT = 2**31 - 1
"""The largest value of GraphQL's Int."""


def pair(option: str, text: str, left: str, right: str) -> dict[str, str]:
    """Reads a value such as KEY=VALUE into an object with those two fields."""
    name, equals, value = text.partition("=")
    if not equals:
        raise MusterError(f"{option} takes {left.upper()}={right.upper()}, not `{text}`.")
    return {left: name, right: value}


def refuse_options(context: typer.Context, reason: str, *options: str) -> None:
    """Refuses these options on the command line. A value from an environment variable is allowed."""
    for option in options:
        source = context.get_parameter_source(option)
        if source and source.name == "COMMANDLINE":
            raise SetupError(f"{reason}, so it takes no --{option}. Remove one of the two.")


Command = Callable[..., None]


def option_group(parameter: str, build: Callable[..., object]) -> Callable[[Command], Command]:
    """Gives a command the options of `build`, in place of its `parameter`, which gets the result."""
    options = inspect.signature(build).parameters

    def decorate(command: Command) -> Command:
        own = [each for each in inspect.signature(command).parameters.values() if each.name != parameter]

        @functools.wraps(command)
        def run(**given: Any) -> None:
            built = build(**{name: given.pop(name) for name in options})
            command(**given, **{parameter: built})

        # Typer has no groups of options. It reads a command's options from these two attributes.
        run.__signature__ = inspect.Signature([*own, *options.values()])  # type: ignore[attr-defined]
        run.__annotations__ = command.__annotations__ | build.__annotations__
        return run

    return decorate


def label_values(texts: Iterable[str]) -> dict[str, list[str] | None]:
    """Reads KEY and KEY=VALUE. A worker or task has one value for a key, so several mean any of them."""
    values: dict[str, list[str]] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        values.setdefault(key, []).extend([value] if equals else [])
    return {key: wanted or None for key, wanted in values.items()}
