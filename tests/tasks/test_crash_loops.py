"""A worker takes one at a time of the work that was lost twice in a row, so a crash loop fails one task."""

import asyncio
import signal
import sys
from pathlib import Path

import pytest

from tests.fairness.watching import abandon, until_quiet, until_sockets
from tests.support.delegations import Desk, of_messages
from tests.support.programs import environment
from tests.support.tasks import able, read_task, submit, waiting_on
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import register

LONG = 60_000
WORKER = Path(__file__).with_name("crashing_worker.py")
ONE_SLOT = {"default": {"worker_pool": {"driver": "fake", "min": 1, "max": 1}}}


@pytest.fixture
async def gateway(embed_gateway, database, monkeypatch):
    """No re-check stands behind a lost wake-up."""
    monkeypatch.setattr("muster.fleet.wakeups.waiters.RECHECK_SECONDS", 3_600)
    return await embed_gateway(database, settings={"gateway": {"expiry_grace_ms": 0}, "pools": ONE_SLOT})


@pytest.fixture
def tenant(gateway):
    return gateway.tenant("default")


@pytest.mark.heavy
async def test_a_task_that_kills_its_process_fails_alone(gateway, client):
    await register(client, "builder")
    tasks = [await submit(client, body) for body in ("first", "poison", "second", "third")]
    variables = environment({"MUSTER_URL": gateway.url, "MUSTER_TOKEN": client.token})
    exits = []

    async def supervise():
        while True:
            process = await asyncio.create_subprocess_exec(sys.executable, "-I", WORKER, env=variables)
            try:
                exits.append(await process.wait())
            finally:
                if process.returncode is None:
                    process.kill()
                    await process.wait()

    async def endings():
        found = [await read_task(client, task, "endReason runs { id }") for task in tasks]
        return all(each["endReason"] for each in found) and found

    supervisor = asyncio.create_task(supervise())
    try:
        ended = await eventually(endings, 5 * PATIENCE)
    finally:
        await abandon([supervisor])

    assert [each["endReason"] for each in ended] == ["DONE", "RUN_LOST", "DONE", "DONE"]
    assert exits == [-signal.SIGKILL] * 3


async def lost_twice(desk, body, selector=None, **fields):
    task = await submit(desk.client, body, selector, **fields)
    for _ in range(2):
        await desk.lose(await desk.begin(taskId=task["id"]))
    return task


async def start_polls(gateway, *desks):
    polls = [asyncio.create_task(desk.begin(waitMs=LONG)) for desk in desks]
    await until_sockets(gateway, len(polls))
    await until_quiet(gateway)
    return polls


async def body_taken_by(poll):
    (body,) = of_messages(await asyncio.wait_for(poll, PATIENCE), "body")
    return body


async def test_other_work_goes_on_and_the_wait_is_explained(client):
    desk = await Desk.open(client)
    delegation = await desk.start("delegated")
    for _ in range(2):
        await desk.lose(await desk.begin())
    first, second = await lost_twice(desk, "first", priority=1), await lost_twice(desk, "second", priority=1)
    await submit(client, "fresh")

    assert [await body_taken_by(desk.begin()) for _ in range(2)] == ["first", "fresh"]

    assert await desk.begin() is None
    assert await desk.begin(taskId=second["id"]) is None
    wait = await waiting_on(client, second)
    assert (wait["reason"], wait["refusals"]) == (
        "NO_ELIGIBLE_WORKER",
        [{"reason": "AT_CAPACITY", "count": 1}],
    )
    assert await desk.read(delegation, "waitingOn { reason }") == {
        "waitingOn": {"reason": "NO_ELIGIBLE_WORKER"}
    }
    await Desk.open(client)
    assert (await waiting_on(client, second))["reason"] == "NOT_TAKEN"
    assert (await read_task(client, first))["state"] == "RUNNING"


async def test_polls_wake_one_by_one_as_their_worker_comes_free(gateway, client):
    desk = await Desk.open(client)
    for body in range(3):
        await lost_twice(desk, body)
    run = await desk.begin()
    polls = await start_polls(gateway, desk, desk)

    for body, end in ((1, desk.settle), (2, desk.lose)):
        await end(run)
        (done,), polls = await asyncio.wait(polls, timeout=PATIENCE, return_when=asyncio.FIRST_COMPLETED)
        run = done.result()
        assert of_messages(run, "body") == [body]
        await until_quiet(gateway)


async def test_a_task_that_polls_pass_over_goes_to_a_worker_that_may_take_it(gateway, client):
    *busy, free, crasher = [await Desk.open(client, capabilities=able("x")) for _ in range(4)]
    for desk in busy:
        await lost_twice(desk, "held")
        await desk.begin()
    for _ in range(2):  # The most loaded is told last.
        await free.running()
    await submit(client, "suspect", {"capabilities": ["x"]})
    await crasher.lose(await crasher.begin())
    run = await crasher.begin()
    *passing, poll = await start_polls(gateway, *busy, *busy, free)

    await crasher.lose(run)

    assert await body_taken_by(poll) == "suspect"
    await abandon(passing)


async def test_polls_that_all_pass_over_a_task_come_to_rest(gateway, client):
    *busy, crasher = [await Desk.open(client) for _ in range(3)]
    held = []
    for desk in busy:
        await lost_twice(desk, "held")
        held.append(await desk.begin())
    await submit(client, "suspect")
    await crasher.lose(await crasher.begin())
    run = await crasher.begin()
    polls = await start_polls(gateway, *busy)

    await crasher.lose(run)

    await until_quiet(gateway)
    assert not any(poll.done() for poll in polls)
    await busy[1].settle(held[1])
    assert await body_taken_by(polls[1]) == "suspect"
    await abandon(polls)


async def test_a_task_whose_place_in_a_pool_is_given_up_goes_to_another_worker(gateway, client):
    desk, other, crasher = [await Desk.open(client, id=name) for name in ("a", "b", "crasher")]
    task = await submit(client, "pooled", {"ids": ["crasher"]}, pool="default")
    for _ in range(2):
        await crasher.lose(await crasher.begin(waitMs=LONG))
    filler = (await client.mutate("acquireLease", "lease { id }", key="filler"))["lease"]
    held = await lost_twice(crasher, "held", {"ids": ["crasher"]})
    await other.running()  # So the task is told to the first.
    *own, poll = await start_polls(gateway, desk, desk, other)
    await client.mutate("updateTask", id=task["id"], selector={"ids": ["a", "b"]})
    await until_quiet(gateway)
    await client.mutate("updateTask", id=held["id"], selector={"ids": ["a"]})
    (done,), own = await asyncio.wait(own, timeout=PATIENCE, return_when=asyncio.FIRST_COMPLETED)
    assert await body_taken_by(done) == "held"

    await client.mutate("releaseLease", id=filler["id"])

    assert await body_taken_by(poll) == "pooled"
    await abandon(own)
