"""Nothing that a function does harms the worker or its other runs."""

import argparse
import asyncio
import contextvars
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from muster.client import Failure, connect, connect_sync
from tests.client.functions import both_kinds, on_the_loop, outcome, reasons_of, result_of
from tests.support.tasks import read_task
from tests.support.waiting import PATIENCE, eventually
from tests.transport.wire import on_sqlite_alone

pytestmark = on_sqlite_alone


class Unprintable(Exception):
    def __str__(self):
        raise ValueError


RAISED = {
    "SystemExit: 3": SystemExit(3),
    "KeyboardInterrupt": KeyboardInterrupt(),
    "CancelledError": asyncio.CancelledError(),
    "GeneratorExit": GeneratorExit(),
    "StopIteration": StopIteration(),
    "Unprintable": Unprintable(),
    "OSError: \\udcff": OSError("\udcff"),
    "OSError: a\\x00b": OSError("a\0b"),
    "KeyError: 1; OSError: 2": ExceptionGroup("both", [KeyError(1), OSError(2)]),
    "ValueError: xxx": ValueError("x" * 1_000_000),
}


@both_kinds
@pytest.mark.parametrize("cause", RAISED)
async def test_whatever_it_raises_fails_that_run_alone(muster, kind, cause, caplog):
    caplog.set_level("CRITICAL", "muster.client")

    def work(run):
        if run.body == "raise":
            raise RAISED[cause]
        return "fine"

    await muster.workers.register("bot")
    async with muster.workers.serving("bot", kind(work)):
        assert cause in (await result_of(await muster.tasks.submit("raise"))).result["error"]
        assert await result_of(await muster.tasks.submit("go on")) == "fine"


async def parse_nothing():
    argparse.ArgumentParser().parse_args(["--nonsense"])


@pytest.mark.parametrize(
    "start",
    [
        lambda: asyncio.gather(parse_nothing()),
        lambda: asyncio.wait_for(parse_nothing(), PATIENCE),
        lambda: asyncio.to_thread(sys.exit, 2),
    ],
)
async def test_an_exit_in_a_task_or_thread_that_it_started_fails_the_run(muster, start):
    async def work(run):
        await start()

    assert "SystemExit: 2" in (await outcome(muster, work)).result["error"]


async def test_a_failure_within_a_task_group_keeps_its_meaning(muster):
    async def give_up():
        raise Failure("closed", retryable=False)

    async def work(run):
        async with asyncio.TaskGroup() as group:
            group.create_task(give_up())

    assert (await outcome(muster, work, attempts=3)).result == "closed"


@pytest.mark.heavy
@both_kinds
async def test_blocking_for_longer_than_the_ttl_loses_nothing(muster, kind):
    def work(run):
        time.sleep(7)
        return run.attempt

    assert await outcome(muster, kind(work), ttl=5) == 1


class Stubborn:
    """Blocking work that takes no notice of being cancelled."""

    def __init__(self):
        self.inside, self.most_at_once, self.may_end = 0, 0, threading.Event()

    def work(self, run):
        self.inside += 1
        self.most_at_once = max(self.most_at_once, self.inside)
        self.may_end.wait(PATIENCE * 2)
        self.inside -= 1
        if run.attempt == 1:
            raise ConnectionError
        return "through"

    async def in_a_thread(self, run):
        return await asyncio.to_thread(self.work, run)

    async def with_its_own_time_out(self, run):
        return await asyncio.wait_for(asyncio.to_thread(self.work, run), 0.2 if run.attempt == 1 else None)


@pytest.mark.heavy
@pytest.mark.parametrize("way", ["work", "in_a_thread", "with_its_own_time_out"])
async def test_a_slot_stays_taken_until_the_thread_has_ended(muster, client, way):
    stubborn = Stubborn()
    await muster.workers.register("bot", max_concurrent=1)
    async with muster.workers.serving("bot", getattr(stubborn, way), ttl=5):
        task = await muster.tasks.submit("job", timeout=1, attempts=10, backoff=0)

        async def waits_for_the_slot():
            wait = await task.waiting_on()
            return wait and stubborn.inside and wait.reason == "NOT_TAKEN"

        await eventually(waits_for_the_slot)
        await asyncio.sleep(1)  # A worker with a free slot would take the retry at once.
        stubborn.may_end.set()
        assert await result_of(task) == "through"
    assert stubborn.most_at_once == 1


