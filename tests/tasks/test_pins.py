"""A run is never credited to a definition that did not do it."""

import asyncio

import pytest

from tests.fairness.watching import until_sockets
from tests.support.delegations import Desk, code_of, of_messages
from tests.support.tasks import read_task, submit
from tests.support.workers import apply
from tests.workers import steps

LONG = 60_000


@pytest.fixture
async def gateway(embed_gateway, database):
    return await embed_gateway(database)


@pytest.fixture
def tenant(gateway):
    return gateway.tenant()


@pytest.fixture
async def v1(client):
    return await steps.publish(client)


@pytest.fixture
async def v2(client):
    return await steps.publish(client, version="2", content="Again.")


@pytest.fixture
async def desk(client, v1):
    return await Desk.open(client, id="agent", kind="AI_AGENT", subject=steps.subject("agent"), definition=v1)


async def re_pin(client, pin):
    (applied,) = await apply(client, {"id": "agent", "kind": "AI_AGENT", "definition": pin})
    assert applied["outcome"] == "UPDATED"


async def test_a_poll_with_a_stale_pin_is_refused_and_takes_nothing(client, desk, v1, v2):
    await re_pin(client, v2)
    task = await submit(client)

    for named in ({}, {"taskId": task["id"]}, {"waitMs": LONG}):
        refused = await desk.try_begin(definition=v1, **named)
        assert code_of(refused) == "DEFINITION_MISMATCH"
        assert "pinned to version '2'" in refused["error"]["message"]
        assert "serves version '1'" in refused["error"]["message"]

    assert (await read_task(client, task))["state"] == "QUEUED"
    assert (await desk.begin(definition=v2))["claim"]["definition"] == {"version": "2"}


async def test_a_pin_must_match_in_every_part(client, desk, v1):
    for other in ({"hash": steps.sha256("other")}, {"definitionId": "other"}):
        assert code_of(await desk.try_begin(definition=v1 | other)) == "DEFINITION_MISMATCH"
    assert code_of(await (await Desk.open(client)).try_begin(definition=v1)) == "DEFINITION_MISMATCH"
    assert code_of(await desk.try_begin(definition=v1 | {"version": ""})) == "INVALID_INPUT"


async def test_every_waiting_poll_with_the_old_pin_is_refused_at_once(gateway, client, desk, v1, v2):
    silent = asyncio.create_task(desk.begin(waitMs=LONG))
    await until_sockets(gateway, 1)
    stale = [asyncio.create_task(desk.try_begin(definition=v1, waitMs=LONG)) for _ in range(3)]
    await until_sockets(gateway, 4)

    await re_pin(client, v2)

    async with asyncio.timeout(10):
        assert [code_of(await each) for each in stale] == ["DEFINITION_MISMATCH"] * 3
    await submit(client)
    assert of_messages(await silent, "body") == ["job"]


async def test_a_run_begun_before_the_re_pin_is_replayed_and_settled_under_its_own_pin(client, desk, v1, v2):
    await submit(client)
    run = await desk.begin(key="k", definition=v1)
    await re_pin(client, v2)

    assert (await desk.begin(key="k", definition=v1))["id"] == run["id"]
    assert code_of(await desk.try_begin(key="k", definition=v2)) == "IDEMPOTENCY_CONFLICT"
    assert (await desk.settle(run))["claim"]["definition"] == {"version": "1"}


async def test_an_older_delegation_keeps_its_pin_and_its_run_is_credited_to_what_ran(client, desk, v1, v2):
    delegation = await desk.start()
    await re_pin(client, v2)

    assert code_of(await desk.try_begin(definition=v1)) == "DEFINITION_MISMATCH"
    assert (await desk.begin(definition=v2))["claim"]["definition"] == {"version": "2"}
    assert (await desk.read(delegation))["definition"] == {"version": "1"}
