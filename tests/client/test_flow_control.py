"""Fairness keys, throttles and workspaces, as the client writes and reads them."""

import asyncio

import pytest

from muster.client import PayloadError, Throttle, connect, connect_sync
from tests.client.functions import outcome
from tests.support.waiting import eventually
from tests.transport.wire import on_sqlite_alone

pytestmark = [on_sqlite_alone, pytest.mark.usefixtures("backend")]


async def test_a_task_has_its_fairness_key_and_workspace(embed_gateway, database):
    gateway = await embed_gateway(database)
    token = (await gateway.tenant("default").client()).token
    async with connect(gateway.url, token) as muster:
        task = await muster.tasks.submit("job", fairness_key="acme", pool="default", workspace="repo")

    assert (task.fairness_key, task.workspace, task.throttles) == ("acme", "repo", ())
    with connect_sync(gateway.url, token) as sync:
        assert (await asyncio.to_thread(sync.tasks.get, task.id)).workspace == "repo"


async def test_a_workspace_needs_a_pool(muster):
    await muster.workers.register("bot")

    with pytest.raises(PayloadError, match="needs a `pool`"):
        await muster.tasks.submit("job", workspace="repo")
    with pytest.raises(PayloadError, match="needs a `pool`"):
        await muster.delegations.start("bot", "job", workspace="repo")


@pytest.mark.parametrize("throttles", [5, [5], [("customer", 7)], [("a", "b", "c")], {"customer": 7}])
async def test_a_throttle_that_is_no_name_or_pair_is_a_type_error(muster, throttles):
    with pytest.raises(TypeError, match="`throttles`"):
        await muster.tasks.submit("job", throttles=throttles)


async def test_a_child_has_its_parents_fairness_key_unless_it_gives_one(muster):
    async def work(run):
        if run.body != "job":
            return run.task.fairness_key
        child = await run.tasks.submit("child", capabilities=["bot"])
        return [await run.wait_for(child), *await run.map(["item"], capabilities=["bot"], fairness_key="own")]

    assert await outcome(muster, work, fairness_key="acme") == ["acme", "own"]


@pytest.mark.parametrize(
    "throttles",
    [["model", ("customer", "acme")], {("customer", "acme"), "model"}, {"model": None, "customer": "acme"}],
)
async def test_throttles_may_be_written_in_several_ways_and_given_again_as_they_are_read(muster, throttles):
    for name in ("model", "customer"):
        await muster.throttles.put(name)

    task = await muster.tasks.submit("job", throttles=throttles, key="k")

    assert task.throttles == (("customer", "acme"), ("model", None))
    assert await muster.tasks.submit("job", throttles=task.throttles, key="k") == task


async def test_a_paused_throttle_holds_a_child_back_and_says_so(muster):
    async def work(run):
        if run.body == "job":
            return await run.wait_for(await run.tasks.submit("child", throttles="model"))
        return "done"

    async def queued_children():
        return [task async for task in muster.tasks.list(states=["QUEUED"]) if task.parent_id]

    await muster.throttles.put("model", max_running=0)
    result = asyncio.create_task(outcome(muster, work))
    (child,) = await eventually(queued_children)

    wait = await child.waiting_on()
    assert (wait.reason, wait.throttle, wait.until) == ("THROTTLED", ("model", None), None)
    assert [each async for each in muster.throttles.list()] == [
        Throttle("model", 0, None, running=0, queued=1)
    ]
    await muster.throttles.put("model", max_running=None)
    assert await result == "done"


async def test_the_blocking_client_puts_lists_and_deletes_throttles(client):
    with connect_sync(client.gateway.url, client.token) as sync:
        sync.throttles.put("model", rate=(5, 60))
        assert sync.throttles.put("model", max_running=2) == Throttle("model", 2, (5, 60), 0, 0)
        task = sync.tasks.submit("job", throttles={"model": "acme"})
        assert [next(sync.throttles.list(key=key)).queued for key in (None, "acme", "zenith")] == [1, 1, 0]

        for mistake in ({"rate": 5}, {"rate": (5, 0.5)}, {"most": 5}):
            with pytest.raises(TypeError, match=next(iter(mistake))):
                sync.throttles.put("model", **mistake)
        with pytest.raises(PayloadError, match="1 open task"):
            sync.throttles.delete("model")
        sync.tasks.cancel(task.id)
        sync.throttles.delete("model")
        assert list(sync.throttles.list()) == []
