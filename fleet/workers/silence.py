"""The background jobs for workers that fall silent: their readiness lapses, and they are archived."""

from datetime import datetime
from functools import partial

from muster.fleet.background.leader import Leader
from muster.fleet.workers import registry
from muster.model.changes import WorkerAction
from muster.model.eligibility import WorkerStatus
from muster.model.records import replace
from muster.model.worker_statuses import archived
from muster.store.queries import workers
from muster.store.queries.due_rows import DueRows
from muster.store.transaction import Transaction

_ARCHIVED_PER_COMMIT = 200
# After this much uptime, a silence of any length counts. Otherwise gateways that are restarted daily would
# never archive a worker whose `archive_after_seconds` is a week.
_ENOUGH_UPTIME_SECONDS = 600
_ANY_SILENCE = 2**31 - 1
_HEARTBEATS_PER_COMMIT = 500


async def expire_heartbeats(leader: Leader) -> bool:
    """Logs each lapse. Reads do not wait for this, since they check the time themselves."""
    tenants = await leader.store.tenants(workers.HAS_LAPSED_HEARTBEATS, now=leader.store.clock.now())
    return await leader.sweep("Expiring heartbeats", tenants, _expire, _HEARTBEATS_PER_COMMIT)


async def _expire(due: DueRows, tx: Transaction) -> None:
    lapsed = await due.take(tx, workers.WITH_LAPSED_HEARTBEATS, now=tx.now)
    for worker_id in await tx.get_many(workers.WORKERS, lapsed):
        await registry.catch_up(tx, worker_id)


async def archive_silent(leader: Leader) -> bool:
    now = leader.store.clock.now()
    tenants = await leader.store.tenants(
        workers.HAS_SILENT_WORKERS, now=now, listened=_longest_silence(leader, now)
    )
    return await leader.sweep("Archiving", tenants, partial(_archive, leader), _ARCHIVED_PER_COMMIT)


async def _archive(leader: Leader, due: DueRows, tx: Transaction) -> None:
    silent = await due.take(tx, workers.SILENT, now=tx.now, listened=_longest_silence(leader, tx.now))
    for worker in (await tx.get_many(workers.WORKERS, silent)).values():
        noted = worker
        # The note of a paused or disabled worker says why, and comes back with that status.
        if worker.status is WorkerStatus.ACTIVE:
            noted = replace(worker, status_note=f"It was silent for {worker.archive_after_seconds:,} s.")
        await registry.amend(tx, WorkerAction.STATUS_SET, worker, archived(noted, tx.now))


def _longest_silence(leader: Leader, now: datetime) -> int:
    """The longest silence that counts, in seconds. No worker can report during an outage."""
    seconds = int((now - leader.uptime.began_at(now)).total_seconds())
    return seconds if seconds < _ENOUGH_UPTIME_SECONDS else _ANY_SILENCE
