"""A page reads only the columns that its document needs, and shows what whole records would."""

import ast
import inspect
import random
import textwrap
from dataclasses import replace
from datetime import timedelta
from unittest.mock import patch

import orjson
import pytest
from graphql import get_named_type, is_leaf_type, is_required_argument

from muster.gateway.execution.engine import served_schema
from muster.model.callers import Scope
from muster.model.selections import WHOLE, attributes_behind, sources_of
from muster.model.work.delegations import Delegation
from muster.model.work.records import Work
from muster.model.workers import Worker
from muster.resolvers.context import Context
from muster.resolvers.root import build_schema
from muster.store.queries.work import WORK_COLUMNS
from muster.store.queries.workers import WORKER_COLUMNS, WORKERS
from tests.execution.sites import new_owner, open_site

STOCK = build_schema()
TYPES = served_schema(worker_registry=True).type_map
LISTS = {"Worker": "workers", "Task": "tasks", "Delegation": "delegations"}


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
async def site(request, databases):
    async with databases.migrated(request.param) as database, open_site(database) as site:
        site.owner = new_owner()
        await add_workers(site, site.owner)
        await add_work(site, site.owner)
        site.store.clock.time += timedelta(seconds=2)
        yield site


async def add_workers(site, owner):
    labels, capabilities = [{"key": "zone", "value": "eu"}], [{"ref": "gpu", "hash": "1"}]
    await site.register(owner, "busy", displayName="Busy", labels=labels, capabilities=capabilities)
    await site.register(owner, "lapsed", readinessTtlSeconds=1, archiveAfterSeconds=60)
    await site.mutate(owner, "putRecipient", ref="clerk", available=False)
    await site.register(owner, "clerk", kind="HUMAN", subject={"kind": "RECIPIENT", "ref": "clerk"})
    await site.mutate(owner, "putRecipient", ref="clerk", available=True, current=1)
    await site.report(owner, "busy", 1)
    await site.report(owner, "lapsed", 1)


async def add_work(site, owner):
    async def submit(key, caller=owner, **fields):
        fields = {"key": key, "selector": {}, "body": key} | fields
        return (await site.mutate(caller, "submitTask", "task { id }", **fields))["task"]["id"]

    async def begin(task):
        begun = await site.mutate(owner, "beginRun", "run { id }", key=task, workerId="busy", taskId=task)
        return begun["run"]["id"]

    running = await submit("running", title="Running", labels=[{"key": "team", "value": "a"}])
    run = await begin(running)
    await site.mutate(owner, "continueRun", key="progress", id=run, update=[1], usage={"tokens": 5})
    await site.mutate(owner, "sendTaskMessage", key="more", id=running, body="more")
    child = await begin(await submit("child", parentRunId=run, body="long" * 1_000))
    await site.mutate(owner, "settleRun", id=child, outcome="COMPLETED", result={"found": 1})
    await site.mutate(owner, "settleRun", id=await begin(await submit("failed")), outcome="FAILED", result=0)
    await submit("question", choices=["yes", "no"], fairnessKey="customer")
    await site.mutate(owner, "startDelegation", key="talk", workerId="busy", body="hello")


def each_alone(type_name):
    """A selection for each field of a type."""
    for name, field in TYPES[type_name].fields.items():
        needs_time = any(map(is_required_argument, field.args.values()))
        call = f'{name}(time: "2100-01-01T00:00:00Z")' if needs_time else name
        shown = get_named_type(field.type)
        if is_leaf_type(shown):
            yield call
        elif shown.name in LISTS:
            yield f"{call} {{ id }}"
        else:
            leaves = [key for key, each in shown.fields.items() if is_leaf_type(get_named_type(each.type))]
            yield f"{call} {{ {' '.join(leaves)} }}"


async def compare(site, caller, document):
    """Strawberry's own executor is told of no selection, so it reads whole records."""
    context = Context(site.fleet, caller)
    context.head = await site.store.head(caller.tenant)
    whole = await STOCK.execute(document, context_value=context)
    assert not whole.errors, document
    answer = await site.query(caller, document)
    assert answer == orjson.loads(orjson.dumps(whole.data)), document
    return answer


