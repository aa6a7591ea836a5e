"""What an operation reads and produces is bounded, and takes its turn beside other tenants' work."""

import asyncio
import json

import pytest

from muster.gateway.execution.operations import BATCH_BYTES, Operation
from muster.gateway.fairness.scheduler import STEPS_PER_SLICE, TimeSlice
from muster.model.worker_requests import WorkerFilter
from muster.store.database.statements import Shape
from muster.store.queries import worker_pages, workers
from tests.fairness.watching import abandon, statements_of
from tests.streams.feeds import REGISTER_WORKERS, worker_input
from tests.support.delegations import Desk
from tests.support.tasks import submit
from tests.support.waiting import eventually
from tests.support.workers import register
from tests.transport.test_limits import assert_exceeds

LONG = "x" * 262_000
VIEWER = "{ viewer { tenant } }"
UPDATES = """subscription ($after: Cursor) { changes(after: $after) {
    cursor changes { ... on DelegationChanged { %s: update } }
} }"""


@pytest.fixture
def serve(embed_gateway, database):
    async def serve(**limits):
        return (await embed_gateway(database, settings={"gateway": {"limits": limits}})).tenant()

    return serve


def aliases(count, selection):
    return " ".join(f"copy{number}: {selection}" for number in range(count))


def reads_of_long_text(statements):
    return [each for each in statements if each.startswith("SELECT work.id, work.body")]


async def test_a_long_body_is_read_only_when_it_is_shown_and_a_thousand_aliases_are_refused(serve):
    tenant = await serve()
    desk = await Desk.open(await tenant.client())
    delegation = await desk.start(LONG)
    messages = "query ($id: ID!) { delegation(id: $id) { messages { %s } } }"

    assert_exceeds(
        await desk.client.request(messages % aliases(1_000, "body"), id=delegation["id"]), "answer_bytes"
    )
    with statements_of(tenant) as statements:
        await desk.client.query(messages % "id state", id=delegation["id"])
        assert reads_of_long_text(statements) == []

        answer = await desk.client.query(messages % aliases(3, "body"), id=delegation["id"])
        assert list(answer["delegation"]["messages"][0].values()) == [LONG] * 3
        assert reads_of_long_text(statements)


@pytest.mark.parametrize(
    "selection",
    [aliases(3, "displayName"), f"{'n' * 3_000}: id", "history(first: 0) { at }"],
    ids=["aliases", "a long alias", "errors"],
)
async def test_whatever_makes_an_answer_large_is_counted(serve, selection):
    client = await (await serve(answer_bytes=200_000)).client()
    await register(client, "desk", displayName="n" * 1_000)
    hundredfold = "{" + aliases(100, 'worker(id: "desk") { ...f }') + "} fragment f on Worker { %s }"

    assert_exceeds(await client.request(hundredfold % selection), "answer_bytes")
    assert len(await client.query(hundredfold % "displayName")) == 100


async def test_a_long_definition_is_read_only_when_it_is_shown(serve):
    client = await (await serve(answer_bytes=1_000_000, definition_versions=2)).client()

    async def publish(version):
        return (await client.mutate("publishDefinition", definitionId="d", version=version, content=LONG))[
            "error"
        ]

    assert [await publish(version) for version in "121"] == [None] * 3
    assert "limits.definition_versions" in (await publish("3"))["message"]
    versions = '{ definitions(definitionId: "d") { %s } }'
    assert await client.query(versions % "content") == {"definitions": [{"content": LONG}] * 2}
    assert_exceeds(await client.request(versions % aliases(2, "content")), "answer_bytes")


async def with_long_updates(tenant, count):
    desk = await Desk.open(await tenant.client())
    _, run = await desk.running()
    start = (await desk.client.query("{ cursor }"))["cursor"]
    for number in range(count):
        await desk.client.mutate("continueRun", key=str(number), id=run["id"], update=[number, LONG])
    return desk.client, start


