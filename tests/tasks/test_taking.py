"""Submitting tasks, and which one a worker takes."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from tests.execution.sites import new_owner, open_site
from tests.fairness.plans import statements_with_arguments
from tests.support.delegations import Desk, code_of, of_messages
from tests.support.tasks import able, actions_of, read_task, submit, try_submit, waiting_on
from tests.support.workers import change_many, labelled, register


def ahead(**delta):
    return (datetime.now(UTC) + timedelta(**delta)).isoformat()


async def bodies_taken(desk):
    bodies = []
    while run := await desk.begin():
        bodies += of_messages(run, "body")
    return bodies


async def test_a_task_waits_for_a_worker_says_why_and_is_then_done(client):
    task = await submit(client, {"ticket": 1}, {"capabilities": ["billing"]})
    assert (await waiting_on(client, task))["reason"] == "NO_MATCHING_WORKER"
    await register(client, capabilities=able("billing"))
    wait = await waiting_on(client, task)
    assert (wait["reason"], wait["refusals"]) == ("NO_ELIGIBLE_WORKER", [{"reason": "NOT_READY", "count": 1}])
    desk = await Desk.open(client, capabilities=able("billing"))
    assert (await waiting_on(client, task))["reason"] == "NOT_TAKEN"

    run = await desk.begin()
    assert (of_messages(run, "body"), await waiting_on(client, task)) == ([{"ticket": 1}], None)
    await desk.settle(run, result="refunded")

    done = await read_task(client, task)
    assert (done["state"], done["endReason"], done["result"]) == ("COMPLETED", "DONE", "refunded")
    assert await actions_of(client, task) == ["SUBMITTED", "TAKEN", "ENDED"]
    assert await desk.read(done["delegation"], "state endReason task { id }") == {
        "state": "COMPLETED",
        "endReason": "DONE",
        "task": {"id": task["id"]},
    }


async def test_the_highest_priority_goes_first_then_the_longest_waiting_among_delegations_too(client):
    desk = await Desk.open(client, capabilities=able("a", "b"), labels=labelled(zone="eu"))
    await submit(client, "low", priority=-1)
    await submit(client, "old", {"capabilities": ["a"]})
    await desk.start("delegated")
    await submit(client, "new", {"labels": [{"key": "zone"}]})
    await submit(client, "urgent", {"capabilities": ["b", "a"], "owners": ["owner"]}, priority=5)
    await submit(client, "later", priority=9, notBefore=ahead(hours=1))
    for selector in ({"capabilities": ["a", "c"]}, {"kinds": ["HUMAN"]}, {"ids": []}, {"owners": ["other"]}):
        await submit(client, "not for it", selector, priority=9)

    assert await bodies_taken(desk) == ["urgent", "old", "delegated", "new", "low"]


async def test_racing_workers_take_each_task_once(client):
    desks = [await Desk.open(client) for _ in range(8)]
    inputs = [{"key": str(number), "selector": {}, "body": number} for number in range(60)]
    await client.query(
        "mutation ($all: [SubmitTaskInput!]!) { submitTasks(inputs: $all) { cursor } }", all=inputs
    )

    taken = await asyncio.gather(*map(bodies_taken, desks))

    assert sorted(body for bodies in taken for body in bodies) == list(range(60))
    assert all(bodies == sorted(bodies) for bodies in taken)


async def test_a_long_body_and_a_long_result_come_whole(client):
    desk, text = await Desk.open(client), "é" * 5_000
    task = await submit(client, text)

    run = await desk.begin()
    await desk.settle(run, result=text)

    assert of_messages(run, "body") == [text]
    assert await read_task(client, task, "body result") == {"body": text, "result": text}


async def test_a_person_picks_from_their_list_and_cannot_take_anothers(client):
    one, other = [await Desk.open(client, kind="HUMAN") for _ in range(2)]
    first, second = [await submit(client, body, {"kinds": ["HUMAN"]}) for body in ("first", "second")]
    agents = await submit(client, "agents only", {"kinds": ["AI_AGENT"]})
    inbox = """query ($id: ID!) {
        tasks(filter: {forWorker: $id, states: [QUEUED]}, orderBy: QUEUE) { nodes { id } }
    }"""
    nodes = (await client.query(inbox, id=one.worker_id))["tasks"]["nodes"]
    assert nodes == [{"id": first["id"]}, {"id": second["id"]}]

    assert of_messages(await one.begin(taskId=second["id"]), "body") == ["second"]

    refusals = [code_of(await other.try_begin(taskId=id)) for id in (second["id"], agents["id"], "tsk_none")]
    assert refusals == ["CONFLICT", "PERMISSION_DENIED", "NOT_FOUND"]


async def test_a_key_gives_the_same_task_and_refuses_other_input(client):
    selectors = [{"capabilities": refs} for refs in (["a", "b"], ["b", "a"], ["a"])]
    first, again, other = [await try_submit(client, selector=each, key="k") for each in selectors]

    assert again == first
    assert code_of(other) == "IDEMPOTENCY_CONFLICT"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"deadline": "2001-01-01T00:00:00Z"}, "`deadline` must lie ahead"),
        ({"deadline": "9999-01-01T00:00:00Z"}, "ten years"),
        ({"notBefore": "9999-01-01T00:00:00Z"}, "ten years"),
        ({"delaySeconds": -1}, "`delaySeconds`"),
        ({"delaySeconds": 2**31 - 1}, "ten years"),
        ({"delaySeconds": 0, "notBefore": "2001-01-01T00:00:00Z"}, "Give one"),
        ({"timeoutSeconds": 0}, "`timeoutSeconds`"),
        ({"retry": {"maxAttempts": 0}}, "`retry.maxAttempts`"),
        ({"retry": {"maxAttempts": 1_001}}, "limits.task_attempts"),
        ({"escalations": [{"afterSeconds": 1}]}, "must each give"),
        ({"escalations": [{"afterSeconds": 1, "priority": 1}] * 9}, "at most 8"),
        ({"selector": {"ids": [f"{number:0200}" for number in range(200)]}}, "limits.selector_bytes"),
        ({"pool": "absent"}, "no pool named"),
    ],
)
async def test_a_bad_task_is_refused_with_the_cause(client, fields, words):
    assert words in (await try_submit(client, **fields))["error"]["message"]


async def test_the_limits_refuse_a_submission_and_never_a_requeue(embed_gateway, database):
    limits = {"queued_tasks": 2, "task_queues": 1}
    client = await (await embed_gateway(database, settings={"gateway": {"limits": limits}})).tenant().client()
    desk, nobody = await Desk.open(client), {"ids": []}
    task = await submit(client)
    assert "limits.task_queues" in (await try_submit(client, selector=nobody))["error"]["message"]
    run = await desk.begin()
    for _ in range(2):
        await submit(client, selector=nobody)
    assert "limits.queued_tasks" in (await try_submit(client, selector=nobody))["error"]["message"]

    await desk.settle(run, "ABORTED", requeue=True)

    assert (await read_task(client, task))["state"] == "QUEUED"
    assert await client.query("{ taskQueues { queued } }") == {"taskQueues": [{"queued": 1}, {"queued": 2}]}


async def test_an_update_moves_a_task_and_a_cancellation_ends_it(tenant, client):
    desk = await Desk.open(client)
    moved, cancelled = await submit(client, "moved", {"ids": []}), await submit(client, "cancelled")
    delayed = await submit(client, "delayed", notBefore=ahead(hours=1))
    await submit(client, "plain")
    assert (await waiting_on(client, delayed))["reason"] == "NOT_DUE"
    stranger, moderator = (
        await tenant.client("other", ["DISPATCH"]),
        await tenant.client("chief", ["MODERATE"]),
    )

    assert code_of(await stranger.mutate("cancelTask", id=cancelled["id"])) == "PERMISSION_DENIED"
    for _ in range(2):
        assert (await moderator.mutate("cancelTask", "task { state }", id=cancelled["id"]))["task"] == {
            "state": "CANCELLED"
        }
    assert code_of(await client.mutate("updateTask", id=cancelled["id"], priority=1)) == "ENDED"
    await client.mutate("updateTask", id=moved["id"], selector={})
    await client.mutate("updateTask", id=delayed["id"], notBefore=None, priority=1)

    assert await bodies_taken(desk) == ["delayed", "moved", "plain"]


async def test_a_drain_hands_a_task_to_another_worker_in_its_place(client):
    leaving, staying = await Desk.open(client), await Desk.open(client)
    task = await submit(client, "first")
    run = await leaving.begin()
    await submit(client, "second")

    await change_many(client, "drainWorkers", {"ids": [leaving.worker_id]}, deadlineSeconds=0)
    assert (await leaving.carry_on(run, waitMs=20_000))["abortRequested"]
    await leaving.settle(run, "ABORTED")

    assert await bodies_taken(staying) == ["first", "second"]
    assert await read_task(client, task, "failures runs { endReason } delegation { worker { id } }") == {
        "failures": 0,
        "runs": [{"endReason": "HANDED_BACK"}, {"endReason": None}],
        "delegation": {"worker": {"id": staying.worker_id}},
    }


async def test_the_statements_of_a_commit_do_not_grow_with_its_commands(database, monkeypatch):
    monkeypatch.setattr("muster.store.writer.MAX_BATCH_SECONDS", 60)
    monkeypatch.setattr("muster.gateway.fairness.scheduler.STEPS_PER_SLICE", 10**9)

    async def statements_for(count):
        owner, names = new_owner(), [f"w{number}" for number in range(count)]
        for name in names:
            await site.register(owner, name, capabilities=able(name))
            await site.report(owner, name, 1)

        async def counted(mutation, inputs, selection="__typename"):
            with statements_with_arguments() as sent:
                payloads = await asyncio.gather(
                    *(site.mutate(owner, mutation, selection, **each) for each in inputs)
                )
            return payloads, len(sent)

        shared = [{"key": name, "selector": {}, "body": "x" * 3_000} for name in names]
        own = [{"key": f"own {name}", "selector": {"capabilities": [name]}, "body": 1} for name in names]
        _, submits = await counted("submitTask", shared + own)
        begun, begins = await counted(
            "beginRun", [{"key": name, "workerId": name} for name in names], "run { id }"
        )
        settles = [{"id": each["run"]["id"], "outcome": "COMPLETED"} for each in begun]
        return submits, begins, (await counted("settleRun", settles))[1]

    async with open_site(database) as site:
        await statements_for(1)
        assert await statements_for(20) == await statements_for(3)
