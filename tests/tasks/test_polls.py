"""Which waiting poll gets a task, and a poll's place in a pool's queue."""

import asyncio
from unittest.mock import AsyncMock

import pytest

from muster.fleet.work import poll_lease
from tests.fairness.watching import abandon, statements_of, until_quiet, until_sockets
from tests.support.claims import take_claim
from tests.support.delegations import Desk, of_messages
from tests.support.tasks import able, submit, waiting_on
from tests.support.waiting import eventually

LONG = 60_000
ONE_SLOT = {"default": {"worker_pool": {"driver": "fake", "min": 1, "max": 1}}}
QUEUE = "{ pool { queue { nodes { task { id } delegation { id } } } } }"


@pytest.fixture
async def gateway(embed_gateway, database, monkeypatch):
    """No re-check stands behind a lost wake-up."""
    monkeypatch.setattr("muster.fleet.wakeups.waiters.RECHECK_SECONDS", 3_600)
    settings = {"gateway": {"expiry_grace_ms": 0, "limits": {"pool_queue": 2}}, "pools": ONE_SLOT}
    return await embed_gateway(database, settings=settings)


@pytest.fixture
def tenant(gateway):
    return gateway.tenant("default")


async def poll_all(gateway, desks):
    polls = [asyncio.create_task(desk.begin(waitMs=LONG)) for desk in desks]
    await until_sockets(gateway, len(polls))
    return polls


async def fill_the_pool(client):
    return (await client.mutate("acquireLease", "lease { id }", key="filler"))["lease"]


async def until_queue(client, expected):
    async def is_so():
        nodes = (await client.query(QUEUE))["pool"]["queue"]["nodes"]
        return [(node["task"] or node["delegation"] or {}).get("id") for node in nodes] == expected

    await eventually(is_so)


async def test_a_task_goes_to_the_least_loaded_and_then_the_longest_unclaimed(gateway, client):
    busy, recent, rested = desks = [await Desk.open(client, id=name) for name in "abc"]
    for desk in (rested, recent):
        await client.mutate("releaseClaim", id=(await take_claim(client, workerId=desk.worker_id))["id"])
    polls = await poll_all(gateway, desks)
    await take_claim(client, workerId=busy.worker_id)

    for number, poll in enumerate(reversed(polls)):
        await submit(client, number)
        assert of_messages(await poll, "body") == [number]


async def test_no_task_is_stranded_when_polls_take_one_anothers(gateway, client):
    desks = [await Desk.open(client, capabilities=able(*refs)) for refs in ["xy"] * 5 + ["x"] * 5]
    polls = await poll_all(gateway, desks)
    inputs = [
        {"key": str(number), "selector": {"capabilities": ["x"]}, "body": 1, "priority": number}
        for number in range(10)
    ]

    await client.query(
        "mutation ($all: [SubmitTaskInput!]!) { submitTasks(inputs: $all) { cursor } }", all=inputs
    )

    assert all(await asyncio.gather(*polls))


async def test_a_poll_hears_that_its_worker_has_come_to_match(gateway, client):
    desk = await Desk.open(client)
    await submit(client, selector={"labels": [{"key": "zone"}]})
    (poll,) = await poll_all(gateway, [desk])

    await client.mutate(
        "updateWorker", id=desk.worker_id, expectedVersion=1, labels=[{"key": "zone", "value": ""}]
    )

    assert await poll


async def test_one_task_costs_the_same_with_many_idle_workers_as_with_few(gateway):
    async def statements_with(count):
        tenant = gateway.tenant()
        client = await tenant.client()
        polls = await poll_all(gateway, [await Desk.open(client) for _ in range(count)])
        await until_quiet(gateway)
        with statements_of(tenant) as sent:
            await submit(client)
            await asyncio.wait(polls, return_when=asyncio.FIRST_COMPLETED)
            await until_quiet(gateway)
        await abandon(polls)
        await until_sockets(gateway, 0)
        return sum("task" in statement for statement in sent)

    assert await statements_with(40) == await statements_with(2)


async def test_work_holds_a_place_by_priority_and_age_and_later_leases_do_not_starve_it(gateway, client):
    filler, desks = await fill_the_pool(client), [await Desk.open(client) for _ in range(4)]
    old = await submit(client, "old", pool="default")
    delegated = await desks[0].start("delegated", pool="default")
    assert await waiting_on(client, old) == {
        "reason": "NO_MACHINE",
        "noCapacity": "ACQUIRE_TIMEOUT",
        "until": None,
        "refusals": [],
    }
    await client.mutate("acquireLease", key="later", wait=False)
    polls = await poll_all(gateway, desks[1:]) + [asyncio.create_task(desks[0].begin(waitMs=LONG))]
    await until_queue(client, [old["id"], delegated["id"], None])

    urgent = await submit(client, "urgent", pool="default", priority=1)
    await until_queue(client, [urgent["id"], old["id"], delegated["id"], None])
    assert (await client.mutate("acquireLease", key="places do not count", wait=False))["error"] is None

    await client.mutate("releaseLease", id=filler["id"])
    for body in ("urgent", "old", "delegated"):
        (done,), polls = await asyncio.wait(polls, return_when=asyncio.FIRST_COMPLETED)
        run = done.result()
        assert of_messages(run, "body") == [body]
        await desks[0].settle(run)
    await abandon(list(polls))


async def test_a_place_ends_with_its_poll_or_its_work(gateway, client):
    await fill_the_pool(client)
    desk, task = await Desk.open(client), await submit(client, pool="default")
    assert await desk.begin(waitMs=100) is None
    await until_queue(client, [])

    for end in (abandon, lambda _polls: client.mutate("cancelTask", id=task["id"])):
        polls = await poll_all(gateway, [desk])
        await until_queue(client, [task["id"]])
        await end(polls)
        await until_queue(client, [])
    await abandon(polls)


async def test_work_whose_pool_is_full_is_passed_over(gateway, client):
    await fill_the_pool(client)
    desk = await Desk.open(client)
    await submit(client, "needs a machine", pool="default", priority=1)
    (poll,) = await poll_all(gateway, [desk])

    await submit(client, "needs none")

    assert of_messages(await poll, "body") == ["needs none"]
    await until_queue(client, [])


async def test_a_grant_that_is_not_taken_up_is_released_and_its_machine_stays_warm(
    gateway, client, monkeypatch
):
    monkeypatch.setattr(poll_lease, "GRANT_SECONDS", 1)
    monkeypatch.setattr(poll_lease.PollLease, "release", AsyncMock())  # As in a crash.
    filler, desk = await fill_the_pool(client), await Desk.open(client)
    await submit(client, pool="default")
    await abandon(await poll_all(gateway, [desk]))
    await until_sockets(gateway, 0)
    before = await client.query("{ pool { machines { id } } }")

    await client.mutate("releaseLease", id=filler["id"])

    async def is_released():
        leases = (await client.query("{ pool { leases { nodes { state acquiredAt } } } }"))["pool"]["leases"][
            "nodes"
        ]
        return leases[1]["acquiredAt"] and leases[1]["state"] == "RELEASED"

    await eventually(is_released)
    assert await client.query("{ pool { machines { id } } }") == before