async def test_a_batch_is_bounded_in_bytes_and_loses_nothing(serve):
    client, start = await with_long_updates(await serve(), 12)

    updates = []
    async with client.subscribe(UPDATES % "update", after=start) as stream:
        while len(updates) < 12:
            batch = await stream.next_batch()
            assert len(json.dumps(batch)) <= BATCH_BYTES
            updates += [change["update"][0] for change in batch["changes"]]

    assert updates == list(range(12))


async def test_a_socket_that_does_not_read_holds_one_batch_while_another_reads_them_all(serve):
    tenant = await serve()
    client, start = await with_long_updates(tenant, 12)

    async with client.socket(max_queue=1) as socket:
        socket.connection.transport.pause_reading()
        for number in range(20):
            payload = {"query": UPDATES % f"copy{number}", "variables": {"after": start}}
            await socket.send({"type": "subscribe", "id": str(number), "payload": payload})
        [sink] = [each for each in tenant.gateway.server.server_state.connections if hasattr(each, "put")]

        await eventually(lambda: sink.is_congested)

        async with client.subscribe(UPDATES % "reading", after=start) as stream:
            read = 0
            while read < 12:
                read += len((await stream.next_batch())["changes"])

        assert sink.transport.get_write_buffer_size() < 2 * BATCH_BYTES
        socket.connection.transport.abort()


async def test_long_changes_are_read_a_few_at_a_time(serve, monkeypatch):
    monkeypatch.setattr("muster.store.log.MOST_BYTES_AT_ONCE", 20_000)
    client = await (await serve()).client()
    capabilities = [{"ref": f"skill-{number}", "hash": "h" * 100} for number in range(60)]
    for number in range(6):
        await register(client, f"desk-{number}", capabilities=capabilities)
    page = "query ($after: Cursor) { changes(after: $after) { cursor changes { cursor } } }"

    sizes, after = [], None
    while (batch := (await client.query(page, after=after))["changes"])["changes"]:
        sizes.append(len(batch["changes"]))
        after = batch["cursor"]
    histories = await client.query(
        "{ workers { nodes { history { ... on WorkerChanged { fields { after } } } } } }"
    )

    assert sizes == [4, 4, 4]
    for worker in histories["workers"]["nodes"]:
        assert len(worker["history"][-1]["fields"][-1]["after"]) == 60


async def test_tokens_are_limited_above_a_thousand_inline_registrations(serve):
    client = await (await serve()).client()
    inputs = " ".join(
        f'{{id: "w{n}", kind: HUMAN, subject: {{kind: HUMAN_PRINCIPAL, ref: "w{n}"}}, displayName: "W", '
        'maxConcurrent: 2, capabilities: [{ref: "a", hash: "1"}, {ref: "b", hash: "1"}]}'
        for n in range(1_000)
    )
    commits = []
    client.gateway.app.service.fleet.store.writer.observers.append(
        lambda commit: commits.append(len(commit.changes))
    )

    made = await client.query(f"mutation {{ registerWorkers(inputs: [{inputs}]) {{ created }} }}")

    assert made["registerWorkers"] == [{"created": True}] * 1_000
    assert max(commits) <= 400, "bulk work goes in short commits"


async def test_a_long_literal_and_a_variable_that_is_used_over_and_over_are_refused(serve):
    client = await (await serve(tokens=1_000)).client()
    literal = "{ workers(filter: {kinds: [%s]}) { totalCount } }"
    reused = "query ($f: WorkerFilter) { %s }"
    stats, wanted = "workerStats(filter: $f) { total }", {"kinds": ["HUMAN"] * 400}

    await client.query(literal % ("HUMAN " * 900))
    assert_exceeds(await client.request(literal % ("HUMAN " * 1_000)), "tokens")
    assert_exceeds(await client.request("#\n" * 1_000 + VIEWER), "tokens")
    await client.query(reused % aliases(2, stats), f=wanted)
    assert_exceeds(await client.request(reused % aliases(3, stats), f=wanted), "tokens")


