"""The cost of taking a task does not grow with the number of queues, however their selectors are written."""

import asyncio
import random

import pytest

from tests.fairness.plans import effort_of
from tests.fairness.watching import until_quiet, until_sockets
from tests.support.delegations import Desk, keyed
from tests.support.pools import succeeded_with
from tests.support.statements import on_each_statement
from tests.support.tasks import able, submit
from tests.support.waiting import PATIENCE
from tests.support.workers import labelled

FEW, MANY = 50, 400
BUILDER = {
    "id": "builder",
    "kind": "QUEUE",
    "capabilities": able("build", "test"),
    "labels": labelled(arch="arm", rack="own", zone="eu"),
}


def label(key, *values):
    return {"key": key, "values": values or None}


OTHERS_WORK = {
    "the shared capability sorts first": lambda n: {"capabilities": ["build", f"customer-{n}"]},
    "the shared capability sorts last": lambda n: {"capabilities": ["test", f"customer-{n}"]},
    "a shared label": lambda n: {"labels": [label("arch", "arm")], "capabilities": [f"customer-{n}"]},
    "two labels": lambda n: {"labels": [label("arch", "arm"), label("rack", str(n))]},
    "a label with any value": lambda n: {"labels": [label("arch"), label(f"customer-{n}")]},
    "a label with many values": lambda n: {"labels": [label("rack", f"{n}a", f"{n}b")]},
    "a shared value among many": lambda n: {
        "labels": [label("zone", "eu", str(n))],
        "capabilities": [f"customer-{n}"],
    },
    "several ids": lambda n: {"ids": [f"{n}a", f"{n}b"], "capabilities": ["build"]},
    "its own id": lambda n: {"ids": ["builder"], "capabilities": [f"customer-{n}"]},
    "owners": lambda n: {"owners": [f"team-{n}"]},
    "kinds and owners": lambda n: {"kinds": ["QUEUE"], "owners": [f"team-{n}", f"lead-{n}"]},
}


def shared_with_the_builder(n):
    return {"ids": ["builder", f"other-{n}"]}


@pytest.fixture
async def builder(embed_gateway, database):
    gateway = await embed_gateway(database)
    return await Desk.open(await gateway.tenant().client(), **BUILDER)


async def submit_all(client, tasks):
    document = """mutation ($inputs: [SubmitTaskInput!]!) {
        submitTasks(inputs: $inputs) { task { id } error { message } }
    }"""
    payloads = (await client.query(document, inputs=[keyed(each) for each in tasks]))["submitTasks"]
    return [succeeded_with(each, "task") for each in payloads]


async def fill_queues(client, selector_of, numbers):
    await submit_all(client, [{"selector": selector_of(n), "body": n} for n in numbers])


async def take(desk):
    """The body of the task that it took and completed, or None."""
    if run := await desk.begin():
        await desk.settle(run)
    return run and run["messages"][0]["body"]


async def effort_of_taking(desk, body):
    """What the database does for the reads of queues, anchors and lines."""
    sent = []
    with on_each_statement(sent.append):
        assert await take(desk) == body
    store = desk.client.gateway.app.service.fleet.store
    reads = [
        each
        for each in sent
        if each.tenant
        and each.sql.startswith("SELECT")
        and any(name in each.sql for name in ("task_queues", "queue_anchors", "tasks.line"))
    ]
    assert reads
    return sum([await effort_of(store, each.sql, each.arguments) for each in reads])


@pytest.mark.heavy
@pytest.mark.parametrize("shape", OTHERS_WORK)
async def test_the_queues_of_others_cost_a_worker_nothing(builder, shape):
    efforts = []
    for numbers in (range(FEW), range(FEW, MANY)):
        await fill_queues(builder.client, OTHERS_WORK[shape], numbers)
        await submit(builder.client, "own", {"capabilities": ["build"]})
        efforts.append(await effort_of_taking(builder, "own"))

    assert efforts[1] <= 1.5 * efforts[0] + 2  # PostgreSQL counts a dead index entry now and then.


