"""The compiler changes no answer: the engine equals stock Strawberry, key order and errors included."""

import asyncio
import itertools
import json
import logging
import re
from collections import Counter
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace

import pytest
from graphql import parse, validate
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from muster.fleet.feed.feed import LiveWatch
from muster.gateway.execution import codegen, documents
from muster.gateway.execution.closed_fields import closed_fields
from muster.gateway.execution.compiler import Fallback
from muster.gateway.execution.engine import served_schema
from muster.gateway.execution.operations import Request
from muster.gateway.execution.results import Rejected, Result, format_error
from muster.model.callers import Scope
from muster.model.changes import Batch
from muster.model.limits import Limits
from muster.model.workers import Worker
from muster.resolvers.context import Context
from muster.resolvers.reach import VIEWS
from muster.resolvers.root import build_schema
from tests.execution.population import populate
from tests.execution.sites import executed, new_owner, open_site
from tests.support.documents import HOSTILE_ALIASES, RandomDocument, Values

STOCK = build_schema()
SCHEMA = served_schema(worker_registry=True)
# Stock Strawberry estimates no costs, so nothing may be refused for its cost.
LIMITS = Limits(depth=100, objects=10**30, fields=10**6, scans=10**30)
INCIDENT = re.compile(r"(?<![_0-9A-Z])[0-9A-Z]{26}")
TURNS_TO_SETTLE = 50
WHOLE_LOG = """{ changes(first: 500) { cursor changes {
    __typename actor ... on WorkerChanged { fields { field before after } }
} } }"""


class Entropy:
    """Counts in place of drawing, so that like writes on two databases make like ids, cursors and tokens."""

    def __init__(self):
        self._steps = itertools.count(1)

    def both(self, first, second):
        """Yield each of the two, with the same numbers to come."""
        self._step = next(self._steps)
        for each in (first, second):
            self._numbers = itertools.count(self._step * 1_000)
            yield each

    def unique(self, length=26):
        return f"{next(self._numbers):0{length}x}"

    token_urlsafe = unique

    def token_hex(self, length):
        """A commit's mark. It stays the same within a step, as timing decides how writes share commits."""
        return f"{self._step:0{2 * length}x}"


def take_turns(database):
    """Which of two failing fields is reported depends on which read ends first. This fixes the order."""
    turn = asyncio.Lock()

    def in_turn(run):
        async def run_in_turn(work):
            async with turn:
                for _ in range(TURNS_TO_SETTLE):
                    await asyncio.sleep(0)
                return await run(work)

        return run_in_turn

    database.read, database.snapshot = in_turn(database.read), in_turn(database.snapshot)


def shown(result):
    """As text, so that the order of keys counts and true is not 1."""
    return INCIDENT.sub("incident", json.dumps(json.loads(result.encode()), indent=1))


def from_stock(stock):
    return Result(stock.data, [format_error(error) for error in stock.errors or ()])


async def stock_answers(site, caller, request, count):
    context = Context(site.fleet, caller)
    context.check_stream = site.engine.check_stored
    context.head = await site.store.head(caller.tenant)
    if not request.query.startswith("subscription"):
        return [from_stock(await STOCK.execute(request.query, request.variables, context))]
    async with aclosing(await STOCK.subscribe(request.query, request.variables, context)) as stream:
        return [from_stock(await anext(stream)) for _ in range(count)]


async def engine_answers(site, caller, request):
    """The one answer; for a stream, its opening batch and the next, if there are changes to catch up on."""
    try:
        operation = await site.engine.prepare(caller, request)
        if not request.query.startswith("subscription"):
            return [await executed(operation)]
        watch = await operation.subscribe()
    except Rejected as rejected:
        return [Result(None, rejected.errors)]
    if isinstance(watch, LiveWatch):
        return [await operation.render(Batch(await watch.newest()))]
    batches = [Batch(watch.start)]
    if (await site.fleet.feed.page(caller.tenant, watch.start, watch.wanted, 1)).changes:
        batches.append(await watch.next(watch.start))
    return [await operation.render(batch) for batch in batches]


