"""Throttles bound the open runs and the starts of each key, and say so."""

import asyncio
from datetime import datetime, timedelta

import pytest

from tests.flow.shorthands import body_of, counts, do, put, rate, submit_all, try_put, use, why
from tests.support.delegations import Desk, code_of
from tests.support.tasks import read_task, submit, try_submit
from tests.support.waiting import eventually

ACME, GLOBEX = use("customer", "acme"), use("customer", "globex")
HOUR = 3_600


@pytest.fixture
async def desk(client):
    return await Desk.open(client, maxConcurrent=100)


async def begin_all(desk, count):
    return [run for run in await asyncio.gather(*(desk.begin() for _ in range(count))) if run]


async def test_each_key_has_the_limit_to_itself_and_is_in_nobodys_way(client, desk):
    await put(client, "customer", maxRunning=2)
    held = await submit_all(client, [{"body": "acme", "throttles": [ACME], "priority": 1}] * 5)
    await submit_all(client, [{"body": "globex", "throttles": [GLOBEX]}] * 3)
    await submit_all(client, [{"body": "keyless", "throttles": [use("customer")]}] * 3 + [{"body": "free"}])

    runs = await begin_all(desk, 20)

    assert sorted(map(body_of, runs)) == ["acme", "acme", "free", "globex", "globex", "keyless", "keyless"]
    assert await counts(client, "customer", "acme") == (2, 3)
    assert await counts(client, "customer", "nobody") == (0, 0)
    assert await counts(client, "customer") == (6, 5)
    assert await why(client, held[-1]) == {"reason": "THROTTLED", "until": None, "throttle": ACME}


async def test_a_task_takes_all_of_its_throttles_or_none(client, desk):
    await put(client, "customer", maxRunning=1)
    await put(client, "model", maxRunning=1)
    await submit(client, "model", throttles=[use("model")])
    both = await submit(client, "both", throttles=[ACME, use("model")])
    await submit(client, "acme", throttles=[ACME])

    model, acme = await desk.begin(), await desk.begin()
    assert [body_of(model), body_of(acme)] == ["model", "acme"]
    await desk.settle(model)
    assert await desk.begin() is None
    assert (await why(client, both))["throttle"] == ACME
    await desk.settle(acme)
    assert await do(desk) == ["both"]


@pytest.mark.parametrize("ending", ["completed", "failed", "suspended", "lost", "lapsed"])
async def test_however_a_run_ends_its_place_is_free(embed_gateway, database, ending):
    gateway = await embed_gateway(database, settings={"gateway": {"expiry_grace_ms": 0}})
    client = await gateway.tenant().client()
    desk = await Desk.open(client, maxConcurrent=5)
    await put(client, "customer", maxRunning=1)
    await submit(client, "first", throttles=[ACME])
    run = await desk.begin(ttlSeconds=1 if ending == "lapsed" else 600)
    await submit(client, "second", throttles=[ACME], priority=1)
    poll = asyncio.create_task(desk.begin(waitMs=20_000))

    match ending:
        case "completed" | "failed":
            await desk.settle(run, ending.upper())
        case "suspended":
            await desk.settle(run, disposition="WAITING")
        case "lost":
            await desk.lose(run)

    assert body_of(await poll) == "second"
    assert (await counts(client, "customer", "acme"))[0] == 1


async def test_a_rate_holds_in_every_window_and_says_until_when(client, desk):
    await put(client, "model", rate=rate(3, 1))
    tasks = await submit_all(client, [{"body": number, "throttles": [use("model")]} for number in range(9)])

    runs = await asyncio.gather(*(desk.begin(waitMs=20_000) for _ in tasks))

    assert sorted(map(body_of, runs)) == list(range(9))
    starts = [
        datetime.fromisoformat((await read_task(client, each, "startedAt"))["startedAt"]) for each in tasks
    ]
    assert all(
        later - earlier >= timedelta(seconds=1) for earlier, later in zip(starts, starts[3:], strict=False)
    )

    await put(client, "slow", rate=rate(1, HOUR))
    first, second = await submit_all(client, [{"body": 1, "throttles": [use("model", "k"), use("slow")]}] * 2)
    await do(desk)
    began = datetime.fromisoformat((await read_task(client, first, "startedAt"))["startedAt"])
    wait = await why(client, second)
    assert (wait["throttle"], datetime.fromisoformat(wait["until"])) == (
        use("slow"),
        began + timedelta(hours=1),
    )


