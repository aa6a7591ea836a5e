"""What a throttle frees reaches a waiting poll, on any gateway, with no re-check behind it."""

import asyncio

import pytest

from tests.fairness.watching import until_quiet, until_sockets
from tests.flow.shorthands import body_of, put, rate, submit_all, use
from tests.support.delegations import Desk
from tests.support.tasks import able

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


async def test_three_gateways_share_one_limit_and_wake_one_anothers_polls(
    embed_gateway, databases, cleanup, monkeypatch
):
    monkeypatch.setattr("muster.fleet.wakeups.waiters.RECHECK_SECONDS", 3_600)
    database = await cleanup.enter_async_context(databases.empty("postgres"))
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
