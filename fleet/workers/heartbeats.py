"""Logs the workers whose reports have stopped. Reads do not wait for this: they check the time themselves."""

from muster.fleet.background.duties import Duty
from muster.fleet.workers import recording
from muster.store.queries import workers
from muster.store.queries.due_rows import DueRows
from muster.store.transaction import Transaction

_PER_COMMIT = 500


async def sweep(duty: Duty) -> bool:
    tenants = await duty.store.tenants(workers.HAS_LAPSED_HEARTBEATS, now=duty.store.clock.now())
    return await duty.sweep("Expiring heartbeats", tenants, _expire, _PER_COMMIT)


async def _expire(due: DueRows, tx: Transaction) -> None:
    lapsed = await due.take(tx, workers.WITH_LAPSED_HEARTBEATS, now=tx.now)
    for worker_id in await tx.get_many(workers.WORKERS, lapsed):
        await recording.catch_up(tx, worker_id)
