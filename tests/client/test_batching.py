"""Calls that are made together share requests, and each caller still gets an answer of its own."""

import asyncio
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from muster.client import Outage, PayloadError, RequestError, UnfitValue, connect, connect_sync
from tests.client.functions import reasons_of, result_of
from tests.support.waiting import eventually
from tests.transport.wire import on_sqlite_alone

pytestmark = [on_sqlite_alone, pytest.mark.usefixtures("backend")]


@pytest.fixture
def limited_to(embed_gateway, database):
    async def connection(**limits):
        gateway = await embed_gateway(database, settings={"gateway": {"limits": limits}})
        return connect(gateway.url, (await gateway.tenant().client()).token)

    return connection


def submitting(muster, bodies):
    return [asyncio.create_task(muster.tasks.submit(body)) for body in bodies]


async def queued(muster):
    return [task.body async for task in muster.tasks.list(states=["QUEUED"], order="QUEUE")]


async def test_submissions_share_requests_and_keep_their_order(muster, wire):
    tasks = await asyncio.gather(*submitting(muster, range(250)))

    assert wire.sizes("submitTasks") == [100, 100, 50]
    assert [task.body for task in tasks] == await queued(muster) == list(range(250))


async def test_large_bodies_are_sent_in_requests_that_fit(muster, wire):
    bodies = [letter * 200_000 for letter in "abcdefg"]

    await asyncio.gather(*submitting(muster, bodies))

    assert wire.sizes("submitTasks") == [2, 2, 2, 1]
    assert await queued(muster) == bodies


@pytest.mark.parametrize("limits", [{"bulk_size": 3}, {"request_bytes": 50_000}])
async def test_a_gateway_with_low_limits_gets_smaller_batches(limited_to, limits):
    bodies = [f"{number}" * 10_000 for number in range(40)]
    async with await limited_to(**limits) as muster:
        tasks = await asyncio.gather(*submitting(muster, bodies))

    assert [task.body for task in sorted(tasks, key=lambda task: task.id)] == bodies


@pytest.mark.parametrize(
    ("body", "options", "error"),
    [
        (float("nan"), {}, UnfitValue),
        ("bad", {"priority": "high"}, RequestError),
        ("bad", {"pool": "none"}, PayloadError),
        pytest.param("x" * 300_000, {}, PayloadError, id="past body_bytes"),
        pytest.param("x" * 1_200_000, {}, RequestError, id="past request_bytes"),
    ],
)
async def test_a_bad_submission_fails_alone(muster, body, options, error):
    before = submitting(muster, range(5))
    bad = asyncio.create_task(muster.tasks.submit(body, **options))
    await asyncio.gather(*before, *submitting(muster, range(5, 10)))

    with pytest.raises(error):
        await bad
    assert await queued(muster) == list(range(10))


async def test_submissions_with_one_key_make_one_task(muster):
    calls = [muster.tasks.submit(body, key="once") for body in ("same", "same", "other")]

    first, second, third = await asyncio.gather(*calls, return_exceptions=True)

    assert (first.id, third.code) == (second.id, "IDEMPOTENCY_CONFLICT")


async def test_a_batch_whose_answer_is_lost_makes_each_task_once(muster, wire):
    wire.losing_once = "submitTasks"

    await asyncio.gather(*submitting(muster, range(10)))

    assert wire.sizes("submitTasks") == [10, 10]
    assert await queued(muster) == list(range(10))


async def test_a_cancelled_caller_leaves_its_neighbours_their_answers(muster, wire):
    wire.holding = "submitTasks"
    first, *others = submitting(muster, range(5))
    await eventually(lambda: wire.of("submitTasks"))
    first.cancel()
    wire.holding = None

    assert [task.body for task in await asyncio.gather(*others)] == [1, 2, 3, 4]
    assert wire.sizes("submitTasks") == [5]


async def test_a_caller_that_gives_up_in_an_outage_is_not_repeated(muster, wire):
    wire.refusing = "submitTasks"
    first, *others = submitting(muster, range(3))
    await eventually(lambda: wire.of("submitTasks"))
    first.cancel()
    wire.refusing = None
    await asyncio.gather(*others)

    assert await queued(muster) == [1, 2]


