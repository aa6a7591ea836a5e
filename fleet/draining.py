"""Carries workers' drains through: asks their runs to abort at the deadline, then revokes what is left."""

from functools import partial

from muster.fleet import holds
from muster.fleet.background.duties import Duty
from muster.fleet.delegations.conversation import conversing
from muster.fleet.delegations.loading import load_runs
from muster.fleet.fleet import Fleet
from muster.fleet.workers import recording
from muster.model.claims import ClaimState
from muster.model.records import replace
from muster.store.queries import drains
from muster.store.queries.delegations import RUNS
from muster.store.transaction import Transaction

_PER_COMMIT = 50


async def sweep(fleet: Fleet, duty: Duty) -> bool:
    unfinished = []
    for step, command in (
        (drains.AT_DEADLINE, _ask_to_abort),
        (drains.PAST_ABORTING, partial(_revoke, fleet, duty)),
    ):
        tenants = await fleet.store.tenants(drains.has_workers(step), now=fleet.store.clock.now())
        unfinished += await duty.write_each(tenants, command)
    return bool(unfinished)


async def _ask_to_abort(tx: Transaction) -> bool:
    workers = await drains.workers(tx, drains.AT_DEADLINE, _PER_COMMIT)
    run_ids = await drains.undrained_run_ids(tx, [worker.id for worker in workers], _PER_COMMIT)
    await load_runs(tx, run_ids)
    for run in (await tx.get_many(RUNS, run_ids)).values():
        async with conversing(tx, run.delegation_id) as conversation:
            await conversation.drain()
    if len(run_ids) < _PER_COMMIT:
        for worker in workers:
            await recording.save(tx, replace(worker, drain_aborted_at=tx.now))
    return bool(workers)


async def _revoke(fleet: Fleet, duty: Duty, tx: Transaction) -> bool:
    # Nobody can settle during an outage, so the grace that follows one holds here too.
    if duty.uptime.is_in_grace(tx.now, fleet.policy.expiry_grace):
        return False
    workers = await drains.workers(tx, drains.PAST_ABORTING, _PER_COMMIT)
    claims = await drains.open_claims(tx, [worker.id for worker in workers], _PER_COMMIT)
    await load_runs(tx, [claim.run_id for claim in claims if claim.run_id])
    await holds.end_all(tx, claims, ClaimState.REVOKED)
    return bool(claims)
