"""Polls that wait for the machine of a workspace."""

import asyncio

import pytest

from tests.fairness.watching import abandon, until_quiet, until_sockets
from tests.support.tasks import able, submit
from tests.support.waiting import PATIENCE, eventually
from tests.support.workspaces import Agent, machine_of

POOLS = {
    "default": {"worker_pool": {"driver": "fake", "min": 3, "max": 3}},
    "cold": {"worker_pool": {"driver": "fake", "warm": 0, "max": 9}},
    "local": {},
}
SOON = min(PATIENCE, 10)
"""Less than a poll with a place sleeps."""


@pytest.fixture
async def gateway(embed_gateway, database, monkeypatch):
    """No re-check stands behind a lost wake-up."""
    monkeypatch.setattr("muster.fleet.wakeups.waiters.RECHECK_SECONDS", 3_600)
    return await embed_gateway(database, settings={"gateway": {"expiry_grace_ms": 0}, "pools": POOLS})


@pytest.fixture
def tenant(gateway):
    return gateway.tenant("default")


@pytest.fixture
async def holder(client):
    async def is_up():
        machines = (await client.query("{ pool { machines { state } } }"))["pool"]["machines"]
        return machines == 3 * [{"state": "IDLE"}]

    await eventually(is_up)
    return await Agent.open(client, capabilities=able("hold"), maxConcurrent=9)


def submit_for(client, capability, workspace, pool="default"):
    return submit(
        client, workspace or "plain", {"capabilities": [capability]}, pool=pool, workspace=workspace
    )


async def occupy(holder, *workspaces):
    for each in workspaces:
        await submit_for(holder.client, "hold", each)
    return [await holder.take() for _ in workspaces]


async def poll_all(gateway, agents):
    polls = [asyncio.create_task(agent.take()) for agent in agents]
    await until_sockets(gateway, len(polls))
    await until_quiet(gateway)
    return polls


async def test_a_freed_slot_wakes_the_poll_that_waits_for_that_machine_whatever_its_place_is_for(
    gateway, client, holder
):
    _, on_b = await occupy(holder, "a", "b")
    agents = [await Agent.open(client, capabilities=able(ref)) for ref in "xy"]
    for capability, workspace in ["xa", "ya", "yb"]:
        await submit_for(client, capability, workspace)
    await occupy(holder, "c")
    await submit_for(client, "y", "c")
    earlier, later = await poll_all(gateway, agents)

    await holder.settle(on_b)

    assert machine_of(await asyncio.wait_for(later, SOON)) == machine_of(on_b)
    await abandon([earlier])


async def test_a_poll_that_waits_for_one_machine_does_not_swallow_the_news_of_another(
    gateway, client, holder
):
    _, _, elsewhere = await occupy(holder, "a", "b", None)
    agents = [await Agent.open(client, capabilities=able(ref)) for ref in "xy"]
    for capability, workspace in [("x", "a"), ("y", "b"), ("y", None)]:
        await submit_for(client, capability, workspace)
    earlier, later = await poll_all(gateway, agents)

    await holder.settle(elsewhere)

    assert (await asyncio.wait_for(later, SOON))["task"]["body"] == "plain"
    await abandon([earlier])


async def test_another_worker_takes_over_the_wait_of_one_that_has_taken_other_work(gateway, client, holder):
    (on_a,) = await occupy(holder, "a")
    first, second = [await Agent.open(client, id=ref, capabilities=able("x", ref)) for ref in "pq"]
    told, untold = await poll_all(gateway, [first, second])
    await submit_for(client, "x", "a")
    await until_quiet(gateway)
    await submit_for(client, "p", None)
    await asyncio.wait_for(told, SOON)

    await holder.settle(on_a)

    assert machine_of(await asyncio.wait_for(untold, SOON)) == machine_of(on_a)


async def test_a_later_lease_does_not_take_the_slot_that_a_workspace_waits_for(gateway, client, holder):
    on_a, *_ = await occupy(holder, "a", "b", "c")
    await submit_for(client, "x", "a")
    (poll,) = await poll_all(gateway, [await Agent.open(client, capabilities=able("x"))])
    await client.mutate("acquireLease", key="later", wait=False)

    await holder.settle(on_a)

    assert machine_of(await asyncio.wait_for(poll, SOON)) == machine_of(on_a)


async def test_polls_that_race_for_a_new_workspace_get_one_machine_in_turn(gateway, client):
    agents = [await Agent.open(client, capabilities=able("x")) for _ in range(6)]
    polls = await poll_all(gateway, agents)
    await asyncio.gather(*(submit_for(client, "x", "a", "cold") for _ in agents))

    runs = []
    for poll in asyncio.as_completed(polls, timeout=SOON):
        runs.append(await poll)
        await agents[0].settle(runs[-1])

    assert [run["isNewWorkspace"] for run in runs] == [True] + 5 * [False]
    machines = (await client.query('{ pool(name: "cold") { machines { id host } } }'))["pool"]["machines"]
    assert machines == [machine_of(runs[0])]


async def test_a_fixed_host_keeps_its_workspace_when_a_run_on_it_is_lost(client):
    agent = await Agent.open(client, capabilities=able("x"))
    await submit_for(client, "x", "a", "local")
    lost = await agent.take(ttlSeconds=1)

    again = await agent.take()

    assert machine_of(again)["id"] != machine_of(lost)["id"], "An expiry replaces the host's record."
    assert again["isNewWorkspace"] is False