@pytest.mark.parametrize("type_name", LISTS)
async def test_each_field_alone_shows_what_the_whole_record_does(site, type_name):
    runner = replace(site.owner, scopes=(Scope.READ, Scope.WRITE))
    stranger = replace(site.owner, principal="stranger", scopes=(Scope.READ,))

    for caller in (site.owner, runner, stranger):
        for selection in each_alone(type_name):
            answer = await compare(
                site, caller, f"{{ page: {LISTS[type_name]} {{ nodes {{ {selection} }} }} }}"
            )
            assert len(answer["page"]["nodes"]) >= 3


async def test_a_lookup_of_each_field_alone_shows_what_the_whole_record_does(site):
    for selection in each_alone("Worker"):
        lookups = " ".join(
            f'{name}: worker(id: "{name}") {{ {selection} }}' for name in ("busy", "lapsed", "clerk")
        )
        assert all((await compare(site, site.owner, f"{{ {lookups} }}")).values())


async def test_a_task_and_its_delegation_are_shown_from_one_row(site):
    for selection in each_alone("Delegation"):
        await compare(site, site.owner, f"{{ tasks {{ nodes {{ delegation {{ {selection} }} }} }} }}")
    for selection in each_alone("Task"):
        await compare(site, site.owner, f"{{ delegations {{ nodes {{ task {{ {selection} }} }} }} }}")


async def test_a_workers_token_sees_a_question_from_the_columns_of_its_body(site):
    caller = replace(site.owner, scopes=(), worker_id="lapsed")

    answer = await compare(site, caller, "{ tasks { nodes { body } } }")

    assert [task["body"] for task in answer["tasks"]["nodes"] if task["body"]] == ["question"]


@pytest.mark.parametrize(("name", "orders"), [("workers", "WorkerOrder"), ("tasks", "TaskOrder")])
async def test_a_cursor_needs_no_field_to_be_selected(site, name, orders):
    for order in TYPES[orders].values:
        await compare(site, site.owner, f"{{ {name}(orderBy: {order}) {{ edges {{ cursor }} }} }}")


@pytest.mark.parametrize(("selection", "snapshots"), [("state", 0), ("watermark", 1), ("run { id }", 1)])
async def test_a_delegation_takes_a_snapshot_only_for_what_is_beyond_its_row(site, selection, snapshots):
    database = site.store.database
    with patch.object(database, "snapshot", wraps=database.snapshot) as snapshot:
        await site.query(site.owner, f"{{ tasks {{ nodes {{ delegation {{ {selection} }} }} }} }}")

    assert snapshot.call_count == snapshots


@pytest.mark.parametrize(("record", "source"), [(Worker, Worker), (Work, Work), (Delegation, Work)])
def test_a_property_declares_just_what_its_code_reads(record, source):
    sources = {name: sources_of(record, name) for name in vars(record)}
    declared = {name: set(each.names) for name, each in sources.items() if each and WHOLE not in each.names}
    assert declared

    for name, names in declared.items():
        member = getattr(record, name)
        code = ast.parse(textwrap.dedent(inspect.getsource(getattr(member, "fget", member))))
        reads = [node for node in ast.walk(code) if isinstance(node, ast.Attribute)]
        used = {node.attr for node in reads if ast.unparse(node.value) in ("self", "self.work", "work")}
        assert used - {"work"} == names, name
        assert WHOLE not in attributes_behind(source, names), name


@pytest.mark.parametrize(
    "instant", ["0001-01-01T00:00:00", "0999-12-31T23:59:59.000001", "1883-11-18T12:00:00.120000"]
)
async def test_a_page_shows_an_instant_as_it_was_given(site, instant):
    owner = new_owner()
    await site.mutate(owner, "submitTask", key="old", selector={}, body=1, notBefore=f"{instant}Z")

    answer = await compare(site, owner, "{ tasks { nodes { notBefore } } }")

    assert answer["tasks"]["nodes"] == [{"notBefore": f"{instant}+00:00"}]


async def test_a_field_that_was_not_read_has_no_value(site):
    columns = WORKER_COLUMNS.covering(frozenset({"id"}))

    worker, *_ = await columns.find(site.store.reader(site.owner.tenant), columns.narrow(WORKERS.select))

    with pytest.raises(AttributeError):
        _ = worker.labels


@pytest.mark.parametrize(
    ("record", "columns", "most"), [(Worker, WORKER_COLUMNS, 8), (Work, WORK_COLUMNS, 16)]
)
def test_selections_make_few_projections(record, columns, most):
    draw = random.Random(1)
    selections = [frozenset(draw.sample(dir(record), draw.randrange(8))) for _ in range(2_000)]

    assert 1 < len(set(map(columns.covering, selections))) <= most
