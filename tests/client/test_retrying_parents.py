"""Retrying a task that failed because its children did."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from muster.client import Failure, NotCompleted
from muster.client.tasks import BulkResult
from tests.client.functions import answer_questions, result_of, until_state

MODEL = {"capabilities": ["model"]}


class Model:
    def __init__(self):
        self.is_down = True
        self.calls = Counter()
        self.may_answer = asyncio.Event()
        self.may_answer.set()

    async def answer(self, run):
        self.calls[run.body] += 1
        await self.may_answer.wait()
        if self.is_down and run.body != "fallback":
            raise Failure("down")
        return run.body


@pytest.fixture
def model():
    return Model()


@pytest.fixture
def failed(muster, model):
    """Serves a parent, and gives its task once that has failed and the outage is over."""

    @asynccontextmanager
    async def failed(parent, **options):
        await muster.workers.register("agent", capabilities=["agent"], max_concurrent=4)
        await muster.workers.register("model", **MODEL, max_concurrent=32)
        async with muster.workers.serving("agent", parent), muster.workers.serving("model", model.answer):
            task = await muster.tasks.submit("ticket", capabilities=["agent"], backoff=0, **options)
            assert isinstance(await result_of(task, timeout=120), NotCompleted)
            model.is_down = False
            yield task

    return failed


def waits(run):
    return run.wait_for([run.tasks.submit(body, **MODEL) for body in "ab"])


def raises_from_it(run):
    try:
        return waits(run)
    except NotCompleted as error:
        raise Failure("no answer") from error


async def raises_a_group(run):
    children = [await run.tasks.submit(body, **MODEL) for body in "ab"]
    results = await asyncio.gather(*(child.result() for child in children), return_exceptions=True)
    if errors := [each for each in results if isinstance(each, NotCompleted)]:
        raise ExceptionGroup("no answers", errors)
    return results


@pytest.mark.parametrize("parent", [waits, raises_from_it, raises_a_group])
async def test_the_children_that_failed_it_come_back(muster, model, failed, parent):
    async with failed(parent, attempts=2) as task:
        assert await muster.tasks.retry(states=["FAILED"], dry_run=True) == BulkResult(3, 0)
        assert await muster.tasks.retry(states=["FAILED"]) == BulkResult(3, 0)

        assert await result_of(task) == ["a", "b"]
    assert model.calls == {"a": 2, "b": 2}


async def test_a_grandchild_comes_back_and_a_child_that_was_dealt_with_does_not(muster, model, failed):
    def parent(run):
        if run.body == "middle":
            return waits(run)
        try:
            return run.wait_for(run.tasks.submit("first choice", **MODEL))
        except NotCompleted:
            return run.wait_for(run.tasks.submit("middle", capabilities=["agent"]))

    async with failed(parent) as task:
        assert await muster.tasks.retry(states=["FAILED"]) == BulkResult(4, 1)

        assert await result_of(task) == ["a", "b"]
    assert model.calls == {"first choice": 1, "a": 2, "b": 2}


@pytest.mark.parametrize(("count", "wave"), [(5, 2), pytest.param(1_000, 400, marks=pytest.mark.heavy)])
async def test_every_wave_of_a_map_comes_back(muster, model, failed, count, wave):
    async with failed(lambda run: run.map(range(count), **MODEL, concurrency=wave)) as task:
        assert await muster.tasks.retry(states=["FAILED"]) == BulkResult(count + 1, 0)

        assert await result_of(task, timeout=120) == list(range(count))
    assert model.calls == dict.fromkeys(range(count), 2)


async def test_a_map_waits_for_a_child_of_an_earlier_wave(muster, model, failed):
    async with failed(lambda run: run.map(["a", "fallback"], **MODEL, concurrency=1)) as task:
        model.may_answer.clear()
        await muster.tasks.retry(task.id)
        await until_state(muster, task, "SUSPENDED")
        model.may_answer.set()

        assert await result_of(task) == ["a", "fallback"]
    assert model.calls == {"a": 2, "fallback": 1}


async def test_a_question_that_expired_is_asked_again(muster, failed):
    async with failed(
        lambda run: run.wait_for(run.tasks.submit("ok?", kinds=["HUMAN"], expires_in=1))
    ) as task:
        await muster.tasks.retry(task.id)
        await answer_questions(muster, 1)

        assert await result_of(task) == "re ok?"


async def test_the_error_of_a_task_that_is_no_child_is_a_failure_like_any_other(muster, failed):
    async def parent(_run):
        return await (await muster.tasks.submit("stranger", **MODEL)).result()

    async with failed(parent) as task:
        assert (await result_of(task)).result["error"].startswith("NotCompleted")
