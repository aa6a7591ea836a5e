"""Pool snapshots, in few enough words for a row of a table."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from muster.model.placement import PoolSnapshot
from muster.model.pools import Lease, LeaseState, Machine, MachineState, Pool, PoolSettings, Recipe
from muster.model.spend import LeaseTime, midnight_before

NOW = datetime(2030, 1, 1, 18, tzinfo=UTC)
RECIPE = Recipe("fake", {"image": "new"})
OLD_RECIPE = Recipe("fake", {"image": "old"})


def at(seconds):
    return NOW + timedelta(seconds=seconds)


def spent(seconds, days_ago=0):
    return LeaseTime(midnight_before(NOW) - timedelta(days=days_ago), seconds * 10**6, seconds * 10**6)


def machine(id, state, **fields):
    return replace(Machine(id, "pool", RECIPE, NOW, state, address=f"{id}.host"), **fields)


def idle(id, seconds=0, **fields):
    return machine(id, MachineState.IDLE, idle_since=at(-seconds), **fields)


def leased(id, count=1, **fields):
    return machine(id, MachineState.LEASED, active_leases=count, **fields)


def coming(id, **fields):
    return machine(id, MachineState.PROVISIONING, **fields)


def degraded(id, **fields):
    return machine(id, MachineState.DEGRADED, reason="It is silent.", **fields)


def going(id, **fields):
    return machine(id, MachineState.DESTROYING, **fields)


def waiter(id, **fields):
    return replace(Lease(id, "pool", "holder", ttl_ms=60_000, arrival=0, wait_until=at(30)), **fields)


def holder(machine_id, seconds=0, **fields):
    """A lease that has been active for `seconds`."""
    active = {"state": LeaseState.ACTIVE, "machine_id": machine_id, "acquired_at": at(-seconds)}
    return waiter(f"on-{machine_id}", **active, **fields)


def snapshot(*records, pool=None, **settings):
    """Of machines and leases. `pool` has fields of the pool's own record. By default nothing is kept warm."""
    return PoolSnapshot(
        replace(Pool("pool", PoolSettings(RECIPE, **{"warm": 0} | settings), spent(0)), **pool or {}),
        [record for record in records if isinstance(record, Machine)],
        [record for record in records if isinstance(record, Lease)],
        NOW,
    )
