"""What a throttle frees reaches a waiting poll, on any gateway, with no re-check behind it."""

import asyncio

import pytest

from tests.fairness.watching import until_quiet, until_sockets
from tests.flow.shorthands import body_of, put, rate, submit_all, use
from tests.support.delegations import Desk
from tests.support.statements import statements_sent
from tests.support.tasks import able
from tests.support.waiting import PATIENCE

LONG = 60_000


@pytest.fixture
async def gateway(embed_gateway, database, monkeypatch):
    monkeypatch.setattr("muster.fleet.wakeups.waiters.RECHECK_SECONDS", 3_600)
    return await embed_gateway(database)


@pytest.fixture
def tenant(gateway):
    return gateway.tenant()


async def sleeping_polls(gateway, desks):
    polls = [asyncio.create_task(desk.begin(waitMs=LONG)) for desk in desks]
    await until_sockets(gateway, len(polls))
    await until_quiet(gateway)
    return polls


@pytest.mark.heavy
@pytest.mark.parametrize("key", [None, "acme"])
@pytest.mark.parametrize("queues", [1, 3, 40])
@pytest.mark.parametrize("before", [0, 1])
async def test_more_room_wakes_as_many_polls_as_it_has_places(gateway, client, key, queues, before):
    count = max(queues, 6)
    desks = [await Desk.open(client, capabilities=able(str(each % queues))) for each in range(count)]
    await put(client, "model", maxRunning=before)
    await submit_all(client, [{"body": 0, "throttles": [use("model", key)]}] * before)
    await desks[0].begin()
    desks[0] = await Desk.open(client, capabilities=able("0"))
    selectors = [{"capabilities": [str(each % queues)]} for each in range(count)]
    await submit_all(
        client, [{"body": 1, "throttles": [use("model", key)], "selector": each} for each in selectors]
    )
    polls = await sleeping_polls(gateway, desks)

    await put(client, "model", maxRunning=before + count)

    assert [body_of(run) for run in await asyncio.gather(*polls)] == [1] * count


@pytest.mark.heavy
async def test_three_gateways_share_one_limit_and_wake_one_anothers_polls(
    embed_gateway, databases, cleanup, monkeypatch
):
    monkeypatch.setattr("muster.fleet.wakeups.waiters.RECHECK_SECONDS", 3_600)
    database = await cleanup.enter_async_context(databases.migrated("postgres"))
    gateways = [await embed_gateway(database) for _ in range(3)]
    clients = [await each.tenant("shared").client() for each in gateways]
    await put(clients[0], "customer", maxRunning=2)
    await put(clients[1], "model", rate=rate(12, 1))
    await submit_all(clients[2], [{"body": 1, "throttles": [use("customer", "acme"), use("model")]}] * 30)
    running, most = 0, 0

    async def work(client):
        nonlocal running, most
        desk = await Desk.open(client)
        for _ in range(5):
            run = await desk.begin(waitMs=LONG)
            running += 1
            most = max(most, running)
            await desk.carry_on(run)
            running -= 1
            await desk.settle(run)

    await asyncio.gather(*map(work, clients * 2))

    assert most == 2


async def test_another_gateways_commits_cost_nothing_for_throttles_while_there_are_none(
    embed_gateway, databases, cleanup
):
    database = await cleanup.enter_async_context(databases.migrated("postgres"))
    _on_duty, other = [await embed_gateway(database) for _ in range(2)]
    client = await other.tenant().client()

    with statements_sent(lambda sent: "min(" in sent.sql and "buckets.wake_at" in sent.sql) as looks:
        for _ in range(20):
            await submit_all(client, [{"body": 1}])
        assert looks == []

        await put(client, "model", rate=rate(1, 1))
        async with asyncio.timeout(PATIENCE):
            while len(looks) < 5:
                await submit_all(client, [{"body": 1}])


async def test_a_worker_that_may_not_take_a_freed_task_passes_the_news_on(gateway, client):
    """Both tasks were lost twice, and no worker runs two such."""
    barred, free = [await Desk.open(client, maxConcurrent=5) for _ in range(2)]
    await put(client, "model", maxRunning=1)
    tasks = await submit_all(client, [{"body": "running"}, {"body": "held", "throttles": [use("model")]}])
    for task in tasks * 2:
        await barred.lose(await barred.begin(taskId=task["id"]))
    await put(client, "model", maxRunning=0)
    await barred.begin()
    await submit_all(client, [{"body": "load"}] * 2)
    for _ in range(2):  # News goes first to the worker with the least load.
        await free.begin()
    polls = await sleeping_polls(gateway, [barred, free])

    await put(client, "model", maxRunning=1)

    assert body_of(await asyncio.wait_for(polls[1], PATIENCE)) == "held"
    polls[0].cancel()
    await asyncio.gather(*polls, return_exceptions=True)


async def test_a_poll_hears_of_a_freed_key_though_another_worker_has_passed_over_its_task(gateway, client):
    holder, sleeper = (
        await Desk.open(client, maxConcurrent=5),
        await Desk.open(client, capabilities=able("x")),
    )
    passer = await Desk.open(client)
    await put(client, "customer", maxRunning=1)

    async def fill(key):
        selector = {"ids": [holder.worker_id]}
        await submit_all(client, [{"body": 0, "selector": selector, "throttles": [use("customer", key)]}])
        return await holder.begin()

    # Since this queue is filed under the capability, the later queues are filed under their workers' ids.
    await submit_all(client, [{"body": 0, "selector": {"capabilities": ["x"]}, "delaySeconds": 3_600}])
    for key in "abcde":
        run = await fill(key)
        selector = {
            "ids": [passer.worker_id, sleeper.worker_id if key == "e" else key],
            "capabilities": ["x"],
        }
        await submit_all(client, [{"body": key, "selector": selector, "throttles": [use("customer", key)]}])
        await holder.settle(run)
    run = await fill("e")
    (poll,) = await sleeping_polls(gateway, [sleeper])
    assert await passer.begin() is None

    await holder.settle(run)

    assert body_of(await asyncio.wait_for(poll, PATIENCE)) == "e"
