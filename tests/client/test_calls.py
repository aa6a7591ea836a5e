"""Typed calls, paging and streams."""

import asyncio
from contextlib import aclosing
from datetime import UTC, datetime, timedelta

import pytest

from muster.client import NotCompleted, Outage, PayloadError, RequestError, SetupError, connect
from tests.support.programs import free_port
from tests.support.tasks import read_task
from tests.support.waiting import eventually
from tests.transport.wire import on_sqlite_alone

pytestmark = [on_sqlite_alone, pytest.mark.usefixtures("backend")]

TOTAL = "subscription { live(intervalMs: 50) { workerStats { total } } }"
CHANGES = """subscription ($after: Cursor) {
    taskChanges(after: $after) { cursor changes { taskId } }
}"""


async def test_a_task_has_all_that_it_was_given(muster, client):
    deadline = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=2)
    task = await muster.tasks.submit(
        {"ticket": 42},
        title="Refund",
        labels={"desk": "eu"},
        priority=3,
        deadline=deadline,
        attempts=4,
        capabilities="review",
        kinds=["HUMAN"],
        worker_labels={"region": ["eu", "us"], "tier": "gold", "gpu": None},
        escalations=[{"after": 3600, "to": {"owners": ["owner"]}, "priority": 9}],
        budget={"tokens": 5},
    )

    assert (task.title, task.state, task.priority, task.deadline) == ("Refund", "QUEUED", 3, deadline)
    assert (task.body, task.labels, task.ended_at) == ({"ticket": 42}, {"desk": "eu"}, None)
    assert await muster.tasks.get(task.id) == task
    assert (await task.waiting_on()).reason == "NO_MATCHING_WORKER"
    stored = await read_task(
        client, vars(task), "maxAttempts selector { capabilities labels { key values } }"
    )
    assert (stored["maxAttempts"], stored["selector"]["capabilities"]) == (4, ["review"])
    labels = {each["key"]: each["values"] for each in stored["selector"]["labels"]}
    assert labels == {"region": ["eu", "us"], "tier": ["gold"], "gpu": None}

    updated = await muster.tasks.update(task.id, priority=0)
    assert (updated.priority, updated.title) == (0, "Refund")


async def test_the_result_of_a_cancelled_task_is_an_error(muster):
    task = await muster.tasks.submit("job")
    waiting = asyncio.create_task(task.result())
    await muster.tasks.cancel(task.id)

    with pytest.raises(NotCompleted) as raised:
        await waiting
    assert (raised.value.state, raised.value.end_reason) == ("CANCELLED", "CANCELLED")


async def test_mistakes_are_named_and_submit_nothing(muster):
    with pytest.raises(TypeError, match="capabilites"):
        await muster.tasks.submit("job", capabilites=["review"])
    for name, value in [("deadline", 30), ("timeout", timedelta(1)), ("backoff", "1s"), ("labels", ["a"])]:
        with pytest.raises(TypeError, match=name):
            await muster.tasks.submit("job", **{name: value})
    with pytest.raises(PayloadError, match="Give one"):
        await muster.tasks.submit("job", expires_in=5, deadline=datetime.now(UTC) + timedelta(1))
    with pytest.raises(SetupError, match="time zone"):
        await muster.tasks.submit("job", deadline=datetime.now(UTC).replace(tzinfo=None))
    with pytest.raises(SetupError, match="JSON"):
        await muster.tasks.submit(object())
    with pytest.raises(PayloadError, match="no task `tsk_0`") as missing:
        await muster.tasks.get("tsk_0")
    with pytest.raises(RequestError, match="nonsense"):
        await muster.execute("{ nonsense }")

    assert missing.value.code == "NOT_FOUND"
    assert [task async for task in muster.tasks.list()] == []


async def test_lists_go_on_past_their_pages(muster):
    submitted = await asyncio.gather(
        *(muster.tasks.submit(n, labels={"odd": str(n % 2)}) for n in range(210))
    )

    listed = [task.id async for task in muster.tasks.list(labels={"odd": "1"})]

    assert sorted(listed) == sorted(task.id for task in submitted[1::2])


