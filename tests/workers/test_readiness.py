import asyncio
import random
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.databases import CLOCK_ERROR
from tests.support.workers import register, report
from tests.workers.steps import (
    READINESS_STREAM,
    accepted,
    head,
    logged_since,
    matching_ids,
    publish,
    re_pin,
    read,
    readiness_history,
    refusal,
    set_status,
    update,
)

LARGEST_FENCE = 2**63 - 1


async def readiness_after(client, worker_id, fence, **values):
    return accepted(await report(client, worker_id, fence, **values))["worker"]["readiness"]


def expiry(readiness):
    return datetime.fromisoformat(readiness["expiresAt"])


async def test_a_report_sets_readiness_and_its_reason(client):
    await register(client, "w")

    busy = await readiness_after(client, "w", 1, ready=False, reason="warming_up")
    ready = await readiness_after(client, "w", 2)

    assert busy == {"ready": False, "reason": "warming_up", "fence": "1", "expiresAt": None}
    assert ready == {"ready": True, "reason": None, "fence": "2", "expiresAt": None}


@pytest.mark.parametrize("stale", [0, 6, 7])
async def test_a_stale_reporter_learns_the_fence_to_go_on_from(client, stale):
    await register(client, "w")
    in_force = await readiness_after(client, "w", 7)

    payload = await report(client, "w", stale, ready=False)

    assert (refusal(payload), payload["error"]["currentFence"]) == ("STALE_FENCE", "7")
    assert (await read(client, "w"))["readiness"] == in_force
    assert not (await readiness_after(client, "w", 8, ready=False))["ready"]


async def test_a_fence_keeps_all_64_bits(client):
    await register(client, "w")

    for fence in (2**53 + 1, str(LARGEST_FENCE - 1), LARGEST_FENCE):
        assert (await readiness_after(client, "w", fence))["fence"] == str(fence)
    assert (await read(client, "w"))["readiness"]["fence"] == str(LARGEST_FENCE)


@pytest.mark.parametrize("fence", [LARGEST_FENCE + 1, "1e3", "", "٣", 1.5, True])
async def test_a_fence_that_is_no_64_bit_integer_is_invalid(client, fence):
    document = """mutation ($fence: BigInt!) {
      reportWorkerReadiness(input: {id: "w", fence: $fence, ready: true}) { cursor }
    }"""

    assert await client.error_code(document, fence=fence) == "INVALID_INPUT"


@pytest.mark.parametrize("seed", range(3))
async def test_reports_in_any_order_leave_the_highest_fence_in_force(client, seed):
    await register(client, "w")
    fences = random.Random(seed).sample(range(1, 31), 30)

    payloads = await asyncio.gather(
        *(report(client, "w", fence, ready=False, reason=str(fence)) for fence in fences)
    )

    readiness = (await read(client, "w"))["readiness"]
    assert (readiness["fence"], readiness["reason"]) == ("30", "30")
    assert {refusal(each) for each in payloads if each["error"]} == {"STALE_FENCE"}
    applied = [fence for fence, each in zip(fences, payloads, strict=True) if each["worker"]]
    logged = (await readiness_history(client, "w"))[1:]
    assert [int(each["readiness"]["reason"]) for each in logged] == sorted(applied)


async def test_a_heartbeat_moves_the_expiry_and_logs_nothing(client):
    await register(client, "w", readinessTtlSeconds=60)
    sent = datetime.now(UTC)
    first = await readiness_after(client, "w", 1)
    cursor = await head(client)

    second = await readiness_after(client, "w", 2)

    assert sent + timedelta(seconds=59) < expiry(first) < expiry(second)
    assert expiry(second) < datetime.now(UTC) + timedelta(seconds=61)
    assert await logged_since(client, cursor) == []


async def test_a_silent_worker_expires_and_a_report_revives_it(client):
    for worker_id in ("silent", "not-ready", "ttl-cleared"):
        worker = await register(client, worker_id, readinessTtlSeconds=3)
    await report(client, "not-ready", 1, ready=False, reason="draining")
    await report(client, "ttl-cleared", 1)
    await update(client, worker, readinessTtlSeconds=None)

    async with client.subscribe(READINESS_STREAM) as stream:
        due = expiry(await readiness_after(client, "silent", 1))
        _, expired = await stream.take(2)

    assert (expired["workerId"], expired["actor"]) == ("silent", None)
    assert expired["readiness"] == {"ready": False, "reason": "heartbeat_expired"}
    assert due <= datetime.fromisoformat(expired["at"]) <= due + timedelta(seconds=5)
    silent = await read(client, "silent")
    assert (silent["eligibility"]["detail"], silent["recordVersion"]) == ("heartbeat_expired", 1)
    assert (await read(client, "not-ready"))["readiness"]["reason"] == "draining"
    assert await matching_ids(client, canBid=True) == ["ttl-cleared"]
    assert refusal(await report(client, "silent", 1)) == "STALE_FENCE"
    assert (await readiness_after(client, "silent", 2))["ready"]


