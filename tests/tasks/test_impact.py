"""`impact`: what would follow if some workers stopped taking work."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from tests.streams.feeds import head, register_many
from tests.support.claims import take_claim
from tests.support.delegations import Desk
from tests.support.tasks import SUBMIT_MANY, able, read_task, submit
from tests.support.workers import apply, change_many, labelled, register

IMPACT = """query ($filter: WorkerFilter!, $first: Int! = 50) { impact(filter: $filter) {
    workers openRuns strandedTasks strandedQueues(first: $first) { id queued selector { capabilities } }
} }"""
QUEUES = "{ taskQueues(first: 90) { id queued workers { total refusals { reason count } } } }"


async def impact(client, first=50, **wanted):
    return (await client.query(IMPACT, filter=wanted, first=first))["impact"]


async def stranded(client, *ids):
    return (await impact(client, ids=ids))["strandedTasks"]


async def submit_for(client, ref, count=1, **fields):
    for _ in range(count):
        await submit(client, selector={"capabilities": [ref]}, **fields)


async def test_it_counts_the_tasks_that_would_lose_their_last_worker_and_writes_nothing(client):
    await register(client, "leaving", capabilities=able("paint", "weld", "sand"))
    await register(client, "staying", capabilities=able("sand"))
    await submit_for(client, "paint")
    await submit_for(client, "weld", 2, notBefore=(datetime.now(UTC) + timedelta(hours=1)).isoformat())
    await submit_for(client, "sand")
    await submit_for(client, "nobody-can")
    before = await head(client)

    found = await impact(client, ids=["leaving", "missing"])

    assert (found["workers"], found["openRuns"], found["strandedTasks"]) == (1, 0, 3)
    assert [(each["selector"]["capabilities"], each["queued"]) for each in found["strandedQueues"]] == [
        (["weld"], 2),
        (["paint"], 1),
    ]
    assert await stranded(client, "leaving", "staying") == 4
    assert await head(client) == before


async def test_first_cuts_the_list_and_not_the_count(client):
    await register(client, "only", capabilities=able("paint", "weld"))
    await submit_for(client, "paint")
    await submit_for(client, "weld")

    found = await impact(client, first=1)

    assert (found["strandedTasks"], len(found["strandedQueues"])) == (2, 1)


@pytest.mark.parametrize("status", ["PAUSED", "DISABLED"])
async def test_only_an_active_worker_is_a_match(client, status):
    await register(client, "active")
    await register(client, "resting")
    await submit(client)
    await submit(client, selector={"ids": ["resting"]})
    await change_many(client, "setWorkersStatus", {"ids": ["resting"]}, status=status)

    assert await stranded(client, "active") == 1
    assert await stranded(client, "resting") == 0


async def test_open_runs_are_counted_and_their_tasks_are_not_stranded(client):
    desk, other = await Desk.open(client), await Desk.open(client)
    await submit(client, selector={"ids": [desk.worker_id]})
    await desk.begin()
    await desk.running()
    await desk.settle((await desk.running())[1])
    await take_claim(client, key="no-run", workerId=desk.worker_id, ttlSeconds=600)
    await other.running()

    found = await impact(client, ids=[desk.worker_id])

    assert (found["openRuns"], found["strandedTasks"]) == (2, 0)


async def test_a_task_that_is_kept_for_its_last_worker_counts_unless_another_matches(client):
    desk, task = await Desk.open(client), await submit(client)
    await desk.settle(await desk.begin(), disposition="WAITING")
    await client.mutate("sendTaskMessage", key="wake", id=task["id"], body="Go on")
    assert (await read_task(client, task, "waitingOn { reservedUntil }"))["waitingOn"]["reservedUntil"]

    assert await stranded(client, desk.worker_id) == 1

    await register(client, "stand-in")
    assert await stranded(client, desk.worker_id) == 0


async def test_a_throttled_task_counts(client):
    desk = await Desk.open(client)
    await client.mutate("putThrottle", name="calls", maxRunning=0)
    await submit(client, throttles=[{"name": "calls"}], fairnessKey="acme")
    assert (await desk.try_begin())["run"] is None

    assert await stranded(client, desk.worker_id) == 1


async def test_labels_that_spell_alike_are_told_apart(client):
    await register(client, "real", labels=labelled(a="b=c"))
    await register(client, "lookalike", labels=[{"key": "a=b", "value": "c"}])
    await submit(client, selector={"labels": [{"key": "a", "values": ["b=c"]}]})

    assert await stranded(client, "real") == 1


async def test_the_last_of_thousands_of_workers_is_found(client):
    for prefix in "abc":
        await register_many(client, 900, prefix)
    await submit(client, selector={"ids": ["a-0000", "c-0899"]})

    everyone = await impact(client)

    assert (everyone["workers"], everyone["strandedTasks"]) == (2700, 1)
    assert await stranded(client, "a-0000") == 0


async def test_it_foretells_what_a_pause_does(client):
    dice, refs = random.Random(25), list("abcdef")
    workers = [
        {"id": f"w{n}", "capabilities": able(*dice.sample(refs, 3)), "labels": labelled(rack=str(n % 4))}
        for n in range(12)
    ]
    await apply(client, *workers)
    selectors = [
        {
            "capabilities": dice.sample(refs, dice.randint(0, 3)),
            "labels": dice.choice(
                [None, [{"key": "rack"}], [{"key": "rack", "values": dice.sample("0123", 2)}]]
            ),
            "ids": dice.choice([None, None, [each["id"] for each in dice.sample(workers, 4)]]),
        }
        for _ in range(80)
    ]
    inputs = [{"key": str(n), "body": n, "selector": each} for n, each in enumerate(selectors)]
    await client.query(SUBMIT_MANY, inputs=inputs)

    async def served():
        def paused(workers):
            return sum(each["count"] for each in workers["refusals"] if each["reason"] == "PAUSED")

        queues = (await client.query(QUEUES))["taskQueues"]
        return {(q["id"], q["queued"]) for q in queues if q["workers"]["total"] > paused(q["workers"])}

    for rack in "0123":
        wanted = {"labels": [{"key": "rack", "values": [rack]}]}
        before, foretold = await served(), await impact(client, first=100, **wanted)
        await change_many(client, "setWorkersStatus", wanted, status="PAUSED")
        lost = before - await served()
        assert lost
        assert {(each["id"], each["queued"]) for each in foretold["strandedQueues"]} == lost
