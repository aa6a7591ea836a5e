"""Serving functions, and seeing what came of their tasks."""

import asyncio

import pytest

from muster.client import NotCompleted
from tests.support.tasks import read_task
from tests.support.waiting import PATIENCE, eventually


def plain(function):
    return function


def on_the_loop(function):
    async def work(run):
        return function(run)

    return work


both_kinds = pytest.mark.parametrize("kind", [plain, on_the_loop])


async def reasons_of(client, task):
    return [run["endReason"] for run in (await read_task(client, vars(task), "runs { endReason }"))["runs"]]


async def result_of(work, timeout=PATIENCE):
    """The result, or a `NotCompleted`."""
    try:
        return await asyncio.wait_for(work.result(), timeout)
    except NotCompleted as error:
        return error


async def outcome(muster, function, body="job", *, ttl=60, **options):
    await muster.workers.register("bot", capabilities=["bot"])
    async with muster.workers.serving("bot", function, ttl=ttl):
        return await result_of(await muster.tasks.submit(body, capabilities=["bot"], backoff=0, **options))


async def until_state(muster, task, state):
    async def is_there():
        return (await muster.tasks.get(task.id)).state == state

    await eventually(is_there)


async def answer_questions(muster, count, answer=lambda body: f"re {body}"):
    """Waits until so many tasks for a person are queued, and then answers them."""

    async def are_queued():
        queued = [task async for task in muster.tasks.list(states=["QUEUED"]) if task.parent_id]
        return len(queued) == count and queued

    questions = await eventually(are_queued)
    await muster.workers.register("ada", kind="HUMAN")
    await muster.workers.report("ada", ready=True)
    bodies = {task.id: task.body for task in questions}
    for task_id, body in bodies.items():
        begun = await muster.mutate(_BEGIN, {"key": task_id, "workerId": "ada", "taskId": task_id})
        await muster.mutate(
            _SETTLE, {"id": begun["run"]["id"], "outcome": "COMPLETED", "result": answer(body)}
        )
    return sorted(bodies.values())


_BEGIN = "mutation ($input: BeginRunInput!) { beginRun(input: $input) { run { id } error { code message } } }"
_SETTLE = "mutation ($input: SettleRunInput!) { settleRun(input: $input) { error { code message } } }"
