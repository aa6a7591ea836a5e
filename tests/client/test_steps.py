"""Steps, and finding the same children in each call of a function."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from muster.client import SetupError
from tests.client.functions import answer_questions, outcome, result_of, until_state
from tests.support.waiting import PATIENCE, eventually
from tests.transport.wire import on_sqlite_alone


@pytest.fixture(autouse=True)
async def bot(muster):
    await muster.workers.register("bot", capabilities=["bot"])


def submit(muster, **options):
    return muster.tasks.submit("job", capabilities=["bot"], backoff=0, **options)


def ask(run, question):
    return run.tasks.submit(question, kinds=["HUMAN"])


@pytest.mark.parametrize("kind", ["plain", "async"])
async def test_a_step_is_done_once_through_a_suspension_and_a_retry(muster, kind):
    drafts = []

    def draft():
        drafts.append(date(2030, 1, 1 + len(drafts)))
        return drafts[-1]

    def finish(run, day, answer):
        if not run.task.failures:
            raise ConnectionError
        return [day.day, answer]

    def plain(run):
        day = run.step("draft", draft, returns=date)
        return finish(run, day, run.wait_for(ask(run, day)))

    async def on_the_loop(run):
        day = await run.step("draft", lambda: asyncio.to_thread(draft), returns=date)
        return finish(run, day, await run.wait_for(await ask(run, day)))

    async with muster.workers.serving("bot", plain if kind == "plain" else on_the_loop):
        task = await submit(muster, attempts=2)
        await until_state(muster, task, "SUSPENDED")
        await answer_questions(muster, 1)
        assert await result_of(task) == [1, "re 2030-01-01"]
    assert len(drafts) == 1


@on_sqlite_alone
async def test_a_step_that_raises_is_not_kept_and_a_name_is_not_used_twice(muster):
    def work(run):
        with pytest.raises(ZeroDivisionError):
            run.step("divide", lambda: 1 / 0)
        first = run.step("divide", lambda: (None, {2}))
        with pytest.raises(SetupError, match="a step `divide` already"):
            run.step("divide", lambda: 2)
        with pytest.raises(TypeError, match="lambda"):
            run.step("value", 5)
        return first == [None, [2]]

    assert await outcome(muster, work) is True


@on_sqlite_alone
async def test_a_step_that_is_too_large_is_not_done_again(muster):
    calls = []

    failed = await outcome(
        muster, lambda run: run.step("big", lambda: calls.append(1) or "x" * 300_000), attempts=3
    )

    assert "The step `big` cannot be saved" in failed.result["error"]
    assert calls == [1]


@on_sqlite_alone
async def test_a_step_that_ends_as_the_worker_stops_is_kept(muster):
    drafts, is_inside = [], threading.Event()

    def work(run):
        def draft():
            drafts.append(run.id)
            is_inside.set()
            with pytest.raises(asyncio.CancelledError):
                run.sleep(60)
            return "costly"

        return run.step("draft", draft)

    task = await submit(muster)
    async with muster.workers.serving("bot", work):
        await eventually(is_inside.is_set)
    async with muster.workers.serving("bot", work):
        assert await result_of(task) == "costly"
    assert len(drafts) == 1


@on_sqlite_alone
async def test_one_branch_that_waits_does_not_cut_short_the_step_of_another(muster):
    begun = []

    async def slow():
        begun.append(1)
        await asyncio.sleep(0.5)
        return "drafted"

    async def work(run):
        return await asyncio.gather(run.step("slow", slow), run.wait_for(await ask(run, "q")))

    async with muster.workers.serving("bot", work):
        task = await submit(muster)
        await until_state(muster, task, "SUSPENDED")
        await answer_questions(muster, 1)
        assert await result_of(task) == ["drafted", "re q"]
    assert begun == [1]


@on_sqlite_alone
async def test_a_step_may_wait_and_its_children_are_its_own(muster):
    def work(run):
        first = run.step("first", lambda: run.wait_for(ask(run, "q")))
        return [first, run.wait_for(ask(run, "q"))]

    async with muster.workers.serving("bot", work):
        task = await submit(muster)
        for answer in ("one", "two"):
            await until_state(muster, task, "SUSPENDED")
            await answer_questions(muster, 1, lambda _, answer=answer: answer)
        assert await result_of(task) == ["one", "two"]


@on_sqlite_alone
async def test_a_wait_in_a_thread_of_a_step_ends_with_its_child(muster):
    def work(run):
        with ThreadPoolExecutor(1) as thread:
            return run.step("outer", lambda: thread.submit(lambda: run.wait_for(ask(run, "q"))).result())

    async with muster.workers.serving("bot", work):
        task = await submit(muster)
        await answer_questions(muster, 1)
        assert await result_of(task) == "re q"


@pytest.mark.parametrize("questions", ["pq", "qq"])
async def test_branches_find_their_own_children_whichever_is_ahead(muster, questions):
    seen = []

    async def work(run):
        order = [asyncio.Event(), asyncio.Event()]
        order[len(seen) % 2].set()

        async def branch(number):
            await order[number].wait()
            child = await ask(run, questions[number])
            order[1 - number].set()
            return child

        children = await asyncio.gather(branch(0), branch(1))
        seen.append([child.id for child in children])
        return await run.wait_for(*children)

    async with muster.workers.serving("bot", work):
        task = await submit(muster)
        await until_state(muster, task, "SUSPENDED")
        await answer_questions(muster, 2)
        assert await result_of(task) == [f"re {each}" for each in questions]
    assert seen[0] == seen[1]


@on_sqlite_alone
async def test_threads_that_share_a_list_of_jobs_start_each_child_once(muster):
    calls = []

    def work(run):
        calls.append(run)
        jobs = list("abcdef")[:: 1 if len(calls) == 1 else -1]
        with ThreadPoolExecutor(3) as threads:
            return sorted(run.wait_for(threads.map(lambda job: ask(run, job), jobs)))

    async with muster.workers.serving("bot", work):
        task = await submit(muster)
        await until_state(muster, task, "SUSPENDED")
        await answer_questions(muster, 6)
        assert await result_of(task) == [f"re {job}" for job in "abcdef"]
    assert len([task async for task in muster.tasks.list()]) == 7


@on_sqlite_alone
async def test_a_suspension_stands_though_the_function_swallows_it(muster):
    def work(run):
        try:
            return run.wait_for([ask(run, "q")])
        except BaseException:
            return "no answer"

    async with muster.workers.serving("bot", work):
        task = await submit(muster)
        await until_state(muster, task, "SUSPENDED")
        await answer_questions(muster, 1)
        assert await result_of(task) == ["re q"]


@on_sqlite_alone
async def test_a_value_that_does_not_fit_its_type_is_not_saved(muster):
    drafts = ["soon", "2030-01-02"]

    def work(run):
        return run.step("draft", lambda: drafts.pop(0), returns=date)

    assert await outcome(muster, work, attempts=2) == "2030-01-02"


@on_sqlite_alone
async def test_a_step_that_is_given_up_while_it_is_saved_is_not_done_again(muster):
    drafts = []

    async def work(run):
        def draft():
            drafts.append(len(drafts))
            if len(drafts) == 1:
                limit.reschedule(0)
            return drafts[-1]

        with pytest.raises(TimeoutError):
            async with asyncio.timeout(None) as limit:
                await run.step("draft", draft)
        return await run.step("draft", draft)

    assert (await outcome(muster, work), drafts) == (0, [0])


@on_sqlite_alone
async def test_a_step_that_outlives_its_run_frees_the_slot(muster, client):
    inside, may_end = [], threading.Event()

    def work(run):
        return run.step("slow", lambda: inside.append(run.id) or may_end.wait(PATIENCE))

    async with muster.workers.serving("bot", work):
        task = await submit(muster)
        await eventually(lambda: inside)
        await client.mutate("settleRun", "run { id }", id=inside[0], outcome="FAILED")
        await result_of(task)
        may_end.set()
        assert await result_of(await submit(muster)) is True
