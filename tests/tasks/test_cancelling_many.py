"""`cancelTasks` cancels what a filter matches, and nothing else."""

import pytest

from muster.fleet.work import bulk
from tests.support.delegations import Desk, code_of, keyed
from tests.support.tasks import SUBMIT_MANY, actions_of, read_task, submit
from tests.support.workers import labelled

BATCH = {"labels": [{"key": "batch", "values": ["7"]}]}
IN_BATCH = {"labels": labelled(batch="7")}


async def cancel(client, only=BATCH, **fields):
    payload = await client.mutate("cancelTasks", "changed skipped", filter=only, **fields)
    assert payload["error"] is None
    return payload["changed"], payload["skipped"]


async def states(client, *tasks):
    return [(await read_task(client, task))["state"] for task in tasks]


async def test_it_cancels_open_tasks_once_and_a_dry_run_only_counts(client):
    desk = await Desk.open(client)
    done = await submit(client, **IN_BATCH)
    await desk.settle(await desk.begin())
    suspended = await submit(client, **IN_BATCH)
    await desk.settle(await desk.begin(), disposition="WAITING")
    running, run = await submit(client, **IN_BATCH), await desk.begin()
    queued, other = await submit(client, **IN_BATCH), await submit(client, labels=labelled(batch="8"))
    tasks = (done, suspended, running, queued, other)

    assert await cancel(client, dryRun=True) == (3, 1)
    assert await states(client, *tasks) == ["COMPLETED", "SUSPENDED", "RUNNING", "QUEUED", "QUEUED"]
    assert await cancel(client) == (3, 1)
    assert await cancel(client) == (0, 1)

    assert (await desk.carry_on(run))["abortRequested"]
    await desk.settle(run, "ABORTED")
    assert await states(client, *tasks) == ["COMPLETED", "CANCELLED", "CANCELLED", "CANCELLED", "QUEUED"]
    assert await actions_of(client, queued) == ["SUBMITTED", "ENDED"]


async def test_only_a_moderator_cancels_other_peoples_tasks(tenant, client):
    colleague = await tenant.client("colleague", ["DISPATCH"])
    own, theirs = await submit(client, **IN_BATCH), await submit(colleague, **IN_BATCH)

    assert await cancel(colleague) == (1, 1)
    assert await states(client, own, theirs) == ["QUEUED", "CANCELLED"]
    assert await cancel(await tenant.client("moderator", ["MODERATE"])) == (1, 0)


@pytest.mark.parametrize("only", [{}, {"labels": []}, {"search": " "}, {"ids": None, "states": None}])
async def test_a_filter_that_singles_nothing_out_is_refused(client, only):
    task = await submit(client, title="Refund it")

    assert code_of(await client.mutate("cancelTasks", filter=only)) == "INVALID_INPUT"
    assert await states(client, task) == ["QUEUED"]


@pytest.mark.parametrize("only", [{"ids": []}, {"states": []}, {"endReasons": []}])
async def test_an_empty_choice_cancels_nothing(client, only):
    task = await submit(client, **IN_BATCH)

    assert await cancel(client, only) == (0, 0)
    assert await states(client, task) == ["QUEUED"]


async def test_a_waiting_parent_is_not_woken_by_the_end_of_its_children(client):
    desk = await Desk.open(client)
    parent, run = await submit(client, **IN_BATCH), await desk.begin()
    child = await submit(client, parentRunId=run["id"])
    await desk.settle(run, disposition="WAITING", waitFor={"children": [child["id"]]})

    assert await cancel(client) == (2, 0)

    assert "REQUEUED" not in await actions_of(client, parent)


async def test_it_goes_on_past_a_page(client):
    for _ in range(2):
        inputs = [keyed({"selector": {}, "body": 1, **IN_BATCH}) for _ in range(550)]
        await client.query(SUBMIT_MANY, inputs=inputs)

    assert await cancel(client, {"states": ["QUEUED"]}) == (1_100, 0)

    assert (await client.query("{ taskQueues { queued } }"))["taskQueues"] == []


async def test_it_leaves_alone_what_is_submitted_or_stops_matching_meanwhile(
    embed_gateway, database, monkeypatch
):
    client = await (await embed_gateway(database)).tenant().client()
    first, moved, last = [await submit(client, **IN_BATCH) for _ in range(3)]
    later, search = [], bulk.stored_page

    async def search_then_interfere(*arguments):
        page = await search(*arguments)
        later.append(await submit(client, **IN_BATCH))
        if len(later) == 2:
            await client.mutate("updateTask", id=moved["id"], labels=labelled(batch="8"))
        return page

    monkeypatch.setattr(bulk, "TASKS_PER_SEARCH", 2)
    monkeypatch.setattr(bulk, "stored_page", search_then_interfere)

    assert await cancel(client) == (2, 0)

    assert await states(client, first, moved, last) == ["CANCELLED", "QUEUED", "CANCELLED"]
    assert set(await states(client, *later)) == {"QUEUED"}
