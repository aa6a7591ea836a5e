"""Lists, bulk changes and streams of only the children, or only the tasks that have no parent."""

import pytest

from tests.support.delegations import Desk
from tests.support.tasks import FOR_HELPERS, read_task, submit
from tests.tasks.test_filters import titles

ENDS = """subscription ($has: Boolean, $after: Cursor) {
    taskChanges(hasParent: $has, actions: [ENDED], after: $after) { changes { task { title } } }
}"""


@pytest.fixture
async def family(client):
    """`a` is the parent of `b`, a delegation is the parent of `c`, and `d` stands alone."""
    desk = await Desk.open(client)
    _, of_delegation = await desk.running()
    tasks = {"a": await submit(client, title="a")}
    of_task = await desk.begin()
    for title, run in {"b": of_task, "c": of_delegation}.items():
        tasks[title] = await submit(client, "child", FOR_HELPERS, title=title, parentRunId=run["id"])
    return tasks | {"d": await submit(client, title="d")}


@pytest.mark.usefixtures("family")
async def test_lists_and_counts(client):
    assert await titles(client, hasParent=False) == "ad"
    assert await titles(client, hasParent=True) == "bc"
    assert await titles(client, hasParent=None) == "abcd"
    assert await titles(client, hasParent=False, states=["QUEUED"]) == "d"


async def test_bulk_changes(client, family):
    async def changed(mutation, **wanted):
        return (await client.mutate(mutation, "changed", filter=wanted))["changed"]

    assert await changed("cancelTasks", hasParent=True) == 2
    assert await changed("cancelTasks", states=["QUEUED"]) == 1
    assert await changed("retryTasks", hasParent=False) == 1

    states = [(await read_task(client, task, "state"))["state"] for task in family.values()]
    assert states == ["RUNNING", "CANCELLED", "CANCELLED", "QUEUED"]


async def test_streams_that_differ_only_in_it_each_get_their_own_whether_live_or_replayed(client, family):
    async def ended(stream, count):
        return "".join(change["task"]["title"] for change in await stream.take(count))

    start = (await client.query("{ cursor }"))["cursor"]
    async with client.subscribe(ENDS, has=False) as roots, client.subscribe(ENDS, has=True) as children:
        for title in "bdc":
            await client.mutate("cancelTask", id=family[title]["id"])

        assert (await ended(roots, 1), await ended(children, 2)) == ("d", "bc")

    for has_parent, expected in {False: "d", True: "bc", None: "bdc"}.items():
        async with client.subscribe(ENDS, has=has_parent, after=start) as replayed:
            assert await ended(replayed, len(expected)) == expected
