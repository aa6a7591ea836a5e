"""Taking, placing, keeping and ending a lease."""

import asyncio
import signal

import pytest

from tests.support.pools import GRACE_SECONDS, instant, now, refusal_of, succeeded_with
from tests.support.waiting import eventually

pytest_plugins = ["tests.support.pools"]


async def test_a_lease_grows_the_pool_and_a_healthy_release_keeps_the_machine(make_pool):
    pool = await make_pool(stale_heartbeat_ms=90_000)
    async with pool.lease_changes() as stream:
        lease = await pool.acquire(group="issue-7")
        [machine] = await pool.until_machines("LEASED")
        await pool.renew(lease)
        released = await pool.release(lease)
        changes = await stream.take(3)

    assert [change["leaseState"] for change in changes] == ["WAITING", "ACTIVE", "RELEASED"]
    assert {change["leaseId"] for change in changes} == {lease["id"]}
    assert (lease["holder"], lease["group"], lease["queuePosition"]) == ("owner", "issue-7", None)
    assert lease["machine"] == {"id": machine["id"], "host": f"{machine['id']}.invalid"}
    assert instant(lease["expiresAt"]) - instant(lease["acquiredAt"]) == pytest.approx(90)
    assert await pool.release(lease, health="POISONED") == released
    assert (await pool.acquire())["machine"] == lease["machine"]


async def test_an_old_release_repeated_frees_nobody_elses_slot(make_pool):
    pool = await make_pool()
    old = await pool.acquire()
    await pool.release(old)
    await pool.acquire()
    waiter = await pool.enqueue()

    await pool.release(old)

    assert (await pool.current(waiter))["state"] == "WAITING"
    assert [machine["activeLeases"] for machine in (await pool.read())["machines"]] == [1]


async def test_a_replay_gives_the_same_lease_until_it_ends(make_pool):
    pool = await make_pool(max=3)
    first, *others = await asyncio.gather(*(pool.acquire("job", group="a") for _ in range(8)))
    assert others == [first] * 7
    assert await pool.acquire("job", group="a", wait=False, timeoutMs=5) == first
    assert (await pool.ask("job", group="b"))["error"]["code"] == "IDEMPOTENCY_CONFLICT"
    assert await pool.read("leases { totalCount }") == {"leases": {"totalCount": 1}}

    stranger = pool.seen_by(await pool.tenant.client("stranger"))
    assert (await stranger.acquire("job", group="a"))["id"] != first["id"]

    await pool.release(first)
    assert (await pool.ask("job", group="a"))["error"]["code"] == "ENDED"


async def test_a_refusal_leaves_the_key_free(make_pool):
    pool = await make_pool()
    held = await pool.acquire()
    assert refusal_of(await pool.ask("job", timeoutMs=50)) == "ACQUIRE_TIMEOUT"
    await pool.release(held)
    assert (await pool.acquire("job", group="other input"))["group"] == "other input"


async def test_bad_requests_are_refused_by_name(make_pool):
    pool = await make_pool()
    for field, value in {"ttlSeconds": 0, "timeoutMs": -1}.items():
        error = (await pool.ask(**{field: value}))["error"]
        assert (error["code"], error["field"]) == ("INVALID_INPUT", field)
    assert (await pool.ask(group="g" * 1025))["error"]["code"] == "LIMIT_EXCEEDED"
    assert (await pool.client.mutate("acquireLease", key="k", pool="absent"))["error"]["code"] == "NOT_FOUND"
    assert (await pool.renew({"id": "absent"}))["error"]["code"] == "NOT_FOUND"
    assert await pool.read("machines { id }") == {"machines": []}


async def test_affinity_comes_first_and_then_the_least_loaded_machine(make_pool):
    pool = await make_pool(min=2, max=2, max_in_flight=3, co_residence=True)
    await pool.until_machines("IDLE", "IDLE")
    busy = (await pool.acquire())["machine"]

    assert (await pool.acquire(affinity=busy["host"]))["machine"] == busy
    quiet = (await pool.acquire())["machine"]
    assert quiet != busy
    assert (await pool.acquire(affinity="unknown.invalid"))["machine"] == quiet
    assert (await pool.acquire(affinity=busy["host"]))["machine"] == busy
    assert (await pool.acquire(affinity=busy["host"]))["machine"] == quiet, "its favourite is full"
    await pool.enqueue()


