"""What callers send is not kept without a bound."""

import gc
import itertools
import tracemalloc
import weakref

import pytest

from muster.gateway.execution import documents
from muster.gateway.execution.operations import Request
from muster.subjects import directory
from tests.execution.sites import executed, new_owner, open_site

pytestmark = pytest.mark.heavy

MEGABYTE = 1_000_000


@pytest.fixture
async def site(tmp_path):
    async with open_site(str(tmp_path / "muster.db")) as site:
        yield site


@pytest.fixture
def no_collections():
    gc.disable()
    yield
    gc.enable()


async def test_a_cached_document_keeps_nothing_of_its_first_request(site):
    async def send(name):
        document = f"query {name}($id: ID!) {{ worker(id: $id) {{ id }} }}"
        request = Request(document, {"id": name.ljust(MEGABYTE)})
        assert (await executed(await site.engine.prepare(new_owner(), request))).errors

    await send("warm_up")
    tracemalloc.start()
    try:
        for number in range(10):
            await send(f"q{number}")
        gc.collect()
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert kept < 2 * MEGABYTE


def multiplying(levels):
    """Its fragments merge differently along each of 2 ** levels paths."""

    def fragment(name, left, right):
        return f"fragment {name} on Task {{ a: parentTask {{ {left} }} b: parentTask {{ {right} }} }}"

    fragments = []
    for level in range(levels):
        onward = f"...Path{level + 1}"
        fragments.append(fragment(f"Path{level}", f"{onward} ...Left{level}_{level + 1}", onward))
        for turn in range(level):
            fragments.append(fragment(f"Left{turn}_{level}", *[f"...Left{turn}_{level + 1}"] * 2))
    ends = [f"Path{levels}", *(f"Left{turn}_{levels}" for turn in range(levels))]
    fragments += [f"fragment {name} on Task {{ id }}" for name in ends]
    return '{ task(id: "tsk_absent") { ...Path0 } } ' + " ".join(fragments)


async def test_fragments_that_multiply_are_compiled_only_so_far(site):
    fallbacks = []
    site.engine.on_fallback = fallbacks.append

    assert await site.query(new_owner(), multiplying(3)) == {"task": None}
    assert fallbacks == []
    assert await site.query(new_owner(), multiplying(11)) == {"task": None}
    assert fallbacks == ["size"]


@pytest.mark.parametrize("selection", ["kind", "claims { state }", "history { cursor }"])
async def test_the_variants_of_cached_documents_count_toward_the_cache(site, monkeypatch, selection):
    monkeypatch.setattr(documents, "CACHED_BYTES", MEGABYTE)
    flags = [f"f{bit}" for bit in range(4)]
    declared = " ".join(f"${flag}: Boolean!" for flag in flags)
    fields = " ".join(f'{flag}: worker(id: "w") {{ id @skip(if: ${flag}) {selection} }}' for flag in flags)

    async def send_each_variant(name):
        for values in itertools.product([True, False], repeat=len(flags)):
            variables = dict(zip(flags, values, strict=True))
            await site.query(owner, f"query {name}({declared}) {{ {fields} }}", **variables)

    owner = new_owner()
    await send_each_variant("warm_up")
    tracemalloc.start()
    try:
        for number in range(12):
            await send_each_variant(f"q{number}")
        gc.collect()
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert kept < 1.2 * MEGABYTE


async def test_long_lists_beside_a_relation_take_little_more_than_their_json(site):
    owner, capabilities = new_owner(), [{"ref": f"c{number}", "hash": "h"} for number in range(200)]
    for number in range(20):
        await site.register(owner, f"w{number}", capabilities=capabilities)
    request = Request("{ workers { nodes { capabilities { ref } claims { id } } } }")
    await executed(await site.engine.prepare(owner, request))

    tracemalloc.start()
    try:
        result = await executed(await site.engine.prepare(owner, request))
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert result.encode().count(b'"ref"') == 20 * 200
    assert kept < 4 * len(result.encode())


async def test_small_documents_leave_the_cache_by_number_and_need_no_collection(
    site, monkeypatch, no_collections
):
    monkeypatch.setattr(documents, "CACHED_DOCUMENTS", 3)

    async def run(number):
        operation = await site.engine.prepare(new_owner(), Request(f"{{ a{number}: __typename }}", {}))
        await executed(operation)
        return weakref.ref(operation.document.tree.definitions[0])

    first = await run(0)
    gc.collect()  # Of what parsing it left, which dies young.
    assert first() is not None
    for number in (1, 2, 3):
        await run(number)

    assert first() is None


async def test_reads_and_writes_leave_nothing_for_the_collector(site, no_collections):
    owner = new_owner()
    await site.register(owner, "w")

    async def work(number):
        await site.report(owner, "w", number)
        await site.mutate(owner, "claimWorker", key=f"claim-{number}", filter={})
        await site.mutate(owner, "submitTask", key=f"task-{number}", selector={}, body=1)
        await site.query(owner, "{ workers { nodes { id claims { id } } } }")

    await work(1)
    gc.collect()
    for number in range(2, 22):
        await work(number)

    assert gc.collect() < 20


async def test_a_failing_source_is_not_remembered_for_every_tenant(site, monkeypatch, caplog):
    class Down:
        async def fetch(self, _tenant, _refs):
            raise ConnectionError

    monkeypatch.setattr(directory, "MOST_FAILING_TENANTS", 3)
    remote = directory.RemoteDirectory(site.store, Down(), timeout_seconds=1)

    for tenant in ("first", "first", "b", "c", "d", "first"):
        await remote.observe(tenant, ["ref"])

    # The warning comes again once the tenant has been forgotten.
    assert caplog.text.count("failing for tenant 'first'") == 2
