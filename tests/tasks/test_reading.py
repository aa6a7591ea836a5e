"""Lists, counts and streams of tasks."""

import pytest

from tests.support.delegations import Desk
from tests.support.tasks import able, submit
from tests.support.workers import labelled, register

PAGE = """query ($filter: TaskFilter, $order: TaskOrder! = OLDEST, $after: String, $first: Int! = 50) {
    tasks(filter: $filter, orderBy: $order, after: $after, first: $first) {
        nodes { title } totalCount pageInfo { hasNextPage endCursor }
    }
}"""


async def titles(client, **variables):
    found, info = "", {"hasNextPage": True, "endCursor": None}
    while info["hasNextPage"]:
        page = (await client.query(PAGE, **variables, after=info["endCursor"], first=2))["tasks"]
        found, info = found + "".join(node["title"][0] for node in page["nodes"]), page["pageInfo"]
    assert page["totalCount"] == len(found)
    return found


@pytest.fixture(scope="module")
async def backlog(gateway):
    """A client with five tasks, of which `a` is done, and its worker."""
    client = await gateway.tenant().client()
    desk = await Desk.open(client, capabilities=able("x"))
    await submit(client, title="a Refund", selector={"capabilities": ["x"]}, labels=labelled(team="billing"))
    await desk.settle(await desk.begin())
    await submit(client, title="b", labels=labelled(team='bill"'))
    await submit(client, title="c", priority=2, labels=labelled(note='{"key":"team","value":"billing"}'))
    await submit(client, title="d", selector={"capabilities": ["y"]})
    await submit(client, title="e", priority=2)
    return client, desk


@pytest.mark.parametrize(
    ("order", "expected"), [("NEWEST", "edcba"), ("OLDEST", "abcde"), ("QUEUE", "ceabd")]
)
async def test_each_order_pages_with_no_gap_or_repeat(backlog, order, expected):
    assert await titles(backlog[0], order=order) == expected


async def test_filters(backlog):
    client, desk = backlog
    for wanted, expected in [
        ({"states": ["COMPLETED"]}, "a"),
        ({"states": []}, ""),
        ({"labels": [{"key": "team"}]}, "ab"),
        ({"labels": [{"key": "team", "values": ["billing"]}]}, "a"),
        ({"labels": [{"key": "team", "values": ["bill", 'bill"']}]}, "b"),
        ({"search": "REFUND"}, "a"),
        ({"forWorker": desk.worker_id}, "abce"),
        ({"forWorker": "absent"}, ""),
        ({"submittedAfter": "2999-01-01T00:00:00Z"}, ""),
    ]:
        assert await titles(client, filter=wanted) == expected, wanted


async def test_queues_and_statistics(backlog):
    found = await backlog[0].query("""{
        taskQueues { selector { capabilities } queued workers { total } }
        taskStats { total states { state count } waitSeconds { p50 max } runSeconds { p95 } }
        queued: taskStats(filter: {states: [QUEUED]}) { waitSeconds { max } }
    }""")

    assert found["taskQueues"] == [
        {"selector": {"capabilities": None}, "queued": 3, "workers": {"total": 1}},
        {"selector": {"capabilities": ["y"]}, "queued": 1, "workers": {"total": 0}},
    ]
    stats = found["taskStats"]
    assert (stats["total"], stats["states"]) == (
        5,
        [{"state": "QUEUED", "count": 4}, {"state": "COMPLETED", "count": 1}],
    )
    assert stats["waitSeconds"]["p50"] == stats["waitSeconds"]["max"] > 0 < stats["runSeconds"]["p95"]
    assert found["queued"] == {"waitSeconds": None}


async def test_task_changes_come_unless_a_filter_leaves_them_out(client):
    selection = "{ changes { ... on TaskChanged { taskId taskAction } } }"
    async with (
        client.subscribe(f"subscription {{ taskChanges {selection} }}") as of_tasks,
        client.subscribe(f"subscription {{ changes {selection} }}") as of_everything,
    ):
        task = await submit(client)
        for stream in (of_tasks, of_everything):
            assert await stream.take(1) == [{"taskId": task["id"], "taskAction": "SUBMITTED"}]

    document = "query ($filter: ChangeFilter) { changes(filter: $filter) { changes { __typename } } }"
    for wanted, count in (
        (None, 1),
        ({"topics": ["WORKER"]}, 0),
        ({"topics": ["TASK"]}, 1),
        ({"entityIds": [task["id"]]}, 1),
    ):
        assert (await client.query(document, filter=wanted))["changes"]["changes"] == [
            {"__typename": "TaskChanged"}
        ] * count


async def test_node_finds_a_task_and_a_worker_that_bears_its_prefix(client):
    ids = {"Task": (await submit(client))["id"], "Worker": (await register(client, "tsk_1"))["id"]}

    for name, id in ids.items():
        assert await client.query("query ($id: ID!) { node(id: $id) { __typename } }", id=id) == {
            "node": {"__typename": name}
        }


async def test_a_delegation_says_why_it_waits_and_lists_newest_first(client):
    desk = await Desk.open(client, maxConcurrent=1)
    running, _ = await desk.running()
    waiting = await desk.start()

    found = await client.query(
        "{ delegations(descending: true) { nodes { id waitingOn { refusals { reason } } } } }"
    )

    assert found["delegations"]["nodes"] == [
        {"id": waiting["id"], "waitingOn": {"refusals": [{"reason": "AT_CAPACITY"}]}},
        {"id": running["id"], "waitingOn": None},
    ]
