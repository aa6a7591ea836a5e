"""`muster tasks cancel`."""

from muster.cli.options import AsJson
from muster.cli.tasks.changing import Change, DryRun, Ids, Skipped, change_tasks
from muster.cli.tasks.filters import with_filters
from muster.cli.tasks.finding import OPEN_STATES, summary
from muster.client import BulkResult, Client, TaskFilter


@with_filters
def cancel(ids: Ids = None, *, only: TaskFilter, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Cancel tasks. A run is asked to abort, and is ended if it has not within 10 seconds."""
    change_tasks(_Cancel(dry_run), ids, only, as_json)


class _Cancel(Change):
    done = "cancelled"
    states = OPEN_STATES
    skips = "A task can be cancelled only before its end, by its submitter or with MODERATE."

    async def to_matches(self, client: Client, only: TaskFilter) -> BulkResult:
        return await client.tasks.cancel_all(dry_run=self.dry_run, **only)

    async def to_one(self, client: Client, task_id: str) -> str:
        if not self.dry_run:
            # `cancelTask` says why it refuses, and a run's token may call it.
            task = await client.tasks.cancel(task_id)
            return "is cancelled" if task.ended_at else "is asked to stop"
        state = (await summary(client, task_id))["state"]
        result = await self.to_matches(client, {"ids": [task_id]})
        if result.skipped:
            raise Skipped(f"It is {state}, and would be skipped. {self.skips}")
        if result.changed:
            return "would be cancelled"
        return "is already asked to stop" if state in OPEN_STATES else "is already cancelled"
