"""A waiting poll's place in a pool's queue: a lease that stands for the best work it could take."""

from datetime import timedelta

from muster.fleet.pools.ledger import Ledger
from muster.model.pools import Lease, LeaseRequest, LeaseState
from muster.model.records import record, replace
from muster.model.work.records import Work
from muster.store.queries.pools import LEASES
from muster.store.transaction import Transaction

RENEW_SECONDS = 20
_LIFE = timedelta(seconds=3 * RENEW_SECONDS)
"""So that it lapses if the poll's gateway dies."""
_TAKE_UP_SECONDS = 5


@record
class Place:
    lease_id: str | None
    """What the poll's last attempt left it with."""
    may_hold: bool
    """False for an attempt that will not wait."""

    async def is_granted_in(self, tx: Transaction, pool: str) -> bool:
        lease = await self._lease(tx)
        return lease is not None and (lease.pool_name, lease.state) == (pool, LeaseState.ACTIVE)

    async def lease_for(self, tx: Transaction, work: Work) -> Lease | None:
        """Its lease, if that would serve this work. It may still be waiting."""
        lease = await self._lease(tx)
        if lease is None or lease.pool_name != work.pool_name:
            return None
        if lease.machine_id is None:
            return lease if lease.workspace_id == work.workspace_id else None
        if work.workspace_id is None:
            return lease
        ledger = await Ledger.open_for(tx, lease.pool_name)
        if await ledger.is_machine_of(work.workspace_id, lease.machine_id):
            return lease
        if lease.workspace_id == work.workspace_id:  # The workspace has moved since the grant.
            await self.give_up(tx)
        return None

    async def hold_for(self, tx: Transaction, work: Work | None, since: int, holder: str) -> Lease | None:
        """`since` is the position in the log from which a new place counts as waiting."""
        lease = await self._lease(tx)
        if work is None or work.pool_name is None or not self.may_hold:
            await self.give_up(tx)
            return None
        ledger = await Ledger.open_for(tx, work.pool_name)
        if lease and (lease.work_id, -lease.priority) == (work.id, work.rank) and lease.arrival >= work.turn:
            if lease.wait_until - tx.now < _LIFE * 3 / 4:
                ledger.restart_wait(lease.id)
            return lease
        request = LeaseRequest(work.pool_name, priority=-work.rank, ttl_seconds=_TAKE_UP_SECONDS)
        await self.give_up(tx)
        lease = ledger.new_lease(holder, request, tx.now + _LIFE)
        return await ledger.enqueue(
            replace(lease, arrival=since, work_id=work.id, workspace_id=work.workspace_id)
        )

    async def give_up(self, tx: Transaction) -> None:
        if lease := await self._lease(tx):
            ledger = await Ledger.open_for(tx, lease.pool_name, lease)
            ledger.end(lease.id, LeaseState.RELEASED)
            ledger.rebalance()

    async def _lease(self, tx: Transaction) -> Lease | None:
        lease = await tx.get(LEASES, self.lease_id) if self.lease_id else None
        return lease if lease and lease.is_open and lease.work_id else None
