"""A fleet is drained, and a silent worker archived, by a real gateway."""

import asyncio
import itertools

import pytest

from tests.support.waiting import eventually
from tests.support.workers import apply, change_many, labelled, listed, register, report

pytestmark = pytest.mark.heavy

FLEET = 1_000
AT_ONCE = 100
STATES = """{
    ACTIVE: delegations(filter: {states: [ACTIVE]}) { totalCount }
    STARTING: delegations(filter: {states: [STARTING]}) { totalCount }
    COMPLETED: delegations(filter: {states: [COMPLETED]}) { totalCount }
}"""


async def for_each(items, work):
    results = []
    for start in range(0, len(items), AT_ONCE):
        results += await asyncio.gather(*map(work, items[start : start + AT_ONCE]))
    return results


async def states(client):
    return {state: page["totalCount"] for state, page in (await client.query(STATES)).items()}


async def test_a_thousand_busy_workers_are_drained_across_a_restart(start_gateway, database):
    gateway = await start_gateway(database, settings={"gateway": {"expiry_grace_ms": 1_000}})
    client, bystander = await gateway.tenant().client(), await gateway.tenant().client()
    names, fleet = [f"w{number}" for number in range(FLEET)], {"labels": [{"key": "fleet"}]}
    await apply(client, *({"id": name, "labels": labelled(fleet="")} for name in names))
    await register(bystander, "desk")

    async def begin(name):
        document = """mutation ($id: ID!, $key: String!) {
            beginRun(input: {key: $key, workerId: $id, ttlSeconds: 600}) { run { id messages { body } } }
        }"""
        return (await client.query(document, id=name, key=f"{name}/{attempt}"))["beginRun"]["run"]

    async def put_to_work(name):
        await client.mutate("reportWorkerReadiness", id=name, fence=1, ready=True)
        await client.mutate("startDelegation", key=name, workerId=name, body=name, lifecycle="ASSIGNMENT")
        return await begin(name)

    async def keep_serving_the_bystander():
        for fence in itertools.count(1):
            assert (await report(bystander, "desk", fence))["error"] is None
            served_at.add(open_runs := (await states(client))["ACTIVE"])
            if not open_runs:
                return

    attempt, served_at = 1, set()
    runs = await for_each(names, put_to_work)
    assert await change_many(client, "drainWorkers", fleet, deadlineSeconds=1) == (FLEET, 0)
    await gateway.kill()
    await gateway.start()

    serving = asyncio.create_task(keep_serving_the_bystander())
    finished, aborted = runs[0]["id"], runs[1]["id"]
    await client.mutate("settleRun", id=finished, outcome="COMPLETED", disposition="COMPLETED")
    asked = f'{{ node(id: "{aborted}") {{ ... on Run {{ abortRequested }} }} }}'

    async def is_asked_to_abort():
        return (await client.query(asked))["node"]["abortRequested"]

    await eventually(is_asked_to_abort, 60)
    await client.mutate("settleRun", id=aborted, outcome="ABORTED")
    await asyncio.wait_for(serving, 120)

    assert await states(client) == {"ACTIVE": 0, "STARTING": FLEET - 1, "COMPLETED": 1}
    assert any(0 < open_runs < FLEET - 2 for open_runs in served_at), "The bystander waited for the revoking."
    assert await change_many(client, "setWorkersStatus", fleet, status="ACTIVE") == (FLEET, 0)
    attempt = 2
    again = await for_each(names[1:], begin)
    assert [run["messages"] for run in again] == [[{"body": name}] for name in names[1:]]


async def test_an_autoscaled_worker_that_falls_silent_is_archived_and_comes_back_under_its_name(client):
    worker = {"id": "auto", "subject": {"kind": "EXTERNAL_SYSTEM", "ref": "auto"}}
    await register(client, **worker, archiveAfterSeconds=1)
    await report(client, "auto", 1)

    await eventually(lambda: listed(client, {"archived": True}))
    assert await listed(client) == []

    assert (await register(client, **worker, archiveAfterSeconds=600))["status"] == "ACTIVE"
    assert (await report(client, "auto", 2))["worker"]["eligibility"]["canBid"]
    assert await listed(client) == ["auto"]


async def test_a_recipient_has_no_silence(client):
    await client.mutate("putRecipient", ref="desk")

    (payload,) = await apply(
        client, {"subject": {"kind": "RECIPIENT", "ref": "desk"}, "archiveAfterSeconds": 1}
    )

    assert payload["error"]["code"] == "INVALID_INPUT"
