"""Makes one change to several tasks, which are named by their ids or picked by a filter."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, ClassVar

import typer

from muster.cli.output import plain, print_error, print_json, print_notice
from muster.cli.tasks.filters import check_ids_exist
from muster.cli.tasks.finding import NoSuchTask, Task, summary
from muster.cli.tasks.wording import tasks_text
from muster.client import BulkResult, Client, PayloadError, TaskFilter, connect
from muster.model.errors import MusterError
from muster.model.work.states import WorkState

Ids = Annotated[
    list[str] | None, typer.Argument(metavar="ID", help="As `muster tasks list` shows them. Or give filters.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]


class Skipped(MusterError):
    """One task was not changed. The others still are."""


@dataclass
class Change(ABC):
    dry_run: bool

    done: ClassVar[str]
    """Such as `retried`."""
    states: ClassVar[Sequence[WorkState]]
    """The states to look at, where a filter names none. Tasks in the others do not count as skipped."""
    skips: ClassVar[str]
    """Which tasks the gateway leaves out."""

    def in_order(self, ids: list[str]) -> list[str]:
        return ids

    @abstractmethod
    async def to_matches(self, client: Client, only: TaskFilter) -> BulkResult: ...

    @abstractmethod
    async def to_one(self, client: Client, task_id: str) -> str:
        """What became of the task, such as `is cancelled`."""


def change_tasks(change: Change, ids: list[str] | None, only: TaskFilter, as_json: bool) -> None:
    has_filter = any(value is not None for value in only.values())
    if ids and has_filter:
        raise typer.BadParameter("give ids or filters, not both")
    if not ids and not has_filter:
        raise typer.BadParameter("give one or more ids, or a filter such as --state or --label")
    # A blank search is what a script's unset variable leaves, and it would match nearly every task.
    if (search := only.get("search")) is not None and not search.strip():
        raise typer.BadParameter("--search is blank")
    if not asyncio.run(_by_ids(change, ids, as_json) if ids else _by_filter(change, only, as_json)):
        raise typer.Exit(1)


async def _by_ids(change: Change, ids: list[str], as_json: bool) -> bool:
    """Whether no task was skipped or missing."""
    tasks: list[Task] = []
    pending = change.in_order(list(dict.fromkeys(ids)))
    has_failures = False
    async with connect() as client:
        for task_id in pending:
            try:
                outcome = await change.to_one(client, task_id)
            except (PayloadError, NoSuchTask, Skipped) as error:
                print_error(MusterError(f"{task_id}: {error}"))
                has_failures = True
                continue
            if as_json:
                tasks.append(await summary(client, task_id))
            else:
                typer.echo(plain(f"{task_id} {outcome}."))
    if as_json and len(ids) > 1:
        print_json(tasks)
    elif tasks:
        print_json(tasks[0])
    return not has_failures


async def _by_filter(change: Change, only: TaskFilter, as_json: bool) -> bool:
    """Whether no task was skipped."""
    async with connect() as client:
        result = await change.to_matches(client, only | {"states": only.get("states") or change.states})
        if not (result.changed or result.skipped):
            await check_ids_exist(client, only)
    would_be = "would be " if change.dry_run else ""
    if as_json:
        print_json(asdict(result))
    elif result.changed or result.skipped:
        typer.echo(f"{tasks_text(result.changed)} {would_be}{change.done}, {result.skipped} skipped.")
    else:
        print_notice(f"No task that can be {change.done} matches.")
    if result.skipped:
        print_error(MusterError(f"{tasks_text(result.skipped)} {would_be}skipped. {change.skips}"))
    return not result.skipped
