"""Falling back on the stock executor is counted, and repeats no write, no outage and no bytes."""

import asyncio
import json

import pytest
from graphql import get_introspection_query

from muster.gateway.execution.operations import Request
from muster.model.limits import Limits
from muster.store.database.database import Unavailable
from muster.store.queries import claims
from tests.execution.sites import executed, new_owner, open_site
from tests.support.client import Client
from tests.support.fallbacks import fallbacks_of, only_compiled
from tests.support.waiting import eventually
from tests.support.workers import register

ANSWER_BYTES = 60_000


@pytest.fixture
async def site(tmp_path):
    async with open_site(str(tmp_path / "muster.db"), Limits(answer_bytes=ANSWER_BYTES)) as site:
        yield site


@pytest.fixture
async def owner(site):
    owner = new_owner()
    for number in range(36):
        await site.register(owner, f"w{number}", displayName="n" * 1_000)
    return owner


async def answer_to(site, owner, text):
    return json.loads((await executed(await site.engine.prepare(owner, Request(text)))).encode())


async def test_an_outage_is_waited_out_once(site, owner, monkeypatch):
    asked = []

    async def down_for_all(_work):
        asked.append("again")
        raise Unavailable(TimeoutError())

    async def down(_reader, worker_ids, *_page):
        asked.append(worker_ids)
        monkeypatch.setattr(site.store.database, "read", down_for_all)
        raise Unavailable(TimeoutError())

    monkeypatch.setattr(claims, "open_of_workers", down)

    answer = await answer_to(site, owner, '{ worker(id: "w1") { claims { id } } viewer { principal } }')

    assert asked == [["w1"]]
    assert answer["data"] == {"worker": None, "viewer": {"principal": "owner"}}
    assert [(each["path"], each["extensions"]["code"]) for each in answer["errors"]] == [
        (["worker", "claims"], "UNAVAILABLE")
    ]


async def test_a_part_that_workers_have_in_common_counts_for_each_of_them(site, owner):
    async def answer_with(aliases):
        details = " ".join(f"{'d' * 60}{number}: detail" for number in range(aliases))
        return await answer_to(site, owner, f"{{ workers {{ nodes {{ eligibility {{ {details} }} }} }} }}")

    assert "errors" not in await answer_with(2)
    assert "answer_bytes" in (await answer_with(30))["errors"][0]["message"]


async def test_what_the_first_attempt_made_does_not_count_toward_the_answer(site, owner):
    page = "workers { nodes { displayName } }"
    failing = 'worker(id: "w1") { claims(first: -1) { id } }'

    answer = await answer_to(site, owner, f"{{ {page} {failing} }}")

    assert len(json.dumps(answer["data"])) > ANSWER_BYTES / 2
    assert [each["path"] for each in answer["errors"]] == [["worker", "claims"]]


async def test_a_write_whose_payload_fails_is_made_once(site, owner):
    report = 'reportWorkerReadiness(input: {id: "w1", fence: 1, ready: true})'
    text = f"mutation {{ {report} {{ error {{ code }} worker {{ claims(first: -1) {{ id }} }} }} }}"

    answer = await answer_to(site, owner, text)

    # A second report would have been refused for its fence.
    assert answer["data"] == {"reportWorkerReadiness": {"error": None, "worker": None}}
    assert len(answer["errors"]) == 1


async def test_earlier_writes_keep_their_payloads_and_later_ones_are_made(site, owner):
    def report(fence, selection):
        field = f'reportWorkerReadiness(input: {{id: "w1", fence: {fence}, ready: true}})'
        return f"r{fence}: {field} {{ error {{ code }} worker {{ {selection} }} }}"

    fence = "readiness { fence }"
    fields = [report(1, fence), report(2, "claims(first: -1) { id }"), report(3, fence)]

    answer = await answer_to(site, owner, f"mutation {{ {' '.join(fields)} }}")

    assert answer["data"] == {
        "r1": {"error": None, "worker": {"readiness": {"fence": "1"}}},
        "r2": {"error": None, "worker": None},
        "r3": {"error": None, "worker": {"readiness": {"fence": "3"}}},
    }


async def test_what_was_complete_before_an_outage_is_not_read_again(site, owner, monkeypatch):
    read, finished = site.store.database.read, asyncio.Event()
    asked = []

    async def noting(work):
        asked.append(finished.is_set())
        return await read(work)

    async def down(*_arguments):
        await eventually(lambda: len(asked) == 2)
        finished.set()
        raise Unavailable(TimeoutError())

    monkeypatch.setattr(site.store.database, "read", noting)
    monkeypatch.setattr(claims, "open_of_workers", down)

    answer = await answer_to(site, owner, '{ worker(id: "w1") { claims { id } } pool(name: "none") { id } }')

    assert asked == [False, False]
    assert [each["path"] for each in answer["errors"]] == [["worker", "claims"]]


async def test_each_reason_is_counted_and_only_an_error_is_excused_in_musters_own_clients(
    embed_gateway, tmp_path
):
    gateway = await embed_gateway(str(tmp_path / "muster.db"))
    client = await gateway.tenant().client()
    await register(client, "w")
    token = await client.mutate("createWorkerToken", "secret", workerId="w")
    aliases = " ".join(f"a{number}: id" for number in range(65))

    async with only_compiled(gateway):
        await client.request("{ workers(first: -1) { totalCount } }")
    await client.query(get_introspection_query())
    await Client(gateway, token["secret"]).request("{ cursor }")
    with pytest.raises(AssertionError, match="size"):
        async with only_compiled(gateway):
            await client.query(f'{{ worker(id: "w") {{ {aliases} }} }}')

    counted = dict(await fallbacks_of(gateway))
    assert counted == {"error": 1, "introspection": 1, "closed_field": 1, "size": 1, "bug": 0}
