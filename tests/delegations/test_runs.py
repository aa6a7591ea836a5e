"""Taking runs, waiting for them and losing them."""

import asyncio

import pytest

from tests.support.delegations import Desk, code_of, of_messages
from tests.support.workers import report

pytest_plugins = ["tests.support.pools"]


async def long_poll(desk):
    """Return a poll that has outlasted a shorter one, which was sent after it."""
    poll = asyncio.create_task(desk.begin(waitMs=60_000))
    assert (await desk.try_begin(waitMs=100))["run"] is None
    assert not poll.done()
    return poll


async def test_the_longest_waiting_delegation_goes_first(desk):
    older, run = await desk.running()
    await desk.settle(run)
    newer = await desk.start()
    await desk.follow_up(older)
    assert [(await desk.begin())["delegation"]["id"] for _ in range(2)] == [newer["id"], older["id"]]


async def test_a_long_poll_wakes_for_a_message(desk):
    poll = await long_poll(desk)
    await desk.start()
    assert of_messages(await poll, "body") == ["first"]


async def test_a_long_poll_wakes_for_a_free_slot_and_for_readiness(client):
    desk = await Desk.open(client, maxConcurrent=1)
    _, run = await desk.running()
    await desk.start("second")
    await desk.start("third")
    assert (await desk.try_begin(waitMs=50))["error"]["eligibility"]["reason"] == "AT_CAPACITY"
    poll = await long_poll(desk)
    await desk.settle(run)
    run = await poll
    assert of_messages(run, "body") == ["second"]

    await report(client, desk.worker_id, 2, ready=False, reason="resting")
    await desk.settle(run)
    poll = await long_poll(desk)
    await report(client, desk.worker_id, 3)
    assert of_messages(await poll, "body") == ["third"]


async def test_a_long_poll_whose_client_has_gone_takes_nothing(desk):
    (await long_poll(desk)).cancel()
    assert await desk.begin(waitMs=100) is None
    await desk.start()
    assert (await desk.begin())["attempt"] == 1


async def test_an_expired_run_is_delivered_again_and_its_late_writes_are_refused(desk):
    await desk.start()
    lost = await desk.begin(ttlSeconds=1)
    again = await desk.begin(waitMs=15_000)
    assert (again["attempt"], of_messages(again, "id")) == (2, of_messages(lost, "id"))
    assert code_of(await desk.try_carry_on(lost)) == code_of(await desk.try_settle(lost)) == "ENDED"


@pytest.mark.parametrize(("lifecycle", "state"), [("REUSABLE", "IDLE"), ("ASSIGNMENT", "FAILED")])
async def test_the_third_loss_fails_the_run(tenant, desk, lifecycle, state):
    moderator = desk.seen_by(await tenant.client("moderator"))
    delegation = await desk.start(lifecycle=lifecycle)
    seen = []
    for loser in (desk, moderator, desk):
        run = await desk.begin()
        ending = await loser.lose(run)
        now = await desk.read(delegation)
        seen.append((run["attempt"], ending, now["run"]["outcome"], *of_messages(now, "state"), now["state"]))
    assert seen == [
        (1, "RELEASED", "ABORTED", "QUEUED", "STARTING"),
        (2, "REVOKED", "ABORTED", "QUEUED", "STARTING"),
        (3, "RELEASED", "FAILED", "SETTLED", state),
    ]
    assert await desk.begin() is None


async def test_requeued_messages_keep_their_order_and_never_count_as_lost(desk):
    delegation, run = await desk.running()
    await desk.follow_up(delegation)
    assert code_of(await desk.try_settle(run, "COMPLETED", requeue=True)) == "INVALID_INPUT"
    for attempt in (2, 3, 4):
        await desk.settle(run, "ABORTED", requeue=True)
        run = await desk.begin()
        assert (run["attempt"], of_messages(run, "body")) == (attempt, ["first", "next"])


async def test_a_delegation_whose_pool_is_full_is_passed_over_until_a_machine_is_free(make_pool):
    pool = await make_pool(max=1, warm=1)
    await pool.until(lambda pool: pool["machines"])
    lease = await pool.acquire()
    desk = await Desk.open(pool.client)
    pooled, plain = await desk.start(pool=pool.name), await desk.start()
    assert (await desk.begin())["delegation"]["id"] == plain["id"]
    poll = await long_poll(desk)
    await pool.release(lease)
    run = await poll
    assert (run["delegation"]["id"], run["claim"]["lease"]["state"]) == (pooled["id"], "ACTIVE")

    await pool.release(run["claim"]["lease"])
    assert code_of(await desk.try_settle(run)) == "ENDED"
    again = await desk.settle(await desk.begin(waitMs=15_000))
    assert (again["attempt"], again["claim"]["lease"]["state"]) == (2, "RELEASED")
