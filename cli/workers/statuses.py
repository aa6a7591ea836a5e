"""`muster workers pause`, `resume`, `disable` and `archive`."""

from muster.cli.options import AsJson
from muster.cli.workers.changing import Change, Ids, Note, change_workers
from muster.cli.workers.filters import with_filters
from muster.cli.workers.finding import WORKER, Worker
from muster.cli.workers.impact import DryRun, show_impact
from muster.client import Client, Json, PayloadError
from muster.model.eligibility import WorkerStatus
from muster.model.errors import ErrorCode

_SKIPS_FOREIGN = "Another principal's worker takes a token with the scope moderate."
SKIPS_FOREIGN_OR_DISABLED = f"{_SKIPS_FOREIGN} A disabled one must be resumed first."

_SET_STATUS = f"""mutation ($input: SetWorkerStatusInput!) {{
    setWorkerStatus(input: $input) {{ worker {WORKER} error {{ code message }} }}
}}"""
_REMEDIES: dict[str, str] = {
    ErrorCode.PERMISSION_DENIED: "Set MUSTER_TOKEN to a token of its owner, or one with the scope moderate.",
    ErrorCode.VERSION_CONFLICT: "Look at it with `muster workers show`, then try again.",
    ErrorCode.INVALID_TRANSITION: "Run `muster workers resume` first.",
}


class _SetStatus(Change):
    async def to_one(self, client: Client, worker: Worker) -> Worker:
        """Through the mutation for one worker, which says why it refuses."""
        fields = self.fields | {"id": worker["id"], "expectedVersion": worker["recordVersion"]}
        try:
            changed: Worker = (await client.mutate(_SET_STATUS, fields))["worker"]
        except PayloadError as error:
            message = f"{error} {_REMEDIES.get(error.code, '')}".rstrip()
            raise PayloadError(error.details | {"message": message}) from None
        return changed


def _to(status: WorkerStatus, note: str | None) -> Change:
    skips = SKIPS_FOREIGN_OR_DISABLED if status is WorkerStatus.PAUSED else _SKIPS_FOREIGN
    fields = {"status": status, "note": note}
    return _SetStatus("setWorkersStatus", "SetWorkersStatusInput", fields, status.lower(), skips)


@with_filters
def pause(
    ids: Ids = None, *, only: Json, note: Note = None, dry_run: DryRun = False, as_json: AsJson = False
) -> None:
    """Keep new work from workers for a while. Their open claims run on."""
    if dry_run:
        show_impact(ids, only, as_json)
    else:
        change_workers(_to(WorkerStatus.PAUSED, note), ids, only, as_json)


@with_filters
def resume(ids: Ids = None, *, only: Json, note: Note = None, as_json: AsJson = False) -> None:
    """Make paused, disabled or archived workers active. It calls a drain off."""
    change_workers(_to(WorkerStatus.ACTIVE, note), ids, only, as_json)


@with_filters
def disable(
    ids: Ids = None, *, only: Json, note: Note = None, dry_run: DryRun = False, as_json: AsJson = False
) -> None:
    """Take workers out of service. Their open claims run on."""
    if dry_run:
        show_impact(ids, only, as_json)
    else:
        change_workers(_to(WorkerStatus.DISABLED, note), ids, only, as_json)


ARCHIVE = Change("archiveWorkers", "WorkersInput", {}, "archived", _SKIPS_FOREIGN)


@with_filters
def archive(ids: Ids = None, *, only: Json, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Disable workers, and hide them from lists and counts. `resume` brings them back."""
    if dry_run:
        show_impact(ids, only, as_json)
    else:
        change_workers(ARCHIVE, ids, only, as_json)
