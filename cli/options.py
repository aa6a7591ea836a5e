"""Options that several commands take."""

import functools
import inspect
from collections.abc import Callable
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
        help="Settings: YAML, or Markdown with front matter.",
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


def pair(option: str, text: str, left: str, right: str) -> dict[str, str]:
    """Reads a value such as KEY=VALUE into an object with those two fields."""
    name, equals, value = text.partition("=")
    if not equals:
        raise MusterError(f"{option} takes {left.upper()}={right.upper()}, not `{text}`.")
    return {left: name, right: value}


def refuse_options(context: typer.Context, reason: str, *options: str) -> None:
    """Refuses any of these that is on the command line. One that comes from a variable is let be."""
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

        # Typer has no groups of options. It reads a command's from these two.
        run.__signature__ = inspect.Signature([*own, *options.values()])  # type: ignore[attr-defined]
        run.__annotations__ = command.__annotations__ | build.__annotations__
        return run

    return decorate
