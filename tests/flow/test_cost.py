"""Taking a task costs the same among many fairness keys, or behind many throttled tasks, as among few."""

import asyncio

import pytest

from tests.fairness.plans import effort_of
from tests.flow.shorthands import do, put, rate, submit_all, use
from tests.support.delegations import Desk
from tests.support.statements import on_each_statement
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

FEW, MANY = 60, 600
BACKLOGS = {
    "fairness keys": lambda n: {"fairnessKey": str(n)},
    "throttle keys of one fairness key": lambda n: {"fairnessKey": "a", "throttles": [use("open", str(n))]},
    "a paused throttle": lambda n: {"fairnessKey": str(n), "throttles": [use("paused", str(n))]},
    "a full throttle": lambda n: {"fairnessKey": str(n), "throttles": [use("full"), use("open", str(n))]},
    "a full key": lambda n: {"fairnessKey": str(n), "throttles": [use("full", "k"), use("open", str(n))]},
}


@pytest.fixture
async def desk(embed_gateway, database):
    client = await (await embed_gateway(database)).tenant().client()
    desk = await Desk.open(client, maxConcurrent=100)
    await put(client, "open", maxRunning=5)
    await put(client, "paused", maxRunning=0)
    await put(client, "full", rate=rate(1, 3_600))
    await submit_all(client, [{"body": 0, "throttles": [use("full"), use("full", "k")]}])
    await do(desk)
    return desk


async def statements_for(work):
    sent = []
    with on_each_statement(sent.append):
        await work
    return [each for each in sent if each.tenant]


@pytest.mark.parametrize("backlog", BACKLOGS)
async def test_a_backlog_costs_a_poll_nothing(desk, backlog):
    store, efforts = desk.client.gateway.app.service.fleet.store, []
    for numbers in (range(FEW), range(FEW, MANY)):
        await submit_all(desk.client, [{"body": 1, **BACKLOGS[backlog](n)} for n in numbers])
        await submit_all(desk.client, [{"body": 1, "fairnessKey": "late"}] * 2)
        assert await do(desk) == [1]
        sent = await statements_for(do(desk))
        reads = [each for each in sent if each.sql.startswith("SELECT") and "lane_nodes" in each.sql]
        efforts.append(sum([await effort_of(store, each.sql, each.arguments) for each in reads]))

    assert efforts[0] > 0
    assert efforts[1] - efforts[0] < (MANY - FEW) / 4


@pytest.mark.parametrize("keys", [2, 1_000])
async def test_the_statements_of_a_commit_do_not_grow_with_its_polls(desk, keys):
    names = [str(number % keys) for number in range(200)]
    await submit_all(
        desk.client, [{"body": 1, "fairnessKey": each, "throttles": [use("open", each)]} for each in names]
    )
    await put(desk.client, "open", maxRunning=100)

    sent = await statements_for(asyncio.gather(*(desk.begin() for _ in range(80))))

    commits = sum(each.sql.startswith("UPDATE tenants") for each in sent)
    assert sum("lane_nodes" in each.sql and each.sql.startswith("SELECT") for each in sent) <= 6 * commits


@pytest.mark.parametrize("is_keyed", [False, True])
async def test_keys_that_were_once_full_cost_nothing_behind_a_shared_throttle(desk, is_keyed):
    client, costs = desk.client, []
    await put(client, "customer", maxRunning=1)
    for keys in (range(10), range(10, 70)):
        await put(client, "model", maxRunning=None)
        terms = [{"body": 1, "fairnessKey": str(each) if is_keyed else None} for each in keys]
        customers = [use("customer", str(each)) for each in keys]
        pairs = list(zip(terms, customers, strict=True))
        await submit_all(client, [each | {"throttles": [own], "priority": 1} for each, own in pairs])
        runs = [await desk.begin() for _ in keys]
        await submit_all(client, [each | {"throttles": [own, use("model")]} for each, own in pairs])
        await asyncio.gather(*map(desk.settle, runs))
        await put(client, "model", maxRunning=1)

        await fill_and_free(desk)
        costs.append(len(await statements_for(fill_and_free(desk))))

    assert costs[1] <= 1.2 * costs[0]


async def fill_and_free(desk):
    run = await desk.begin()
    assert await desk.begin() is None
    await desk.settle(run)


async def test_a_resumed_throttle_lets_its_tasks_back_in_a_few_statements(desk):
    client, names = desk.client, [f"other-{number}" for number in range(80)]
    await asyncio.gather(*(put(client, name) for name in names))
    await submit_all(client, [{"body": 1, "throttles": [use("paused"), use(name)]} for name in names])
    assert await desk.begin() is None

    sent = await statements_for(put(client, "paused", maxRunning=1))

    assert sum("lane_nodes" in each.sql and each.sql.startswith("SELECT") for each in sent) <= 5


async def test_tasks_behind_one_that_awaits_a_machine_cost_a_poll_nothing(embed_gateway, database):
    pools = {"default": {"worker_pool": {"driver": "fake", "min": 1, "max": 1}}}
    client = await (await embed_gateway(database, settings={"pools": pools})).tenant("default").client()
    desk, costs = await Desk.open(client, maxConcurrent=10), []
    filler = await client.mutate("acquireLease", "lease { id }", key="filler")
    await put(client, "customer", maxRunning=1)
    terms = {"pool": "default", "throttles": [use("customer", "acme")]}
    await submit_all(client, [{"body": "first", "fairnessKey": "first", **terms}])
    poll = asyncio.create_task(desk.begin(waitMs=60_000))

    async def has_a_place():
        return (await client.query("{ pool { queue { nodes { task { id } } } } }"))["pool"]["queue"]["nodes"]

    await eventually(has_a_place)
    for numbers in (range(20), range(20, 300)):
        await submit_all(client, [{"body": each, "fairnessKey": str(each), **terms} for each in numbers])
        assert await desk.begin() is None
        costs.append(sum("lane_nodes" in each.sql for each in await statements_for(desk.begin())))

    assert 0 < costs[1] <= 1.2 * costs[0]
    await client.mutate("releaseLease", id=filler["lease"]["id"])
    await desk.settle(await poll)
    assert await do(desk, 2) == [0, 1]


async def test_lanes_under_two_keys_that_fill_in_turn_move_only_once(desk):
    client, costs = desk.client, []
    keys = [use("customer", "acme"), use("model", "large")]
    for each in keys:
        await put(client, each["name"], maxRunning=1)

    async def fill_each_in_turn():
        for each in keys:
            await submit_all(client, [{"body": 0, "throttles": [each], "priority": 1}])
            await fill_and_free(desk)

    for numbers in (range(20), range(20, 200)):
        await submit_all(client, [{"body": 1, "fairnessKey": str(n), "throttles": keys} for n in numbers])
        await fill_each_in_turn()
        costs.append(len(await statements_for(fill_each_in_turn())))

    assert costs[1] <= 1.2 * costs[0]
