"""`muster workers apply`: makes the fleet match a file, and prints what differs."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any

import typer

from muster.cli import formats
from muster.cli.calls import with_client
from muster.cli.formats import workers_text
from muster.cli.options import AsJson
from muster.cli.output import plain, print_json, print_notice
from muster.cli.workers.files.reader import Format, read_entries, source_name
from muster.cli.workers.files.rows import BadFile
from muster.cli.workers.options import label_matches
from muster.cli.workers.plans import (
    ARCHIVED,
    CREATED,
    UNCHANGED,
    UPDATED,
    Action,
    Plan,
    execute_plan,
    make_plan,
)
from muster.client import Json, connect
from muster.model.errors import MusterError

_PROBLEMS_SHOWN = 20

_MARKS = {CREATED: ("+", "green"), UPDATED: ("~", "yellow"), ARCHIVED: ("-", "red")}
_TEXTS: dict[str, Callable[[Any], str]] = {
    "subject": formats.subject_text,
    "definition": formats.definition_text,
    "capabilities": formats.capabilities_text,
}


def apply(
    file: Annotated[str, typer.Argument(metavar="FILE", help="YAML, JSON or CSV, or - for standard input.")],
    *,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print what would change.")] = False,
    prune: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE",
            help="Archive your own workers that have this label and are not in FILE. "
            "Repeat for all of several keys, or any of a key's values.",
        ),
    ] = None,
    file_format: Annotated[
        Format | None,
        typer.Option(
            "--format",
            case_sensitive=False,
            help="How to read FILE.",
            show_default="by its ending: .yaml, .yml, .json, .csv or .tsv",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Register or update the workers in a file.

    Prints what differs. With --json, prints counts, and `changes` with each field's `before` and `after`.
    """
    for label in prune or ():
        if "=" not in label:
            raise MusterError(f"--prune takes KEY=VALUE, not `{label}`.")
    try:
        entries = read_entries(file, file_format)
        plan = with_client(lambda client: make_plan(client, entries, label_matches(prune or ())))
    except BadFile as bad:
        _print_problems(file, bad)
        print_notice("Nothing was changed.")
        raise typer.Exit(1) from None
    if dry_run:
        _print_actions(plan.actions, dry_run=True, as_json=as_json)
    else:
        asyncio.run(_execute(plan, file, as_json))
    for field, count in plan.unnamed_fields.items():
        print_notice(
            f"The file does not name `{field}`, so it stays set on {workers_text(count)}. "
            "To clear it, name it with no value."
        )


async def _execute(plan: Plan, file: str, as_json: bool) -> None:
    taken: list[Action] = []
    async with connect() as client:
        try:
            async for action in execute_plan(client, plan):
                taken.append(action)
        except MusterError as error:
            _print_actions(taken, dry_run=False, as_json=as_json)
            if isinstance(error, BadFile):
                _print_problems(file, error)
            else:
                print_notice(f"error: {error}")
            print_notice("The file was applied only in part. It is safe to apply it again.")
            raise typer.Exit(1) from None
    _print_actions(taken, dry_run=False, as_json=as_json)


def _print_problems(file: str, bad: BadFile) -> None:
    problems = sorted(bad.problems, key=lambda problem: problem.line)
    for problem in problems[:_PROBLEMS_SHOWN]:
        print_notice(f"error: {source_name(file)}, line {problem.line}: {problem.message}")
    if len(problems) > _PROBLEMS_SHOWN:
        print_notice(f"And {len(problems) - _PROBLEMS_SHOWN} more.")


def _print_actions(actions: Sequence[Action], *, dry_run: bool, as_json: bool) -> None:
    counts = Counter(action.outcome for action in actions)
    changes = [action for action in actions if action.outcome != UNCHANGED]
    summary = {outcome.lower(): counts[outcome] for outcome in (CREATED, UPDATED, ARCHIVED, UNCHANGED)}
    if as_json:
        print_json({"dryRun": dry_run, **summary, "changes": [_as_json(action) for action in changes]})
        return
    for action in changes:
        mark, colour = _MARKS.get(action.outcome, ("?", None))
        heading = typer.style(f"{mark} {plain(action.id or action.subject['ref'])}", fg=colour)
        typer.echo("\n".join([heading, *field_lines(action.fields, action.outcome)]))
    totals = ", ".join(f"{count} {outcome}" for outcome, count in summary.items())
    typer.echo(f"{totals}.{' This was a dry run: nothing was changed.' if dry_run else ''}")


def field_lines(fields: Sequence[Json], outcome: str = UPDATED) -> list[str]:
    return [f"    {plain(line)}" for change in fields for line in _lines(change, outcome)]


def _as_json(action: Action) -> Json:
    return {"id": action.id, "subject": action.subject, "outcome": action.outcome, "fields": action.fields}


def _lines(change: Json, outcome: str) -> Iterator[str]:
    for name, before, after in _by_label(change) if change["field"] == "labels" else [_whole(change)]:
        if before != after:
            was = "" if outcome == CREATED else f"{_shown(before)} -> "
            yield f"{name}: {was}{_shown(after)}"


def _whole(change: Json) -> tuple[str, str | None, str | None]:
    as_text = _TEXTS.get(change["field"], str)
    before, after = (
        None if change[side] in (None, []) else as_text(change[side]) for side in ("before", "after")
    )
    return change["field"], before, after


def _by_label(change: Json) -> list[tuple[str, str | None, str | None]]:
    before, after = (
        {each["key"]: each["value"] for each in change[side] or ()} for side in ("before", "after")
    )
    return [(f"label.{key}", before.get(key), after.get(key)) for key in sorted(before | after)]


def _shown(text: str | None) -> str:
    return "(none)" if text is None else text or '""'