async def test_expiry_shows_at_once_and_is_logged_before_the_next_write(client, backend):
    await register(client, "w", readinessTtlSeconds=1)
    due = expiry(await readiness_after(client, "w", 1))

    # Waits on the clock alone, so that what follows comes ahead of the sweep.
    await asyncio.sleep((due - datetime.now(UTC)).total_seconds() + 0.02 + CLOCK_ERROR[backend])
    assert (await read(client, "w"))["readiness"]["reason"] == "heartbeat_expired"
    await report(client, "w", 2)

    reasons = [each["readiness"]["reason"] for each in await readiness_history(client, "w")]
    assert reasons[:4] == ["never_reported", None, "heartbeat_expired", None]


async def test_blockers_stand_in_order_of_precedence_and_each_difference_is_streamed(client):
    pin = await publish(client)
    ask = '{ bidEligibility(workerId: "w") { canBid reason detail blockers } }'
    assert await client.query(ask) == {"bidEligibility": None}

    async with client.subscribe(READINESS_STREAM) as stream:

        async def expect(*blockers):
            reason = next(iter(blockers), None)
            eligibility = (await client.query(ask))["bidEligibility"]
            assert eligibility["blockers"] == list(blockers)
            assert (eligibility["canBid"], eligibility["reason"]) == (not blockers, reason)
            assert eligibility["detail"] == ("never_reported" if reason == "NOT_READY" else None)
            (streamed,) = await stream.take(1)
            assert streamed["eligibility"] == eligibility

        worker = await register(client, "w", kind="AI_AGENT", maxConcurrent=0)
        await expect("UNPINNED_DEFINITION", "NOT_READY", "AT_CAPACITY")
        for status in ("PAUSED", "DISABLED"):
            worker = await set_status(client, worker, status)
            await expect(status, "UNPINNED_DEFINITION", "NOT_READY", "AT_CAPACITY")
        worker = await re_pin(client, worker, pin)
        await expect("DISABLED", "NOT_READY", "AT_CAPACITY")
        worker = await set_status(client, worker, "ACTIVE")
        await expect("NOT_READY", "AT_CAPACITY")
        await report(client, "w", 1)
        await expect("AT_CAPACITY")
        await update(client, worker, maxConcurrent=1)
        await expect()


@pytest.mark.parametrize(("of_worker", "of_report"), [(None, 60), (600, 60), (60, 600), (60, 2**31 - 1)])
async def test_the_shorter_of_the_reports_ttl_and_the_workers_holds(client, of_worker, of_report):
    await register(client, "w", readinessTtlSeconds=of_worker)

    readiness = await readiness_after(client, "w", 1, ttlSeconds=of_report)

    worker = await read(client, "w", "lastSeenAt readinessTtlSeconds recordVersion")
    assert expiry(readiness) - datetime.fromisoformat(worker["lastSeenAt"]) == timedelta(seconds=60)
    assert (worker["readinessTtlSeconds"], worker["recordVersion"]) == (of_worker, 1)


async def test_a_reports_ttl_bounds_that_report_alone_and_logs_nothing(client):
    worker = await register(client, "w", readinessTtlSeconds=600)
    first = await readiness_after(client, "w", 1, ttlSeconds=60)
    assert (await update(client, worker, readinessTtlSeconds=None))["readiness"] == first
    cursor = await head(client)

    assert refusal(await report(client, "w", 1, ttlSeconds=1)) == "STALE_FENCE"
    assert refusal(await report(client, "w", 2, ttlSeconds=0)) == "INVALID_INPUT"
    assert (await read(client, "w"))["readiness"] == first
    assert expiry(await readiness_after(client, "w", 2, ttlSeconds=120)) > expiry(first)
    assert (await readiness_after(client, "w", 3))["expiresAt"] is None
    assert await logged_since(client, cursor) == []


async def test_a_report_lapses_by_its_own_ttl_in_the_log_and_in_filters(client):
    for worker_id in ("killed", "lasting"):
        await register(client, worker_id)
    await report(client, "lasting", 1)

    async with client.subscribe(READINESS_STREAM) as stream:
        due = expiry(await readiness_after(client, "killed", 1, ttlSeconds=1))
        _, expired = await stream.take(2)

    assert (expired["workerId"], expired["actor"]) == ("killed", None)
    assert expired["readiness"] == {"ready": False, "reason": "heartbeat_expired"}
    assert due <= datetime.fromisoformat(expired["at"])
    assert await matching_ids(client, canBid=True) == ["lasting"]
