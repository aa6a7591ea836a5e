"""`muster workers pause`, `resume`, `disable`, `archive`, `adopt` and `drain`."""

import asyncio
from collections.abc import Sequence
from typing import Annotated

import typer

from muster.cli.calls import in_batches
from muster.cli.formats import workers_text
from muster.cli.options import AsJson
from muster.cli.output import print_error, print_notice
from muster.cli.queries import WORKER, find_workers
from muster.cli.times import parse_seconds
from muster.cli.workers.bulk import Change, DryRun, Ids, Note, change_workers, make_change, show_impact
from muster.cli.workers.options import with_filters
from muster.client import Client, Json, Outage, PayloadError, connect
from muster.model.eligibility import WorkerStatus
from muster.model.errors import ErrorCode, MusterError

_NOT_YOURS = "Another principal's worker takes a token with the scope moderate."
_NOT_YOURS_OR_DISABLED = f"{_NOT_YOURS} A disabled one must be resumed first."

_SET_STATUS = f"""mutation ($input: SetWorkerStatusInput!) {{
    setWorkerStatus(input: $input) {{ worker {WORKER} error {{ code message }} }}
}}"""
_REMEDIES: dict[str, str] = {
    ErrorCode.PERMISSION_DENIED: "Set MUSTER_TOKEN to a token of its owner, or one with the scope moderate.",
    ErrorCode.VERSION_CONFLICT: "Look at it with `muster workers show`, then try again.",
    ErrorCode.INVALID_TRANSITION: "Run `muster workers resume` first.",
}
_POLL_SECONDS = 0.5


class _SetStatus(Change):
    async def apply_to_one(self, client: Client, worker: Json) -> Json:
        """Uses the mutation for one worker, since that says why it refuses."""
        fields = self.fields | {"id": worker["id"], "expectedVersion": worker["recordVersion"]}
        try:
            changed: Json = (await client.mutate(_SET_STATUS, fields))["worker"]
        except PayloadError as error:
            message = f"{error} {_REMEDIES.get(error.code, '')}".rstrip()
            raise PayloadError(error.details | {"message": message}) from None
        return changed


def _set_status(status: WorkerStatus, note: str | None) -> Change:
    skip_hint = _NOT_YOURS_OR_DISABLED if status is WorkerStatus.PAUSED else _NOT_YOURS
    fields = {"status": status, "note": note}
    return _SetStatus("setWorkersStatus", "SetWorkersStatusInput", fields, status.lower(), skip_hint)


@with_filters
def pause(
    ids: Ids = None, *, filters: Json, note: Note = None, dry_run: DryRun = False, as_json: AsJson = False
) -> None:
    """Keep new work from workers for a while.

    Their open work goes on. A disabled worker is skipped.
    """
    if dry_run:
        show_impact(ids, filters, as_json)
    else:
        change_workers(_set_status(WorkerStatus.PAUSED, note), ids, filters, as_json)


@with_filters
def resume(ids: Ids = None, *, filters: Json, note: Note = None, as_json: AsJson = False) -> None:
    """Make paused, disabled or archived workers active. This calls off a drain."""
    change_workers(_set_status(WorkerStatus.ACTIVE, note), ids, filters, as_json)


@with_filters
def disable(
    ids: Ids = None, *, filters: Json, note: Note = None, dry_run: DryRun = False, as_json: AsJson = False
) -> None:
    """Take workers out of service. Their open work goes on."""
    if dry_run:
        show_impact(ids, filters, as_json)
    else:
        change_workers(_set_status(WorkerStatus.DISABLED, note), ids, filters, as_json)


ARCHIVE = Change("archiveWorkers", "WorkersInput", {}, "archived", _NOT_YOURS)


@with_filters
def archive(ids: Ids = None, *, filters: Json, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Disable workers, and hide them from lists. `resume` brings them back."""
    if dry_run:
        show_impact(ids, filters, as_json)
    else:
        change_workers(ARCHIVE, ids, filters, as_json)


@with_filters
def adopt(ids: Ids = None, *, filters: Json, as_json: AsJson = False) -> None:
    """Become the owner of workers.

    Their worker tokens are revoked. This needs the scopes write and manage_access.
    """
    skip_hint = "A worker with no owner stays the whole tenant's."
    change_workers(Change("adoptWorkers", "WorkersInput", {}, "yours", skip_hint), ids, filters, as_json)


class _Drain(Change):
    def is_already_done(self, worker: Json) -> bool:
        return worker["status"] == WorkerStatus.DISABLED and not worker["concurrency"]["current"]


@with_filters
def drain(
    ids: Ids = None,
    *,
    filters: Json,
    deadline: Annotated[
        int,
        typer.Option(
            parser=parse_seconds, metavar="DURATION", help="How long open work may go on, such as 10m."
        ),
    ],
    wait: Annotated[bool, typer.Option("--wait", help="Return once they have no open work.")] = False,
    note: Note = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Pause workers, and take back their work at a deadline.

    A disabled worker that has open work is skipped. With --wait, the command fails if the filters match
    nothing, or if someone resumes one of the workers meanwhile.
    """
    if dry_run:
        show_impact(ids, filters, as_json)
        return
    fields = {"deadlineSeconds": deadline, "note": note}
    change = _Drain("drainWorkers", "DrainWorkersInput", fields, "draining", _NOT_YOURS_OR_DISABLED)
    outcome = make_change(change, ids, filters, as_json)
    if wait and not outcome.ids and not outcome.has_failures:
        raise MusterError("Nothing was drained. Check the filter with `muster workers list`.")
    active = asyncio.run(_wait(outcome.ids)) if wait and outcome.ids else []
    for worker_id in active:
        print_error(MusterError(f"`{worker_id}` is active, so it is not drained."))
    if outcome.has_failures or active:
        raise typer.Exit(1)
    if wait and outcome.ids:
        print_notice(f"Drained {workers_text(len(outcome.ids))}.")


async def _wait(ids: list[str]) -> list[str]:
    """Returns the workers that are active at the end, because someone called the drain off."""
    async with connect() as client:
        busy, last_notice = ids, None
        while True:
            try:
                busy = [worker["id"] for worker in await _read(client, busy) if worker["drainDeadline"]]
                if not busy:
                    workers = await _read(client, ids)
                    return [worker["id"] for worker in workers if worker["status"] == WorkerStatus.ACTIVE]
                notice = f"Waiting for {busy[0]}" + (f" and {len(busy) - 1} more." if busy[1:] else ".")
                if notice != last_notice:
                    print_notice(last_notice := notice)
            except Outage as outage:
                await asyncio.sleep(outage.retry_after)
            await asyncio.sleep(_POLL_SECONDS)


async def _read(client: Client, ids: list[str]) -> list[Json]:
    async def read(some: Sequence[str]) -> list[Json]:
        # A worker that was archived meanwhile may still have open work.
        return [
            worker
            for archived in (False, True)
            for worker in await find_workers(
                client, {"ids": some, "archived": archived}, "{ id status drainDeadline }"
            )
        ]

    return [worker async for workers in in_batches(ids, read) for worker in workers]