class Twins:
    """Two databases with the same history. The engine answers from one, and Strawberry from the other."""

    def __init__(self, sites, entropy):
        self._sites = sites
        self._entropy = entropy
        self.owner = new_owner()
        self.reached = Counter()
        self.fallbacks = []
        sites[0].engine.on_fallback = self.fallbacks.append

    async def populate(self):
        self.values, same = [await populate(site, self.owner) for site in self._entropy.both(*self._sites)]
        assert self.values.samples == same.samples

    async def compare(self, caller, text, variables):
        sites, request = self._entropy.both(*self._sites), Request(text, variables)
        self.fallbacks.clear()
        answers = await engine_answers(next(sites), caller, request)
        # A compiler that always gave up would pass all else.
        excused = {Fallback.SIZE, Fallback.ERROR} if any(each.errors for each in answers) else {Fallback.SIZE}
        assert set(self.fallbacks) <= excused, f"{text}\n{variables}\n{caller}"
        self.reached["compiled"] += not self.fallbacks and answers[-1].data is not None
        expected = await stock_answers(next(sites), caller, request, len(answers))
        for answer, stock_answer in zip(answers, expected, strict=True):
            assert shown(answer) == shown(stock_answer), f"{text}\n{variables}\n{caller}"
            self.reached.update(error["extensions"]["code"] for error in answer.errors)
            self.reached["success"] += not answer.errors
            self.reached["partial"] += bool(answer.errors and answer.data)
        self.reached["batch"] += len(answers) - 1
        return answers[-1]

    async def compare_drawn(self, random, document):
        """Runs the document several times, so that the later runs meet what the earlier ones cached."""
        assert validate(SCHEMA, parse(document.text)) == [], document.text
        owner = self.owner
        other = random.choice(
            [replace(owner, scopes=()), replace(owner, principal="reader", scopes=(Scope.READ,))]
        )
        await self.compare(owner, document.text, document.variables())
        await self.compare(owner, document.text, document.variables())
        if random.random() < 0.3:
            await self.compare(other, document.text, document.variables())
        if random.random() < 0.3:
            await self.compare(owner, document.text, document.spoiled_variables())


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def open_twins(request, databases):
    entropy = Entropy()

    @asynccontextmanager
    async def open_twins():
        async with (
            databases.migrated(request.param) as one,
            databases.migrated(request.param) as another,
            open_site(one, LIMITS) as fast,
            open_site(another, LIMITS) as stock,
        ):
            twins = Twins((fast, stock), entropy)
            await twins.populate()
            take_turns(fast.store.database)
            take_turns(stock.store.database)
            yield twins

    with pytest.MonkeyPatch.context() as patcher:
        patcher.setattr("muster.model.ids.new_ulid", entropy.unique)
        patcher.setattr("muster.store.tenant_lock.secrets", entropy)
        patcher.setattr("muster.fleet.tokens.secrets", entropy)
        yield open_twins


@pytest.fixture(scope="module")
async def shared_twins(open_twins):
    async with open_twins() as twins:
        yield twins


@pytest.fixture
def twins(shared_twins):
    """For tests that only read."""
    shared_twins.reached.clear()
    return shared_twins


@pytest.fixture(autouse=True)
def _quiet(caplog):
    # The expected errors would otherwise log hundreds of tracebacks.
    for logger in ("strawberry.execution", "muster.gateway.execution.results"):
        caplog.set_level(logging.CRITICAL, logger)


async def for_seeds(examples, check):
    loop = asyncio.get_running_loop()

    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.randoms(use_true_random=True))
    def holds(random):
        asyncio.run_coroutine_threadsafe(check(random), loop).result()

    await asyncio.to_thread(holds)


@pytest.mark.heavy
async def test_queries_get_the_stock_answer(twins):
    async def check(random):
        for field in SCHEMA.query_type.fields:
            await twins.compare_drawn(random, RandomDocument(random, SCHEMA, "query", twins.values, field))

    await for_seeds(6, check)

    assert set(+twins.reached) >= {"success", "partial", "INVALID_INPUT", "LIMIT_EXCEEDED", "FORBIDDEN"}
    assert twins.reached["compiled"] > 0.8 * twins.reached["success"]


async def test_subscriptions_get_the_stock_batches(twins):
    resuming = Values(twins.values.samples, always={"after"})

    async def check(random):
        await twins.compare_drawn(random, RandomDocument(random, SCHEMA, "subscription", resuming))

    await for_seeds(40, check)

    assert set(+twins.reached) >= {"success", "batch", "INTERNAL", "CURSOR_INVALID", "FORBIDDEN"}


@pytest.mark.heavy
async def test_mutations_get_the_stock_answer_and_have_the_stock_effect(open_twins):
    reached = Counter()

    async def check(random):
        fields = [*SCHEMA.mutation_type.fields] * 2
        random.shuffle(fields)
        async with open_twins() as twins:
            for field in fields:
                await twins.compare_drawn(
                    random, RandomDocument(random, SCHEMA, "mutation", twins.values, field)
                )
            await twins.compare(twins.owner, WHOLE_LOG, {})
        reached.update(twins.reached)

    await for_seeds(2, check)

    assert set(+reached) >= {"success", "INVALID_INPUT", "FORBIDDEN"}


@pytest.mark.heavy
@pytest.mark.parametrize("kind", ["lease", "worker", "run", "task"])
async def test_a_confined_token_gets_the_stock_answer_within_its_reach(open_twins, kind):
    async def check(random):
        for operation in ("query", "subscription", "mutation"):
            for field in VIEWS[f"{kind}.{operation}"]:
                document = RandomDocument(
                    random, SCHEMA, operation, twins.values, field, f"{kind}.{operation}"
                )
                # Strawberry knows nothing of reach, and a fragment that is spread twice may go beyond it.
                if not closed_fields(parse(document.text), kind):
                    await twins.compare(caller, document.text, document.variables())

    async with open_twins() as twins:
        samples = twins.values.samples
        own = {
            "lease": {"lease_id": samples["lease.id"][0]},
            "worker": {"worker_id": "agent"},
            "run": {"run_id": samples["runId"][0], "delegation_id": samples["parentId"][0]},
            "task": {"task_id": samples["taskId"][0]},
        }[kind]
        caller = replace(twins.owner, scopes=(), **own)
        await for_seeds(5, check)

    assert twins.reached["compiled"] > 4


