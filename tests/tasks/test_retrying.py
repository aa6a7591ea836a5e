"""`retryTasks` queues ended tasks again, with the family that ended with them."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.delegations import Desk, code_of, keyed, of_messages
from tests.support.tasks import FOR_HELPERS, SUBMIT_MANY, able, actions_of, read_task, submit, until_task
from tests.support.workers import labelled

SOON = {"waitMs": 20_000}


async def retry(client, *tasks, only=None, **fields):
    only = only or {"ids": [task["id"] for task in tasks]}
    payload = await client.mutate("retryTasks", "changed skipped", filter=only, **fields)
    assert payload["error"] is None
    return payload["changed"], payload["skipped"]


@pytest.fixture
async def desk(client):
    return await Desk.open(client, id="desk")


@pytest.fixture
async def helper(client):
    return await Desk.open(client, capabilities=able("help"))


async def running_parent(desk, **fields):
    return await submit(desk.client, selector={"ids": ["desk"]}, **fields), await desk.begin()


async def child_of(run, client, **fields):
    return await submit(client, selector=FOR_HELPERS, parentRunId=run["id"], **fields)


async def test_a_failed_task_runs_again_with_fresh_attempts_and_keeps_its_past(client, desk):
    task = await submit(client, "job", retry={"maxAttempts": 2, "backoffMs": 0})
    first = await desk.begin()
    await client.mutate("saveStep", runId=first["id"], name="draft", value="Dear")
    await desk.settle(first, "FAILED")
    await desk.settle(await desk.begin(**SOON), "FAILED", result="no")

    assert await retry(client, task, dryRun=True) == (1, 0)
    assert (await read_task(client, task))["state"] == "FAILED"
    assert await retry(client, task) == (1, 0)
    assert await retry(client, task) == (0, 0)

    assert await read_task(client, task, "state failures endReason endedAt result delegation { state }") == {
        "state": "QUEUED",
        "failures": 0,
        "endReason": None,
        "endedAt": None,
        "result": None,
        "delegation": {"state": "STARTING"},
    }
    await desk.settle(await desk.begin(), "FAILED")
    last = await desk.begin(**SOON)
    assert (of_messages(last, "body"), last["attempt"]) == (["job"], 4)
    await desk.settle(last, result="yes")
    done = await read_task(client, task, "state result runs { outcome steps { value } }")
    assert (done["state"], done["result"]) == ("COMPLETED", "yes")
    assert [run["outcome"] for run in done["runs"]] == ["FAILED"] * 3 + ["COMPLETED"]
    assert done["runs"][-1]["steps"] == [{"value": "Dear"}]
    assert (await actions_of(client, task)).count("RETRIED") == 1
    assert await retry(client, task) == (0, 1)


async def test_a_deadline_that_has_passed_goes_and_one_that_has_not_stays(client, desk):
    expired, cancelled = await submit(client, expiresInSeconds=1), await submit(client, expiresInSeconds=600)
    deadline = (await read_task(client, cancelled, "deadline"))["deadline"]
    await client.mutate("cancelTask", id=cancelled["id"])
    await until_task(client, expired, "EXPIRED")

    assert await retry(client, expired, cancelled) == (2, 0)

    assert await read_task(client, cancelled, "deadline") == {"deadline": deadline}
    later = datetime.fromisoformat((await read_task(client, expired, "deadline"))["deadline"])
    assert later > datetime.now(UTC) + timedelta(days=3_000)
    assert [of_messages(await desk.begin(), "body") for _ in range(2)] == [["job"]] * 2


async def test_messages_that_the_end_cancelled_come_back_but_none_that_was_withdrawn(client, desk):
    task = await submit(client, "job")
    run = await desk.begin()
    sent = [await desk.follow_up(run["delegation"], body) for body in ("keep", "drop", "keep too")]
    await desk.cancel(sent[1])
    await desk.settle(run, "FAILED")

    await retry(client, task)

    assert of_messages(await desk.begin(), "body") == ["job", "keep", "keep too"]


async def test_a_task_that_was_cancelled_by_withdrawing_its_body_gets_it_back(client, desk):
    task = await submit(client, "job")
    run = await desk.begin()
    await desk.cancel(run["messages"][0])
    await desk.settle(run, "ABORTED")

    await retry(client, task)
    await desk.settle(await desk.begin(), "ABORTED", requeue=True)

    assert of_messages(await desk.begin(), "body") == ["job"]


@pytest.mark.parametrize("outcome", ["ABORTED", "FAILED"])
async def test_an_expired_task_whose_run_is_still_open_waits_for_that_to_end(client, desk, outcome):
    task = await submit(client, expiresInSeconds=2)
    run = await desk.begin()
    await until_task(client, task, "EXPIRED")

    assert await retry(client, task) == (1, 0)

    assert await desk.begin() is None
    await desk.settle(run, outcome)
    assert await read_task(client, task, "state failures") == {"state": "QUEUED", "failures": 0}
    assert not (await desk.begin())["abortRequested"]


async def test_descendants_that_ended_with_it_are_back_before_it_runs(client, desk, helper):
    parent, run = await running_parent(desk)
    done = await child_of(run, client, key="done")
    await helper.settle(await helper.begin(), result="kept")
    child = await child_of(run, client, key="child")
    childs_run = await helper.begin()
    grandchild = await child_of(childs_run, client)
    await helper.settle(childs_run, disposition="WAITING", waitFor={"children": [grandchild["id"]]})
    unwanted = await child_of(run, client)
    await client.mutate("cancelTask", id=unwanted["id"])
    delegation = await helper.start(parentRunId=run["id"])
    await desk.settle(run, "FAILED")
    await until_task(client, grandchild, "CANCELLED")

    assert await retry(client, parent) == (1, 0)
    again = await desk.begin(**SOON)

    assert [message["body"] for message in again["messages"]] == ["job", "kept", None]
    assert (await child_of(again, client, key="done"))["id"] == done["id"]
    found = await child_of(again, client, key="child")
    assert (found["id"], found["state"]) == (child["id"], "QUEUED")
    assert (await helper.read(delegation))["state"] == "STARTING"
    assert (await read_task(client, unwanted))["state"] == "CANCELLED"
    await until_task(client, grandchild, "QUEUED")


async def test_a_child_that_is_still_stopping_hands_its_run_back(client, desk, helper):
    parent, run = await running_parent(desk)
    child, childs_run = await child_of(run, client), await helper.begin()
    await desk.settle(run, "FAILED")
    assert (await helper.carry_on(childs_run, **SOON))["abortRequested"]

    await retry(client, parent)
    again = await desk.begin(**SOON)
    await helper.settle(childs_run, "ABORTED")

    await desk.settle(again, disposition="WAITING", waitFor={"children": [child["id"]]})
    await helper.settle(await helper.begin(), result="done")
    assert of_messages(await desk.begin(), "body") == ["done"]


async def test_it_hears_of_a_child_that_finished_while_it_was_ended(client, desk, helper):
    parent, run = await running_parent(desk)
    await child_of(run, client, detached=True)
    await desk.settle(run, "FAILED")
    await helper.settle(await helper.begin(), result="long" * 1_000)

    await retry(client, parent)

    assert of_messages(await desk.begin(**SOON), "body") == ["job", "long" * 1_000]


async def test_a_child_whose_parent_knows_of_its_end_is_skipped(client, desk, helper):
    _, run = await running_parent(desk)
    child = await child_of(run, client)
    await helper.settle(await helper.begin(), "FAILED")

    assert await retry(client, child) == (0, 1)


async def test_a_task_that_has_spent_its_budget_is_skipped(client, desk):
    task = await submit(client, budget={"tokens": 5})
    await desk.settle(await desk.begin(), usage={"tokens": 6})

    assert await retry(client, task) == (0, 1)


async def test_only_a_moderator_retries_other_peoples_tasks(tenant, client):
    task = await submit(client)
    await client.mutate("cancelTask", id=task["id"])

    assert await retry(await tenant.client("colleague", ["DISPATCH"]), task) == (0, 1)
    assert await retry(await tenant.client("moderator", ["MODERATE"]), task) == (1, 0)
    assert code_of(await client.mutate("retryTasks", filter={})) == "INVALID_INPUT"


async def test_one_call_retries_each_task_once_though_they_end_again_meanwhile(client):
    batch = {"labels": [{"key": "batch", "values": ["7"]}]}
    inputs = [keyed({"selector": {}, "body": n, "labels": labelled(batch="7")}) for n in range(250)]
    await client.query(SUBMIT_MANY, inputs=inputs)
    await client.mutate("cancelTasks", filter=batch)

    async def cancel_until(is_over):
        while not is_over():
            await client.mutate("cancelTasks", filter=batch)

    async with asyncio.TaskGroup() as group:
        retrying = group.create_task(retry(client, only=batch | {"states": ["CANCELLED"]}))
        group.create_task(cancel_until(retrying.done))

    assert retrying.result() == (250, 0)


async def test_it_stops_at_the_limit_on_queued_tasks_and_what_it_did_stands(embed_gateway, database):
    gateway = await embed_gateway(database, settings={"gateway": {"limits": {"queued_tasks": 2}}})
    client, tasks = await gateway.tenant().client(), []
    for _ in range(3):
        tasks.append(await submit(client))
        await client.mutate("cancelTask", id=tasks[-1]["id"])

    assert code_of(await client.mutate("retryTasks", filter={"states": ["CANCELLED"]})) == "LIMIT_EXCEEDED"

    assert [(await read_task(client, task))["state"] for task in tasks] == ["QUEUED", "QUEUED", "CANCELLED"]


@pytest.mark.parametrize("outcome", ["COMPLETED", "FAILED"])
async def test_what_a_delegation_did_while_it_was_stopping_stands(client, desk, helper, outcome):
    parent, run = await running_parent(desk)
    child, childs_run = await helper.running(parentRunId=run["id"], lifecycle="ASSIGNMENT")
    await desk.settle(run, "FAILED")
    await helper.until(child, "STOPPING")
    await helper.settle(childs_run, outcome, disposition="COMPLETED", result="late")

    await retry(client, parent)

    assert of_messages(await desk.begin(**SOON), "body") == ["job", "late"]
    assert (await helper.read(child))["state"] == outcome


async def test_a_delegation_that_was_waiting_for_children_runs_again_to_do_so(client, desk, helper):
    parent, run = await running_parent(desk)
    _, middles_run = await helper.running("middle", parentRunId=run["id"])
    last = await submit(client, selector={"ids": []}, parentRunId=middles_run["id"])
    await helper.settle(middles_run, disposition="WAITING", waitFor={"children": [last["id"]]})
    await desk.settle(run, "FAILED")
    await until_task(client, last, "CANCELLED")

    await retry(client, parent)

    assert of_messages(await helper.begin(**SOON), "body") == ["middle"]


async def test_a_child_that_ended_with_its_parent_comes_back_only_with_it(client, desk):
    parent, run = await running_parent(desk)
    child = await child_of(run, client)
    await desk.settle(run, "FAILED")
    await until_task(client, child, "CANCELLED")

    assert await retry(client, child) == (0, 1)
    assert await retry(client, parent, child, dryRun=True) == await retry(client, parent, child) == (2, 0)


async def test_an_inbox_of_very_many_pages_is_cancelled_and_comes_back(embed_gateway, database, monkeypatch):
    monkeypatch.setattr("muster.model.work.draft.PAGE_MESSAGES", 1)
    client = await (await embed_gateway(database)).tenant().client()
    parent, run = await running_parent(await Desk.open(client, id="desk"))
    inputs = [keyed({"selector": FOR_HELPERS, "body": n, "parentRunId": run["id"]}) for n in range(600)]
    await client.query(SUBMIT_MANY, inputs=inputs)
    await client.mutate("cancelTasks", filter={"parentId": parent["id"]})

    async def last_state():
        return await read_task(client, parent, "messages(afterSequence: 600) { state }")

    await client.mutate("cancelTask", id=parent["id"])
    assert await last_state() == {"messages": [{"state": "CANCELLED"}]}
    await client.mutate("settleRun", id=run["id"], outcome="ABORTED")
    await retry(client, parent)
    assert await last_state() == {"messages": [{"state": "QUEUED"}]}


@pytest.mark.parametrize("is_prompt", [False, True], ids=["once all have ended", "while they stop"])
async def test_a_family_that_was_cancelled_by_its_label_comes_back_with_its_parent(
    client, desk, helper, is_prompt
):
    parent, run = await running_parent(desk, labels=labelled(batch="7"))
    running, childs_run, queued = (
        await child_of(run, client),
        await helper.begin(),
        await child_of(run, client),
    )
    await client.mutate("cancelTasks", filter={"labels": [{"key": "batch"}]})

    async def give_up():
        await helper.settle(childs_run, "FAILED")
        await desk.settle(run, "ABORTED")

    if not is_prompt:
        await give_up()
    assert await retry(client, parent) == (1, 0)
    if is_prompt:
        await give_up()

    assert of_messages(await desk.begin(**SOON), "body") == ["job"]
    assert [(await read_task(client, each))["state"] for each in (running, queued)] == ["QUEUED"] * 2


async def test_work_that_was_finished_after_its_deadline_is_not_done_again(client, desk):
    task = await submit(client, expiresInSeconds=2)
    run = await desk.begin()
    await until_task(client, task, "EXPIRED")
    await desk.settle(run, result="paid")

    assert await retry(client, task) == (1, 0)

    assert await read_task(client, task, "state result") == {"state": "COMPLETED", "result": "paid"}


async def failed_child_of(run, helper, **fields):
    child = await child_of(run, helper.client, **fields)
    await helper.settle(await helper.begin(), "FAILED")
    return child


async def states_of(client, *tasks):
    return [(await read_task(client, task))["state"] for task in tasks]


async def test_only_what_its_last_run_blamed_comes_back_and_only_if_a_retry_could_help(client, desk, helper):
    parent, run = await running_parent(desk, retry={"maxAttempts": 2, "backoffMs": 0})
    dealt_with, blamed = await failed_child_of(run, helper), await failed_child_of(run, helper, detached=True)
    spent = await child_of(run, client, budget={"tokens": 5})
    await helper.settle(await helper.begin(), usage={"tokens": 6})
    cancelled = await child_of(run, client)
    await client.mutate("cancelTask", id=cancelled["id"])
    delegation, its_run = await helper.running(parentRunId=run["id"], lifecycle="ASSIGNMENT")
    await helper.settle(its_run, "FAILED")
    await desk.settle(run, "FAILED", causedBy=[dealt_with["id"]])
    named = [each["id"] for each in (blamed, spent, cancelled, delegation)]
    await desk.settle(await desk.begin(**SOON), "FAILED", causedBy=named)
    children = (blamed, dealt_with, spent, cancelled)

    assert await retry(client, *children) == (0, 4)
    assert await retry(client, parent, *children) == (2, 3)

    assert await desk.begin(**SOON)
    assert await states_of(client, *children) == ["QUEUED", "FAILED", "FAILED", "CANCELLED"]
    assert (await helper.read(delegation))["state"] == "FAILED"


async def test_blamed_children_come_back_as_far_as_the_parents_budget_holds_theirs(client, desk, helper):
    parent, run = await running_parent(desk, budget={"tokens": 10})
    children = [await failed_child_of(run, helper, budget={"tokens": 6}) for _ in range(2)]
    await desk.settle(run, "FAILED", causedBy=[child["id"] for child in children])

    assert await retry(client, parent, *children) == (2, 1)

    assert not (await desk.begin(**SOON))["abortRequested"]
    assert await states_of(client, *children) == ["QUEUED", "FAILED"]


async def test_a_parent_hears_of_a_retried_child_that_ends_with_no_new_run(client, desk, helper):
    parent, run = await running_parent(desk)
    child = await failed_child_of(run, helper)
    await desk.settle(run, "FAILED", causedBy=[child["id"]])
    await retry(client, parent)
    await desk.settle(await desk.begin(**SOON), disposition="WAITING", waitFor={"children": [child["id"]]})

    await client.mutate("cancelTask", id=child["id"])

    assert of_messages(await desk.begin(), "kind") == ["CHILD_COMPLETION"]


async def test_a_blamed_child_that_finished_after_its_deadline_gives_its_result(client, desk, helper):
    parent, run = await running_parent(desk)
    child, childs_run = await child_of(run, client, expiresInSeconds=2), await helper.begin()
    await until_task(client, child, "EXPIRED")
    await helper.settle(childs_run, result="long" * 1_000)
    await desk.settle(run, "FAILED", causedBy=[child["id"]])

    await retry(client, parent)

    assert of_messages(await desk.begin(**SOON), "body") == ["job", None, "long" * 1_000]


async def test_only_the_failed_run_of_a_task_blames_and_only_its_own_children(client, desk, helper):
    parent, run = await running_parent(desk)
    child = await failed_child_of(run, helper)
    _, delegations_run = await helper.running()
    its_child = await child_of(delegations_run, client)

    refused = [
        await desk.try_settle(run, causedBy=[child["id"]]),
        await desk.try_settle(run, "FAILED", causedBy=[parent["id"]]),
        await helper.try_settle(delegations_run, "FAILED", causedBy=[its_child["id"]]),
    ]

    assert [code_of(each) for each in refused] == ["INVALID_INPUT"] * 3


@pytest.mark.parametrize(("has_parent", "changed"), [(False, 3), (None, 6)])
async def test_families_that_take_long_are_retried_in_separate_commits(
    embed_gateway, database, monkeypatch, has_parent, changed
):
    monkeypatch.setattr("muster.fleet.work.bulk.MAX_FAMILY_SECONDS", 0)
    client = await (await embed_gateway(database)).tenant().client()
    desk, helper = await Desk.open(client, id="desk"), await Desk.open(client, capabilities=able("help"))
    parents = []
    for _ in range(3):
        parent, run = await running_parent(desk)
        await desk.settle(run, "FAILED", causedBy=[(await failed_child_of(run, helper))["id"]])
        parents.append(parent)

    assert await retry(client, only={"states": ["FAILED"], "hasParent": has_parent}) == (changed, 0)

    histories = [
        await read_task(client, each, "history { ... on TaskChanged { taskAction at } }") for each in parents
    ]
    changes = [change for each in histories for change in each["history"]]
    assert len({change["at"] for change in changes if change["taskAction"] == "RETRIED"}) == 3
