"""Taking a task costs the same among many fairness keys, or behind many throttled tasks, as among few."""

import asyncio

import pytest

from tests.fairness.plans import effort_of
from tests.flow.shorthands import do, put, rate, submit_all, use
from tests.support.delegations import Desk
from tests.support.statements import on_each_statement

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

    assert 0 < efforts[1] <= 1.5 * efforts[0]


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
