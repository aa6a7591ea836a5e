"""Tasks are found by their ids, their ends, and the worker and version of their last run."""

import pytest

from tests.support.delegations import Desk
from tests.support.tasks import read_task, submit
from tests.support.workers import labelled

FIND = """query ($filter: TaskFilter) {
    tasks(filter: $filter, orderBy: OLDEST) { nodes { title } totalCount }
    taskStats(filter: $filter) { total }
}"""


async def titles(client, **wanted):
    answer = await client.query(FIND, filter=wanted)
    found = "".join(node["title"][0] for node in answer["tasks"]["nodes"])
    assert answer["tasks"]["totalCount"] == answer["taskStats"]["total"] == len(found)
    return found


async def pinned_desk(client, version):
    selection = "definition { definitionId version hash }"
    published = await client.mutate(
        "publishDefinition", selection, definitionId="1", version=version, content=version
    )
    return await Desk.open(client, kind="AI_AGENT", definition=published["definition"])


@pytest.fixture(scope="module")
async def history(gateway):
    """`a` is done, `b` failed on the old worker and then the new, `c` runs, `d` is cancelled, `e` waits."""
    client = await gateway.tenant().client()
    old, new = await pinned_desk(client, "1"), await pinned_desk(client, '1.0 "β"')
    tasks = {"a": await submit(client, title="a")}
    await old.settle(await old.begin())
    tasks["b"] = await submit(client, title="b", retry={"maxAttempts": 2, "backoffMs": 0})
    await old.settle(await old.begin(), "FAILED")
    await new.settle(await new.begin(), "FAILED")
    tasks["c"] = await submit(client, title="c")
    await old.begin()
    tasks["d"] = await submit(client, title="d")
    await client.mutate("cancelTask", id=tasks["d"]["id"])
    tasks["e"] = await submit(client, title="e")
    return client, tasks, old, new


async def test_by_ids(history, tenant):
    client, tasks, *_ = history
    ids = [tasks[name]["id"] for name in "eaa"]

    assert await titles(client, ids=[*ids, "absent"]) == "ae"
    assert await titles(client, ids=ids, states=["QUEUED"]) == "e"
    assert await titles(client, ids=[]) == ""
    assert await titles(await tenant.client(), ids=ids) == ""


async def test_by_how_and_when_they_ended(history):
    client, tasks, *_ = history
    a, b, d = [(await read_task(client, tasks[name], "endedAt"))["endedAt"] for name in "abd"]

    assert await titles(client, endReasons=["RUN_FAILED", "CANCELLED"]) == "bd"
    assert await titles(client, endReasons=["DONE"]) == "a"
    assert await titles(client, endReasons=["DONE"], states=["FAILED"]) == ""
    assert await titles(client, endReasons=[]) == ""
    assert await titles(client, endedAfter=a) == "bd"
    assert await titles(client, endedBefore=d) == "ab"
    assert await titles(client, endedAfter=a, endedBefore=d) == "b"
    assert await titles(client, endedAfter=d, endedBefore=b) == ""


async def test_by_the_worker_and_the_version_of_the_last_run(history):
    client, _, old, new = history

    assert await titles(client, workerId=old.worker_id) == "ac"
    assert await titles(client, workerId=new.worker_id) == "b"
    assert await titles(client, workerId="absent") == ""
    assert await titles(client, definitionVersion="1") == "ac"
    assert await titles(client, definitionVersion='1.0 "β"') == "b"
    assert await titles(client, definitionVersion="1.0") == ""


async def test_a_task_is_found_by_the_labels_that_it_has_now(client):
    task = await submit(client, title="a", labels=labelled(team="x", kept=""))

    for team in ("y", "x", "語" * 169):
        assert not (await client.mutate("updateTask", id=task["id"], labels=labelled(team=team, kept="")))[
            "error"
        ]
        for value in ("x", "y", "語" * 169):
            assert await titles(client, labels=[{"key": "team", "values": [value]}]) == "a" * (value == team)
    assert await titles(client, labels=[{"key": "kept", "values": ["", ""]}]) == "a"
    assert await titles(client, labels=[{"key": "kept", "values": []}]) == ""


async def test_a_search_for_an_id_finds_the_task_and_the_titles_that_name_it(client):
    task_id = (await submit(client, title="a"))["id"]
    await submit(client, title=f"b, after {task_id.upper()}")
    await submit(client, title="c: tsk_é")

    assert await titles(client, search=task_id) == await titles(client, search=task_id[-12:]) == "ab"
    assert await titles(client, search=task_id.upper()[:-3]) == "ab"
    assert await titles(client, search="TSK_") == "abc"
    assert await titles(client, search="tsk_É") == "c"


async def test_a_workers_delegations_do_not_hide_its_tasks(client):
    desk = await Desk.open(client)
    for _ in range(3):
        await desk.settle((await desk.running())[1])
    task = await submit(client)
    await desk.begin()

    document = "query ($id: ID) { tasks(filter: {workerId: $id}, first: 1) { nodes { id } } }"
    assert (await client.query(document, id=desk.worker_id))["tasks"]["nodes"] == [{"id": task["id"]}]


@pytest.mark.parametrize(
    ("wanted", "code"),
    [
        ({"ids": ["x"] * 1_001}, "LIMIT_EXCEEDED"),
        ({"ids": ["x" * 257]}, "LIMIT_EXCEEDED"),
        ({"ids": ["\0"]}, "INVALID_INPUT"),
        ({"endReasons": ["DONE"] * 1_001}, "LIMIT_EXCEEDED"),
        ({"workerId": ""}, "INVALID_INPUT"),
        ({"definitionVersion": "x" * 257}, "LIMIT_EXCEEDED"),
    ],
)
async def test_a_filter_past_its_limits_is_refused(client, wanted, code):
    for field in ("tasks(filter: $filter) { totalCount }", "taskStats(filter: $filter) { total }"):
        assert await client.error_code(f"query ($filter: TaskFilter) {{ {field} }}", filter=wanted) == code