async def test_a_worker_that_matches_every_queue_reads_only_the_best(builder):
    await fill_queues(builder.client, shared_with_the_builder, range(FEW))
    among_few = await effort_of_taking(builder, 0)
    await fill_queues(builder.client, shared_with_the_builder, range(FEW, MANY))

    assert await effort_of_taking(builder, 1) <= 1.5 * among_few


@pytest.mark.heavy
async def test_it_stays_so_while_the_worker_goes_round_queues_that_never_empty(builder):
    queues = 150
    await fill_queues(builder.client, lambda n: shared_with_the_builder(n % queues), range(2 * queues))
    first = await effort_of_taking(builder, 0)
    assert [await take(builder) for _ in range(1, 100)] == list(range(1, 100))

    assert min([await effort_of_taking(builder, n) for n in (100, 101)]) <= 1.5 * first


@pytest.mark.heavy
async def test_tasks_are_taken_by_priority_and_age_across_many_queues(builder):
    chance, client = random.Random(1), builder.client
    matched = [shared_with_the_builder(n) for n in range(45)]
    matched += [{"labels": [label("zone", "eu", str(n))]} for n in range(45)]
    # These are found from the builder's id too, and stand ahead of all that it matches.
    unmatched = [{"ids": ["builder", str(n)], "kinds": ["EXTERNAL_WORK_SYSTEM"]} for n in range(80)]
    await submit_all(client, [{"selector": each, "body": -1, "priority": 9} for each in unmatched])
    waiting = []

    async def add(numbers):
        tasks = [
            {"selector": chance.choice(matched), "body": n, "priority": chance.randrange(3)} for n in numbers
        ]
        await submit_all(client, tasks)
        waiting.extend((-each["priority"], each["body"]) for each in tasks)
        waiting.sort()

    await add(range(130))
    for round_ in range(3):
        for _ in range(35):
            assert await take(builder) == waiting.pop(0)[1]
        await add(range(200 + 10 * round_, 210 + 10 * round_))
    assert [await take(builder) for _ in waiting] == [body for _, body in waiting]
    assert await take(builder) is None


async def test_a_task_whose_priority_is_raised_leaves_the_last_of_many_queues_first(builder):
    tasks = await submit_all(
        builder.client, [{"selector": shared_with_the_builder(n), "body": n} for n in range(100)]
    )

    payload = await builder.client.mutate("updateTask", "task { id }", id=tasks[-1]["id"], priority=1)

    succeeded_with(payload, "task")
    assert [await take(builder), await take(builder)] == [99, 0]


@pytest.mark.parametrize(
    "selector",
    [
        {"ids": ["other", "builder"]},
        {"kinds": ["HUMAN", "QUEUE"]},
        {"owners": ["other", "owner"]},
        {"labels": [label("zone", "asia", "eu"), label("arch")], "capabilities": ["build", "test"]},
    ],
    ids=["ids", "kinds", "owners", "labels"],
)
async def test_a_task_wakes_its_worker_and_is_listed_for_it_by_any_clause(builder, selector):
    client = builder.client
    poll = asyncio.create_task(builder.begin(waitMs=60_000))
    await until_sockets(client.gateway, 1)
    await until_quiet(client.gateway)

    task = await submit(client, "own", selector)

    assert (await asyncio.wait_for(poll, PATIENCE))["messages"][0]["body"] == "own"
    found = await client.query('{ tasks(filter: {forWorker: "builder"}) { nodes { id } } }')
    assert found["tasks"]["nodes"] == [{"id": task["id"]}]


async def test_a_batch_of_new_queues_takes_no_statement_for_each(builder):
    sent = []
    with on_each_statement(sent.append):
        await fill_queues(builder.client, OTHERS_WORK["two labels"], range(200))

    assert len([each for each in sent if "queue" in each.sql]) < 50
