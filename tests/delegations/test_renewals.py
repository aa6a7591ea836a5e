"""A renewal stores a key only if a repeat of it would otherwise act twice, or wait for news that has come."""

import asyncio

import pytest

from tests.support.delegations import code_of, of_messages
from tests.support.waiting import eventually
from tests.workers import steps

LONGER_THAN_A_TEST = 600_000


@pytest.mark.parametrize(
    "renewal", [{}, {"takeMessages": False}, {"waitMs": 1}, {"usage": {"tokens": "5"}}], ids=str
)
async def test_a_renewal_that_carries_nothing_new_stores_nothing(client, desk, renewal):
    _, run = await desk.running()
    first = await desk.carry_on(run, usage={"tokens": "5"})
    head = await steps.head(client)

    renewed = await desk.carry_on(run, key="k", **renewal)

    assert renewed["claim"]["expiresAt"] > first["claim"]["expiresAt"]
    assert await steps.head(client) == head
    # A stored key would be an IDEMPOTENCY_CONFLICT.
    assert (await desk.try_carry_on(run, key="k", update="halfway"))["error"] is None


async def test_usage_is_recorded_once_under_its_key(desk):
    delegation, run = await desk.running()
    for _ in range(2):
        await desk.carry_on(run, key="k", usage={"tokens": "5"})

    assert (await desk.actions(delegation)).count("RUN_UPDATED") == 1
    assert code_of(await desk.try_carry_on(run, key="k", usage={"tokens": "6"})) == "IDEMPOTENCY_CONFLICT"


async def test_a_repeat_shows_the_message_that_its_first_call_took_and_takes_no_other(desk):
    delegation, run = await desk.running()
    await desk.follow_up(delegation, "second")
    await desk.carry_on(run, key="k", waitMs=LONGER_THAN_A_TEST)
    await desk.follow_up(delegation, "third")

    repeated = await desk.carry_on(run, key="k", waitMs=LONGER_THAN_A_TEST)

    assert of_messages(repeated, "body") == ["first", "second"]


@pytest.mark.parametrize("takes", [True, False])
@pytest.mark.parametrize("carried", [{}, {"update": "halfway"}], ids=str)
async def test_a_repeat_does_not_wait_for_the_message_that_ended_its_first_wait(desk, takes, carried):
    delegation, run = await desk.running()
    call = {"key": "k", "waitMs": LONGER_THAN_A_TEST, "takeMessages": takes} | carried
    waiting = asyncio.create_task(desk.carry_on(run, **call))

    async def is_renewed():
        claim = (await desk.read(delegation, "run { claim { expiresAt } }"))["run"]["claim"]
        return claim["expiresAt"] > run["claim"]["expiresAt"]

    await eventually(is_renewed)
    await desk.follow_up(delegation, "second")
    first = await waiting

    assert of_messages(first, "body") == (["first", "second"] if takes else ["first"])
    assert (await desk.carry_on(run, **call))["messages"] == first["messages"]


async def test_a_repeat_shows_an_abort_request_at_once(desk):
    delegation, run = await desk.running()
    await desk.stop(delegation)
    for _ in range(2):
        assert (await desk.carry_on(run, key="k", waitMs=LONGER_THAN_A_TEST))["abortRequested"]
