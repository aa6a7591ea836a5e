"""Functions whose children are many, or report as they go."""

import asyncio

import pytest

from muster.client import NotCompleted
from tests.support.waiting import eventually


async def outcome(muster, parent, child):
    """The parent task's result, and how often its function was called."""
    calls = []

    async def counted(run):
        calls.append(run.id)
        return await parent(run)

    await muster.workers.register("parent", capabilities=["parent"])
    await muster.workers.register("child", capabilities=["child"], max_concurrent=16)
    async with muster.workers.serving("parent", counted), muster.workers.serving("child", child):
        task = await muster.tasks.submit("job", capabilities=["parent"])
        return await asyncio.wait_for(task.result(), 120), len(calls)


async def report_and_answer(run):
    for step in range(run.body["reports"]):
        await run.report(step)
    return run.body["answer"]


@pytest.mark.heavy
@pytest.mark.parametrize(("children", "reports"), [(1, 65), (32, 3)])
async def test_progress_fails_neither_a_child_nor_the_parent_that_awaits_it(muster, children, reports):
    async def parent(run):
        bodies = [{"reports": reports, "answer": number} for number in range(children)]
        started = [await run.tasks.submit(body, capabilities=["child"]) for body in bodies]
        return [await child.result() for child in started]

    assert await outcome(muster, parent, report_and_answer) == (list(range(children)), 1)


@pytest.mark.heavy
@pytest.mark.parametrize(("children", "reports"), [(1, 10), (120, 1)])
async def test_a_parent_that_waits_for_its_children_is_called_twice(muster, children, reports):
    is_suspended = asyncio.Event()

    async def parent(run):
        bodies = [{"reports": reports, "answer": number} for number in range(children)]
        started = [await run.tasks.submit(body, capabilities=["child"]) for body in bodies]
        try:
            return await asyncio.gather(*map(run.wait_for, started))
        finally:
            is_suspended.set()

    async def child(run):
        await is_suspended.wait()
        return await report_and_answer(run)

    assert await outcome(muster, parent, child) == (list(range(children)), 2)


async def test_the_approval_of_a_cancelled_parent_is_withdrawn_and_a_detached_child_is_not(muster):
    children = []

    async def parent(run):
        children.append(await run.tasks.submit("Tidy up", capabilities=["tidy"], detached=True))
        children.append(await run.tasks.submit("May I?", kinds=["HUMAN"]))
        await run.wait_for(children[-1])

    await muster.workers.register("parent", capabilities=["parent"])
    async with muster.workers.serving("parent", parent):
        task = await muster.tasks.submit("job", capabilities=["parent"])
        await eventually(lambda: len(children) == 2)
        await muster.tasks.cancel(task.id)

        with pytest.raises(NotCompleted, match="PARENT_ENDED"):
            await (await muster.tasks.get(children[1].id)).result()
    assert (await muster.tasks.get(children[0].id)).state == "QUEUED"