async def test_an_input_field_may_be_absent_null_or_set(open_twins):
    text = """mutation($version: Int!, $name: String) {
        updateWorker(input: {id: "queue", expectedVersion: $version, displayName: $name}) {
            worker { displayName }
        }
    }"""

    async with open_twins() as twins:
        answers = [
            await twins.compare(twins.owner, text, variables)
            for variables in ({"version": 1}, {"version": 1, "name": None}, {"version": 2, "name": "Desk"})
        ]

    names = [answer.data["updateWorker"]["worker"]["displayName"] for answer in answers]
    assert names == ["Büro", None, "Desk"]


@pytest.mark.parametrize(
    "text",
    [
        '{ worker(id: "overloaded") { id concurrency { current } } viewer { tenant } }',
        "{ workers { nodes { id concurrency { maxConcurrent current } } } }",
        '{ changes(filter: {entityIds: "vanished"}) { changes { ... on WorkerChanged { worker { id } } } } }',
    ],
)
async def test_a_record_that_breaks_a_non_null_field_gets_the_stock_error(twins, text):
    for _run in ("compiling", "from the cache"):
        assert (await twins.compare(twins.owner, text, {})).errors


async def test_a_null_attribute_behind_a_non_null_field_gets_the_stock_error(twins, monkeypatch):
    monkeypatch.setattr(Worker, "concurrency", None)

    assert (
        await twins.compare(twins.owner, '{ worker(id: "queue") { concurrency { current } } }', {})
    ).errors


async def test_a_fragments_field_merges_with_different_fields_in_each_place(twins):
    text = """{
        one: worker(id: "queue") { ...f readiness { reason } claims { state } }
        other: worker(id: "queue") { ...f readiness { fence } }
    } fragment f on Worker { readiness { ready } claims { id } }"""

    assert not (await twins.compare(twins.owner, text, {})).errors


async def test_no_alias_becomes_source_text(twins, monkeypatch):
    sources, write = [], codegen.source_of
    monkeypatch.setattr(codegen, "source_of", lambda reads: sources.append(write(reads)) or sources[-1])

    for alias in [*HOSTILE_ALIASES, "tell_tale"]:
        plain = f"{alias}: id readiness {{ {alias}: ready }}"
        text = f"{{ workers {{ nodes {{ {plain} }} edges {{ node {{ {plain} claims {{ id }} }} }} }} }}"
        assert not (await twins.compare(twins.owner, text, {})).errors

    assert "record.ready" in "".join(sources)
    assert "tell_tale" not in "".join(sources)


async def test_a_document_that_outgrows_its_room_gets_the_stock_answer(twins, monkeypatch):
    for room in range(0, 60, 3):
        monkeypatch.setattr(documents, "MOST_COMPILED_SIZE", room)
        worker = "id readiness { ready reason } claims { id worker { kind } } subject { ref }"
        text = f"query in_{room} {{ workers {{ nodes {{ {worker} }} pageInfo {{ hasNextPage }} }} }}"
        assert not (await twins.compare(twins.owner, text, {})).errors

    assert 0 < twins.reached["compiled"] < 20


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"first": 1, "kinds": "QUEUE", "id": "agent", "shown": False},
        {"first": 1.0, "kinds": ["QUEUE", "HUMAN"], "id": 7, "search": "ü", "undeclared": 1},
        {"kinds": None, "search": None, "filter": None},
        {"filter": {"ids": "queue", "labels": {"key": "team"}}},
        *({"first": each} for each in (None, True, 1.5, "1", 2**31)),
        *({"kinds": each} for each in ([None], [["QUEUE"]], "queue", {})),
        *(
            {"filter": each}
            for each in ([], "", {"unknown": 1}, {"labels": [{}]}, {"labels": [{"key": None}]})
        ),
        {"id": None},
        {"shown": None},
    ],
    ids=str,
)
async def test_variables_are_coerced_and_refused_as_by_stock(twins, variables):
    text = """query (
        $first: Int = 2, $kinds: [WorkerKind!] = [AI_AGENT], $search: String, $id: ID = "queue",
        $shown: Boolean = true, $filter: WorkerFilter
    ) {
        workers(first: $first, filter: {kinds: $kinds, search: $search}) {
            nodes { id kind @include(if: $shown) }
        }
        listed: workers(filter: {ids: [$id, "paused"]}) { nodes { id } }
        given: workers(filter: $filter) { nodes { id } }
        worker(id: $id) { id }
    }"""

    await twins.compare(twins.owner, text, variables)