async def test_many_results_are_awaited_on_few_sockets(relayed, relay, muster):
    tasks = await asyncio.gather(*(muster.tasks.submit(n) for n in range(150)))
    waits = [asyncio.create_task(relayed.tasks.watcher.wait(task.id)) for task in tasks]

    await muster.tasks.cancel(tasks[-1].id)
    await waits[-1]
    assert not any(wait.done() for wait in waits[:-1])
    await asyncio.gather(*(muster.tasks.cancel(task.id) for task in tasks[:-1]), *waits)

    assert relay.connections == 2


async def test_registering_again_changes_only_what_is_given(muster):
    first = await muster.workers.register("ada", kind="HUMAN", capabilities=["law"], labels={"desk": "eu"})
    second = await muster.workers.register("ada", kind="HUMAN", capabilities={"tax": "v2"})
    await muster.workers.register("bot")

    assert (first.capabilities, first.can_bid, first.refusal) == ({"law": ""}, False, "NOT_READY")
    assert (second.capabilities, second.labels) == ({"tax": "v2"}, {"desk": "eu"})
    await muster.workers.report("ada", ready=True)
    assert [worker.id async for worker in muster.workers.list(can_bid=True)] == ["ada"]
    assert [worker.id async for worker in muster.workers.list(kinds="EXTERNAL_WORK_SYSTEM")] == ["bot"]


async def test_a_wrong_address_fails_at_once_though_calls_are_patient():
    async with connect(f"http://127.0.0.1:{free_port()}/graphql", "any", patience=3600) as muster:
        with pytest.raises(Outage, match="muster serve"):
            await muster.tasks.submit("job")


async def test_a_submit_whose_answer_is_lost_makes_one_task(relayed, relay, muster):
    await relayed.check_address()
    relay.lose_next_answer()

    task = await relayed.tasks.submit("job")

    assert relay.failed_attempts == 1
    assert [each.id async for each in muster.tasks.list()] == [task.id]


async def test_streams_and_live_queries_go_on_through_a_restart(embed_gateway, database):
    gateway = await embed_gateway(database)
    client = await gateway.tenant().client()
    async with (
        connect(gateway.url, client.token) as muster,
        aclosing(muster.follow(CHANGES)) as batches,
        aclosing(muster.live(TOTAL)) as answers,
    ):
        assert (await anext(batches))["changes"] == []
        assert await anext(answers) == {"workerStats": {"total": 0}}
        await gateway.stop()
        submitting = asyncio.create_task(muster.tasks.submit("job"))
        await eventually(lambda: muster.transport.is_lost)
        await gateway.start()
        task = await submitting
        await muster.workers.register("bot")

        assert await anext(answers) == {"workerStats": {"total": 1}}
        while not (changes := (await anext(batches))["changes"]):
            pass
        assert changes == [{"taskId": task.id}]


async def test_a_stream_or_a_list_that_could_not_go_on_is_refused(muster):
    await asyncio.gather(muster.tasks.submit(1), muster.tasks.submit(2))

    with pytest.raises(SetupError, match="subscription"):
        await anext(muster.live("{ workerStats { total } }"))
    with pytest.raises(SetupError, match="pageInfo"):
        await anext(muster.nodes("{ tasks { nodes { id } } }"))
    with pytest.raises(SetupError, match="pageInfo"):
        await anext(muster.nodes('{ pool(name: "none") { leases { nodes { id } } } }'))
    with pytest.raises(SetupError, match=r"\$after"):
        await anext(muster.follow("subscription { taskChanges { cursor } }"))
    with pytest.raises(SetupError, match=r"\$after"):
        _ = [
            n
            async for n in muster.nodes(
                "{ tasks(first: 1) { nodes { id } pageInfo { hasNextPage endCursor } } }"
            )
        ]
