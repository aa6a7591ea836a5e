"""The facts that explain a task's past and its present wait: what changed, why, and whom it waits for."""

import pytest

from tests.support.delegations import Desk
from tests.support.tasks import read_task, submit, until_task
from tests.support.waiting import eventually
from tests.support.workers import labelled

HISTORY = "history { ... on TaskChanged { taskAction cause fields { field before after } } }"
WAITING_FOR = "delegation { waitingFor { count tasks { id } delegations { id } } }"


async def changes(client, task, action):
    history = (await read_task(client, task, HISTORY))["history"]
    return [change for change in history if change["taskAction"] == action]


async def causes(client, task, action):
    return [change["cause"] for change in await changes(client, task, action)]


async def test_an_edit_logs_only_the_fields_that_changed(client):
    task = await submit(client, title="Refund", priority=1)

    await client.mutate("updateTask", id=task["id"], title="Refund", priority=5, labels=labelled(desk="eu"))

    (edit,) = await changes(client, task, "UPDATED")
    assert edit["fields"] == [
        {"field": "labels", "before": [], "after": [{"key": "desk", "value": "eu"}]},
        {"field": "priority", "before": 1, "after": 5},
    ]
    assert await changes(client, task, "SUBMITTED") == [
        {"taskAction": "SUBMITTED", "cause": None, "fields": []}
    ]


async def test_an_escalation_logs_the_terms_before_and_after(client):
    escalation = {"afterSeconds": 1, "selector": {"ids": ["boss"]}}
    task = await submit(client, selector={"ids": ["clerk"]}, escalations=[escalation])

    (escalated,) = await eventually(lambda: changes(client, task, "ESCALATED"))

    (field,) = escalated["fields"]
    assert (field["field"], field["before"]["ids"], field["after"]["ids"]) == (
        "selector",
        ["clerk"],
        ["boss"],
    )


async def test_a_cancellation_has_its_cause_and_the_time_by_which_its_run_ends(client):
    desk, task = await Desk.open(client), await submit(client)
    run = await desk.begin()
    assert await read_task(client, task, "delegation { abortBy }") == {"delegation": {"abortBy": None}}

    cancelled = await client.mutate("cancelTask", "task { delegation { abortBy } }", id=task["id"])

    assert cancelled["task"]["delegation"]["abortBy"]
    await desk.try_settle(run, "ABORTED")
    await until_task(client, task, "CANCELLED")
    assert await causes(client, task, "CANCEL_REQUESTED") == ["CANCELLED"]
    assert await causes(client, task, "ENDED") == ["CANCELLED"]


async def test_the_cause_of_an_end_outlasts_a_retry(client):
    desk, task = await Desk.open(client), await submit(client, retry={"maxAttempts": 1})
    await desk.settle(await desk.begin(), "FAILED")

    await client.mutate("retryTasks", filter={"ids": [task["id"]]})
    await desk.settle(await desk.begin())

    assert await causes(client, task, "ENDED") == ["RUN_FAILED", "DONE"]


async def test_a_request_to_abort_has_its_cause(client):
    desk, task = await Desk.open(client), await submit(client, budget={"tokens": 10})

    await desk.carry_on(await desk.begin(), usage={"tokens": 11})

    assert await causes(client, task, "ABORT_REQUESTED") == ["BUDGET_SPENT"]


async def test_a_delegations_stop_abort_and_end_have_their_cause(client):
    desk = await Desk.open(client)
    delegation, run = await desk.running()

    await desk.stop(delegation)
    await desk.settle(run, "ABORTED")

    read = await desk.read(delegation, "history { ... on DelegationChanged { delegationAction cause } }")
    assert {each["delegationAction"]: each["cause"] for each in read["history"] if each["cause"]} == {
        "STOP_REQUESTED": "CANCELLED",
        "RUN_UPDATED": "CANCELLED",
        "SEALED": "CANCELLED",
    }


async def test_a_tasks_history_is_read_newest_first(client):
    task = await submit(client)
    await client.mutate("cancelTask", id=task["id"])

    read = await read_task(client, task, "history(descending: true) { ... on TaskChanged { taskAction } }")

    assert read["history"] == [{"taskAction": "ENDED"}, {"taskAction": "SUBMITTED"}]


async def test_a_parent_lists_the_children_that_have_yet_to_answer_and_is_then_kept_for_its_worker(client):
    desk, other, parent = await Desk.open(client), await Desk.open(client), await submit(client)
    run = await desk.begin()
    first, second, _not_awaited = [
        await submit(client, selector={"ids": ["nobody"]}, parentRunId=run["id"]) for _ in range(3)
    ]
    helper = await other.start(parentRunId=run["id"])
    assert (await read_task(client, parent, WAITING_FOR))["delegation"]["waitingFor"] is None

    awaited = [each["id"] for each in (first, second, helper)]
    await desk.settle(run, disposition="WAITING", waitFor={"children": awaited})
    await client.mutate("cancelTask", id=first["id"])

    assert (await read_task(client, parent, WAITING_FOR))["delegation"]["waitingFor"] == {
        "count": 2,
        "tasks": [{"id": second["id"]}],
        "delegations": [{"id": helper["id"]}],
    }
    await client.mutate("sendTaskMessage", key="wake", id=parent["id"], body="Go on")
    woken = await read_task(client, parent, f"{WAITING_FOR} waitingOn {{ reservedUntil worker {{ id }} }}")
    assert woken["delegation"]["waitingFor"] is None
    assert woken["waitingOn"]["worker"] == {"id": desk.worker_id}
    assert woken["waitingOn"]["reservedUntil"]


@pytest.mark.parametrize(("search", "is_found"), [("émile", True), ("REFUND", True), ("invoice", False)])
async def test_a_delegation_is_found_by_its_workers_name_or_its_tasks_title(client, search, is_found):
    desk = await Desk.open(client, id="clerk", displayName="Émile")
    await submit(client, title="Refund 7")
    run = await desk.begin()
    await (await Desk.open(client, id="builder")).start()

    document = (
        "query ($search: String) { delegations(filter: {search: $search}) { totalCount nodes { id } } }"
    )
    found = (await client.query(document, search=search))["delegations"]

    assert found == {"totalCount": int(is_found), "nodes": [{"id": run["delegation"]["id"]}] * is_found}
