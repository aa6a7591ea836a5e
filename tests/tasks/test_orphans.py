"""Work that ends unfinished takes its open descendants with it."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.delegations import Desk, keyed
from tests.support.tasks import FOR_HELPERS, SUBMIT_MANY, able, read_task, submit, until_task
from tests.support.waiting import eventually

FOR_PEOPLE = {"kinds": ["HUMAN"], "capabilities": ["approve"]}


async def cancel(desk, parent, run):
    await desk.settle(run, disposition="WAITING")
    await desk.client.mutate("cancelTask", id=parent["id"])


async def expire(desk, parent, run):
    """Its run stays open."""
    soon = datetime.now(UTC) + timedelta(seconds=1)
    assert (await desk.client.mutate("updateTask", id=parent["id"], deadline=soon.isoformat()))[
        "error"
    ] is None


async def fail(desk, _parent, run):
    await desk.settle(run, "FAILED")


async def stop(desk, _parent, run):
    await desk.stop(run["delegation"])
    await desk.settle(run, "ABORTED")


@pytest.mark.parametrize("end", [cancel, expire, fail, stop])
async def test_open_descendants_end_with_their_parent_unless_detached(client, end):
    desk, helper = await Desk.open(client), await Desk.open(client, capabilities=able("help"))
    parent = await submit(client, selector={"ids": [desk.worker_id]})
    run = await desk.begin()
    running = await submit(client, selector=FOR_HELPERS, parentRunId=run["id"])
    childs_run = await helper.begin()
    grandchild = await submit(client, selector=FOR_PEOPLE, parentRunId=childs_run["id"])
    detached = await submit(client, selector=FOR_PEOPLE, parentRunId=run["id"], detached=True)
    approval = await submit(client, selector=FOR_PEOPLE, parentRunId=run["id"])
    delegation = await helper.start(parentRunId=run["id"])

    await end(desk, parent, run)

    assert (await helper.carry_on(childs_run, waitMs=20_000))["abortRequested"]
    await helper.settle(childs_run, "ABORTED")
    for task in (approval, running, grandchild):
        assert (await until_task(client, task, "CANCELLED"))["endReason"] == "PARENT_ENDED"
    assert await helper.read(delegation, "state endReason") == {
        "state": "STOPPED",
        "endReason": "PARENT_ENDED",
    }
    assert (await read_task(client, detached))["state"] == "QUEUED"


async def test_children_go_on_when_their_parent_completes_or_is_retried(client):
    desk = await Desk.open(client)

    async def child_of_a_run_that_ends(outcome, **terms):
        await submit(client, selector={"ids": [desk.worker_id]}, **terms)
        run = await desk.begin()
        child = await submit(client, selector=FOR_PEOPLE, parentRunId=run["id"])
        await desk.settle(run, outcome)
        return child

    of_completed = await child_of_a_run_that_ends("COMPLETED")
    of_retried = await child_of_a_run_that_ends("FAILED", retry={"maxAttempts": 2, "backoffMs": 300_000})
    await until_task(client, await child_of_a_run_that_ends("FAILED"), "CANCELLED")

    assert [(await read_task(client, each))["state"] for each in (of_completed, of_retried)] == ["QUEUED"] * 2


async def test_many_children_end_in_short_commits(embed_gateway, database):
    gateway = await embed_gateway(database)
    client = await gateway.tenant().client()
    desk = await Desk.open(client)
    parent, run = await desk.running()
    inputs = [keyed({"selector": FOR_PEOPLE, "body": 0, "parentRunId": run["id"]}) for _ in range(350)]
    await client.query(SUBMIT_MANY, inputs=inputs)
    await desk.settle(run)
    sizes = []
    gateway.app.service.fleet.store.writer.observers.append(lambda commit: sizes.append(len(commit.changes)))

    await desk.stop(parent)

    async def have_all_ended():
        stats = await client.query("{ taskStats { states { state count } } }")
        return stats["taskStats"]["states"] == [{"state": "CANCELLED", "count": 350}]

    await eventually(have_all_ended)
    assert max(sizes) == 100
