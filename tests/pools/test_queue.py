"""Waiting for a slot, and being refused one."""

import asyncio

from tests.support.pools import refusal_of

pytest_plugins = ["tests.support.pools"]

ACQUIRE = "mutation ($input: AcquireLeaseInput!) { acquireLease(input: $input) { cursor } }"


async def positions(pool, *leases):
    return [(await pool.current(lease))["queuePosition"] for lease in leases]


async def test_waiters_are_served_by_priority_and_then_by_arrival(make_pool):
    pool = await make_pool()
    held = await pool.acquire()
    low, early, urgent, late = [await pool.enqueue(priority=priority) for priority in (-1, 0, 5, 0)]
    assert await positions(pool, held, urgent, early, late, low) == [None, 1, 2, 3, 4]

    for waiter in (urgent, early, late, low):
        await pool.release(held)
        held = await pool.current(waiter)
        assert (held["state"], held["queuePosition"]) == ("ACTIVE", None)


async def test_a_withdrawn_waiter_gives_up_its_place(make_pool):
    pool = await make_pool()
    held = await pool.acquire()
    leaving, staying = await pool.enqueue(), await pool.enqueue()

    withdrawn = await pool.release(leaving)

    assert (withdrawn["state"], withdrawn["machine"], withdrawn["acquiredAt"]) == ("RELEASED", None, None)
    assert await positions(pool, leaving, staying) == [None, 1]
    await pool.release(held)
    await pool.until_lease(staying, "ACTIVE")


async def test_a_waiter_keeps_its_place_across_a_disconnect_and_a_restart(make_pool):
    pool = await make_pool(acquire_timeout_ms=120_000)
    held = await pool.acquire()
    disconnecting = asyncio.create_task(pool.ask("first"))
    await pool.until_waiting(1)
    disconnecting.cancel()
    interrupted = asyncio.create_task(
        pool.client.error_code(ACQUIRE, input={"key": "second", "pool": pool.name})
    )
    await pool.until_waiting(2)

    await pool.gateway.restart()

    assert await interrupted == "UNAVAILABLE"
    assert await pool.current(held) == held
    second, first = await pool.enqueue("second"), await pool.enqueue("first")
    assert (first["queuePosition"], second["queuePosition"]) == (1, 2)
    granted, _ = await asyncio.gather(pool.acquire("first"), pool.release(held))
    assert (granted["id"], granted["machine"]) == (first["id"], held["machine"])


async def test_each_of_the_four_refusals_reaches_the_caller_and_the_stream(make_pool):
    pool = await make_pool(max=2, spend={"max_concurrent_workers": 1}, max_workers_per_issue=1)
    async with pool.lease_changes() as stream:

        async def refused(reason, **fields):
            payload = await pool.ask(**fields)
            assert refusal_of(payload) == reason
            change = await stream.until(lambda change: change["leaseState"] == "REFUSED")
            assert change["refusal"] == reason
            assert (await pool.current({"id": change["leaseId"]}))["refusal"] == reason
            return payload["error"]["retryAfterMs"]

        held = await pool.acquire(group="a")
        assert await refused("ACQUIRE_TIMEOUT", group="a", timeoutMs=50) is not None
        await refused("SPEND_CAP")

        await pool.release(held, health="POISONED")
        await pool.until_machines()
        pool.provider.inject("provision", "fail")
        assert await refused("DRIVER_ERROR") is not None

        await pool.command("drainPool")
        assert await refused("POOL_DISABLED") is None


async def test_a_waiter_that_nobody_follows_times_out_too(make_pool):
    pool = await make_pool()
    await pool.acquire()
    waiter = await pool.enqueue(timeoutMs=100)
    assert (await pool.until_lease(waiter, "REFUSED"))["refusal"] == "ACQUIRE_TIMEOUT"
