"""Renews and ends holds. A hold is a lease or a claim.

A claim and its lease always end together, and any run that is open on them is then lost.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

from muster.fleet.claims import slots
from muster.fleet.fleet import Fleet
from muster.fleet.pools.ledger import Ledger, renew_lease_alone
from muster.fleet.work import save
from muster.model import permissions
from muster.model.callers import Caller
from muster.model.claims import Claim, ClaimState
from muster.model.errors import ErrorCode, ended, not_found, refusal
from muster.model.limits import check_at_least
from muster.model.pools import Lease, MachineHealth
from muster.model.work import events
from muster.store.queries.claims import CLAIMS
from muster.store.queries.pools import LEASES
from muster.store.queries.work import RUNS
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
        claim, lease = await slots.claim_and_lease(tx, hold)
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
    """Ends the holds, and then rebalances each of their pools once."""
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


async def _end(tx: Transaction, hold: Lease | Claim, how: ClaimState, poison: str | None) -> Ledger | None:
    claim, _ = await slots.claim_and_lease(tx, hold)
    if claim and claim.is_open and claim.run_id:
        await save.apply(tx, (await tx.require(RUNS, claim.run_id)).work_id, events.Lose())
    return await slots.release(tx, hold, how, poison)
