"""Renews and ends leases, claims and runs. Whatever ends one of the three ends the others in that commit."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from muster.fleet.claims import slots
from muster.fleet.delegations import checks, children
from muster.fleet.delegations.conversation import conversing
from muster.fleet.delegations.loading import load_runs
from muster.fleet.fleet import Fleet
from muster.fleet.pools.ledger import Ledger, renew_lease_alone
from muster.model import permissions
from muster.model.callers import Caller
from muster.model.claims import Claim, ClaimState
from muster.model.delegation_requests import Settlement
from muster.model.delegations import Run
from muster.model.errors import ErrorCode, ended, invalid, not_found, refusal
from muster.model.fingerprints import fingerprint
from muster.model.limits import check_at_least
from muster.model.pools import Lease, LeaseState, MachineHealth
from muster.store.queries.claims import CLAIMS
from muster.store.queries.delegations import DELEGATIONS, RUNS
from muster.store.queries.pools import LEASES
from muster.store.reader import Records
from muster.store.transaction import Transaction
from muster.store.writer import Committed

HoldT = TypeVar("HoldT", Lease, Claim)


async def renew_lease(
    fleet: Fleet, caller: Caller, lease_id: str, ttl_seconds: int | None
) -> Committed[Lease]:
    return await _renew(fleet, caller, LEASES, lease_id, ttl_seconds)


async def renew_claim(
    fleet: Fleet, caller: Caller, claim_id: str, ttl_seconds: int | None
) -> Committed[Claim]:
    return await _renew(fleet, caller, CLAIMS, claim_id, ttl_seconds)


async def release_lease(
    fleet: Fleet, caller: Caller, lease_id: str, health: MachineHealth, reason: str | None
) -> Committed[Lease]:
    fleet.limits.check_text("reason", reason)
    poison = (reason or "It was released as poisoned.") if health is MachineHealth.POISONED else None
    return await _release(fleet, caller, LEASES, lease_id, poison)


async def release_claim(fleet: Fleet, caller: Caller, claim_id: str) -> Committed[Claim]:
    return await _release(fleet, caller, CLAIMS, claim_id, None)


async def settle_run(fleet: Fleet, caller: Caller, run_id: str, settlement: Settlement) -> Committed[Run]:
    fleet.limits.check_id("id", run_id)
    settlement.check(fleet.limits)

    async def settle(tx: Transaction) -> Run:
        run = await checks.own_run(tx, run_id, caller)
        if run.settlement == fingerprint(settlement):
            return run
        checks.check_open(run)
        if (
            settlement.retry_after_ms is not None
            and not (await tx.require(DELEGATIONS, run.delegation_id)).task_id
        ):
            raise invalid("retryAfterMs", "is for the run of a task")
        wait_for = settlement.wait_for
        awaited = await children.to_wait_for(tx, run.delegation_id, wait_for) if wait_for else []
        async with conversing(tx, run.delegation_id) as conversation:
            await conversation.settle(settlement, awaited)
        await end_all(tx, [await tx.require(CLAIMS, run.claim_id)], ClaimState.RELEASED)
        return await tx.require(RUNS, run_id)

    return await fleet.store.write(caller, settle, [(load_runs, run_id)])


async def _renew(
    fleet: Fleet, caller: Caller, holds: Records[HoldT], hold_id: str, ttl_seconds: int | None
) -> Committed[HoldT]:
    fleet.limits.check_id("id", hold_id)
    check_at_least("ttlSeconds", ttl_seconds, 1)

    async def renew(tx: Transaction) -> HoldT:
        hold: HoldT = await _authorized(tx, holds, hold_id, caller, permissions.may_renew)
        if not hold.is_open:
            raise ended(_noun(holds), hold.id, hold.state)
        ttl_ms = ttl_seconds * 1000 if ttl_seconds else hold.ttl_ms
        claim, lease = await _claim_and_lease(tx, hold)
        if claim:
            await slots.renew(tx, claim, ttl_ms)
        elif lease:
            renew_lease_alone(tx, lease, ttl_ms)
        return await tx.require(holds, hold_id)

    return await fleet.store.write(caller, renew, [(holds, hold_id)])


async def _release(
    fleet: Fleet, caller: Caller, holds: Records[HoldT], hold_id: str, poison: str | None
) -> Committed[HoldT]:
    fleet.limits.check_id("id", hold_id)

    async def release(tx: Transaction) -> HoldT:
        is_run_or_worker_token = caller.is_confined and caller.lease_id is None
        may = await _may_poison(tx, hold_id) if poison and is_run_or_worker_token else permissions.may_release
        hold: HoldT = await _authorized(tx, holds, hold_id, caller, may)
        how = ClaimState.RELEASED if hold.holder == caller.principal else ClaimState.REVOKED
        await end_all(tx, [hold], how, poison)
        return await tx.require(holds, hold_id)

    return await fleet.store.write(caller, release, [(holds, hold_id)])


async def revoke_lease(tx: Transaction, lease_id: str) -> None:
    """The caller rebalances the pool, once for all that it revokes."""
    await _end(tx, await tx.require(LEASES, lease_id), ClaimState.REVOKED, None)


async def end_all(
    tx: Transaction, holds: Iterable[Lease | Claim], how: ClaimState, poison: str | None = None
) -> None:
    """Ends them, and then rebalances each of their pools once."""
    ledgers = [await _end(tx, hold, how, poison) for hold in holds]
    for ledger in dict.fromkeys(ledgers):
        if ledger:
            ledger.rebalance()


async def _may_poison(tx: Transaction, lease_id: str) -> Callable[[Caller, Lease | Claim], bool]:
    """The token of a run, or of its worker, may give up the run's machine."""
    lease = await tx.get(LEASES, lease_id)
    claim = await tx.get(CLAIMS, lease.claim_id) if lease and lease.claim_id else None
    return lambda caller, _lease: permissions.runs_on(caller, claim)


