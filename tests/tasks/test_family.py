"""Children, run tokens, and who sees a task's content."""

import asyncio

import pytest

from tests.support.client import Client
from tests.support.delegations import RUN_FIELDS, Desk, code_of, keyed, of_messages
from tests.support.tasks import FOR_HELPERS, able, read_task, submit, try_submit

REPORTS = """
    committed { tokens } messages { kind body sourceRun { id } sourceTask { id } sourceDelegation { id } }
"""
SUBMITTING = 'mutation { submitTask(input: {key: "k", selector: {}, body: 1, parentRunId: %s}) { cursor } }'


async def begin_with_token(desk, key="first"):
    payload = await desk.client.mutate(
        "beginRun", f"token run {{ {RUN_FIELDS} }}", key=key, workerId=desk.worker_id
    )
    return payload["run"], desk.seen_by(Client(desk.client.gateway, payload["token"]))


async def test_a_parent_holds_no_slot_while_it_waits_and_hears_of_its_child_once(client):
    agent, helper = (
        await Desk.open(client, maxConcurrent=1),
        await Desk.open(client, capabilities=able("help")),
    )
    parent = await submit(client, "parent", {"ids": [agent.worker_id]}, budget={"tokens": 100})
    run, own = await begin_with_token(agent)
    asking = {"parentRunId": run["id"], "budget": {"tokens": 60}, "retry": {"maxAttempts": 2, "backoffMs": 0}}
    child = await submit(own.client, "approve?", FOR_HELPERS, **asking)
    assert code_of(await try_submit(own.client, "too dear", FOR_HELPERS, **asking)) == "LIMIT_EXCEEDED"
    await own.settle(run, disposition="WAITING")
    assert (await read_task(client, parent))["state"] == "SUSPENDED"

    await helper.settle(await helper.begin(), "FAILED", usage={"tokens": 5})
    assert (await agent.read(run["delegation"], REPORTS))["committed"] == {"tokens": "60"}
    last = await helper.settle(await helper.begin(), result="yes", usage={"tokens": 7})

    heard = await agent.read(run["delegation"], REPORTS)
    assert heard["committed"] == {"tokens": "12"}
    assert heard["messages"][1:] == [
        {
            "kind": "CHILD_COMPLETION",
            "body": "yes",
            "sourceRun": {"id": last["id"]},
            "sourceTask": {"id": child["id"]},
            "sourceDelegation": {"id": last["delegation"]["id"]},
        }
    ]
    assert of_messages(await agent.begin(), "body") == ["yes"]


async def test_a_child_task_that_never_ran_gives_a_completion_and_its_budget_back(client):
    desk = await Desk.open(client)
    parent, run = await desk.running(budget={"tokens": 100})
    child = await submit(client, "child", FOR_HELPERS, parentRunId=run["id"], budget={"tokens": 60})
    waiting = asyncio.create_task(desk.carry_on(run, waitMs=20_000))

    await client.mutate("cancelTask", id=child["id"])

    assert of_messages(await waiting, "kind") == ["INPUT", "CHILD_COMPLETION"]
    heard = await desk.read(parent, REPORTS)
    assert heard["committed"] == {"tokens": "0"}
    assert (heard["messages"][1]["sourceTask"], heard["messages"][1]["sourceRun"]) == (
        {"id": child["id"]},
        None,
    )


@pytest.mark.parametrize(
    ("stopper", "reports", "completions"), [("chief", True, 1), ("chief", False, 0), ("owner", True, 0)]
)
async def test_a_child_delegation_that_is_stopped_before_it_runs_tells_its_parent(
    tenant, client, stopper, reports, completions
):
    desk, helper = await Desk.open(client), await Desk.open(client)
    parent, run = await desk.running()
    child = await helper.start(parentRunId=run["id"], reportToParent=reports)

    await helper.seen_by(await tenant.client(stopper)).stop(child)

    told = {"kind": "CHILD_COMPLETION", "body": None, "sourceRun": None, "sourceTask": None}
    expected = [told | {"sourceDelegation": {"id": child["id"]}}] * completions
    assert (await desk.read(parent, REPORTS))["messages"][1:] == expected


async def test_a_body_is_shown_only_to_the_worker_that_has_the_task(tenant, client):
    one, other = [await Desk.open(await tenant.client(name, ["WRITE"])) for name in ("one", "other")]
    made = await other.client.mutate("createWorkerToken", "secret", workerId=other.worker_id)
    callers = [one.client, other.client, Client(tenant.gateway, made["secret"]), client]
    task = await submit(client, "secret", retry={"maxAttempts": 2, "backoffMs": 0})

    async def audience():
        seen = [await read_task(caller, task, "contentVisible body") for caller in callers]
        assert all(each["contentVisible"] == (each["body"] == "secret") for each in seen)
        return [each["contentVisible"] for each in seen]

    assert await audience() == [False, False, False, True]
    run = await one.begin()
    assert await audience() == [True, False, False, True]
    await one.settle(run, "FAILED", result="mine")
    await other.settle(await other.begin(), result="theirs")
    assert await audience() == [False, True, True, True]
    assert await read_task(one.client, task, "result runs { result }") == {
        "result": None,
        "runs": [{"result": "mine"}, {"result": None}],
    }


async def test_a_run_token_acts_for_its_run_and_children_alone_and_dies_with_it(client):
    desk, helper = await Desk.open(client), await Desk.open(client)
    sibling, siblings_run = await desk.running("private")
    siblings_child = await submit(client, "private", FOR_HELPERS, parentRunId=siblings_run["id"])
    await desk.start("own")
    run, own = await begin_with_token(desk)
    _, again = await begin_with_token(desk)
    start = keyed({"workerId": helper.worker_id, "body": "child"})

    child = await own.client.mutate("startDelegation", "delegation { id }", **start, parentRunId=run["id"])
    assert (await own.client.mutate("followUpDelegation", **keyed(child["delegation"] | {"body": 1})))[
        "error"
    ] is None
    assert of_messages(await own.read(child["delegation"], "messages { body }"), "body") == ["child", 1]

    for mutation, fields in (
        ("settleRun", {"id": siblings_run["id"], "outcome": "FAILED"}),
        ("cancelTask", {"id": siblings_child["id"]}),
        ("stopDelegation", keyed({"id": sibling["id"]})),
        ("stopDelegation", keyed({"id": run["delegation"]["id"]})),
    ):
        assert code_of(await own.client.mutate(mutation, **fields)) == "PERMISSION_DENIED", mutation
    for document in (
        f'{{ task(id: "{siblings_child["id"]}") {{ id }} }}',
        f'{{ delegation(id: "{sibling["id"]}") {{ id }} }}',
        SUBMITTING % "null",
        SUBMITTING % f'"{siblings_run["id"]}"',
    ):
        assert await own.client.error_code(document) == "FORBIDDEN", document

    await again.settle(run)
    assert await own.client.error_code("{ viewer { principal } }") == "UNAUTHENTICATED"
    assert own.client.token != again.client.token