async def test_a_plain_function_is_cancelled_where_it_uses_its_run(muster, client):
    inside, ends = [], []

    def work(run):
        inside.append(run)
        try:
            while True:
                run.sleep(60) if run.body == "asleep" else run.report(time.sleep(0.05))
        except BaseException as error:
            ends.append(type(error))
            raise

    await muster.workers.register("bot", max_concurrent=2)
    tasks = [await muster.tasks.submit(body) for body in ("asleep", "reporting")]
    async with muster.workers.serving("bot", work):
        await eventually(lambda: len(inside) == 2)

    assert ends == [asyncio.CancelledError] * 2
    assert [await reasons_of(client, task) for task in tasks] == [["HANDED_BACK"]] * 2


@pytest.mark.parametrize("is_slow", [False, True], ids=["promptly", "on a busy machine"])
async def test_a_plain_function_that_finishes_as_the_worker_stops_is_not_run_again(muster, client, is_slow):
    is_inside = threading.Event()

    def work(run):
        is_inside.set()
        with pytest.raises(asyncio.CancelledError):
            run.sleep(60)
        if is_slow:  # From here on, the thread loses its turn at every call.
            sys.setprofile(lambda *_: time.sleep(0.003))
        return "finished"

    await muster.workers.register("bot")
    task = await muster.tasks.submit("job")
    async with muster.workers.serving("bot", work):
        await eventually(is_inside.is_set)

    assert await result_of(task) == "finished"


async def test_its_run_serves_other_threads_and_loops(muster, client):
    async def work(run):
        async def spend():
            await run.spend(tokens=1)
            return (await run.tasks.submit("note", kinds=["HUMAN"], detached=True)).id

        with ThreadPoolExecutor(4) as threads:  # This blocks the function's own loop, too.
            return len(set(threads.map(lambda _: asyncio.run(spend()), range(12))))

    assert await outcome(muster, work) == 12
    [task] = [task async for task in muster.tasks.list(states=["COMPLETED"])]
    assert int((await read_task(client, vars(task), "usage { tokens }"))["usage"]["tokens"]) == 12


async def test_a_plain_function_may_run_a_loop_and_use_a_client_of_its_own(muster, client):
    def work(run):
        async def nested():
            run.report("from within a loop")
            with connect_sync(client.gateway.url, client.token) as own:
                return own.tasks.get(run.task.id).progress

        return run.step("nested", lambda: asyncio.run(nested()))

    assert await outcome(muster, work) == "from within a loop"


@both_kinds
async def test_each_call_starts_from_the_context_in_which_the_worker_was_started(muster, kind):
    tenant = contextvars.ContextVar("tenant")

    def work(run):
        before = tenant.get()
        tenant.set(run.body)
        return before

    tenant.set("acme")
    await muster.workers.register("bot")
    async with muster.workers.serving("bot", kind(work)):
        assert [await result_of(await muster.tasks.submit(body)) for body in "ab"] == ["acme", "acme"]


async def test_usage_is_a_total_for_report_and_a_sum_for_spend(muster, client):
    async def work(run):
        await run.report(tokens=100)
        await run.spend(tokens=20, tool_calls=1)
        await run.report(tokens=30)

    failed = await outcome(muster, work)
    [task] = [task async for task in muster.tasks.list()]

    assert "`tokens=30` is below the 120 so far" in failed.result["error"]
    usage = (await read_task(client, vars(task), "usage { tokens toolCalls }"))["usage"]
    assert {name: int(amount) for name, amount in usage.items()} == {"tokens": 120, "toolCalls": 1}


async def test_a_thread_that_cannot_be_started_takes_no_slot(muster, monkeypatch):
    start, refused = threading.Thread.start, []

    def start_unless_first_run(thread):
        if thread.name.startswith("run_") and not refused:
            refused.append(thread)
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_unless_first_run)
    assert await outcome(muster, lambda run: run.attempt, attempts=2) == 2


@pytest.mark.heavy
async def test_a_run_that_no_answer_can_hold_ends_no_worker(embed_gateway, database, caplog):
    gateway = await embed_gateway(database, settings={"gateway": {"limits": {"answer_bytes": 400_000}}})
    async with connect(gateway.url, (await gateway.tenant().client()).token) as muster:
        await muster.workers.register("bot")
        await muster.tasks.submit("x" * 250_000)  # A poll's answer has it twice.
        async with muster.workers.serving("bot", on_the_loop(lambda run: run.body)):
            await eventually(lambda: "answer_bytes" in caplog.text)
            assert await result_of(await muster.tasks.submit("small")) == "small"