async def test_new_limits_apply_to_queued_tasks(client, desk):
    await put(client, "customer", maxRunning=0)
    tasks = await submit_all(client, [{"body": number, "throttles": [ACME]} for number in range(6)])
    assert await desk.begin() is None
    assert (await why(client, tasks[0]))["reason"] == "THROTTLED"

    for limits, started in [({"maxRunning": 1}, 1), ({"maxRunning": 3}, 2), ({"maxRunning": 2}, 0)]:
        await put(client, "customer", **limits)
        assert len(await begin_all(desk, 6)) == started
    await put(client, "customer", maxRunning=None)
    assert len(await begin_all(desk, 6)) == 3


@pytest.mark.heavy
async def test_raising_a_limit_frees_more_keys_than_one_commit_reviews(client):
    desk = await Desk.open(client, maxConcurrent=1_000)
    await put(client, "customer", rate=rate(1, HOUR))
    await submit_all(
        client, [{"body": 1, "throttles": [use("customer", str(each))]} for each in range(230)] * 2
    )
    assert len(await begin_all(desk, 240)) == 230

    await put(client, "customer", rate=None)

    assert all(await asyncio.gather(*(desk.begin(waitMs=20_000) for _ in range(230))))


async def test_a_poll_that_does_not_wait_gets_past_any_number_of_newly_held_lanes(client, desk):
    await put(client, "customer", maxRunning=1)
    await put(client, "ticket", maxRunning=1)
    await submit_all(
        client, [{"body": 1, "throttles": [ACME, use("ticket", str(each))]} for each in range(450)]
    )
    await submit(client, "other", throttles=[GLOBEX, use("ticket", "other")])

    assert [body_of(await desk.begin()) for _ in range(3)] == [1, "other", None]


async def test_a_task_that_is_asked_for_by_name_waits_for_its_throttle_too(client, desk):
    await put(client, "customer", maxRunning=1)
    first, second = await submit_all(client, [{"body": number, "throttles": [ACME]} for number in range(2)])
    run = await desk.begin(taskId=first["id"])
    assert await desk.begin(taskId=second["id"]) is None

    poll = asyncio.create_task(desk.begin(taskId=second["id"], waitMs=20_000))
    await desk.settle(run)

    assert body_of(await poll) == 1


async def test_a_parent_that_holds_the_only_place_gives_it_to_its_child(client, desk):
    await put(client, "customer", maxRunning=1)
    await submit(client, "parent", throttles=[ACME])
    run = await desk.begin()
    child = await submit(client, "child", throttles=[ACME], parentRunId=run["id"])
    await desk.settle(run, disposition="WAITING", waitFor={"children": [child["id"]]})

    assert await do(desk) == ["child"]
    assert await desk.begin()


async def test_put_leaves_alone_what_it_is_not_given(client):
    made = await put(client, "model", maxRunning=2, rate=rate(5, 1))
    assert made == {
        "id": "model",
        "name": "model",
        "maxRunning": 2,
        "rate": rate(5, 1),
        "running": 0,
        "queued": 0,
    }

    assert await put(client, "model") == made
    assert await put(client, "model", maxRunning=3) == made | {"maxRunning": 3}
    assert await put(client, "model", rate=None) == made | {"maxRunning": 3, "rate": None}


@pytest.mark.parametrize(
    ("field", "limits"),
    [
        ("maxRunning", {"maxRunning": -1}),
        ("rate.count", {"rate": rate(0, 1)}),
        ("rate.perSeconds", {"rate": rate(1, 0)}),
        ("rate.perSeconds", {"rate": rate(1, 2**31 - 1)}),
    ],
)
async def test_a_limit_that_makes_no_sense_is_refused_by_name(client, field, limits):
    refused = await try_put(client, "model", **limits)

    assert code_of(refused) == "INVALID_INPUT"
    assert field in refused["error"]["message"]
    assert await client.query("{ throttles { name } }") == {"throttles": []}


