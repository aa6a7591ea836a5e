"""What a task and a run show of each other, of their family and of their settings."""

from tests.fairness.watching import statements_of
from tests.support.delegations import Desk, code_of
from tests.support.tasks import read_task, submit


async def test_a_task_shows_how_it_is_timed_and_retried(client):
    retry = {"maxAttempts": 3, "backoffMs": 5, "maxBackoffMs": 50}
    escalations = [
        {"afterSeconds": 600, "selector": None, "priority": 2},
        {"afterSeconds": 900, "selector": {"kinds": ["HUMAN"]}, "priority": None},
    ]
    task = await submit(client, timeoutSeconds=30, retry=retry, escalations=escalations)

    selection = """timeoutSeconds retry { maxAttempts backoffMs maxBackoffMs }
        escalations { afterSeconds selector { kinds } priority }"""
    shown = await read_task(client, task, selection)

    assert shown == {"timeoutSeconds": 30, "retry": retry, "escalations": escalations}


async def test_a_task_sums_the_usage_of_runs_that_each_name_their_own_worker(client):
    one, other = await Desk.open(client), await Desk.open(client)
    task = await submit(client)
    assert await read_task(client, task, "usage { tokens }") == {"usage": {"tokens": "0"}}
    await one.settle(await one.begin(), "ABORTED", requeue=True, usage={"tokens": 5})
    await other.settle(await other.begin(), usage={"tokens": 7})

    shown = await read_task(client, task, "usage { tokens } runs { worker { id } task { id } }")

    assert shown["usage"] == {"tokens": "12"}
    assert shown["runs"] == [
        {"worker": {"id": desk.worker_id}, "task": {"id": task["id"]}} for desk in (one, other)
    ]


async def test_children_are_paged_and_lead_back_to_their_parent(client):
    desk = await Desk.open(client)
    parent, run = await submit(client), await desk.begin()
    ids = [(await submit(client, parentRunId=run["id"]))["id"] for _ in range(3)]
    await submit(client)
    page = "totalCount pageInfo { endCursor } nodes { id parentTask { id } children { totalCount } }"

    first = (await read_task(client, parent, f"children(first: 2) {{ {page} }}"))["children"]
    after = first["pageInfo"]["endCursor"]
    rest = (await read_task(client, parent, f'children(first: 2, after: "{after}") {{ {page} }}'))["children"]

    assert first["totalCount"] == 3
    assert first["nodes"] + rest["nodes"] == [
        {"id": each, "parentTask": {"id": parent["id"]}, "children": {"totalCount": 0}} for each in ids
    ]


async def test_a_filter_finds_children_by_the_id_of_their_parent_task(client):
    desk = await Desk.open(client)
    parent, run = await submit(client), await desk.begin()
    child, childless = await submit(client, parentRunId=run["id"]), await submit(client)
    document = "query ($id: ID!) { tasks(filter: {parentId: $id}) { totalCount nodes { id } } }"

    found = [(await client.query(document, id=each["id"]))["tasks"] for each in (parent, childless)]

    assert found == [{"totalCount": 1, "nodes": [{"id": child["id"]}]}, {"totalCount": 0, "nodes": []}]


async def test_a_delegation_is_no_task_to_its_run_or_its_child(client):
    desk = await Desk.open(client)
    delegation, run = await desk.running()
    child = await submit(client, parentRunId=run["id"])

    assert await read_task(client, child, "parentTask { id }") == {"parentTask": None}
    assert await desk.read(delegation, "run { task { id } }") == {"run": {"task": None}}


async def test_a_moderator_may_follow_up_anyones_delegation(tenant, client):
    desk = await Desk.open(client)
    delegation, run = await desk.running()
    stranger = desk.seen_by(await tenant.client("stranger", ["DISPATCH"]))
    assert code_of(await stranger.try_follow_up(delegation)) == "PERMISSION_DENIED"

    await desk.seen_by(await tenant.client("moderator", ["MODERATE"])).follow_up(delegation, "stop at ten")

    assert [message["body"] for message in (await desk.carry_on(run))["messages"]] == ["first", "stop at ten"]


async def test_the_tasks_of_a_page_share_one_statement_for_their_children(embed_gateway, database):
    tenant = (await embed_gateway(database)).tenant()
    client = await tenant.client()
    desk, expected = await Desk.open(client), {}
    for _ in range(5):
        parent, run = await submit(client), await desk.begin()
        children = [await submit(client, selector={"ids": []}, parentRunId=run["id"]) for _ in range(3)]
        expected[parent["id"]] = [{"id": child["id"]} for child in children[:2]]
    page = "{ tasks(filter: {states: [RUNNING]}) { nodes { id children(first: 2) { nodes { id } } } } }"

    with statements_of(tenant) as statements:
        nodes = (await client.query(page))["tasks"]["nodes"]

    assert {node["id"]: node["children"]["nodes"] for node in nodes} == expected
    assert sum("work.parent_id = " in statement for statement in statements) == 1
