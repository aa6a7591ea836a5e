"""`Pool.refusing` foretells what `acquireLease` does."""

from dataclasses import replace
from datetime import timedelta
from functools import partial

import pytest

from muster.fleet.pools import admin, outcomes
from muster.model.pools import DeclaredPool, PoolSettings, Recipe
from muster.model.spend import SpendCaps
from muster.store.queries import pools
from tests.execution.sites import new_owner, open_site
from tests.support.pools import refusal_of

pytest_plugins = ["tests.support.pools"]

ACQUIRE = """mutation ($key: String!, $group: String) {
    acquireLease(input: {key: $key, pool: "p", group: $group, wait: false}) {
        lease { state }
        error { ... on NoCapacity { reason } }
    }
}"""


class StillPool:
    """Its clock and its driver move only when told to, so nothing happens between a forecast and its test."""

    def __init__(self, site):
        self.site, self.owner, self.asked = site, new_owner(), 0

    async def declare(self, **changes):
        settings = replace(PoolSettings(Recipe("fake", {}), acquire_timeout_ms=10**6), **changes)
        await admin.declare(self.site.fleet, [DeclaredPool(self.owner.tenant, "p", settings)])

    async def provision(self, failure=None):
        (machine,) = (await pools.live_machines(self.site.store.reader(self.owner.tenant), ["p"]))["p"]
        await self.site.store.write(self.owner, partial(outcomes.provisioned, machine, failure))

    def wait(self, seconds):
        self.site.store.clock.time += timedelta(seconds=seconds)

    async def acquire(self, group=None):
        """Return the lease's state, or the reason for its refusal."""
        self.asked += 1
        payload = (await self.site.query(self.owner, ACQUIRE, key=str(self.asked), group=group))[
            "acquireLease"
        ]
        return payload["error"]["reason"] if payload["error"] else payload["lease"]["state"]

    async def refusing(self):
        return (await self.site.query(self.owner, '{ pool(name: "p") { refusing } }'))["pool"]["refusing"]

    async def foretold_and_got(self):
        return await self.refusing(), await self.acquire()


@pytest.fixture
async def pool(database):
    async with open_site(database) as site:
        yield StillPool(site)


async def test_a_pool_that_grants_or_queues_is_not_refusing(pool):
    await pool.declare()
    await pool.provision()

    assert await pool.foretold_and_got() == (None, "ACTIVE")
    assert await pool.foretold_and_got() == (None, "WAITING")


async def test_a_full_pool_that_lets_nobody_wait(pool):
    await pool.declare(acquire_timeout_ms=0)
    await pool.provision()

    assert await pool.foretold_and_got() == (None, "ACTIVE")
    assert await pool.foretold_and_got() == ("ACQUIRE_TIMEOUT", "ACQUIRE_TIMEOUT")


async def test_a_driver_that_failed_until_the_back_off_ends(pool):
    await pool.declare(max=2)
    await pool.provision("no quota")

    assert await pool.foretold_and_got() == ("DRIVER_ERROR", "DRIVER_ERROR")
    pool.wait(2)
    assert await pool.foretold_and_got() == (None, "WAITING")


@pytest.mark.parametrize("cap", ["max_worker_seconds", "daily_worker_seconds"])
async def test_a_budget_that_open_leases_spend(pool, cap):
    await pool.declare(slots=2, machines_per_group=1, caps=SpendCaps(**{cap: 10}))
    await pool.provision()
    assert [await pool.acquire(group) for group in ("a", None, "a")] == ["ACTIVE", "ACTIVE", "WAITING"]

    pool.wait(4)
    assert await pool.foretold_and_got() == (None, "WAITING")
    pool.wait(1)
    assert await pool.foretold_and_got() == ("SPEND_CAP", "SPEND_CAP")


async def test_the_cap_on_machines_once_a_waiter_has_the_last(pool):
    await pool.declare(max=3, warm=0, min=1, caps=SpendCaps(max_concurrent_workers=1))

    assert await pool.foretold_and_got() == (None, "WAITING")
    assert await pool.foretold_and_got() == ("SPEND_CAP", "SPEND_CAP")


async def test_a_worn_out_machine_is_about_to_make_room_under_the_cap(pool):
    await pool.declare(max=3, machine_ttl_ms=1000, caps=SpendCaps(max_concurrent_workers=1))
    await pool.provision()
    pool.wait(2)

    assert await pool.foretold_and_got() == (None, "WAITING")


async def test_a_waiter_that_its_group_confines_leaves_the_growth_to_a_newcomer(pool):
    await pool.declare(max=3, warm=0, min=1, machines_per_group=1, caps=SpendCaps(max_concurrent_workers=2))
    await pool.provision()
    assert [await pool.acquire("a"), await pool.acquire("a")] == ["ACTIVE", "WAITING"]

    assert await pool.foretold_and_got() == (None, "WAITING")
    assert await pool.foretold_and_got() == ("SPEND_CAP", "SPEND_CAP")


async def test_a_drained_pool_until_it_is_resumed(make_pool):
    pool = await make_pool()
    await pool.command("drainPool")
    assert (await pool.read("refusing"))["refusing"] == refusal_of(await pool.ask()) == "POOL_DISABLED"

    await pool.command("resumePool")
    assert await pool.read("id refusing") == {"id": pool.name, "refusing": None}
    await pool.acquire()