async def test_scans_are_counted_and_equal_ones_are_run_once(serve):
    tenant = await serve()
    client = await tenant.client()

    for scan in (
        "workerStats { total }",
        "workers { totalCount }",
        'workers(filter: {search: "a"}) { asOf }',
    ):
        assert_exceeds(await client.request(f"{{ {aliases(101, scan)} }}"), "scans")
    with statements_of(tenant) as statements:
        await client.query(f"{{ {aliases(100, 'workerStats { total }')} }}")

    assert sum("GROUP BY" in statement for statement in statements) == 1


async def test_a_lists_many_counts_let_another_scan_in_between(serve, monkeypatch):
    tenant = await serve()
    client = await tenant.client()
    for skill in "abcde":
        await submit(client, selector={"capabilities": [skill]})
    counted, go_on, statistics = [], asyncio.Event(), workers.statistics

    async def held_up(reader, wanted):
        counted.append(wanted.capabilities)
        await go_on.wait()
        return await statistics(reader, wanted)

    monkeypatch.setattr(workers, "statistics", held_up)
    many = asyncio.create_task(client.query("{ taskQueues { workers { total } } }"))
    await eventually(lambda: counted)
    one = tenant.gateway.app.service.fleet.store.scan(tenant.name, held_up, WorkerFilter())
    go_on.set()
    await asyncio.gather(many, one)

    assert counted == [("a",), None, ("b",), ("c",), ("d",), ("e",)]


async def test_the_pages_of_a_large_answer_are_read_one_at_a_time(serve, monkeypatch):
    client = await (await serve()).client()
    reading, at_once, page = [], [], worker_pages.page

    async def counting(*arguments):
        reading.append(arguments)
        at_once.append(len(reading))
        try:
            return await page(*arguments)
        finally:
            reading.pop()

    monkeypatch.setattr(worker_pages, "page", counting)
    await client.query(f"{{ {aliases(20, 'workers(first: 500) { nodes { id } }')} }}")

    assert at_once == [1] * 20


async def test_a_tenants_slow_reads_leave_connections_to_the_others(serve):
    tenant = await serve()
    store, bystander = tenant.gateway.app.service.fleet.store, await tenant.gateway.tenant().client()
    release, begun = asyncio.Event(), []

    async def slow(reader, *_):
        await reader.rows(workers.WORKERS.count)
        begun.append(reader)
        await release.wait()

    snapshots = [asyncio.create_task(store.snapshot(tenant.name, slow)) for _ in range(20)]
    scans = [store.scan(tenant.name, slow, number) for number in range(20)]
    await eventually(lambda: len(begun) >= 2)

    assert await bystander.query("{ delegations { totalCount } workerStats { total } }")
    assert len(begun) <= 3
    release.set()
    await asyncio.gather(*snapshots, *scans)


async def test_a_costly_operation_takes_turns_and_gets_the_whole_answer(serve, monkeypatch):
    client = await (await serve()).client()
    await client.query(REGISTER_WORKERS, inputs=[worker_input(f"desk-{number}") for number in range(100)])
    overruns, spend = [], TimeSlice.spend

    def noting(time_slice, steps):
        spend(time_slice, steps)
        if time_slice.is_over and steps:
            overruns.append(time_slice.steps)

    monkeypatch.setattr(TimeSlice, "spend", noting)
    page = await client.query(
        f"{{ workers(first: 100) {{ nodes {{ {aliases(200, 'id')} claims {{ id }} }} }} }}"
    )

    assert [len(set(map(str, node.values()))) for node in page["workers"]["nodes"]] == [2] * 100
    assert len(overruns) >= 10
    assert max(overruns) < 1.1 * STEPS_PER_SLICE


