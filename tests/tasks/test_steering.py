"""Messages to a task, and all that `taskChanges` tells of it."""

import asyncio

from tests.execution.sites import new_owner, open_site
from tests.fairness.plans import statements_with_arguments
from tests.support.delegations import Desk, code_of, keyed, of_messages
from tests.support.tasks import read_task, submit

CHANGES = """subscription ($ids: [ID!]) {
    taskChanges(taskIds: $ids) { cursor changes { taskAction run { id } message { body } update } }
}"""


async def send(client, task, body, **fields):
    return await client.mutate("sendTaskMessage", "task { state }", id=task["id"], body=body, **keyed(fields))


async def test_a_message_that_is_sent_before_the_first_run_follows_the_body(client):
    task, desk = await submit(client, "job"), await Desk.open(client)

    for _ in range(2):
        assert await send(client, task, "also", key="once") == {"task": {"state": "QUEUED"}, "error": None}

    assert code_of(await send(client, task, "other", key="once")) == "IDEMPOTENCY_CONFLICT"
    assert await read_task(client, task, "body delegation { id } messages { sequence body }") == {
        "body": "job",
        "delegation": None,
        "messages": [{"sequence": 1, "body": "job"}, {"sequence": 2, "body": "also"}],
    }
    assert of_messages(await desk.begin(), "body") == ["job", "also"]


async def test_a_message_reaches_a_waiting_run_wakes_a_suspended_task_and_is_late_for_an_ended_one(client):
    task, desk = await submit(client, "job"), await Desk.open(client)
    run = await desk.begin()

    waiting = asyncio.create_task(desk.carry_on(run, waitMs=20_000))
    await send(client, task, "steer")
    assert of_messages(await waiting, "body") == ["job", "steer"]

    await desk.settle(run, disposition="WAITING")
    assert (await send(client, task, "wake"))["task"] == {"state": "QUEUED"}
    await desk.settle(await desk.begin())
    assert code_of(await send(client, task, "late")) == "ENDED"


async def test_only_its_submitter_or_a_moderator_sends_and_only_its_audience_reads(tenant, client):
    task, desk = await submit(client), await Desk.open(client)
    colleague = await tenant.client("colleague", ["DISPATCH"])
    await desk.carry_on(await desk.begin(), update="secret")

    assert code_of(await send(colleague, task, "no")) == "PERMISSION_DENIED"
    assert (await send(await tenant.client("moderator", ["MODERATE"]), task, "yes"))["error"] is None
    selection = "progress messages { body } history { ... on TaskChanged { update message { body } } }"
    seen = str(await read_task(colleague, task, selection))
    assert not any(text in seen for text in ("job", "secret", "yes"))
    assert code_of(await send(client, await desk.start(), "a delegation is no task")) == "NOT_FOUND"


async def test_task_changes_carries_its_updates_and_messages(client):
    task, desk = await submit(client), await Desk.open(client)

    async with client.subscribe(CHANGES, ids=[task["id"]]) as stream:
        run = await desk.begin()
        for percent in (10, 90):
            await desk.carry_on(run, update={"percent": percent})
        await send(client, task, "hurry")
        await desk.carry_on(run)
        await desk.settle(run)
        changes = await stream.take(6)

    of_run = {"id": run["id"]}
    assert [tuple(change.values()) for change in changes] == [
        ("TAKEN", of_run, None, None),
        ("PROGRESSED", of_run, None, {"percent": 10}),
        ("PROGRESSED", of_run, None, {"percent": 90}),
        ("MESSAGE_QUEUED", None, {"body": "hurry"}, None),
        ("UPDATED", of_run, None, None),
        ("ENDED", of_run, None, None),
    ]
    assert await read_task(client, task, "progress") == {"progress": {"percent": 90}}


async def test_an_answer_to_a_later_mutation_shows_nothing_that_an_earlier_one_held(client):
    task, desk = await submit(client), await Desk.open(client)
    document = """mutation ($worker: ID!, $task: ID!) {
        beginRun(input: {key: "k", workerId: $worker}) { run { delegation { state } } }
        cancelTask(input: {id: $task}) { task { delegation { state } } }
    }"""

    answer = await client.query(document, worker=desk.worker_id, task=task["id"])

    assert answer["beginRun"]["run"]["delegation"] == {"state": "ACTIVE"}
    assert answer["cancelTask"]["task"]["delegation"] == {"state": "STOPPING"}


async def test_a_plain_task_is_stored_once_and_its_run_is_not_read_back(database):
    selection = "run { id claim { id } messages { body } delegation { state task { body } } }"
    async with open_site(database) as site:
        owner = new_owner()
        await site.register(owner, "w")
        await site.report(owner, "w", 1)
        start = (await site.query(owner, "{ cursor }"))["cursor"]
        await site.mutate(owner, "submitTask", key="t", selector={}, body="job")
        with statements_with_arguments() as sent:
            run = (await site.mutate(owner, "beginRun", selection, key="r", workerId="w"))["run"]
        await site.mutate(owner, "settleRun", id=run["id"], outcome="COMPLETED")

        async def count(table):
            counting = f"SELECT count(*) FROM {table}"
            return (await site.store.database.read(lambda each: each.fetch_sql(counting)))[0][0]

        assert (run["messages"], run["delegation"]["task"]) == ([{"body": "job"}], {"body": "job"})
        writes = [number for number, (sql, _) in enumerate(sent) if sql.startswith("UPDATE tenants")]
        assert [sql for sql, _ in sent[writes[-1] :] if sql.startswith("SELECT")] == []
        tables = ("work", "runs", "claims", "used_keys", "messages", "tokens")
        assert [await count(table) for table in tables] == [1, 1, 1, 1, 0, 0]
        log = await site.query(owner, f'{{ changes(after: "{start}") {{ changes {{ cursor }} }} }}')
        assert len(log["changes"]["changes"]) == 5
