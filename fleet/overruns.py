"""Moves tasks on in time, and ends the runs that were asked to abort and have not."""

from datetime import timedelta
from functools import partial

from muster.fleet import holds
from muster.fleet.background.duties import Duty
from muster.fleet.backlog import board
from muster.fleet.delegations.loading import load_runs
from muster.fleet.fleet import Fleet
from muster.fleet.tasks import timing
from muster.model.claims import ClaimState
from muster.model.records import replace
from muster.store.queries.claims import CLAIMS
from muster.store.queries.delegations import RUNS
from muster.store.queries.due_rows import DueRows
from muster.store.queries.tasks import HAS_DUE_TASKS
from muster.store.transaction import Transaction

_PER_COMMIT = 100
_LOOK_AGAIN = timedelta(seconds=1)


async def sweep(fleet: Fleet, duty: Duty) -> bool:
    tenants = await fleet.store.tenants(HAS_DUE_TASKS, now=fleet.store.clock.now())
    return await duty.sweep("Running task timers", tenants, partial(_advance, fleet, duty), _PER_COMMIT)


async def _advance(fleet: Fleet, duty: Duty, due: DueRows, tx: Transaction) -> None:
    advanced = await timing.catch_up(due, tx)
    overrun = [task for task in advanced if task.abort_by and task.abort_by <= tx.now]
    if duty.uptime.is_in_grace(tx.now, fleet.policy.expiry_grace):
        for task in overrun:
            await board.save(tx, replace(task, abort_by=tx.now + _LOOK_AGAIN), None)
    else:
        run_ids = [task.run_id for task in overrun if task.run_id]
        await load_runs(tx, run_ids)
        claims = await tx.get_many(
            CLAIMS, [run.claim_id for run in (await tx.get_many(RUNS, run_ids)).values()]
        )
        await holds.end_all(tx, claims.values(), ClaimState.REVOKED)
