"""Within one priority, fairness keys take turns."""

import asyncio
import random
from collections import Counter, deque

import pytest

from tests.fairness.watching import abandon, until_quiet, until_sockets
from tests.flow.shorthands import body_of, do, put, submit_all, use
from tests.support.delegations import Desk
from tests.support.tasks import able, submit


def tasks_of(key, count, **terms):
    return [{"body": f"{key or '-'}{number}", "fairnessKey": key, **terms} for number in range(count)]


@pytest.fixture
async def desk(client):
    return await Desk.open(client, maxConcurrent=100, capabilities=able("x", "y", "z"))


async def test_keys_take_turns_and_each_goes_by_age(client, desk):
    await submit_all(client, [*tasks_of("a", 3), *tasks_of("b", 1), *tasks_of(None, 2), *tasks_of("c", 2)])

    assert await do(desk, 9) == ["a0", "b0", "-0", "c0", "a1", "-1", "c1", "a2", None]


@pytest.mark.parametrize(("flood", "late"), [("a", "b"), (None, "b"), ("a", None)])
async def test_a_late_key_joins_at_once_and_gains_no_credit(client, desk, flood, late):
    await submit_all(client, tasks_of(flood, 300))
    await do(desk, 5)
    await submit_all(client, tasks_of(late, 5))

    assert "".join(body[0] for body in await do(desk, 6)) == ((flood or "-") + (late or "-")) * 3


async def test_priority_comes_before_turns(client, desk):
    await submit_all(
        client, [*tasks_of("a", 2), *tasks_of("b", 2, priority=1), *tasks_of(None, 1, priority=2)]
    )

    assert await do(desk, 5) == ["-0", "b0", "b1", "a0", "a1"]


@pytest.mark.parametrize("spread", ["throttle keys", "queues"])
async def test_a_key_gains_no_turns_by_spreading_its_tasks(client, desk, spread):
    await put(client, "ticket", maxRunning=1)
    terms = {
        "throttle keys": lambda number: {"throttles": [use("ticket", str(number))]},
        "queues": lambda number: {"selector": {"ids": [desk.worker_id, str(number)]}},
    }[spread]
    await submit_all(client, [task | terms(number) for number, task in enumerate(tasks_of("a", 20))])
    await submit_all(client, tasks_of("b", 3))

    assert await do(desk, 6) == ["a0", "b0", "a1", "b1", "a2", "b2"]


@pytest.mark.parametrize("key", ["a", None])
async def test_a_key_that_other_workers_serve_keeps_its_turn_here(client, key):
    slow, fast = [await Desk.open(client, capabilities=able(each)) for each in ("slow", "fast")]
    for each in ("slow", "fast"):
        selector = {"capabilities": [each]}
        await submit_all(client, [*tasks_of(key, 9, selector=selector), *tasks_of("b", 9, selector=selector)])

    taken = []
    for _ in range(4):
        await do(fast, 3)
        taken += await do(slow)

    assert [body[0] for body in taken] == [key or "-", "b"] * 2


async def test_a_child_takes_its_parents_key(client, desk):
    await submit(client, "parent", fairnessKey="a")
    parent = await desk.begin()
    await submit_all(client, [{"body": f"a{number}", "parentRunId": parent["id"]} for number in range(5)])
    await submit_all(client, [*tasks_of(None, 2), *tasks_of("b", 2)])

    assert await do(desk, 6) == ["a0", "-0", "b0", "a1", "-1", "b1"]


async def test_polls_that_share_commits_share_out_the_turns(client, desk):
    await submit_all(client, [task for key in ("a", "b", "c", None) for task in tasks_of(key, 40)])

    runs = await asyncio.gather(*(desk.begin() for _ in range(60)))

    assert Counter(body_of(run)[0] for run in runs) == dict.fromkeys("abc-", 15)


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(3))
async def test_the_order_is_a_round_robin_whatever_comes_and_goes(client, desk, seed):
    """Throttles that never bind split a key's tasks over lanes and gates, which must not show."""
    choose, rotation, waiting = random.Random(seed), deque(), {}
    await put(client, "wide", maxRunning=1_000)
    for number in range(120):
        if choose.random() < 0.55:
            key = choose.choice("aabbcde")
            throttles = choose.choice([[], [use("wide")], [use("wide", choose.choice("pq"))]])
            await submit(client, number, fairnessKey=key, throttles=throttles)
            if not waiting.get(key):
                rotation.append(key)
            waiting.setdefault(key, deque()).append(number)
        elif rotation:
            key = rotation.popleft()
            assert await do(desk) == [waiting[key].popleft()]
            if waiting[key]:
                rotation.append(key)


@pytest.mark.parametrize(("flood", "late"), [("a", "b"), (None, "b"), ("a", None)])
async def test_keys_take_turns_at_a_full_pool_too(embed_gateway, database, flood, late):
    """Each poll holds a place in the pool's queue, where age alone would keep the late task last."""
    pools = {"default": {"worker_pool": {"driver": "fake", "min": 1, "max": 1}}}
    gateway = await embed_gateway(database, settings={"pools": pools})
    client = await gateway.tenant("default").client()
    desk = await Desk.open(client, maxConcurrent=10)
    await submit_all(client, [*tasks_of(flood, 40, pool="default"), *tasks_of(late, 1, pool="default")])
    run, taken = await desk.begin(waitMs=60_000), []
    polls = {asyncio.create_task(desk.begin(waitMs=60_000)) for _ in range(3)}

    for _ in range(6):
        await until_sockets(gateway, 3)
        await until_quiet(gateway)
        await desk.settle(run)
        (done,), polls = await asyncio.wait(polls, return_when=asyncio.FIRST_COMPLETED)
        run = done.result()
        taken.append(body_of(run))
        polls.add(asyncio.create_task(desk.begin(waitMs=60_000)))
    await abandon(polls)

    assert f"{late or '-'}0" in taken


async def test_a_key_has_its_turn_behind_many_queues_that_wait_for_a_machine(embed_gateway, database):
    pools = {"default": {"worker_pool": {"driver": "fake", "min": 1, "max": 1}}}
    client = await (await embed_gateway(database, settings={"pools": pools})).tenant("default").client()
    desk = await Desk.open(client)
    await client.mutate("acquireLease", key="filler")
    *stuck, free = [{"selector": {"ids": [desk.worker_id, str(number)]}} for number in range(41)]
    await submit_all(client, [task for each in stuck for task in tasks_of("a", 1, pool="default", **each)])
    await submit_all(client, [*tasks_of(None, 20), *tasks_of("b", 2, **free)])

    assert await do(desk, 4) == ["-0", "b0", "-1", "b1"]
