"""A task keeps the `traceparent` that it was submitted with."""

from tests.support.delegations import Desk
from tests.support.tasks import FOR_HELPERS, read_task, submit, try_submit

TRACE, SPAN = "1f" * 16, "2e" * 8
FIRST, SECOND = f"00-{TRACE}-{SPAN}-01", f"00-{'3d' * 16}-{SPAN}-00"


async def context_of(client, task):
    return (await read_task(client, task, "traceContext"))["traceContext"]


async def test_a_repeat_from_another_trace_is_the_same_task(client):
    task = await submit(client, key="k", traceContext=FIRST)

    assert (await submit(client, key="k", traceContext=SECOND))["id"] == task["id"]
    assert (await submit(client, key="k"))["id"] == task["id"]
    assert await context_of(client, task) == FIRST
    assert await context_of(client, await submit(client)) is None


async def test_a_child_with_none_takes_its_parents_even_through_a_delegation(client):
    desk, deputy = await Desk.open(client), await Desk.open(client)
    await submit(client, traceContext=FIRST)
    run = await desk.begin()
    _, deputys_run = await deputy.running(parentRunId=run["id"])

    children = [
        await submit(client, "child", FOR_HELPERS, parentRunId=run["id"]),
        await submit(client, "own", FOR_HELPERS, parentRunId=run["id"], traceContext=SECOND),
        await submit(client, "grandchild", FOR_HELPERS, parentRunId=deputys_run["id"]),
    ]

    assert [await context_of(client, child) for child in children] == [FIRST, SECOND, FIRST]


async def test_only_a_traceparent_is_accepted(client):
    for text in [
        "",
        TRACE,
        FIRST.upper(),
        f"{FIRST}\n",
        f"{FIRST}-more",
        f"ff-{TRACE}-{SPAN}-01",
        f"00-{'0' * 32}-{SPAN}-01",
        f"00-{TRACE}-{'0' * 16}-01",
        f"01-{TRACE}-{SPAN}-01-{'x' * 201}",
    ]:
        error = (await try_submit(client, traceContext=text))["error"]
        assert error["message"].startswith("`traceContext` must be a W3C `traceparent`")

    later_version = f"01-{TRACE}-{SPAN}-01-more"
    assert await context_of(client, await submit(client, traceContext=later_version)) == later_version
