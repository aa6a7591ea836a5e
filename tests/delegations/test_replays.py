"""Every keyed mutation does its work once, however it is repeated."""

import asyncio
from functools import partial

import pytest

from tests.support.delegations import Desk, code_of
from tests.workers import steps

# Each case returns a call, input that conflicts with it, and the action that it must log exactly once.


async def start_root(desk):
    return desk.try_start, {"body": "other"}, "STARTED"


async def start_child(desk):
    _, run = await (await Desk.open(desk.client)).running()
    return partial(desk.try_start, parentRunId=run["id"]), {"body": "other"}, "STARTED"


async def follow_up(desk):
    return partial(desk.try_follow_up, await desk.start()), {"body": "other"}, "MESSAGE_QUEUED"


async def stop(desk):
    first, other = await desk.start(), await desk.start()
    return partial(desk.try_stop, delegation=first), {"delegation": other}, "STOP_REQUESTED"


async def begin(desk):
    await desk.start()
    await desk.start()
    return desk.try_begin, {"ttlSeconds": 61}, "RUN_BEGUN"


async def carry_on(desk):
    _, run = await desk.running()
    return partial(desk.try_carry_on, run, update="halfway"), {"update": "other"}, "RUN_UPDATED"


CASES = [start_root, start_child, follow_up, stop, begin, carry_on]


def result_of(payload):
    assert payload["error"] is None, payload
    if "run" in payload:
        return payload["run"]
    return payload["delegation"] | {"watermark": None, "message": payload["message"]}


async def times_logged(client, cursor, action):
    document = """query ($after: Cursor) {
        changes(after: $after) { changes { ... on DelegationChanged { delegationAction } } }
    }"""
    return (await client.query(document, after=cursor))["changes"]["changes"].count(
        {"delegationAction": action}
    )


async def call_once(client, case, racers):
    """Make the first calls, and return a check that repeats them."""
    call, conflicting, action = await case(await Desk.open(client))
    before = await steps.head(client)
    first, *others = map(result_of, await asyncio.gather(*(call(key="once") for _ in range(racers))))
    assert others == [first] * (racers - 1)

    async def check_replays():
        assert result_of(await call(key="once")) == first, case.__name__
        assert code_of(await call(key="once", **conflicting)) == "IDEMPOTENCY_CONFLICT", case.__name__
        assert await times_logged(client, before, action) == 1, case.__name__

    return check_replays


@pytest.mark.parametrize("racers", [1, 6])
@pytest.mark.parametrize("case", CASES)
async def test_a_replay_returns_the_first_result_and_other_input_conflicts(client, case, racers):
    check_replays = await call_once(client, case, racers)
    await check_replays()


async def test_keys_outlive_a_restart(start_gateway, database):
    gateway = await start_gateway(database)
    checks = [await call_once(await gateway.tenant().client(), case, 1) for case in CASES]
    await gateway.kill()
    await gateway.restart()
    for check_replays in checks:
        await check_replays()


async def test_later_changes_fail_no_replay_but_that_of_a_finished_begin(client, desk):
    assert await desk.begin(key="k") is None
    delegation = await desk.start(key="k")
    message = await desk.follow_up(delegation, key="k")
    run = await desk.begin(key="k", waitMs=1)
    await desk.carry_on(run, key="k", update="halfway")
    await desk.settle(run)
    await desk.stop(delegation)
    await steps.set_status(client, await steps.read(client, desk.worker_id), "DISABLED")

    replayed = await desk.start(key="k")
    assert (replayed["id"], replayed["state"]) == (delegation["id"], "STOPPED")
    assert await desk.follow_up(delegation, key="k") == message | {"state": "SETTLED"}
    assert (await desk.carry_on(run, key="k", update="halfway"))["outcome"] == "COMPLETED"
    assert code_of(await desk.try_begin(key="k")) == "ENDED"


async def test_a_key_is_private_to_its_principal(tenant, desk):
    other = desk.seen_by(await tenant.client("dispatcher"))
    assert (await desk.start(key="k"))["id"] != (await other.start(key="k"))["id"]
