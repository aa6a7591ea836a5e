"""Many callers at once: through two gateways on PostgreSQL, and through one on SQLite."""

import asyncio
from collections import Counter

import pytest

from tests.support.pools import HOUR_MS
from tests.support.waiting import PATIENCE

pytest_plugins = ["tests.support.pools"]

CALLERS, MACHINES, SLOTS = 200, 5, 2
HISTORY = """query ($after: Cursor) {
    changes(after: $after, first: 500, filter: {topics: [LEASE, MACHINE]}) { cursor changes {
        ... on LeaseChanged { leaseId leaseState }
        ... on MachineChanged { machine { id } }
    } }
}"""


async def history(client):
    changes, after = [], None
    while (batch := (await client.query(HISTORY, after=after))["changes"])["changes"]:
        changes += batch["changes"]
        after = batch["cursor"]
    return changes


def peak_loads(lease_changes, machine_of):
    load, peaks = Counter(), Counter()
    for change in lease_changes:
        machine = machine_of[change["leaseId"]]
        load[machine] += {"WAITING": 0, "ACTIVE": 1, "RELEASED": -1}[change["leaseState"]]
        peaks[machine] = max(peaks[machine], load[machine])
    return peaks


@pytest.fixture
async def doors(make_pool, backend, embed_gateway):
    """One pool, through each gateway. No reconciler tick comes within the test."""
    pool = await make_pool(
        max=MACHINES,
        max_in_flight=SLOTS,
        co_residence=True,
        reap_interval_ms=HOUR_MS,
        acquire_timeout_ms=100_000,
    )
    if backend == "sqlite":
        return [pool]
    other = await embed_gateway(pool.gateway.database)
    return [pool, pool.seen_by(pool.client.via(other))]


async def test_racing_acquires_stay_within_the_pool_and_are_served_in_order(doors, monkeypatch):
    pool, everyone_asked = doors[0], asyncio.Event()
    for door in doors:  # The last in the queue waits for all the others.
        monkeypatch.setattr(door.client.gateway.http, "timeout", 4 * PATIENCE)

    async def take_a_turn(number):
        lease = await doors[number % len(doors)].acquire()
        await everyone_asked.wait()
        # Releases are spread apart from acquires, so that a slot is often freed at the other gateway.
        await doors[number // 2 % len(doors)].release(lease)
        return lease["id"], lease["machine"]["id"]

    async with asyncio.TaskGroup() as group:
        turns = [group.create_task(take_a_turn(number)) for number in range(CALLERS)]
        await pool.until(
            lambda pool: (
                [pool[name]["totalCount"] for name in ("all", "active")] == [CALLERS, MACHINES * SLOTS]
            ),
            "all: leases { totalCount } active: leases(states: [ACTIVE]) { totalCount }",
        )
        everyone_asked.set()

    machine_of = dict(turn.result() for turn in turns)
    changes = await history(pool.client)
    lease_changes = [change for change in changes if "leaseId" in change]
    machines = {change["machine"]["id"] for change in changes if "machine" in change}
    arrived = list(dict.fromkeys(change["leaseId"] for change in lease_changes))
    served = [change["leaseId"] for change in lease_changes if change["leaseState"] == "ACTIVE"]

    assert len(served) == CALLERS
    assert served == arrived
    assert machines == pool.provider.machines()
    assert peak_loads(lease_changes, machine_of) == dict.fromkeys(machines, SLOTS)
    assert [machine["activeLeases"] for machine in (await pool.read())["machines"]] == [0] * MACHINES
