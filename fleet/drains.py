"""Carries workers' drains through: asks their runs to abort at the deadline, then revokes what is left."""

from functools import partial

from muster.fleet import holds
from muster.fleet.background.leader import Leader
from muster.fleet.fleet import Fleet
from muster.fleet.work import load, save
from muster.fleet.workers import registry
from muster.model.claims import ClaimState
from muster.model.records import replace
from muster.model.work import events
from muster.store.queries import drains as queries
from muster.store.queries.claims import CLAIMS
from muster.store.queries.due_rows import DueRows
from muster.store.queries.work import RUNS
from muster.store.queries.workers import WORKERS
from muster.store.transaction import Transaction

_PER_COMMIT = 50


async def sweep(fleet: Fleet, leader: Leader) -> bool:
    has_more = False
    for name, step, command in (
        ("Aborting drained runs", queries.AT_DEADLINE, _ask_to_abort),
        ("Revoking drained claims", queries.PAST_ABORTING, partial(_revoke, fleet, leader)),
    ):
        tenants = await fleet.store.tenants(queries.has_workers(step), now=fleet.store.clock.now())
        has_more |= await leader.sweep(name, tenants, command, _PER_COMMIT)
    return has_more


async def _ask_to_abort(due: DueRows, tx: Transaction) -> None:
    worker_ids = await due.peek(tx, queries.WORKERS_AT_DEADLINE, now=tx.now)
    run_ids = await due.take(tx, queries.UNDRAINED_RUNS, workers=worker_ids)
    await _drain_runs(tx, run_ids)
    # Runs fill the commit first, so a worker is marked only once all its runs have been asked to abort.
    for worker in (await tx.get_many(WORKERS, due.take_from(worker_ids))).values():
        await registry.save(tx, replace(worker, drain_aborted_at=tx.now))


async def _revoke(fleet: Fleet, leader: Leader, due: DueRows, tx: Transaction) -> None:
    # Nobody can settle during an outage, so nothing is revoked in the grace period that follows one.
    if leader.uptime.is_in_grace(tx.now, fleet.policy.expiry_grace):
        return
    claims = (
        await tx.get_many(CLAIMS, await due.take(tx, queries.CLAIMS_PAST_ABORTING, now=tx.now))
    ).values()
    # A run that was set aside at the deadline has yet to be marked, and would count as lost.
    await _drain_runs(tx, [claim.run_id for claim in claims if claim.run_id])
    await holds.end_all(tx, claims, ClaimState.REVOKED)


async def _drain_runs(tx: Transaction, run_ids: list[str]) -> None:
    await load.runs(tx, run_ids)
    for run in (await tx.get_many(RUNS, run_ids)).values():
        if not run.drained:
            await save.apply(tx, run.work_id, events.Drain())
