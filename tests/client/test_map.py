"""`run.map`."""

import asyncio

import pytest

from muster.client import Failure, NotCompleted
from tests.client.functions import result_of, until_state
from tests.support.waiting import eventually
from tests.transport.wire import on_sqlite_alone


async def double(run):
    if run.body == "bad":
        raise Failure("no good")
    return run.body * 2


@pytest.fixture
async def mapped(muster):
    """The parent's outcome, and how often it was called. No child is taken until it has first suspended."""
    await muster.workers.register("parent", capabilities=["parent"])
    await muster.workers.register("child", capabilities=["child"], max_concurrent=32)

    async def mapped(parent, child=double):
        calls = []

        def counted(run):
            calls.append(run.id)
            return parent(run)

        async with muster.workers.serving("parent", counted):
            task = await muster.tasks.submit("job", capabilities=["parent"])

            async def has_paused():
                return (await muster.tasks.get(task.id)).state not in ("QUEUED", "RUNNING")

            await eventually(has_paused, timeout=120)
            async with muster.workers.serving("child", child):
                return await result_of(task, timeout=240), len(calls)

    return mapped


@pytest.mark.heavy
@on_sqlite_alone
async def test_2000_results_come_in_order_from_two_calls(mapped):
    results, calls = await mapped(lambda run: run.map(range(2000), capabilities=["child"]))

    assert (results, calls) == ([2 * number for number in range(2000)], 2)


async def test_concurrency_bounds_the_open_children_and_each_wave_wakes_it_once_at_most(muster, mapped):
    submitted = {}

    async def child(run):
        submitted[run.body] = len([task async for task in muster.tasks.list()]) - 1
        return run.body

    results, calls = await mapped(lambda run: run.map(range(7), capabilities=["child"], concurrency=3), child)

    assert results == list(range(7))
    # A child may begin before the rest of its wave has been submitted.
    assert all(submitted[item] <= most for item, most in enumerate([3, 3, 3, 6, 6, 6, 7]))
    assert 2 <= calls <= 4


async def test_every_item_is_tried_and_the_first_failure_is_raised(muster, mapped):
    failed, _ = await mapped(lambda run: run.map([1, "bad", 3], capabilities=["child"], concurrency=2))

    assert "NotCompleted" in failed.result["error"]
    assert "no good" in failed.result["error"]
    assert sorted([task.body async for task in muster.tasks.list(states=["COMPLETED"])]) == [1, 3]


@on_sqlite_alone
async def test_failures_may_be_had_in_their_places(mapped):
    def parent(run):
        results = run.map([1, "bad", 3], capabilities=["child"], return_exceptions=True, returns=float)
        return [each.result if isinstance(each, NotCompleted) else repr(each) for each in results]

    assert await mapped(parent) == (["2.0", "no good", "6.0"], 2)


@on_sqlite_alone
async def test_no_items_are_no_wait_and_an_item_that_is_refused_is_named(mapped):
    assert await mapped(lambda run: run.map([], capabilities=["child"])) == ([], 1)

    failed, _ = await mapped(lambda run: run.map([1, "x" * 300_000], capabilities=["child"]))
    assert "`items[1]`" in failed.result["error"]


@pytest.mark.heavy
@on_sqlite_alone
async def test_a_parent_with_large_results_is_handed_back_and_ends_no_worker(muster):
    await muster.workers.register("parent", capabilities=["parent"])
    await muster.workers.register("child", capabilities=["child"], max_concurrent=16)
    has_results = asyncio.Event()

    async def parent(run):
        results = await run.map(range(270), capabilities=["child"])
        if not has_results.is_set():
            has_results.set()
            await asyncio.Event().wait()
        return sum(map(len, results))

    async with muster.workers.serving("parent", parent):
        task = await muster.tasks.submit("job", capabilities=["parent"])
        await until_state(muster, task, "SUSPENDED")
        async with muster.workers.serving("child", lambda _: "x" * 250_000):
            await asyncio.wait_for(has_results.wait(), 120)
    async with muster.workers.serving("parent", parent):
        assert await result_of(task, timeout=120) == 270 * 250_000


@on_sqlite_alone
async def test_a_result_of_the_wrong_type_is_named(mapped):
    failed, _ = await mapped(lambda run: run.map([1, "a"], capabilities=["child"], returns=int))

    assert failed.result["error"].startswith("`results[1]`: Input should be a valid integer")
