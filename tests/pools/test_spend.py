"""Lease-seconds, the three caps and the forecast."""

import pytest

from tests.support.databases import CLOCK_ERROR
from tests.support.pools import instant, now, refusal_of, succeeded_with

pytest_plugins = ["tests.support.pools"]

DAY = 86_400


async def spend(pool):
    return (await pool.read())["spend"]


async def test_spend_counts_open_and_ended_leases_and_not_idle_machines(make_pool, backend):
    pool = await make_pool(min=1, max_in_flight=2, co_residence=True)
    await pool.until_machines("IDLE")
    assert (await spend(pool))["workerSeconds"] == 0

    leases = [await pool.acquire(), await pool.acquire()]
    starts = [instant(lease["acquiredAt"]) for lease in leases]
    before, running, after = now(), await spend(pool), now()
    slack = 0.01 + 2 * CLOCK_ERROR[backend]
    assert 2 * before - sum(starts) - slack <= running["workerSeconds"] <= 2 * after - sum(starts) + slack
    assert running["capReachedAt"] is None

    ends = [instant((await pool.release(lease))["endedAt"]) for lease in leases]
    assert (await spend(pool))["workerSeconds"] == pytest.approx(sum(ends) - sum(starts), abs=0.005)


async def test_the_concurrency_cap_limits_growth_and_the_warm_buffer(make_pool):
    pool = await make_pool(max=3, warm=3, reap_interval_ms=100, spend={"max_concurrent_workers": 2})
    await pool.until_machines("IDLE", "IDLE")
    lease, _ = await pool.acquire(), await pool.acquire()

    assert refusal_of(await pool.ask()) == "SPEND_CAP"

    await pool.release(lease)
    await pool.acquire()
    assert len(pool.provider.calls("provision")) == (await spend(pool))["maxConcurrentWorkers"] == 2


@pytest.mark.parametrize(
    ("key", "cap", "used"),
    [
        ("max_worker_seconds", "maxWorkerSeconds", "workerSeconds"),
        ("daily_worker_seconds", "dailyWorkerSeconds", "workerSecondsToday"),
    ],
)
async def test_a_spent_budget_refuses_new_leases_and_lets_open_ones_finish(make_pool, key, cap, used):
    pool = await make_pool(max=2, spend={key: 1})
    lease = await pool.acquire()
    await pool.until(lambda pool: pool["spend"][used] >= pool["spend"][cap] == 1)

    before, refused = now(), await pool.ask()

    assert refusal_of(refused) == "SPEND_CAP"
    until_midnight = pytest.approx((DAY - before % DAY) * 1000, abs=(now() - before) * 1000 + 10)
    assert refused["error"]["retryAfterMs"] == (until_midnight if key == "daily_worker_seconds" else None)
    succeeded_with(await pool.renew(lease))
    assert (await pool.release(lease))["state"] == "RELEASED"
    assert refusal_of(await pool.ask()) == "SPEND_CAP"


async def test_the_forecast_follows_the_open_leases(make_pool):
    pool = await make_pool(max=2, spend={"max_worker_seconds": 1000})
    assert (await spend(pool))["capReachedAt"] is None

    first = instant((await pool.acquire())["acquiredAt"])
    assert instant((await spend(pool))["capReachedAt"]) == pytest.approx(first + 1000, abs=0.005)

    second = instant((await pool.acquire())["acquiredAt"])
    halfway = (first + second + 1000) / 2
    assert instant((await spend(pool))["capReachedAt"]) == pytest.approx(halfway, abs=0.005)
