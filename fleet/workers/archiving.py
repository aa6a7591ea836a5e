"""Archives the workers that have been silent for as long as they asked."""

from datetime import datetime
from functools import partial

from muster.fleet.background.duties import Duty
from muster.fleet.workers import recording
from muster.model.changes import WorkerAction
from muster.model.eligibility import WorkerStatus
from muster.model.records import replace
from muster.model.worker_statuses import archived
from muster.store.queries import workers
from muster.store.queries.due_rows import DueRows
from muster.store.transaction import Transaction

_PER_COMMIT = 200
# After so long with no outage, a silence of any length counts. Otherwise a worker that asks for a week would
# never be archived by gateways that are restarted daily.
_LONGEST_HEARING_SECONDS = 600
_ANY_SILENCE = 2**31 - 1


async def sweep(duty: Duty) -> bool:
    now = duty.store.clock.now()
    tenants = await duty.store.tenants(workers.HAS_SILENT_WORKERS, now=now, listened=_listened(duty, now))
    return await duty.sweep("Archiving", tenants, partial(_archive, duty), _PER_COMMIT)


async def _archive(duty: Duty, due: DueRows, tx: Transaction) -> None:
    silent = await due.take(tx, workers.SILENT, now=tx.now, listened=_listened(duty, tx.now))
    for worker in (await tx.get_many(workers.WORKERS, silent)).values():
        noted = worker
        # The note of a paused or disabled worker says why, and comes back with that status.
        if worker.status is WorkerStatus.ACTIVE:
            noted = replace(worker, status_note=f"It was silent for {worker.archive_after_seconds:,} s.")
        await recording.amend(tx, WorkerAction.STATUS_SET, worker, archived(noted, tx.now))


def _listened(duty: Duty, now: datetime) -> int:
    """The longest silence that can be vouched for, in seconds. During an outage nobody can be heard."""
    seconds = int((now - duty.uptime.began_at(now)).total_seconds())
    return seconds if seconds < _LONGEST_HEARING_SECONDS else _ANY_SILENCE