async def test_large_answers_wait_their_turn_and_one_that_nobody_awaits_is_dropped(serve):
    tenant = await serve()
    client, bystander = await tenant.client(), await tenant.gateway.tenant().client()
    service = tenant.gateway.app.service
    time_slice = service.engine.scheduler.slice_of(tenant.name)
    large = "{ workers(first: 500) { nodes { history { at } } } }"

    async with time_slice.large_answer:
        abandoned = asyncio.create_task(client.query(large))
        await eventually(lambda: service.admission.pending.total > 1_000_000)
        assert await bystander.query(large)
        assert await client.query(VIEWER)
        assert not abandoned.done()
        await abandon([abandoned])
        await eventually(lambda: service.admission.pending.total == 0)

    assert await client.query(large)


@pytest.mark.parametrize(("pending_bytes", "built"), [(200_000_000, 3), (30_000_000, 1)])
async def test_an_unread_answer_keeps_the_next_waiting_only_once_memory_is_short(serve, pending_bytes, built):
    tenant = await serve(pending_bytes=pending_bytes)
    client, service = await tenant.client(), tenant.gateway.app.service
    await client.mutate("publishDefinition", definitionId="d", version="1", content=LONG)
    large = {"query": f'{{ definitions(definitionId: "d") {{ {aliases(40, "content")} }} }}'}

    async with client.socket(max_queue=1) as socket:
        socket.connection.transport.pause_reading()
        for number in range(3):
            await socket.send({"type": "subscribe", "id": str(number), "payload": large})

        await eventually(lambda: service.admission.pending.total // (40 * len(LONG)) == built)
        assert service.engine.scheduler.slice_of(tenant.name).large_answer.locked() == (built < 3)
        socket.connection.transport.abort()


async def test_a_document_that_could_never_fit_is_not_asked_for_again(serve):
    client = await (await serve(document_bytes=100_000)).client()

    assert_exceeds(await client.request(VIEWER.ljust(200_000)), "document_bytes")


async def test_a_tenant_at_the_budget_is_refused_by_name_and_another_is_served(serve, monkeypatch):
    tenant = await serve(pending_bytes=1_000_000, document_bytes=1_000_000)
    greedy, bystander = await tenant.client(), await tenant.gateway.tenant().client()
    release, begun, execute = asyncio.Event(), asyncio.Event(), Operation.execute

    async def slow_if_large(operation, *arguments):
        if operation.document.footprint > 900_000:
            begun.set()
            await release.wait()
        await execute(operation, *arguments)

    monkeypatch.setattr(Operation, "execute", slow_if_large)
    large = asyncio.create_task(greedy.query(VIEWER.ljust(990_000)))
    await begun.wait()

    for request, limit in (
        (greedy.post(VIEWER, padding="x" * 50_000), "pending_bytes"),
        (greedy.post(f"{{ {aliases(10, 'viewer { tenant }')} }}"), "document_bytes"),
    ):
        refused = await request
        assert (refused.status_code, f"limits.{limit}" in refused.text) == (503, True)
    assert await bystander.query(f"{{ {aliases(10, 'viewer { tenant }')} }}", padding="x" * 50_000)
    release.set()
    await large


async def test_the_event_loop_goes_round_while_wide_rows_are_decoded(serve, monkeypatch):
    tenant = await serve()
    client, loop = await tenant.client(), asyncio.get_running_loop()
    await client.query(REGISTER_WORKERS, inputs=[worker_input(f"desk-{number}") for number in range(100)])
    monkeypatch.setattr("muster.store.database.connection.DECODING_SECONDS", 0)
    fetched, decode = [0], Shape.decode

    def noting(shape, raw):
        rows = decode(shape, raw)
        fetched[-1] += len(rows)
        loop.call_soon(fetched.append, 0)
        return rows

    monkeypatch.setattr(Shape, "decode", noting)
    page = await tenant.gateway.app.service.fleet.store.reader(tenant.name).page(workers.WORKERS, (), "", 100)

    assert len(page) == 100 <= sum(fetched)
    assert max(fetched) < 50
