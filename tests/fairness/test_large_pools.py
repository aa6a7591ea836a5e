"""What is done to one lease does not read the pool's other active leases."""

import asyncio
from dataclasses import replace

import pytest

from muster.fleet import holds
from muster.fleet.background.leader import TERM, Leader
from muster.fleet.pools import admin, driver_calls, outcomes, reconciler
from muster.fleet.pools.ledger import Ledger
from muster.model.durations import milliseconds
from muster.model.pools import DeclaredPool, LeaseRequest, PoolSettings, Recipe
from muster.model.spend import SpendCaps
from muster.store.queries import duties, pools
from muster.store.queries.pools import LEASES
from tests.execution.sites import new_owner, open_site
from tests.fairness.plans import plan_of
from tests.pools.test_invariants import Cloud
from tests.support.statements import statements_sent

HELD = 110  # More than one commit revokes.
SETTINGS = PoolSettings(Recipe("fake", {}), slots=HELD + 1)


@pytest.fixture
async def busy(database):
    """A site, its owner, and the active leases of a pool that has one slot left."""
    owner = new_owner()

    async def fill(tx):
        ledger = await Ledger.open(tx, "p")
        (machine,) = ledger.machines.values()
        await outcomes.provisioned(machine, None, tx)
        return [
            await ledger.enqueue(ledger.new_lease("owner", LeaseRequest("p"), tx.now)) for _ in range(HELD)
        ]

    async with open_site(database) as site:
        await admin.declare(site.fleet, [DeclaredPool(owner.tenant, "p", SETTINGS)])
        yield site, owner, (await site.store.write(owner, fill)).value


def note_leases_read(monkeypatch):
    read, decode = [], LEASES.decode

    def noting(rows):
        leases = decode(rows)
        read.extend(lease.id for lease in leases)
        return leases

    monkeypatch.setattr(LEASES, "decode", noting)
    return read


@pytest.fixture
def leases_read(busy, monkeypatch):
    return note_leases_read(monkeypatch)


async def test_a_renewal_reads_its_own_lease_alone(busy, leases_read):
    site, owner, held = busy

    await holds.renew_lease(site.fleet, owner, held[0].id, None)

    assert set(leases_read) == {held[0].id}


async def test_a_claim_takes_a_machine_without_reading_the_other_leases(busy, leases_read):
    site, owner, _ = busy
    await site.register(owner, "w")
    await site.report(owner, "w", 1)

    taken = await site.mutate(owner, "claimWorker", "claim { lease { id } }", key="k", workerId="w", pool="p")

    assert set(leases_read) == {taken["claim"]["lease"]["id"]}


async def test_a_queue_position_reads_no_active_lease(busy, leases_read):
    site, owner, held = busy
    asked = "lease { queuePosition }"
    for key in ("last slot", "first waiter"):
        lease = (await site.mutate(owner, "acquireLease", "lease { id }", key=key, pool="p", wait=False))[
            "lease"
        ]
    urgent = await site.mutate(owner, "acquireLease", asked, key="urgent", pool="p", wait=False, priority=1)
    leases_read.clear()

    found = await site.query(owner, "query($id: ID!) { lease(id: $id) { queuePosition } }", id=lease["id"])

    assert [urgent["lease"], found["lease"]] == [{"queuePosition": 1}, {"queuePosition": 2}]
    assert set(leases_read).isdisjoint(each.id for each in held)


async def test_a_pool_is_shown_without_reading_its_active_leases(busy, monkeypatch):
    site, owner, _ = busy
    limited = replace(SETTINGS, slots=HELD, machines_per_group=1, caps=SpendCaps(max_worker_seconds=10**9))
    await admin.declare(site.fleet, [DeclaredPool(owner.tenant, "p", limited)])
    waiter = await site.mutate(
        owner, "acquireLease", "lease { id }", key="k", pool="p", group="g", wait=False
    )
    read = note_leases_read(monkeypatch)

    await site.query(
        owner, "{ pools { refusing spend { workerSeconds } queue { nodes { queuePosition } } } }"
    )

    assert set(read) == {waiter["lease"]["id"]}


async def test_more_waiters_cost_a_page_of_pools_no_more_statements(busy, cleanup):
    site, owner, _ = busy
    waiter = "queuePosition pool { refusing driverError queue(first: 1) { nodes { id } } }"
    statements = cleanup.enter_context(statements_sent(lambda sent: "FROM leases" in sent.sql))

    async def cost_after_asking(*keys):
        for key in keys:
            await site.mutate(owner, "acquireLease", key=key, pool="p", wait=False)
        statements.clear()
        await site.query(owner, f"{{ pools {{ queue {{ nodes {{ {waiter} }} }} }} }}")
        return len(statements)

    assert 0 < await cost_after_asking(*"ab") == await cost_after_asking(*"cdefghij")


async def test_a_lease_is_taken_and_released_without_reading_the_others(busy, leases_read):
    site, owner, _ = busy

    lease = (await site.mutate(owner, "acquireLease", "lease { id }", key="k", pool="p"))["lease"]
    await site.mutate(owner, "releaseLease", id=lease["id"])

    assert set(leases_read) == {lease["id"]}


@pytest.mark.parametrize("cause", ["a drain", "a drain, with a spend cap", "a vanished machine"])
async def test_revoking_in_many_commits_reads_each_lease_once(busy, monkeypatch, cause):
    site, owner, held = busy
    cloud = Cloud()
    monkeypatch.setattr(driver_calls, "load_driver", lambda _name: lambda _context: cloud)
    leader = Leader(site.store, await duties.hold(site.store, "test", TERM))
    pool_reconciler = reconciler.Reconciler(leader, driver_calls.DriverCalls(site.store), holds.revoke_lease)
    if "cap" in cause:
        capped = replace(SETTINGS, caps=replace(SETTINGS.caps, max_worker_seconds=10**9))
        await admin.declare(site.fleet, [DeclaredPool(owner.tenant, "p", capped)])
    if "drain" in cause:
        cloud.machines.add(held[0].machine_id)
        await admin.drain_pool(site.fleet, owner, "p")
        site.store.clock.time += milliseconds(SETTINGS.drain_deadline_ms)
    read = note_leases_read(monkeypatch)

    await pool_reconciler.start_due_jobs()
    while pool_reconciler.jobs:
        await asyncio.wait(pool_reconciler.jobs.values())

    assert sorted(read) == sorted(lease.id for lease in held)
    assert await pools.open_leases(site.store.reader(owner.tenant), ["p"]) == {"p": []}


async def test_a_pool_is_opened_without_passing_over_its_destroyed_machines(busy):
    site, owner, _ = busy

    plan = await plan_of(site.store, pools.live_machines(site.store.reader(owner.tenant), ["p"]))

    assert "live_machines" in plan
