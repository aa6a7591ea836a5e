"""The lists that are not connections can still be read to their end, and lead to one another."""

from tests.support.claims import take_claim
from tests.support.delegations import Desk
from tests.support.tasks import read_task, submit
from tests.support.workers import read

pytest_plugins = ["tests.support.pools"]


def ids(items):
    return [item["id"] for item in items]


async def test_a_tasks_runs_go_on_after_any_one(client):
    desk, task = await Desk.open(client), await submit(client)
    runs = ids([await desk.settle(await desk.begin(), "ABORTED", requeue=True) for _ in range(4)])

    assert (
        ids((await read_task(client, task, f'runs(first: 2, after: "{runs[0]}") {{ id }}'))["runs"])
        == runs[1:3]
    )
    unknown = f'{{ task(id: "{task["id"]}") {{ runs(after: "nothing") {{ id }} }} }}'
    assert await client.error_code(unknown) == "INVALID_INPUT"


async def test_a_workers_claims_go_on_after_any_one_and_its_runs_are_those_that_are_open(client):
    desk = await Desk.open(client, id="builder")
    await desk.settle((await desk.running())[1])
    plain = await take_claim(client, workerId="builder")
    _, run = await desk.running()

    worker = await read(client, "builder", "claims { id run { id } } runs(first: 1) { id }")
    assert {claim["id"]: claim["run"] for claim in worker["claims"]} == {
        plain["id"]: None,
        run["claim"]["id"]: {"id": run["id"]},
    }
    assert ids(worker["runs"]) == [run["id"]]
    first, second = ids(worker["claims"])
    assert ids((await read(client, "builder", f'claims(after: "{first}") {{ id }}'))["claims"]) == [second]


async def test_queues_are_skipped_and_each_leads_to_its_tasks(client):
    tasks = [await submit(client, selector={"capabilities": [skill]}) for skill in "abcb"]

    [queue] = (await client.query("{ taskQueues(first: 1, skip: 1) { id } }"))["taskQueues"]

    document = "query ($id: ID) { tasks(filter: {queueId: $id}, orderBy: QUEUE) { nodes { id } } }"
    assert ids((await client.query(document, id=queue["id"]))["tasks"]["nodes"]) == ids(tasks[1::2])
    assert await client.error_code("{ taskQueues(skip: -1) { id } }") == "INVALID_INPUT"


async def test_a_delegations_history_is_read_from_either_end(client):
    desk = await Desk.open(client)
    delegation, _ = await desk.running()
    newest, *older = [change["cursor"] for change in reversed(await desk.history(delegation))]

    found = await desk.read(delegation, f'history(descending: true, after: "{newest}") {{ cursor }}')

    assert [change["cursor"] for change in found["history"]] == older


async def test_delegations_are_searched_by_their_id_or_their_workers(client):
    first, second = [await (await Desk.open(client, id=id)).start() for id in ("Büro-100%", "other")]

    async def found(text):
        document = "query ($text: String) { delegations(filter: {search: $text}) { nodes { id } } }"
        return ids((await client.query(document, text=text))["delegations"]["nodes"])

    assert await found(second["id"][-8:].lower()) == [second["id"]]
    assert await found("büRO") == await found("%") == [first["id"]]


async def test_a_pools_leases_are_narrowed_to_one_machine(make_pool):
    pool = await make_pool(max=2)
    _, lease = await pool.acquire(), await pool.acquire()

    found = await pool.read(f'leases(machineId: "{lease["machine"]["id"]}") {{ nodes {{ id }} }}')

    assert ids(found["leases"]["nodes"]) == [lease["id"]]