def _noun(holds: Records[HoldT]) -> str:
    return holds.table.name.removesuffix("s")


async def _authorized(
    tx: Transaction, holds: Records[HoldT], hold_id: str, caller: Caller, may: Callable[[Caller, HoldT], bool]
) -> HoldT:
    hold = await tx.get(holds, hold_id)
    if hold is None:
        raise not_found(_noun(holds))
    if not may(caller, hold):
        raise refusal(ErrorCode.PERMISSION_DENIED, f"Only its holder may do this to a {_noun(holds)}.")
    return hold


async def _claim_and_lease(tx: Transaction, hold: Lease | Claim) -> tuple[Claim | None, Lease | None]:
    """The claim and the lease that go together, as they are now."""
    claim_id, lease_id = (hold.id, hold.lease_id) if isinstance(hold, Claim) else (hold.claim_id, hold.id)
    # Of a pair that ended long ago, one may have been pruned.
    claim = await tx.get(CLAIMS, claim_id) if claim_id else None
    lease = await tx.get(LEASES, lease_id) if lease_id else None
    return claim, lease


async def _end(tx: Transaction, hold: Lease | Claim, how: ClaimState, poison: str | None) -> Ledger | None:
    """Ends whichever of the run, claim and lease are still open. Returns the pool to rebalance."""
    claim, lease = await _claim_and_lease(tx, hold)
    if claim and claim.is_open:
        if claim.run_id and (run := await tx.require(RUNS, claim.run_id)).is_open:
            async with conversing(tx, run.delegation_id) as conversation:
                await conversation.lose_run()
        await slots.free(tx, claim, how)
    if lease is None or not lease.is_open:
        return None
    ledger = await Ledger.open_for(tx, lease.pool_name, lease)
    # Nothing ran on a place that was granted and not taken up, so its machine stays warm.
    is_unused = lease.work_id is not None and how is ClaimState.EXPIRED
    ledger.end(lease.id, LeaseState.RELEASED if is_unused else LeaseState[how], poison)
    return ledger
