"""A waiting poll's place in a pool's queue: a lease that stands for the best work it could take."""

from datetime import timedelta

from muster.fleet.pools.ledger import Ledger
from muster.model.pools import Lease, LeaseRequest, LeaseState
from muster.model.records import record, replace
from muster.model.work.queues import Offer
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

    async def is_held_by_another(self, tx: Transaction, offer: Offer) -> bool:
        """Such work is left to that poll, so that one piece of work asks for one machine."""
        assert offer.pool_name is not None
        held = (await (await Ledger.open_for(tx, offer.pool_name)).places()).get(offer.id)
        return held is not None and held.id != self.lease_id

    async def lease_in(self, tx: Transaction, pool: str | None) -> Lease | None:
        """Its lease, if that is in this pool. It may still be waiting."""
        lease = await self._lease(tx)
        return lease if lease and lease.pool_name == pool else None

    async def hold_for(self, tx: Transaction, offer: Offer | None, holder: str) -> Lease | None:
        lease = await self._lease(tx)
        if offer is None or offer.pool_name is None or not self.may_hold:
            await self.give_up(tx)
            return None
        ledger = await Ledger.open_for(tx, offer.pool_name)
        if lease and (lease.work_id, lease.turn) == (offer.id, (offer.rank, offer.arrival)):
            if lease.wait_until - tx.now < _LIFE * 3 / 4:
                ledger.restart_wait(lease.id)
            return lease
        request = LeaseRequest(offer.pool_name, priority=-offer.rank, ttl_seconds=_TAKE_UP_SECONDS)
        await self.give_up(tx)
        wanted = replace(
            ledger.new_lease(holder, request, tx.now + _LIFE), arrival=offer.arrival, work_id=offer.id
        )
        return await ledger.enqueue(wanted)

    async def give_up(self, tx: Transaction) -> None:
        if lease := await self._lease(tx):
            ledger = await Ledger.open_for(tx, lease.pool_name, lease)
            ledger.end(lease.id, LeaseState.RELEASED)
            ledger.rebalance()

    async def _lease(self, tx: Transaction) -> Lease | None:
        lease = await tx.get(LEASES, self.lease_id) if self.lease_id else None
        return lease if lease and lease.is_open and lease.work_id else None
