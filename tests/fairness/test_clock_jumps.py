"""The clock jumps a day ahead and is corrected: time limits work again at once."""

import asyncio
from datetime import timedelta

import pytest

from muster.fleet import jobs
from muster.fleet.background.leader import TERM
from muster.fleet.fleet import Policy
from muster.fleet.pools import admin, read
from muster.fleet.workers import registry
from muster.model.pools import DeclaredPool, MachineState, PoolSettings, PoolState, Recipe
from muster.model.subjects import Observation, Recipient
from muster.store.queries import duties
from muster.store.queries.claims import CLAIMS
from muster.store.queries.pools import LEASES
from muster.store.queries.workers import WORKERS
from tests.execution.sites import new_owner, open_site
from tests.support.waiting import eventually

DAY = timedelta(days=1)


@pytest.fixture
async def site(database):
    """Its clock is a day ahead."""
    async with open_site(database) as site:
        site.fleet.policy = Policy(expiry_grace=timedelta(seconds=1))
        site.store.clock.time += DAY
        yield site


async def in_time(site, check):
    """Let time pass until `check` holds. A day is far out of reach."""

    def tick():
        site.store.clock.time += timedelta(seconds=0.04)
        return check()

    await eventually(tick)


async def has_ended(site, owner, holds, hold_id):
    return not (await site.store.get(owner.tenant, holds, hold_id)).is_open


async def snapshot(site, owner):
    return await read.snapshot(site.fleet, owner.tenant, "default")


async def declare(site, owner, **settings):
    pool = PoolSettings(recipe=Recipe("fake", {}), upkeep_interval_ms=500, **settings)
    await admin.declare(site.fleet, [DeclaredPool(owner.tenant, "default", pool)])


async def lease(site, owner, key, ttl_seconds):
    acquired = await site.mutate(owner, "acquireLease", "lease { id }", key=key, ttlSeconds=ttl_seconds)
    return acquired["lease"]["id"]


async def test_what_began_during_the_jump_runs_out_after_the_correction(site):
    owner = new_owner()
    await declare(site, owner, max=2, warm=0, idle_reap_ms=1_000)
    async with jobs.running(site.fleet):
        await site.register(owner, "w", readinessTtlSeconds=1)
        await site.report(owner, "w", 1)
        claim = await site.mutate(owner, "claimWorker", "claim { id }", key="k", workerId="w", ttlSeconds=1)
        abandoned, released = await asyncio.gather(lease(site, owner, "a", 1), lease(site, owner, "b", 1))
        await site.mutate(owner, "releaseLease", id=released)
        assert MachineState.IDLE in {machine.state for machine in (await snapshot(site, owner)).machines}

        site.store.clock.time -= DAY

        async def is_all_over():
            worker = await site.store.get(owner.tenant, WORKERS, "w")
            return not (worker.ready or (await snapshot(site, owner)).machines)

        await in_time(site, lambda: has_ended(site, owner, CLAIMS, claim["claim"]["id"]))
        await in_time(site, lambda: has_ended(site, owner, LEASES, abandoned))
        await in_time(site, is_all_over)


async def test_a_report_with_its_own_ttl_that_came_during_the_jump_lapses_after_the_correction(site):
    owner = new_owner()
    async with jobs.running(site.fleet):
        await site.register(owner, "w")
        await site.mutate(owner, "reportWorkerReadiness", id="w", fence=1, ready=True, ttlSeconds=1)

        site.store.clock.time -= DAY

        async def has_lapsed():
            return not (await site.store.get(owner.tenant, WORKERS, "w")).ready

        await in_time(site, has_lapsed)


async def test_a_wait_that_began_during_the_jump_times_out_after_the_correction(site):
    owner = new_owner()
    await declare(site, owner, max=1)
    async with jobs.running(site.fleet):
        await lease(site, owner, "holder", 3_600)
        waiting = await site.mutate(
            owner, "acquireLease", "lease { id }", key="k", wait=False, timeoutMs=1_000
        )

        site.store.clock.time -= DAY

        await in_time(site, lambda: has_ended(site, owner, LEASES, waiting["lease"]["id"]))


async def test_a_drain_that_began_during_the_jump_keeps_its_deadline(site):
    owner = new_owner()
    await declare(site, owner, max=1, drain_deadline_ms=1_000)
    async with jobs.running(site.fleet):
        await lease(site, owner, "k", 3_600)
        await admin.drain_pool(site.fleet, owner, "default")

        site.store.clock.time -= DAY

        async def is_drained():
            return (await snapshot(site, owner)).pool.state is PoolState.DRAINED

        await in_time(site, is_drained)


async def test_an_observation_from_the_jump_does_not_outrank_later_ones(site):
    owner = new_owner()
    await site.mutate(owner, "putRecipient", ref="r", available=False)
    await site.register(owner, "w", kind="HUMAN", subject={"kind": "RECIPIENT", "ref": "r"})
    site.store.clock.time -= DAY

    async def takes_an_observation():
        worker = await site.store.get(owner.tenant, WORKERS, "w")
        return registry.observed(worker, Observation(site.store.clock.now(), Recipient("r", True))).ready

    assert not await takes_an_observation()
    async with jobs.running(site.fleet):
        await in_time(site, takes_an_observation)


async def test_the_duties_of_a_gateway_that_died_during_the_jump_are_taken_over(site):
    fence = await duties.hold(site.store, "dead", TERM)
    assert await duties.hold(site.store, "other", TERM) is None
    site.store.clock.time -= DAY
    assert await duties.hold(site.store, "other", TERM) == fence + 1


async def test_a_tenants_time_follows_a_correction_but_not_a_neighbours_small_lag(site):
    owner, clock = new_owner(), site.store.clock

    async def time_of_a_write(worker_id):
        await site.register(owner, worker_id)
        return (await site.store.get(owner.tenant, WORKERS, worker_id)).created_at

    ahead = await time_of_a_write("first")
    clock.time -= timedelta(seconds=1)
    assert await time_of_a_write("lagging") == ahead
    clock.time -= DAY
    assert await time_of_a_write("corrected") == clock.time
