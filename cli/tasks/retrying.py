"""`muster tasks retry`."""

from dataclasses import dataclass, field

from muster.cli.options import AsJson
from muster.cli.tasks.changing import Change, DryRun, Ids, Skipped, change_tasks
from muster.cli.tasks.filters import with_filters
from muster.cli.tasks.finding import Task, read_task
from muster.client import BulkResult, Client, TaskFilter
from muster.model.work.states import EndReason, WorkState

_WHO_AND_WHEN = "A task can be retried only by its submitter or with MODERATE, within `retention_days`."
_CHILDREN = "A child comes back only with its parent, and not once the parent has heard of its end."


@with_filters
def retry(ids: Ids = None, *, only: TaskFilter, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Queue failed, expired and cancelled tasks again, under their own ids and with all their attempts."""
    change_tasks(_Retry(dry_run), ids, only, as_json)


@dataclass
class _Retry(Change):
    retried: set[str] = field(default_factory=set)

    done = "retried"
    # The open states too, since a retry takes back a cancellation that is under way.
    states = tuple(state for state in WorkState if state is not WorkState.COMPLETED)
    skips = f"{_WHO_AND_WHEN} It must not have completed, or spent its budget. {_CHILDREN}"

    def in_order(self, ids: list[str]) -> list[str]:
        """Ids sort by age, so a parent comes back before its children."""
        return sorted(ids)

    async def to_matches(self, client: Client, only: TaskFilter) -> BulkResult:
        return await client.tasks.retry(dry_run=self.dry_run, **only)

    async def to_one(self, client: Client, task_id: str) -> str:
        task = await read_task(client, task_id, "state endReason parent { id } parentTask { id }")
        result = await self.to_matches(client, {"ids": [task_id]})
        if result.changed or self._comes_back_with_its_parent(task):
            self.retried.add(task_id)
            return "would be retried" if self.dry_run else "is retried"
        if result.skipped:
            raise Skipped(_why_skipped(task))
        return "is open, and needs no retry"

    def _comes_back_with_its_parent(self, task: Task) -> bool:
        """A dry run leaves the parent ended, so the gateway would skip such a child."""
        parent_id = task["parentTask"] and task["parentTask"]["id"]
        return task["endReason"] == EndReason.PARENT_ENDED and parent_id in self.retried


def _why_skipped(task: Task) -> str:
    if task["state"] == WorkState.COMPLETED:
        return "It has completed. To do it again, submit a new task."
    if task["endReason"] == EndReason.BUDGET_SPENT:
        return "It has spent its budget. Submit a new task with a larger one."
    if parent := task["parentTask"] or task["parent"]:
        return f"It is a child of {parent['id']}. {_CHILDREN} {_WHO_AND_WHEN}"
    return _WHO_AND_WHEN
