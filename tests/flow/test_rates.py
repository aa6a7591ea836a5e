"""The arithmetic of a rate, and what a corrected clock does to it."""

import random
from bisect import bisect_right
from datetime import UTC, datetime, timedelta

import pytest

from muster.fleet import jobs
from muster.model.work import throttles
from muster.model.work.throttles import Bucket, Rate, Throttle, ThrottleUse
from tests.execution.sites import new_owner
from tests.fairness.test_clock_jumps import DAY, in_time, site  # noqa: F401
from tests.flow.shorthands import rate, use


@pytest.mark.parametrize("count", [1, 7, 100, 101, 1_000])
def test_a_rate_is_never_passed_and_holds_a_hundredth_of_its_window_too_long_at_most(count):
    choose, limit = random.Random(count), Rate(count, 10)
    throttle, bucket = Throttle("model", rate=limit), Bucket.unused(ThrottleUse("model"))
    slack = limit.window / 100 if count > 100 else timedelta()
    now, starts = datetime(2030, 1, 1, tzinfo=UTC), []

    for _ in range(4_000):
        now += limit.window / count * choose.choice([0, 0, choose.random() * 2])
        if hold := throttles.hold_of(throttle, bucket, now):
            assert now < hold.until <= starts[-count] + limit.window + slack
            now = hold.until
            assert throttles.hold_of(throttle, bucket, now) is None
        bucket = throttles.with_start(throttle, bucket, now)
        starts.append(now)
        assert len(starts) - bisect_right(starts, now - limit.window) <= count
        assert len(bucket.starts) <= 101


async def test_a_rate_and_an_overdue_task_recover_when_the_clock_is_put_back(site):  # noqa: F811
    owner, keys = new_owner(), iter(range(10_000))

    async def submit(**terms):
        await site.mutate(owner, "submitTask", key=f"t{next(keys)}", selector={}, body=1, **terms)

    async def begins():
        key = f"r{next(keys)}"
        return (await site.mutate(owner, "beginRun", "run { id }", key=key, workerId="w", ttlSeconds=600))[
            "run"
        ]

    site.store.clock.time -= DAY
    await site.register(owner, "w", maxConcurrent=10)
    await site.report(owner, "w", 1)
    await site.mutate(owner, "putThrottle", name="model", rate=rate(1, 2))
    await submit(fairnessKey="overdue meanwhile", expiresInSeconds=3_600)
    site.store.clock.time += DAY
    for _ in range(2):
        await submit(throttles=[use("model")])
    assert [bool(await begins()) for _ in range(2)] == [True, False]

    site.store.clock.time -= DAY
    async with jobs.running(site.fleet):
        for _ in range(2):
            await in_time(site, begins)