async def test_every_caller_hears_of_an_outage_that_outlasts_their_patience(client, wire):
    wire.refusing = "submitTasks"
    async with connect(client.gateway.url, client.token, patience=0.2) as muster:
        outcomes = await asyncio.gather(*submitting(muster, range(150)), return_exceptions=True)

    assert {type(each) for each in outcomes} == {Outage}


async def test_a_call_is_not_queued_behind_others_that_hang(muster, wire):
    wire.holding, hanging = "hangs", []
    for count in range(1, 5):
        hanging += submitting(muster, ["hangs"])
        await eventually(lambda count=count: len(wire.of("submitTasks")) == count)

    await muster.tasks.submit("goes")

    assert not any(each.done() for each in hanging)
    wire.holding = None
    await asyncio.gather(*hanging)


async def test_threads_share_requests(client, muster, wire):
    def submit_all():
        with connect_sync(client.gateway.url, client.token) as blocking, ThreadPoolExecutor(32) as threads:
            return [task.body for task in threads.map(blocking.tasks.submit, range(320))]

    assert await asyncio.to_thread(submit_all) == list(range(320))
    assert sorted(await queued(muster)) == list(range(320))
    assert max(wire.sizes("submitTasks")) > 1


async def test_a_worker_takes_and_settles_runs_together(muster, wire):
    await muster.workers.register("bot", max_concurrent=150)
    tasks, calls = await asyncio.gather(*submitting(muster, range(200))), Counter()

    async def work(run):
        calls[run.body] += 1
        return run.body

    async with muster.workers.serving("bot", work):
        assert await asyncio.gather(*map(result_of, tasks)) == list(range(200))

    assert calls == Counter(range(200))
    assert wire.of("beginRuns")[0]["input"]["count"] == 100
    assert max(wire.sizes("settleRuns")) > 1
    assert not wire.of("continueRun")


async def test_a_process_takes_no_more_than_its_free_slots(muster):
    await muster.workers.register("bot", max_concurrent=50)
    await asyncio.gather(*submitting(muster, range(20)))
    inside, first_may_end = [], asyncio.Event()

    async def work(run):
        inside.append(run.body)
        await (first_may_end if run.body == 0 else asyncio.Event()).wait()

    async with muster.workers.serving("bot", work, concurrency=4):
        await eventually(lambda: len(inside) == 4)
        first_may_end.set()
        await eventually(lambda: len(inside) == 5)
        assert await queued(muster) == list(range(5, 20))


async def test_a_poll_whose_answer_is_lost_loses_no_run(muster, client, wire):
    await muster.workers.register("bot", max_concurrent=8)
    tasks = await asyncio.gather(*submitting(muster, range(8)))
    wire.losing_once = "beginRuns"

    async with muster.workers.serving("bot", lambda run: run.body):
        assert await asyncio.gather(*map(result_of, tasks)) == list(range(8))

    first, repeat, *_ = wire.of("beginRuns")
    assert first == repeat
    assert [await reasons_of(client, task) for task in tasks] == [["DONE"]] * 8


async def test_a_stop_hands_back_every_run_of_an_unanswered_poll(muster, client, wire):
    await muster.workers.register("bot", max_concurrent=8)
    tasks = await asyncio.gather(*submitting(muster, range(8)))
    wire.losing_once = "beginRuns"
    wire.holding_after_loss = '"waitMs":15000'  # The poll that hands them back does not wait.

    async with muster.workers.serving("bot", lambda run: run.body):
        await eventually(lambda: len(wire.of("beginRuns")) == 2)

    assert await queued(muster) == list(range(8))
    assert [len(await reasons_of(client, task)) for task in tasks] == [1] * 8


async def test_a_result_that_is_too_large_fails_alone(muster, wire):
    await muster.workers.register("bot", max_concurrent=8)
    sizes, together = [1, 300_000, 2, 1_200_000, 3], threading.Barrier(5)
    tasks = await asyncio.gather(*submitting(muster, sizes))

    def work(run):
        together.wait()
        return "x" * run.body

    async with muster.workers.serving("bot", work):
        results = await asyncio.gather(*map(result_of, tasks))

    assert results[::2] == ["x", "xx", "xxx"]
    assert [each.state for each in results[1::2]] == ["FAILED", "FAILED"]
