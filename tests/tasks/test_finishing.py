"""`finish` says which queued messages keep finished work from ending."""

import pytest

from tests.support.delegations import Desk, code_of, of_messages
from tests.support.pools import succeeded_with
from tests.support.tasks import FOR_HELPERS, submit


async def running(client, kind="task"):
    desk = await Desk.open(client)
    await (submit(client) if kind == "task" else desk.start(lifecycle=kind))
    return desk, await desk.begin()


async def queue(desk, run, kind):
    """Queue a message of that kind behind the run, and return an INPUT."""
    if kind == "INPUT":
        return await desk.follow_up(run["delegation"])
    child = await submit(desk.client, "child", FOR_HELPERS, parentRunId=run["id"])
    return await cancel(desk.client, child)


async def cancel(client, task):
    succeeded_with(await client.mutate("cancelTask", "task { id }", id=task["id"]), "task")


async def task_of(desk, run):
    return (await desk.read(run["delegation"], "task { id state result }"))["task"]


@pytest.mark.parametrize("work", ["task", "ASSIGNMENT"])
@pytest.mark.parametrize(
    ("fields", "queued", "ends"),
    [
        ({}, ["report"], False),
        ({"finish": "IF_NO_INPUTS"}, ["report"], True),
        ({"finish": "IF_NO_INPUTS"}, ["report", "INPUT"], False),
        ({"finish": "ALWAYS"}, ["report", "INPUT"], True),
    ],
)
async def test_finished_work_cancels_what_is_queued_or_runs_again_for_it(client, work, fields, queued, ends):
    desk, run = await running(client, work)
    for kind in queued:
        await queue(desk, run, kind)

    await desk.settle(run, disposition="COMPLETED", **fields)

    after = await desk.read(run["delegation"])
    assert after["state"] == ("COMPLETED" if ends else "STARTING")
    assert of_messages(after, "state") == ["SETTLED", *["CANCELLED" if ends else "QUEUED"] * len(queued)]


@pytest.mark.parametrize(
    ("work", "settlement"),
    [
        ("REUSABLE", {"disposition": "COMPLETED"}),
        ("ASSIGNMENT", {}),
        ("task", {"disposition": "WAITING"}),
        ("task", {"outcome": "ABORTED", "requeue": True}),
    ],
)
async def test_work_that_is_not_finished_keeps_its_messages(client, work, settlement):
    desk, run = await running(client, work)
    await queue(desk, run, "INPUT")

    await desk.settle(run, finish="ALWAYS", **settlement)

    assert of_messages(await desk.begin(), "body")[-1] == "next"


@pytest.mark.parametrize(
    ("finish", "queued", "state"),
    [
        ("IF_NO_MESSAGES", "report", "CANCELLED"),
        ("IF_NO_INPUTS", "report", "COMPLETED"),
        ("IF_NO_INPUTS", "INPUT", "CANCELLED"),
        ("ALWAYS", "INPUT", "COMPLETED"),
    ],
)
async def test_a_cancelled_task_completes_only_if_it_would_have_anyway(client, finish, queued, state):
    desk, run = await running(client)
    await queue(desk, run, queued)
    await cancel(client, await task_of(desk, run))

    await desk.settle(run, finish=finish)

    assert (await task_of(desk, run))["state"] == state


async def test_an_input_that_was_withdrawn_holds_nothing_up(client):
    desk, run = await running(client)
    await desk.cancel(await queue(desk, run, "INPUT"))
    await cancel(client, await task_of(desk, run))

    await desk.settle(run, finish="IF_NO_INPUTS")

    assert (await task_of(desk, run))["state"] == "COMPLETED"


async def test_more_than_a_page_of_reports_is_cancelled(client):
    desk, run = await running(client)
    for _ in range(105):
        await queue(desk, run, "report")

    await desk.settle(run, finish="IF_NO_INPUTS", result="done")

    after = await desk.read(run["delegation"], "pendingMessage { id } messages(first: 200) { state }")
    assert (after["pendingMessage"], of_messages(after, "state")) == (None, ["SETTLED", *["CANCELLED"] * 105])
    assert (await task_of(desk, run))["result"] == "done"


async def test_a_repeat_must_finish_in_the_same_way(client):
    desk, run = await running(client)
    await desk.settle(run, finish="ALWAYS")

    assert (await desk.settle(run, finish="ALWAYS"))["outcome"] == "COMPLETED"
    assert code_of(await desk.try_settle(run)) == "ENDED"
