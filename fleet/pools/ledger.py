"""`Ledger`: the unit of work through which a transaction changes a pool, its machines and its leases."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime

from muster.fleet.pools.workspaces import Workspaces, without_machine
from muster.model import capacity, reconciliation
from muster.model.changes import LeaseChanged, MachineChanged, PoolChanged
from muster.model.durations import milliseconds
from muster.model.errors import ErrorCode, RecordedRefusal, Refusal, refusal
from muster.model.ids import Prefix
from muster.model.placement import Assign, Grow, PoolSnapshot, Refuse, place, weighs_active_leases
from muster.model.pools import (
    DriverJob,
    Lease,
    LeaseRequest,
    LeaseState,
    Machine,
    MachineState,
    NoCapacity,
    NoCapacityReason,
    Pool,
    PoolState,
)
from muster.model.records import replace
from muster.store.queries import pools, tokens
from muster.store.queries.pools import LEASES, MACHINES, POOLS
from muster.store.transaction import Transaction

_LOWEST_PRIORITY = -(2**31)


class NoMachine(RecordedRefusal):
    """The pool has no slot to give now. Any growth that the request set off is committed."""

    error: NoCapacity


def no_such_pool(name: str) -> Refusal:
    return refusal(ErrorCode.NOT_FOUND, f"This tenant has no pool named {name!r}.")


def _logged(machine: Machine) -> tuple[object, ...]:
    """The fields whose change is logged as a MachineChanged."""
    return machine.state, machine.reason, machine.tunnels


def _open_ledgers(_tx: Transaction) -> dict[str, "Ledger"]:
    """For `Transaction.working_copy`: the pools that its commands have opened, by name."""
    return {}


def renew_lease_alone(tx: Transaction, lease: Lease, ttl_ms: int) -> None:
    """Renews a lease without loading its pool, since a renewal changes no placement."""
    expires_at = tx.now + milliseconds(ttl_ms) if lease.state is LeaseState.ACTIVE else lease.expires_at
    lease = tx.put(LEASES, replace(lease, ttl_ms=ttl_ms, expires_at=expires_at))
    if ledger := tx.working_copy(_open_ledgers).get(lease.pool_name):
        ledger.leases[lease.id] = lease


class Ledger:
    """One pool in one transaction. Call `rebalance` after a change, to grant any slot that it freed."""

    def __init__(self, tx: Transaction, pool: Pool, machines: list[Machine]) -> None:
        self._tx = tx
        self.pool = pool
        self.machines = {machine.id: machine for machine in machines}
        self.leases: dict[str, Lease] = {}
        """Every open lease after `open`. After `open_for`, some of the active ones may be missing."""
        self.workspaces = Workspaces(tx)
        self._has_every_lease = False
        self._waiting: dict[str, None] = {}
        self._places: dict[str, Lease] | None = None
        self._loads = Counter({machine.id: machine.active_leases for machine in machines})

    @classmethod
    async def open(cls, tx: Transaction, name: str) -> "Ledger":
        return await cls._load(tx, name, every_lease=True)

    @classmethod
    async def open_for(cls, tx: Transaction, name: str, *held: Lease) -> "Ledger":
        """Opens a pool to grant leases or end `held`. Other active leases are read only for a cap."""
        ledger = await cls._load(tx, name, every_lease=False)
        for lease in held:
            ledger.leases.setdefault(lease.id, lease)
        return ledger

    @classmethod
    async def _load(cls, tx: Transaction, name: str, *, every_lease: bool) -> "Ledger":
        ledgers = tx.working_copy(_open_ledgers)
        is_new = name not in ledgers
        if is_new:
            pool = await tx.get(POOLS, name)
            if pool is None:
                raise no_such_pool(name)
            ledgers[name] = cls(tx, pool, (await pools.live_machines(tx, [name]))[name])
        ledger = ledgers[name]
        if not ledger._has_every_lease and (every_lease or weighs_active_leases(ledger.pool)):
            await ledger._remember((await pools.open_leases(tx, [name]))[name])
            ledger._has_every_lease = True
        elif is_new:
            await ledger._remember((await pools.waiting_leases(tx, [name]))[name])
        return ledger

    async def _remember(self, leases: list[Lease]) -> None:
        self.leases = {lease.id: lease for lease in leases}
        self._waiting = {lease.id: None for lease in leases if lease.state is LeaseState.WAITING}
        await self.workspaces.load(self.leases[each].workspace_id for each in self._waiting)

    def snapshot(self, *newcomers: Lease) -> PoolSnapshot:
        """The pool as placement sees it, with only the leases that affect a decision."""
        weighed = self.leases if weighs_active_leases(self.pool) else self._waiting
        leases = [*map(self.leases.__getitem__, weighed), *newcomers]
        machines, machine_keys = [*self.machines.values()], self.workspaces.machine_keys
        return PoolSnapshot(self.pool, machines, leases, self._tx.now, machine_keys=machine_keys)

    async def places(self) -> Mapping[str, Lease]:
        """The leases that waiting polls hold, granted or not, by the id of the work that each is for."""
        if self._places is None:
            found = (await pools.places(self._tx, [self.pool.name]))[self.pool.name]
            self._places = {lease.work_id: lease for lease in found if lease.work_id}
        return self._places

    def save_pool(self, pool: Pool) -> None:
        if pool is not self.pool:
            self.pool = self._tx.put(POOLS, pool)

    async def count_work(self, workspace_id: str, change: int) -> None:
        """Counts work that names the workspace, as it opens or ends."""
        await self.workspaces.load([workspace_id])
        self.save_pool(self.workspaces.count_work(self.pool, workspace_id, change))

    async def is_machine_of(self, workspace_id: str, machine_id: str) -> bool:
        await self.workspaces.load([workspace_id])
        key = self.pool.settings.key_of(self.machines[machine_id])
        return self.workspaces.machine_keys.get(workspace_id) == key

    def log_pool(self, reason: str, *, by_gateway: bool = False) -> None:
        stamp = self._tx.stamp(by_gateway=by_gateway)
        self._tx.log(PoolChanged(stamp, self.pool.name, self.pool.state, reason))

    def note_driver(self, job: DriverJob, failure: str | None, *, is_retry: bool = False) -> None:
        """A failed retry keeps the recorded failure. Otherwise two broken machines would flood the log."""
        if failure and is_retry and self.pool.failure_at(job):
            return
        before, pool = self.pool, self.pool.after(job, failure)
        if pool != before:
            self.save_pool(pool)
        if pool.driver_error != before.driver_error:
            self.log_pool("Its driver failed." if failure else "Its driver succeeded again.", by_gateway=True)

    def save_machine(self, machine: Machine) -> None:
        """Works out the load, and whether a serving machine is IDLE or LEASED."""
        load = self._loads[machine.id]
        state = machine.state
        if machine.is_serving:
            state = MachineState.LEASED if load else MachineState.IDLE
        idle_since = (machine.idle_since or self._tx.now) if state is MachineState.IDLE else None
        machine = self._tx.put(
            MACHINES, replace(machine, state=state, active_leases=load, idle_since=idle_since)
        )
        before = self.machines.get(machine.id)
        self.machines[machine.id] = machine
        if machine.ended_at:
            del self.machines[machine.id]
            self.save_pool(without_machine(self.pool, machine.id))
        if before is None or _logged(before) != _logged(machine):
            stamp = self._tx.stamp(by_gateway=True)
            self._tx.log(MachineChanged(stamp, machine.id, state, machine.reason, machine.pool_name))

    def retire(self, machine_id: str, reason: str) -> None:
        self.save_machine(self.machines[machine_id].retired(reason, self._tx.now))

    def new_lease(self, holder: str, request: LeaseRequest, wait_until: datetime) -> Lease:
        ttl_ms = request.ttl_seconds * 1000 if request.ttl_seconds else self.pool.settings.lease_ttl_ms
        return Lease(
            Prefix.LEASE.new_id(),
            self.pool.name,
            holder,
            ttl_ms,
            arrival=self._tx.cursor.position,
            wait_until=wait_until,
            affinity=request.affinity,
            group=request.group,
            priority=request.priority,
            patience_ms=(wait_until - self._tx.now) // milliseconds(1),
        )

    async def enqueue(self, lease: Lease) -> Lease:
        """The lease is granted, refused or left waiting, and only that outcome is logged."""
        await self.workspaces.load([lease.workspace_id])
        self.leases[lease.id] = self._tx.put(LEASES, lease)
        self._waiting[lease.id] = None
        if lease.work_id and self._places is not None:
            self._places[lease.work_id] = lease
        self.rebalance(own_lease=lease.id)
        lease = await self._tx.require(LEASES, lease.id)
        if lease.state is LeaseState.WAITING:
            self._log_lease(lease, by_gateway=False)
        return lease

    def restart_wait(self, lease_id: str) -> None:
        lease = self.leases[lease_id]
        if lease.patience_ms is not None:
            wait_until = self._tx.now + milliseconds(lease.patience_ms)
            self.leases[lease_id] = self._tx.put(LEASES, replace(lease, wait_until=wait_until))

    async def offer(self, holder: str, ttl_seconds: int, workspace_id: str | None) -> Lease:
        """A lease for `take`, on a slot that no waiter wants. With none, grows the pool and refuses."""
        await self.workspaces.load([workspace_id])
        self.rebalance()
        request = LeaseRequest(self.pool.name, priority=_LOWEST_PRIORITY, ttl_seconds=ttl_seconds)
        lease = replace(self.new_lease(holder, request, self._tx.now), workspace_id=workspace_id)
        reason = NoCapacityReason.ACQUIRE_TIMEOUT
        for decision in place(self.snapshot(lease)):
            match decision:
                case Assign() if decision.lease_id == lease.id:
                    return replace(lease, machine_id=decision.machine_id, priority=0)
                case Refuse() if decision.lease_id == lease.id:
                    reason = decision.reason
                case Grow(host):
                    self._grow(host)
        raise self.no_machine(reason)

    def no_machine(self, reason: NoCapacityReason) -> NoMachine:
        return NoMachine(capacity.no_capacity(self.snapshot(), reason))

    def take(self, offered: Lease) -> None:
        assert offered.machine_id is not None
        self._grant(offered, offered.machine_id, by_gateway=False)
        self.rebalance()

    def take_up(self, place: Lease, claim_id: str, ttl_ms: int) -> None:
        """Makes a granted place an ordinary lease."""
        self._forget_place(place)
        expires_at = self._tx.now + milliseconds(ttl_ms)
        lease = replace(place, work_id=None, claim_id=claim_id, ttl_ms=ttl_ms, expires_at=expires_at)
        self.leases[lease.id] = self._tx.put(LEASES, lease)

    def end(self, lease_id: str, state: LeaseState, poison: str | None = None) -> None:
        """Ends a lease. After `poison` or an expiry, its machine is retired when it has no other."""
        lease = self._close(replace(self.leases[lease_id], state=state), by_gateway=False)
        if lease.machine_id is None or lease.acquired_at is None:
            return
        self.save_pool(replace(self.pool, meter=self.pool.meter.adding([lease.acquired_at], self._tx.now)))
        machine = self.machines[lease.machine_id]
        self._loads[machine.id] -= 1
        if machine.has_come_up and (poison or state is LeaseState.EXPIRED):
            # A fixed host comes back as it was, so one expired lease need not idle its other slots.
            goes_on = self.pool.settings.fixed and not poison
            machine = replace(
                machine,
                state=machine.state if goes_on else MachineState.DEGRADED,
                retiring=True,
                reason=poison or "A lease on it expired.",
            )
        self.save_machine(machine)

    def rebalance(self, own_lease: str | None = None) -> None:
        """Retires machines, grants or refuses waiting leases, and grows the pool as needed."""
        for retirement in reconciliation.unusable(self.snapshot()):
            self.retire(retirement.machine_id, retirement.reason)
        for decision in place(self.snapshot()):
            match decision:
                case Assign(lease_id, machine_id):
                    self._grant(self.leases[lease_id], machine_id, by_gateway=lease_id != own_lease)
                case Refuse(lease_id, reason):
                    refused = replace(self.leases[lease_id], state=LeaseState.REFUSED, refusal=reason)
                    self._close(refused, by_gateway=lease_id != own_lease)
                case Grow(host):
                    self._grow(host)
        for retirement in reconciliation.surplus(self.snapshot()):
            self.retire(retirement.machine_id, retirement.reason)
        if reconciliation.is_drained(self.snapshot()):
            self.save_pool(replace(self.pool, state=PoolState.DRAINED, drain_by=None))
            self.log_pool("Its leases have ended and its machines are gone.", by_gateway=True)
        if (due_at := reconciliation.next_due(self.snapshot())) != self.pool.due_at:
            self.save_pool(replace(self.pool, due_at=due_at))

    def _grow(self, host: str | None) -> None:
        now, recipe = self._tx.now, self.pool.settings.recipe
        self.save_machine(
            Machine(Prefix.MACHINE.new_id(), self.pool.name, recipe, now, address=host, work_at=now)
        )

    def _grant(self, lease: Lease, machine_id: str, *, by_gateway: bool) -> None:
        now = self._tx.now
        lease = replace(
            lease,
            state=LeaseState.ACTIVE,
            machine_id=machine_id,
            acquired_at=now,
            expires_at=now + milliseconds(lease.ttl_ms),
        )
        self.leases[lease.id] = self._tx.put(LEASES, lease)
        self._waiting.pop(lease.id, None)
        self._loads[machine_id] += 1
        if lease.workspace_id:
            machine_key = self.pool.settings.key_of(self.machines[machine_id])
            self.save_pool(self.workspaces.bind(self.pool, lease.workspace_id, machine_key))
        self._log_lease(lease, by_gateway=by_gateway)
        self.save_machine(self.machines[machine_id])

    def _close(self, lease: Lease, *, by_gateway: bool) -> Lease:
        del self.leases[lease.id]
        self._forget_place(lease)
        self._waiting.pop(lease.id, None)
        lease = self._tx.put(LEASES, replace(lease, ended_at=self._tx.now))
        tokens.drop_for_lease(self._tx, lease.id)
        self._log_lease(lease, by_gateway=by_gateway)
        return lease

    def _forget_place(self, lease: Lease) -> None:
        if lease.work_id and self._places is not None:
            self._places.pop(lease.work_id, None)

    def _log_lease(self, lease: Lease, *, by_gateway: bool) -> None:
        stamp = self._tx.stamp(by_gateway=by_gateway)
        self._tx.log(
            LeaseChanged(stamp, lease.id, lease.state, lease.refusal, lease.pool_name, lease.machine_id)
        )
