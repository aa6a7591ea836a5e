"""`muster tasks cancel` and `retry`, which take ids or filters."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Annotated, ClassVar

import typer

from muster.cli.bulk import Skipped, change_each, check_ids_or_filters
from muster.cli.calls import with_client
from muster.cli.formats import tasks_text
from muster.cli.options import AsJson
from muster.cli.output import print_error, print_json, print_notice
from muster.cli.queries import OPEN_STATES, read_task, read_task_summary
from muster.cli.tasks.options import check_ids_exist, with_filters
from muster.client import BulkResult, Client, Json, TaskFilter
from muster.model.errors import MusterError
from muster.model.work.states import EndReason, WorkState

Ids = Annotated[
    list[str] | None, typer.Argument(metavar="ID", help="The tasks' ids. Or give filters in their place.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]

_WHO_AND_WHEN = "A task can be retried only by its submitter or with MODERATE, within `retention_days`."
_CHILDREN = "A child comes back only with its parent, if it ended with the parent or made it fail."


@dataclass
class _Change(ABC):
    dry_run: bool

    done: ClassVar[str]
    """The past participle, such as `retried`."""
    states: ClassVar[Sequence[WorkState]]
    """The states to look at, where a filter names none. Tasks in the others do not count as skipped."""
    skip_hint: ClassVar[str]
    """Tells the user which tasks the gateway skips."""

    def in_order(self, ids: list[str]) -> list[str]:
        return ids

    @abstractmethod
    async def apply_to_matches(self, client: Client, filters: TaskFilter) -> BulkResult: ...

    @abstractmethod
    async def apply_to_one(self, client: Client, task_id: str) -> str:
        """Returns what became of the task, such as `is cancelled`."""


def _change_tasks(change: _Change, ids: list[str] | None, filters: TaskFilter, as_json: bool) -> None:
    check_ids_or_filters(ids, filters)
    succeeded = with_client(
        lambda client: (
            _by_ids(client, change, ids, as_json) if ids else _by_filter(client, change, filters, as_json)
        )
    )
    if not succeeded:
        raise typer.Exit(1)


async def _by_ids(client: Client, change: _Change, ids: list[str], as_json: bool) -> bool:
    """Returns False if a task was skipped or missing."""

    async def change_one(task_id: str) -> tuple[Json, str]:
        outcome = await change.apply_to_one(client, task_id)
        return await read_task_summary(client, task_id) if as_json else {}, outcome

    return len(await change_each(change.in_order(ids), change_one, as_json)) == len(set(ids))


async def _by_filter(client: Client, change: _Change, filters: TaskFilter, as_json: bool) -> bool:
    """Returns False if a task was skipped."""
    result = await change.apply_to_matches(
        client, filters | {"states": filters.get("states") or change.states}
    )
    if not (result.changed or result.skipped):
        await check_ids_exist(client, filters)
    would_be = "would be " if change.dry_run else ""
    if as_json:
        print_json(asdict(result))
    elif result.changed or result.skipped:
        typer.echo(f"{tasks_text(result.changed)} {would_be}{change.done}, {result.skipped} skipped.")
    else:
        print_notice(f"No task that can be {change.done} matches.")
    if result.skipped:
        print_error(MusterError(f"{tasks_text(result.skipped)} {would_be}skipped. {change.skip_hint}"))
    return not result.skipped


@with_filters
def cancel(ids: Ids = None, *, filters: TaskFilter, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Cancel tasks, by their ids or by filters.

    A run is asked to abort, and is ended if it has not within 10 seconds. Filters leave out tasks that have
    ended, unless you give --state.
    """
    _change_tasks(_Cancel(dry_run), ids, filters, as_json)


class _Cancel(_Change):
    done = "cancelled"
    states = OPEN_STATES
    skip_hint = "A task can be cancelled only before its end, by its submitter or with MODERATE."

    async def apply_to_matches(self, client: Client, filters: TaskFilter) -> BulkResult:
        return await client.tasks.cancel_all(dry_run=self.dry_run, **filters)

    async def apply_to_one(self, client: Client, task_id: str) -> str:
        if not self.dry_run:
            # `cancelTask` says why it refuses, and a run's token may call it.
            task = await client.tasks.cancel(task_id)
            return "is cancelled" if task.ended_at else "is asked to stop"
        state = (await read_task_summary(client, task_id))["state"]
        result = await self.apply_to_matches(client, {"ids": [task_id]})
        if result.skipped:
            raise Skipped(f"{task_id}: It is {state}, and would be skipped. {self.skip_hint}")
        if result.changed:
            return "would be cancelled"
        return "is already asked to stop" if state in OPEN_STATES else "is already cancelled"


@with_filters
def retry(ids: Ids = None, *, filters: TaskFilter, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Queue failed, expired and cancelled tasks again.

    Each keeps its id, and gets all its attempts back. Filters leave out completed tasks, unless you give
    --state. If the gateway is lost before it answers, repeat the command with --ended-before and the time
    when you first ran it, so that no task is retried twice.
    """
    _change_tasks(_Retry(dry_run), ids, filters, as_json)


@dataclass
class _Retry(_Change):
    lineages: dict[str, list[str]] = field(default_factory=dict)
    """For each retried task, the ids of its retried ancestors and then its own."""

    done = "retried"
    # The open states too, since a retry takes back a cancellation that is under way.
    states = tuple(state for state in WorkState if state is not WorkState.COMPLETED)
    skip_hint = f"{_WHO_AND_WHEN} It must not have completed, or spent its budget. {_CHILDREN}"

    def in_order(self, ids: list[str]) -> list[str]:
        """Ids sort by age, so a parent comes back before its children."""
        return sorted(ids)

    async def apply_to_matches(self, client: Client, filters: TaskFilter) -> BulkResult:
        return await client.tasks.retry(dry_run=self.dry_run, **filters)

    async def apply_to_one(self, client: Client, task_id: str) -> str:
        task = await read_task(client, task_id, "state endReason parent { id } parentTask { id }")
        ancestors = self.lineages.get(task["parentTask"] and task["parentTask"]["id"], [])
        # A dry run leaves the ancestors ended, so the gateway must be asked about them together.
        ids = [*ancestors, task_id] if self.dry_run else [task_id]
        result = await self.apply_to_matches(client, {"ids": ids})
        if result.changed == len(ids) or (ancestors and task["endReason"] == EndReason.PARENT_ENDED):
            self.lineages[task_id] = [*ancestors, task_id]
            return "would be retried" if self.dry_run else "is retried"
        if result.skipped:
            raise Skipped(f"{task_id}: {_why_skipped(task)}")
        return "is open, and needs no retry"


def _why_skipped(task: Json) -> str:
    if task["state"] == WorkState.COMPLETED:
        return "It has completed. To do it again, submit a new task."
    if task["endReason"] == EndReason.BUDGET_SPENT:
        return "It has spent its budget. Submit a new task with a larger one."
    if parent := task["parentTask"] or task["parent"]:
        return f"It is a child of {parent['id']}. {_CHILDREN} {_WHO_AND_WHEN}"
    return _WHO_AND_WHEN
