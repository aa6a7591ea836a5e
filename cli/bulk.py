"""Shared by the commands that change many tasks or workers, which take either ids or filters."""

from collections.abc import Awaitable, Callable, Mapping, Sequence

import typer

from muster.cli.output import plain, print_error, print_json
from muster.cli.queries import NotFound
from muster.client import Json, PayloadError
from muster.model.errors import MusterError


class Skipped(MusterError):
    """One task or worker, which the message names, was not changed. The others still are."""


def check_ids_or_filters(ids: Sequence[str] | None, filters: Mapping[str, object]) -> None:
    has_filter = any(value is not None for value in filters.values())
    if ids and has_filter:
        raise typer.BadParameter("give ids or filters, not both")
    if not ids and not has_filter:
        raise typer.BadParameter("give one or more ids, or a filter such as --label")
    # A script's unset variable leaves a blank search, which would match nearly everything.
    if isinstance(search := filters.get("search"), str) and not search.strip():
        raise typer.BadParameter("--search is blank")


async def change_each(
    ids: Sequence[str], change: Callable[[str], Awaitable[tuple[Json, str]]], as_json: bool
) -> list[str]:
    """Prints the result for each id, and returns the ids that did not fail.

    `change` returns the task or worker, and what became of it, such as `is paused`.
    """
    changed: dict[str, Json] = {}
    for each in dict.fromkeys(ids):
        try:
            changed[each], outcome = await change(each)
        except (Skipped, NotFound) as error:
            print_error(error)
        except PayloadError as error:
            print_error(error if len(ids) == 1 else MusterError(f"{each}: {error}"))
        else:
            if not as_json:
                typer.echo(plain(f"{each} {outcome}."))
    if as_json and len(ids) > 1:
        print_json(list(changed.values()))
    elif as_json and changed:
        print_json(changed[ids[0]])
    return list(changed)
