"""Fairness keys, throttles and workspaces, as the client writes and reads them."""

import asyncio

import pytest

from muster.client import PayloadError, connect, connect_sync
from tests.client.functions import outcome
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
