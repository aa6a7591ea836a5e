"""Which machines are retired, and when a pool is next due: pure functions of a snapshot."""

from collections.abc import Collection, Iterable
from datetime import datetime

from muster.model.durations import milliseconds
from muster.model.placement import PoolSnapshot
from muster.model.pools import (
    LeaseState,
    Machine,
    MachineState,
    PoolState,
)
from muster.model.records import record


@record
class Retire:
    machine_id: str
    reason: str


def unusable(snapshot: PoolSnapshot) -> list[Retire]:
    """The machines with no lease that must not be leased again."""
    live = [machine for machine in snapshot.machines if machine.state is not MachineState.DESTROYING]
    reasons = {
        machine.id: _why_unusable(snapshot, machine)
        for machine in live
        if machine.has_come_up and not machine.active_leases
    }
    retired = [Retire(machine_id, reason) for machine_id, reason in reasons.items() if reason]
    excess = max(len(live) - len(retired) - snapshot.pool.max, 0)
    if not excess:
        return retired
    spare = sorted((each for each in live if reasons.get(each.id, "") is None), key=snapshot.pool.is_keeping)
    return retired + [Retire(machine.id, "The pool is above its `max`.") for machine in spare[:excess]]


def _why_unusable(snapshot: PoolSnapshot, machine: Machine) -> str | None:
    # Only a fixed pool waits for a machine that has stopped answering.
    if machine.retiring or (machine.state is MachineState.DEGRADED and not snapshot.pool.settings.fixed):
        return machine.reason
    if snapshot.pool.state is not PoolState.RUNNING:
        return "The pool is draining."
    return snapshot.unfit(machine)


def surplus(snapshot: PoolSnapshot) -> list[Retire]:
    """The machines that have idled too long, as far as `min`, `warm` and workspaces can spare them."""
    pool, settings = snapshot.pool, snapshot.pool.settings
    if settings.fixed:
        return []
    live = sum(machine.state is not MachineState.DESTROYING for machine in snapshot.machines)
    idle = sorted(
        (machine.idle_since, machine.id)
        for machine in snapshot.machines
        if machine.idle_since and not pool.is_keeping(machine)
    )
    spare = max(min(live - settings.min, len(idle) - settings.warm), 0)
    cutoff = snapshot.now - milliseconds(settings.idle_reap_ms)
    return [
        Retire(machine_id, "It was idle too long.") for since, machine_id in idle[:spare] if since <= cutoff
    ]


def vanished(before_list: Iterable[Machine], listed: Collection[str]) -> list[str]:
    """A machine that was still being made when the list began may rightly be missing from it."""
    return [machine.id for machine in before_list if machine.has_come_up and machine.id not in listed]


def orphans(after_list: Iterable[Machine], listed: Collection[str]) -> set[str]:
    """A row is committed before its machine is made, so any machine of ours has one by the list's end."""
    return set(listed) - {machine.id for machine in after_list}


def is_drained(snapshot: PoolSnapshot) -> bool:
    # A machine that resists destruction stays listed, and is tried again, but does not hold the drain up.
    return snapshot.pool.state is PoolState.DRAINING and all(
        machine.failures for machine in snapshot.machines
    )


def next_due(snapshot: PoolSnapshot) -> datetime | None:
    pool = snapshot.pool
    instants = [lease.wait_until for lease in snapshot.leases if lease.state is LeaseState.WAITING]
    if pool.retry_at and pool.retry_at > snapshot.now:
        instants.append(pool.retry_at)
    if pool.drain_by and (snapshot.leases or any(machine.active_leases for machine in snapshot.machines)):
        instants.append(pool.drain_by)
    return min(instants, default=None)
