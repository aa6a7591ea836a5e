"""Who gets which machine, and when a pool grows: pure functions of a snapshot."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count

from muster.model.durations import milliseconds
from muster.model.pools import (
    Lease,
    LeaseState,
    Machine,
    MachineState,
    NoCapacityReason,
    Pool,
    PoolState,
    host_key,
)
from muster.model.records import record
from muster.model.spend import Spend


def weighs_active_leases(pool: Pool) -> bool:
    """Whether decisions need the active leases themselves. Otherwise each machine's count is enough."""
    is_limited = pool.settings.caps.limits_seconds or pool.settings.machines_per_group is not None
    return pool.state is PoolState.RUNNING and is_limited


@record
class PoolSnapshot:
    pool: Pool
    machines: Sequence[Machine]
    """The machines that are not yet destroyed."""
    leases: Sequence[Lease]
    """The waiting leases, and at least the active ones that `weighs_active_leases` calls for."""
    now: datetime
    others_since: Sequence[datetime] = ()
    """When the active leases that `leases` leaves out were granted, which is all that spend needs of them."""
    machine_keys: Mapping[str, str] = field(default_factory=dict)
    """The machine that each waiting lease's workspace is bound to, by the workspace's id."""

    @property
    def queue(self) -> list[Lease]:
        waiting = (lease for lease in self.leases if lease.state is LeaseState.WAITING)
        return sorted(waiting, key=lambda lease: lease.queue_key)

    @property
    def spend(self) -> Spend:
        open_since = [lease.acquired_at for lease in self.leases if lease.acquired_at]
        return Spend.of(self.pool.settings.caps, self.pool.meter, [*open_since, *self.others_since], self.now)

    def unfit(self, machine: Machine) -> str | None:
        """Why a machine should take no new lease, although it works."""
        settings = self.pool.settings
        if not machine.recipe.makes_the_same_as(settings.recipe) or (
            settings.hosts and machine.address not in settings.hosts
        ):
            return "The pool's settings no longer describe it."
        if not settings.fixed and self.now >= machine.created_at + milliseconds(settings.machine_ttl_ms):
            return "It has reached the end of its life."
        return None

    def machines_by_key(self) -> dict[str, Machine | None]:
        """The machines that keep their workspaces. None is a fixed host whose record is being replaced."""
        settings = self.pool.settings
        if not settings.fixed:
            return {each.id: each for each in self.machines if each.is_serving and not self.unfit(each)}
        hosts: dict[str, Machine | None] = dict.fromkeys(map(host_key, settings.hosts or [None]))
        for machine in self.machines:
            if machine.state is MachineState.DEGRADED:
                hosts.pop(settings.key_of(machine), None)
            elif machine.state is not MachineState.DESTROYING and settings.key_of(machine) in hosts:
                hosts[settings.key_of(machine)] = machine
        return hosts


@record
class Assign:
    lease_id: str
    machine_id: str


@record
class Refuse:
    lease_id: str
    reason: NoCapacityReason


@record
class Grow:
    host: str | None


@dataclass(eq=False)
class _Room:
    """The slots of a machine that is serving, or of one that is still to come."""

    number: int
    serving: Machine | None
    taken: int = 0
    workspaces: int = 0
    """The workspaces here that have open work."""
    all_workspaces: int = 0

    def rank(self) -> tuple[bool, bool, int, int, int, int]:
        """A serving machine before one to come; then one that no workspace needs; then the least loaded."""
        load = self.taken, self.workspaces, self.all_workspaces
        return self.serving is None, self.workspaces > 0, *load, self.number


class _Growth:
    """How much more a pool may grow, as the decisions of one plan use its allowance up."""

    def __init__(self, snapshot: PoolSnapshot) -> None:
        self._pool, self._settings = snapshot.pool, snapshot.pool.settings
        self._is_backing_off = self._pool.retry_at is not None and snapshot.now < self._pool.retry_at
        machines = snapshot.machines
        going = [machine for machine in machines if machine.state is MachineState.DESTROYING]
        # A machine that its driver fails to destroy stops counting toward `max`, so that it can be replaced.
        # At most `max` are excused in this way, or a broken driver would leak machines without end.
        excused = min(sum(machine.failures > 0 for machine in going), self._settings.max)
        self._leaving = sum(machine.failures == 0 for machine in going)
        self._counted = len(machines) - excused
        self._existing = len(machines)
        self.live = len(machines) - len(going)
        in_use = {machine.address for machine in machines}
        self._free_hosts = [host for host in self._settings.hosts if host not in in_use]

    def attempt(self) -> Grow | NoCapacityReason | None:
        """A machine to add, the reason to refuse a lease, or None if the lease can only wait."""
        cap = self._settings.caps.max_concurrent_workers
        if self._counted >= self._settings.max or (self._settings.hosts and not self._free_hosts):
            return None
        if cap is not None and self._existing >= cap:
            return None if self._existing - self._leaving < cap else NoCapacityReason.SPEND_CAP
        if self._is_backing_off:
            return NoCapacityReason.DRIVER_ERROR
        self._counted += 1
        self._existing += 1
        self.live += 1
        # After a failure, the next host gets its chance.
        hosts = self._free_hosts
        return Grow(hosts.pop(self._pool.failures % len(hosts)) if hosts else None)


def _rooms_of_workspaces(snapshot: PoolSnapshot, rooms: Mapping[str, _Room]) -> dict[str | None, set[_Room]]:
    """The room of each waiter's bound workspace. The set is empty while a fixed host's record is replaced."""
    named = {lease.workspace_id for lease in snapshot.leases if lease.workspace_id}
    machines = snapshot.machines_by_key() if named else {}
    return {
        workspace_id: {rooms[machine.id]} if (machine := machines[key]) else set()
        for workspace_id in named
        if (key := snapshot.machine_keys.get(workspace_id)) in machines
    }