async def test_a_group_at_its_cap_waits_without_holding_up_others(make_pool):
    pool = await make_pool(max=3, max_workers_per_issue=1, max_in_flight=2, co_residence=True)
    first, second = await pool.acquire(group="a"), await pool.acquire(group="a")
    assert first["machine"] == second["machine"]
    capped = await pool.enqueue(group="a")

    assert (await pool.acquire(group="b"))["machine"] != first["machine"]
    assert (await pool.current(capped))["state"] == "WAITING"

    await pool.release(first)
    assert (await pool.until_lease(capped, "ACTIVE"))["machine"] == first["machine"]


async def test_a_poisoned_machine_takes_no_one_new_and_goes_with_its_last_lease(make_pool):
    pool = await make_pool(max_in_flight=2, co_residence=True)
    poisoner, neighbour = await pool.acquire(), await pool.acquire()
    await pool.release(poisoner, health="POISONED", reason="disk full")
    waiter = await pool.enqueue()
    assert await pool.current(neighbour) == neighbour
    assert pool.provider.machines() == {neighbour["machine"]["id"]}

    await pool.release(neighbour)

    assert (await pool.until_lease(waiter, "ACTIVE"))["machine"] != neighbour["machine"]
    await pool.until_destroyed(neighbour["machine"])


async def test_only_the_holder_renews_and_a_moderator_revokes(make_pool):
    pool = await make_pool()
    lease = await pool.acquire(ttlSeconds=60)
    renewed = succeeded_with(await pool.renew(lease, ttlSeconds=600))
    assert instant(renewed["expiresAt"]) >= instant(lease["expiresAt"]) + 540

    stranger = await pool.tenant.client("stranger", ["DISPATCH"])
    for mutation in ("renewLease", "releaseLease"):
        assert (await stranger.mutate(mutation, id=lease["id"]))["error"]["code"] == "PERMISSION_DENIED"
    assert await pool.current(lease) == renewed

    revoked = await pool.seen_by(await pool.tenant.client("moderator", ["MODERATE"])).release(lease)
    assert revoked["state"] == "REVOKED"
    assert await pool.release(lease) == revoked
    error = (await pool.renew(lease))["error"]
    assert error["code"] == "ENDED"
    assert "revoked" in error["message"].lower()


async def test_an_abandoned_lease_expires_and_its_machine_is_replaced(make_pool):
    pool = await make_pool()
    lease = await pool.acquire(ttlSeconds=1)

    assert (await pool.acquire())["machine"] != lease["machine"]

    expired = await pool.current(lease)
    assert expired["state"] == "EXPIRED"
    assert instant(expired["endedAt"]) >= instant(lease["expiresAt"])
    assert "expired" in (await pool.renew(lease))["error"]["message"].lower()
    await pool.until_destroyed(lease["machine"])


@pytest.mark.heavy
async def test_holders_get_a_grace_after_the_gateway_was_frozen_past_their_ttl(make_pool):
    pool = await make_pool(max_in_flight=2, co_residence=True)
    kept, abandoned = await pool.acquire(ttlSeconds=2), await pool.acquire(ttlSeconds=2)
    pool.gateway.process.send_signal(signal.SIGSTOP)
    try:
        await eventually(lambda: now() > instant(abandoned["expiresAt"]) + 0.5)
        thawed = now()
    finally:
        pool.gateway.process.send_signal(signal.SIGCONT)

    succeeded_with(await pool.renew(kept, ttlSeconds=600))

    assert instant((await pool.until_lease(abandoned, "EXPIRED"))["endedAt"]) >= thawed + GRACE_SECONDS
    assert (await pool.current(kept))["state"] == "ACTIVE"
