"""What a pool does by itself: topping up, reaping, probing, reconciling and retrying."""

import asyncio
from functools import partial

import pytest

from tests.support.pools import refusal_of
from tests.support.waiting import eventually

pytest_plugins = ["tests.support.pools"]


@pytest.fixture
def ticking_pool(make_pool):
    return partial(make_pool, reap_interval_ms=100)


async def whole_tick(pool):
    """A tick begins with a list, so the second from now follows a tick that began after this call."""
    await pool.until_calls("list", 2)


async def test_the_warm_buffer_is_refilled_up_to_max(ticking_pool):
    pool = await ticking_pool(warm=2, max=3)
    await pool.until_machines("IDLE", "IDLE")
    await pool.acquire()
    await pool.until_machines("LEASED", "IDLE", "IDLE")
    await pool.acquire()
    await whole_tick(pool)
    assert len(await pool.until_machines("LEASED", "LEASED", "IDLE")) == len(pool.provider.calls("provision"))


@pytest.mark.parametrize("floor", ["min", "warm"])
async def test_idle_machines_are_reaped_down_to_the_floor(ticking_pool, floor):
    pool = await ticking_pool(max=3, idle_reap_ms=100, **{floor: 1})
    leases = await asyncio.gather(*(pool.acquire() for _ in range(3)))
    for lease in leases:
        await pool.release(lease)

    [kept] = await pool.until_machines("IDLE")
    await whole_tick(pool)

    assert kept["id"] in {lease["machine"]["id"] for lease in leases}
    assert pool.provider.machines() == {kept["id"]}


async def test_a_machine_past_its_ttl_goes_but_never_under_a_lease(ticking_pool):
    pool = await ticking_pool(max=2, warm=1, ttl_ms=700)
    lease = await pool.acquire()
    [younger] = [m for m in await pool.until_machines("LEASED", "IDLE") if m["state"] == "IDLE"]

    await pool.until_destroyed(younger)
    assert await pool.current(lease) == lease
    assert lease["machine"]["id"] in pool.provider.machines()

    await pool.release(lease)
    await pool.until_destroyed(lease["machine"])


async def test_a_new_machine_that_fails_three_probes_is_never_leased(make_pool):
    pool = await make_pool()
    pool.provider.inject("probe", "fail")
    assert refusal_of(await pool.ask()) == "DRIVER_ERROR"
    await pool.until_machines()
    assert len(pool.provider.calls("probe")) == 3
    assert pool.provider.machines() == set()


async def test_an_idle_machine_that_stops_answering_goes_and_a_leased_one_stays(ticking_pool):
    pool = await ticking_pool(max=2)
    held, idle = await pool.acquire(), await pool.acquire()
    await pool.release(idle)
    pool.provider.inject("probe", "fail")
    await pool.until_destroyed(idle["machine"])
    assert await pool.current(held) == held


async def test_an_orphan_is_destroyed_and_a_vanished_machine_loses_its_lease(ticking_pool):
    pool = await ticking_pool(max=2)
    kept, lost = await pool.acquire(), await pool.acquire()
    pool.provider.add("orphan")
    pool.provider.remove(lost["machine"]["id"])

    await pool.until_lease(lost, "REVOKED")
    await pool.until_destroyed(lost["machine"])
    await eventually(lambda: pool.provider.machines() == {kept["machine"]["id"]})
    assert await pool.current(kept) == kept


async def test_a_failed_list_changes_nothing(ticking_pool):
    pool = await ticking_pool()
    lease = await pool.acquire()
    pool.provider.inject("list", "fail")
    await pool.until_calls("list", 1)
    pool.provider.remove(lease["machine"]["id"])
    pool.provider.add("orphan")

    await whole_tick(pool)
    assert await pool.current(lease) == lease
    assert pool.provider.machines() == {"orphan"}

    pool.provider.heal()
    await pool.until_lease(lease, "REVOKED")


async def test_a_machine_made_during_a_slow_list_has_not_vanished(ticking_pool):
    pool = await ticking_pool()
    pool.provider.inject("list", "hang")
    await eventually(lambda: pool.provider.calls("hung-list"))
    lease = await pool.acquire()
    pool.provider.heal()
    await whole_tick(pool)
    assert await pool.current(lease) == lease


async def test_a_machine_being_provisioned_has_a_row_and_is_no_orphan(ticking_pool):
    pool = await ticking_pool()
    pool.provider.inject("provision", "hang")
    waiter = await pool.enqueue()
    [machine_id] = await eventually(pool.provider.machines)
    [machine] = (await pool.read())["machines"]
    assert (machine["id"], machine["state"], machine["host"]) == (machine_id, "PROVISIONING", None)

    await whole_tick(pool)
    pool.provider.heal()

    assert (await pool.until_lease(waiter, "ACTIVE"))["machine"]["id"] == machine_id
    assert pool.provider.calls("destroy") == []


async def test_a_hung_provision_times_out_and_leaves_nothing(make_pool):
    pool = await make_pool(driver_timeout_ms=300)
    pool.provider.inject("provision", "hang")
    assert refusal_of(await pool.ask()) == "DRIVER_ERROR"
    await pool.until_machines()
    assert pool.provider.machines() == set()


async def test_a_hung_destroy_does_not_block_the_pool_and_is_retried(make_pool):
    pool = await make_pool(driver_timeout_ms=300)
    stuck = await pool.acquire()
    pool.provider.inject("destroy", "hang")
    await pool.release(stuck, health="POISONED")

    assert (await pool.acquire())["machine"] != stuck["machine"]
    await pool.until_machines("LEASED", "DESTROYING")

    pool.provider.heal()
    await pool.until_destroyed(stuck["machine"])


async def test_a_failing_driver_is_retried_ever_more_slowly_until_it_recovers(ticking_pool):
    pool = await ticking_pool(warm=1)
    lease = await pool.acquire()
    pool.provider.inject("provision", "fail")
    await pool.release(lease, health="POISONED")
    await eventually(lambda: len(pool.provider.calls("provision")) >= 3)
    pool.provider.heal()

    await pool.until_machines("IDLE")

    _, first, second, third, *_ = pool.provider.calls("provision")
    assert second - first >= 1
    assert third - second >= 2
