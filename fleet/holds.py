"""Renews and ends leases."""

from datetime import timedelta

from muster.fleet.duties import Duty
from muster.fleet.pools.acquiring import ended
from muster.fleet.pools.ledger import Ledger
from muster.model import expiry
from muster.model.callers import Caller, Scope
from muster.model.errors import ErrorCode, refusal
from muster.model.limits import check_at_least
from muster.model.pools import Lease, LeaseState, MachineHealth
from muster.store.expiry import HAS_EXPIRING_HOLDS, SWEEPS, expiring
from muster.store.pools import LEASES
from muster.store.store import Store
from muster.store.transaction import Transaction
from muster.store.writer import Committed

_SWEEP = "expiry"
_PER_SWEEP = 500


class Holds:
    def __init__(self, store: Store, grace: timedelta) -> None:
        self._store = store
        self._limits = store.limits
        self._grace = grace

    async def renew_lease(self, caller: Caller, lease_id: str, ttl_seconds: int | None) -> Committed[Lease]:
        self._limits.check_id("id", lease_id)
        check_at_least("ttlSeconds", ttl_seconds, 1)

        async def renew(tx: Transaction) -> Lease:
            lease = _authorize(await tx.get(LEASES, lease_id), caller)
            if not lease.is_open:
                raise ended(lease)
            ledger = await Ledger.open(tx, lease.pool_name)
            return ledger.renew(lease_id, ttl_seconds * 1000 if ttl_seconds else lease.ttl_ms)

        return await self._store.write(caller, renew, [(LEASES, lease_id)])

    async def release_lease(
        self, caller: Caller, lease_id: str, health: MachineHealth, reason: str | None
    ) -> Committed[Lease]:
        self._limits.check_id("id", lease_id)
        self._limits.check_text("reason", reason)
        poison = (reason or "It was released as poisoned.") if health is MachineHealth.POISONED else None

        async def release(tx: Transaction) -> Lease:
            lease = _authorize(await tx.get(LEASES, lease_id), caller, or_moderator=True)
            state = LeaseState.RELEASED if lease.holder == caller.principal else LeaseState.REVOKED
            return await end_lease(tx, lease_id, state, poison)

        return await self._store.write(caller, release, [(LEASES, lease_id)])

    async def sweep(self, duty: Duty) -> None:
        by = self._store.clock.now() + expiry.horizon(self._grace)
        tenants = await self._store.tenants(HAS_EXPIRING_HOLDS, by=by)
        await duty.for_each(tenants, lambda duty, tenant: duty.write(tenant, self._expire))

    async def _expire(self, tx: Transaction) -> None:
        leases = await expiring(tx, LEASES, tx.now + expiry.horizon(self._grace), _PER_SWEEP)
        sweep = expiry.next_sweep(_SWEEP, await tx.get(SWEEPS, _SWEEP), leases, tx.now, self._grace)
        if not tx.put(SWEEPS, sweep).may_expire:
            return
        for lease in leases:
            if lease.expires_at and lease.expires_at <= tx.now:
                await end_lease(tx, lease.id, LeaseState.EXPIRED)


def _authorize(lease: Lease | None, caller: Caller, *, or_moderator: bool = False) -> Lease:
    if lease is None:
        raise refusal(ErrorCode.NOT_FOUND, "There is no lease with this id.")
    holds = caller.lease_id == lease.id or (
        lease.holder == caller.principal and Scope.DISPATCH in caller.scopes
    )
    if not holds and not (or_moderator and caller.moderates):
        raise refusal(ErrorCode.PERMISSION_DENIED, "Only its holder may do this to a lease.")
    return lease


async def end_lease(tx: Transaction, lease_id: str, state: LeaseState, poison: str | None = None) -> Lease:
    lease = await tx.require(LEASES, lease_id)
    if lease.is_open:
        ledger = await Ledger.open(tx, lease.pool_name)
        ledger.end(lease_id, state, poison)
        ledger.settle()
    return await tx.require(LEASES, lease_id)


async def revoke_lease(tx: Transaction, lease_id: str) -> None:
    await end_lease(tx, lease_id, LeaseState.REVOKED)