async def test_an_unknown_throttle_is_refused_by_name(client):
    refused = await try_submit(client, throttles=[use("modle")])

    assert code_of(refused) == "NOT_FOUND"
    assert "'modle'" in refused["error"]["message"]


async def test_a_throttle_in_use_cannot_be_deleted_and_comes_back_with_a_retried_task(client, desk):
    await put(client, "customer", maxRunning=1)
    task = await submit(client, throttles=[ACME], delaySeconds=HOUR)
    assert code_of(await client.mutate("deleteThrottle", name="customer")) == "CONFLICT"

    await client.mutate("cancelTask", id=task["id"])
    assert not (await client.mutate("deleteThrottle", name="customer"))["error"]
    assert code_of(await client.mutate("deleteThrottle", name="customer")) == "NOT_FOUND"
    assert code_of(await try_submit(client, throttles=[ACME])) == "NOT_FOUND"

    await client.mutate("retryTasks", filter={"ids": [task["id"]]})
    assert await client.query("{ throttles { maxRunning queued } }") == {
        "throttles": [{"maxRunning": 1, "queued": 1}]
    }


async def test_a_tenant_has_a_limit_on_throttles(embed_gateway, database):
    gateway = await embed_gateway(database, settings={"gateway": {"limits": {"throttles": 1}}})
    client = await gateway.tenant().client()
    await put(client, "one")

    assert code_of(await try_put(client, "two")) == "LIMIT_EXCEEDED"
    assert await put(client, "one", maxRunning=1)


async def test_the_log_tells_when_a_throttle_holds_and_frees(client, desk):
    await put(client, "customer", maxRunning=1)
    await submit_all(client, [{"body": 1, "throttles": [ACME]}] * 2)
    run = await desk.begin()
    await desk.begin()
    await desk.settle(run)

    document = """{ recentChanges(filter: {topics: [THROTTLE]}) {
        ... on ThrottleChanged { throttleName throttleAction key }
    } }"""
    changes = (await client.query(document))["recentChanges"]
    assert [tuple(each.values()) for each in reversed(changes)] == [
        ("customer", "PUT", None),
        ("customer", "LIMITED", "acme"),
        ("customer", "FREED", "acme"),
    ]


async def test_a_pause_frees_nothing_until_it_is_lifted(client, desk):
    await put(client, "customer", maxRunning=1)
    await submit_all(client, [{"body": 1, "throttles": [ACME]}] * 2)
    run = await desk.begin()
    await desk.begin()

    await put(client, "customer", maxRunning=0)
    await desk.settle(run)

    document = "{ recentChanges(filter: {topics: [THROTTLE]}) { ... on ThrottleChanged { throttleAction } } }"
    assert {"throttleAction": "FREED"} not in (await client.query(document))["recentChanges"]
    await put(client, "customer", maxRunning=1)
    assert await do(desk) == [1]


async def test_a_throttle_with_little_room_asks_for_no_more_machines_than_that(embed_gateway, database):
    pools = {"default": {"worker_pool": {"driver": "fake", "min": 1, "max": 1}}}
    client = await (await embed_gateway(database, settings={"pools": pools})).tenant("default").client()
    desk = await Desk.open(client, maxConcurrent=10)
    await client.mutate("acquireLease", key="filler")
    await put(client, "customer", maxRunning=2)
    await submit_all(client, [{"body": 1, "throttles": [ACME], "pool": "default"}] * 6)
    last = await submit(client, throttles=[GLOBEX], pool="default")
    polls = [asyncio.create_task(desk.begin(waitMs=60_000)) for _ in range(7)]

    async def places_once_the_last_has_one():
        nodes = (await client.query("{ pool { queue { nodes { task { id } } } } }"))["pool"]["queue"]["nodes"]
        return {"task": {"id": last["id"]}} in nodes and nodes

    assert len(await eventually(places_once_the_last_has_one)) == 3
    for poll in polls:
        poll.cancel()
    await asyncio.gather(*polls, return_exceptions=True)
