"""The lease with which a waiting poll queues in a full pool, for the best work that it could take."""

from datetime import timedelta

from muster.fleet.pools.ledger import Ledger
from muster.model.pools import Lease, LeaseRequest, LeaseState
from muster.model.records import record, replace
from muster.model.work.records import Work
from muster.store.queries.pools import LEASES
from muster.store.transaction import Transaction

RENEW_SECONDS = 20
_LIFE = timedelta(seconds=3 * RENEW_SECONDS)
"""The poll renews its wait, so the lease lapses if the poll's gateway dies."""
GRANT_SECONDS = 5
"""A granted lease is released if no run begins on it in this time."""


@record
class PollLease:
    lease_id: str | None
    """The lease that the poll's last attempt left open."""
    may_queue: bool
    """False for an attempt that will not wait."""

    async def is_granted_in(self, tx: Transaction, pool: str) -> bool:
        lease = await self._lease(tx)
        return lease is not None and (lease.pool_name, lease.state) == (pool, LeaseState.ACTIVE)

    async def lease_for(self, tx: Transaction, work: Work) -> Lease | None:
        """The poll's lease, if it would serve this work. The lease may still be waiting."""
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
            await self.release(tx)
        return None

    async def queue_for(self, tx: Transaction, work: Work | None, since: int, holder: str) -> Lease | None:
        """Keeps or queues a lease for this work. A new one has waited from the log position `since`."""
        lease = await self._lease(tx)
        if work is None or work.pool_name is None or not self.may_queue:
            await self.release(tx)
            return None
        ledger = await Ledger.open_for(tx, work.pool_name)
        if lease and (lease.work_id, -lease.priority) == (work.id, work.rank) and lease.arrival >= work.turn:
            if lease.wait_until - tx.now < _LIFE * 3 / 4:
                ledger.restart_wait(lease.id)
            return lease
        request = LeaseRequest(work.pool_name, priority=-work.rank, ttl_seconds=GRANT_SECONDS)
        await self.release(tx)
        lease = ledger.new_lease(holder, request, tx.now + _LIFE)
        return await ledger.enqueue(
            replace(lease, arrival=since, work_id=work.id, workspace_id=work.workspace_id)
        )

    async def release(self, tx: Transaction) -> None:
        if lease := await self._lease(tx):
            ledger = await Ledger.open_for(tx, lease.pool_name, lease)
            ledger.end(lease.id, LeaseState.RELEASED)
            ledger.rebalance()

    async def _lease(self, tx: Transaction) -> Lease | None:
        lease = await tx.get(LEASES, self.lease_id) if self.lease_id else None
        return lease if lease and lease.is_open and lease.work_id else None
