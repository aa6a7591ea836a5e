"""The work that one search skips for want of a machine, and what its poll then waits for."""

from datetime import timedelta

from muster.fleet.pools.ledger import Ledger
from muster.fleet.work.poll_lease import PollLease
from muster.model import capacity
from muster.model.durations import milliseconds
from muster.model.pools import LeaseState, Machine, NoCapacity, NoCapacityReason
from muster.model.work.queues import Offer
from muster.model.work.records import Work
from muster.store.transaction import Transaction

_SOON = timedelta(seconds=1)


class Shortages:
    def __init__(self, tx: Transaction, poll_lease: PollLease) -> None:
        self._tx, self._poll_lease = tx, poll_lease
        self._full_machines: dict[str, dict[str, Machine]] = {}
        self.closed: set[str] = set()
        """The pools and workspaces whose work the search skips from here on."""
        self.waits: dict[str, int] = {}
        """The pools and machines on which a freed slot would help, each with the best work's arrival."""
        self.wanted: Work | None = None
        """The work for which the poll should queue a lease."""
        self.retry_after: timedelta | None = None

    async def is_left_to_another(self, offer: Offer) -> bool:
        """Whether another poll has a lease for this work. One piece of work asks for one machine."""
        if offer.pool_name is None:
            return False
        ledger = await Ledger.open_for(self._tx, offer.pool_name)
        held = (await ledger.places()).get(offer.id)
        if held is None or held.id == self._poll_lease.lease_id:
            return False
        await self._wait(ledger, held.workspace_id, offer.arrival)
        if held.workspace_id and held.state is LeaseState.WAITING:
            self.closed.add(held.workspace_id)
        return True

    async def rules_out(self, pool: str, workspace_id: str, arrival: int) -> bool:
        """Whether to skip a workspace. Once `wanted` is set, one whose machine is full need not be tried."""
        if workspace_id in self.closed:
            return True
        # The lease that fills the machine may be this poll's own.
        if self.wanted is None or await self._poll_lease.is_granted_in(self._tx, pool):
            return False
        machine = await self._full_machine(await Ledger.open_for(self._tx, pool), workspace_id)
        if machine:
            self.waits.setdefault(machine.id, arrival)
        return machine is not None

    async def note(self, work: Work, refusal: NoCapacity) -> None:
        ledger, workspace_id = await Ledger.open_for(self._tx, str(work.pool_name)), work.workspace_id
        await self._wait(ledger, workspace_id, work.turn)
        if refusal.reason is NoCapacityReason.ACQUIRE_TIMEOUT:
            self.wanted = self.wanted or work
        elif refusal.reason is NoCapacityReason.DRIVER_ERROR:
            self.retry_within(milliseconds(refusal.retry_after_ms or 0))
        if workspace_id and await self._may_serve_others(ledger, workspace_id):
            self.closed.add(workspace_id)
        else:
            self.closed.add(ledger.pool.name)
            self.waits.setdefault(ledger.pool.name, work.turn)

    def retry_within(self, delay: timedelta) -> None:
        self.retry_after = delay if self.retry_after is None else min(delay, self.retry_after)

    async def _may_serve_others(self, ledger: Ledger, workspace_id: str) -> bool:
        if await self._poll_lease.is_granted_in(self._tx, ledger.pool.name):
            return True
        snapshot = ledger.snapshot()
        return capacity.has_room(snapshot, by_growing=capacity.is_bound(snapshot, workspace_id))

    async def _wait(self, ledger: Ledger, workspace_id: str | None, arrival: int) -> None:
        """A freed slot wakes one poll, so a poll must not wait on a pool whose free slots it cannot use."""
        if workspace_id and (machine := await self._full_machine(ledger, workspace_id)):
            self.waits.setdefault(machine.id, arrival)
        elif workspace_id and capacity.has_room(ledger.snapshot(), by_growing=False):
            self.retry_within(_SOON)
        else:
            self.waits.setdefault(ledger.pool.name, arrival)

    async def _full_machine(self, ledger: Ledger, workspace_id: str) -> Machine | None:
        await ledger.workspaces.load([workspace_id])
        if ledger.pool.name not in self._full_machines:
            self._full_machines[ledger.pool.name] = capacity.full_machines(ledger.snapshot())
        return self._full_machines[ledger.pool.name].get(ledger.workspaces.machine_keys.get(workspace_id, ""))