class _Plan:
    def __init__(self, snapshot: PoolSnapshot) -> None:
        self._now, self._settings = snapshot.now, snapshot.pool.settings
        self._growth = _Growth(snapshot)
        self._numbers = count()
        rooms = {
            machine.id: _Room(
                next(self._numbers), machine if machine.is_serving else None, machine.active_leases
            )
            for machine in snapshot.machines
        }
        for machine in snapshot.machines if snapshot.pool.workspaces else ():
            room, counts = rooms[machine.id], snapshot.pool.workspaces_on(machine)
            room.workspaces, room.all_workspaces = counts.open, counts.bound
        self._rooms_of_workspace = _rooms_of_workspaces(snapshot, rooms)
        self._open = {
            rooms[machine.id]
            for machine in snapshot.machines
            if machine.active_leases < self._settings.slots
            and (machine.is_serving or machine.state is MachineState.PROVISIONING)
            and not snapshot.unfit(machine)
        }
        self._ranked = sorted(self._open, key=_Room.rank)
        self._in_use = {room for room in rooms.values() if room.taken}
        self._rooms_of_host: dict[str | None, set[_Room]] = defaultdict(set)
        for room in self._open:
            if room.serving and room.serving.host is not None:
                self._rooms_of_host[room.serving.host].add(room)
        self._rooms_of_group: dict[str | None, set[_Room]] = defaultdict(set)
        for lease in snapshot.leases:
            if lease.group is not None and lease.machine_id:
                self._rooms_of_group[lease.group].add(rooms[lease.machine_id])

    def serve(self, lease: Lease) -> Iterator[Assign | Refuse | Grow]:
        if self._now > lease.wait_until:
            yield Refuse(lease.id, NoCapacityReason.ACQUIRE_TIMEOUT)
            return
        only = self._confined_to(lease)
        room = self._best(lease.affinity, only)
        binds = lease.workspace_id is not None and lease.workspace_id not in self._rooms_of_workspace
        if binds and room and self._is_crowded(room):
            allowed = (each for each in self._ranked if only is None or each in only)
            room = next((each for each in allowed if not self._is_crowded(each)), room)
        # Workspaces that share a slot wait for each other from then on, so the pool grows first if it may.
        if only is None and (room is None or (binds and self._is_crowded(room))):
            growth = self._growth.attempt()
            if isinstance(growth, NoCapacityReason) and room is None:
                yield Refuse(lease.id, growth)
                return
            if isinstance(growth, Grow):
                yield growth
                self._open.add(room := _Room(next(self._numbers), None))
                insort(self._ranked, room, key=_Room.rank)
        if room:
            self._rooms_of_group[lease.group].add(room)
            self._take_slot(room, binds=binds)
            if binds:
                self._rooms_of_workspace[lease.workspace_id] = {room}
        if room and room.serving:
            yield Assign(lease.id, room.serving.id)
        elif self._now == lease.wait_until:
            yield Refuse(lease.id, NoCapacityReason.ACQUIRE_TIMEOUT)

    def _confined_to(self, lease: Lease) -> set[_Room] | None:
        """The rooms that its workspace and the caps leave to a lease. None: any, or a new one."""
        own, capped = self._rooms_of_workspace.get(lease.workspace_id), self._within_caps(lease)
        if own is None:
            return capped
        return own if capped is None else own & capped

    def _is_crowded(self, room: _Room) -> bool:
        return room.workspaces >= self._settings.slots

    def _within_caps(self, lease: Lease) -> set[_Room] | None:
        group_cap, tunnel_cap = self._settings.machines_per_group, self._settings.max_tunnelled
        of_group = self._rooms_of_group[lease.group]
        if lease.group is not None and group_cap is not None and len(of_group) >= group_cap:
            return of_group  # These are in use, so they are within the other cap too.
        if tunnel_cap is not None and len(self._in_use) >= tunnel_cap:
            return self._in_use
        return None

    def _best(self, affinity: str | None, only: set[_Room] | None) -> _Room | None:
        """The affinity machine if it has a slot, or else the first in rank."""
        if not self._open:
            return None
        allowed = self._open if only is None else self._open & only
        if asked_for := allowed & self._rooms_of_host[affinity]:
            return min(asked_for, key=_Room.rank)
        return self._ranked[0] if only is None else min(allowed, key=_Room.rank, default=None)

    def _take_slot(self, room: _Room, *, binds: bool) -> None:
        del self._ranked[bisect_left(self._ranked, room.rank(), key=_Room.rank)]
        room.taken += 1
        room.workspaces += binds
        self._in_use.add(room)
        if room.taken < self._settings.slots:
            insort(self._ranked, room, key=_Room.rank)
        else:
            self._open.remove(room)

    def top_up(self) -> Iterator[Grow]:
        spare = sum(room.taken == room.workspaces == 0 for room in self._open)
        while self._growth.live < self._settings.min or spare < self._settings.warm:
            growth = self._growth.attempt()
            if not isinstance(growth, Grow):
                return
            spare += 1
            yield growth


def place(snapshot: PoolSnapshot) -> list[Assign | Refuse | Grow]:
    """Serves the queue in order, then tops the pool up to `min` live and `warm` idle."""
    if snapshot.pool.state is not PoolState.RUNNING:
        return [Refuse(lease.id, NoCapacityReason.POOL_DISABLED) for lease in snapshot.queue]
    if snapshot.spend.is_spent:
        return [Refuse(lease.id, NoCapacityReason.SPEND_CAP) for lease in snapshot.queue]
    plan = _Plan(snapshot)
    decisions = [decision for lease in snapshot.queue for decision in plan.serve(lease)]
    return [*decisions, *plan.top_up()]
