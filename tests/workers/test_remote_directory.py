import asyncio
import json
from contextlib import aclosing, asynccontextmanager

import pytest

from tests.support.directory import Directory
from tests.support.gateway import Gateway
from tests.support.waiting import eventually
from tests.support.workers import register, report
from tests.workers.steps import (
    READINESS_STREAM,
    accepted,
    matching_ids,
    over_recipient,
    read,
    readiness_history,
    refusal,
    register_all,
    set_status,
    statistics,
    try_register,
)

DIRECTORY_TOKEN = "directory-secret"
AN_HOUR_MS = 3_600_000
PAGE = """{ workers(first: 100) { nodes {
  id readiness { ready reason } concurrency { maxConcurrent current } eligibility { canBid reason }
} } }"""
UNAVAILABLE = {"ready": False, "reason": "enrichment_unavailable"}
READY = {"ready": True, "reason": None}
DESK = {"ref": "desk", "available": True, "reason": None, "maxConcurrent": None, "current": 0}


@pytest.fixture(scope="module")
def directory():
    with Directory() as directory:
        yield directory


@pytest.fixture(scope="module")
def gateway_polling_every(directory, databases, tmp_path_factory):
    @asynccontextmanager
    async def running(poll_ms, backend):
        recipients = {"url": directory.url, "token": DIRECTORY_TOKEN, "timeout_ms": 2000, "poll_ms": poll_ms}
        async with databases.migrated(backend) as database:
            settings = {"gateway": {"recipients": recipients}}
            gateway = Gateway(tmp_path_factory.mktemp("gateway"), database, settings=settings)
            async with aclosing(gateway):
                await gateway.start()
                yield gateway

    return running


@pytest.fixture(scope="module")
async def gateway(gateway_polling_every, backend):
    """It does not poll during the tests, so every call that the directory counts is a request's."""
    async with gateway_polling_every(AN_HOUR_MS, backend) as gateway:
        yield gateway


@pytest.fixture
async def desk(directory, tenant, client):
    """A worker whose recipient is available."""
    directory.put(tenant.name, "desk")
    return await register(client, **over_recipient("desk"))


async def enrol(directory, tenant, client, count):
    refs = [f"desk-{n:03}" for n in range(count)]
    for ref in refs:
        directory.put(tenant.name, ref)
    for payload in await register_all(client, [over_recipient(ref) for ref in refs]):
        accepted(payload)
    return refs


async def refresh(client, *refs):
    document = "mutation ($refs: [String!]!) { refreshRecipients(refs: $refs) { cursor error { code } } }"
    return (await client.query(document, refs=refs))["refreshRecipients"]


async def page_readiness(client):
    return [node["readiness"] for node in (await client.query(PAGE))["workers"]["nodes"]]


async def test_a_page_of_a_hundred_makes_one_call(directory, tenant, client):
    refs = await enrol(directory, tenant, client, 100)
    directory.calls.clear()

    assert await page_readiness(client) == [READY] * 100

    (call,) = directory.calls[tenant.name]
    assert (sorted(call.refs), call.authorization) == (refs, f"Bearer {DIRECTORY_TOKEN}")


async def test_a_call_names_at_most_five_hundred_refs(directory, tenant, client):
    refs = await enrol(directory, tenant, client, 501)
    directory.calls.clear()

    await client.query(
        "mutation ($refs: [String!]!) { refreshRecipients(refs: $refs) { cursor } }", refs=refs
    )

    calls = directory.calls[tenant.name]
    assert sorted(len(call.refs) for call in calls) == [1, 500]
    assert sorted(ref for call in calls for ref in call.refs) == refs


async def test_a_read_is_never_answered_from_a_stored_copy(directory, tenant, client, desk):
    everywhere = """
      fragment State on Worker { eligibility { reason detail } }
      { worker(id: "desk") { ...State } node(id: "desk") { ...State } workers { nodes { ...State } }
        workerBySubject(subject: {kind: RECIPIENT, ref: "desk"}) { ...State }
        bidEligibility(workerId: "desk") { reason detail }
        authorizeBid(workerId: "desk") { eligibility { reason detail } } }"""

    for fields, reason, detail in [
        ({"available": False, "reason": "away"}, "NOT_READY", "away"),
        ({"maxConcurrent": 2, "current": 2}, "AT_CAPACITY", None),
        ({}, None, None),
    ]:
        directory.put(tenant.name, "desk", **fields)
        state = {"eligibility": {"reason": reason, "detail": detail}}
        assert await client.query(everywhere) == {
            **dict.fromkeys(["worker", "node", "workerBySubject", "authorizeBid"], state),
            "workers": {"nodes": [state]},
            "bidEligibility": state["eligibility"],
        }


async def test_a_mutations_answer_is_read_from_the_directory_too(directory, tenant, client, desk):
    directory.put(tenant.name, "desk", maxConcurrent=5, current=3)

    worker = await set_status(client, desk, "PAUSED")

    assert worker["concurrency"] == {"maxConcurrent": 5, "current": 3}


async def test_a_refresh_brings_a_change_to_the_stream_and_the_filters(directory, tenant, client, desk):
    async with client.subscribe(READINESS_STREAM) as stream:
        directory.remove(tenant.name, "desk")
        accepted(await refresh(client, "desk", "no-such-recipient"))

        assert await matching_ids(client, reasons=["NOT_READY"]) == ["desk"]
        (change,) = await stream.take(1)

    assert change["readiness"] == {"ready": False, "reason": "recipient_missing"}
    assert await page_readiness(client) == [change["readiness"]]


async def test_an_older_observation_never_replaces_a_newer(directory, tenant, client, desk):
    directory.put(tenant.name, "desk", available=False, reason="older")
    directory.calls.clear()
    held = directory.hang(tenant.name)
    overtaken = asyncio.create_task(refresh(client, "desk"))
    await eventually(lambda: directory.calls[tenant.name])

    directory.admit_new_calls(tenant.name)
    directory.put(tenant.name, "desk")
    accepted(await refresh(client, "desk"))
    held.set()
    await overtaken

    assert await matching_ids(client, canBid=True) == ["desk"]
    assert [each["readiness"] for each in await readiness_history(client, "desk")] == [READY]


def answer(**fields):
    return json.dumps({"recipients": [DESK | fields]}).encode()


NONSENSE = {
    "server error": (answer(), 500),
    "no JSON": (b"<html>", 200),
    "no UTF-8": (b"\xff\xfe", 200),
    "no object": (b"[]", 200),
    "no recipients": (b"{}", 200),
    "null recipient": (b'{"recipients": [null]}', 200),
    "missing fields": (b'{"recipients": [{"ref": "desk"}]}', 200),
    "text for a boolean": (answer(available="yes"), 200),
    "negative load": (answer(current=-1), 200),
    "ceiling beyond Int": (answer(maxConcurrent=2**31), 200),
    "NUL in the reason": (answer(reason="a\0b"), 200),
    "lone surrogate in the reason": (answer(reason="a\ud800b"), 200),
}


async def test_nonsense_reads_as_unavailable(directory, tenant, client, desk):
    for name, (body, status) in NONSENSE.items():
        directory.answer_with(tenant.name, body, status)
        assert await page_readiness(client) == [UNAVAILABLE], name

    directory.answer_with(tenant.name, answer(department="an unknown field is no nonsense"))
    assert await page_readiness(client) == [READY]


async def test_a_hung_directory_holds_up_neither_reads_nor_other_writes(directory, tenant, client, desk):
    await register(client, "reporter")
    directory.calls.clear()
    directory.hang(tenant.name)
    waiting = asyncio.gather(page_readiness(client), try_register(client, over_recipient("new")))
    await eventually(lambda: len(directory.calls[tenant.name]) == 2)

    accepted(await report(client, "reporter", 1))
    assert not waiting.done()

    page, registration = await waiting
    assert (page[0], refusal(registration)) == (UNAVAILABLE, "UNAVAILABLE")


async def test_registration_needs_the_directory_to_know_the_recipient(directory, tenant, client):
    directory.put("another tenant", "desk")

    assert refusal(await try_register(client, over_recipient("desk"))) == "NOT_FOUND"


async def test_recipient_shows_the_remote_record_which_cannot_be_written(client, desk):
    payload = await client.mutate("putRecipient", "recipient { ref }", ref="desk", available=False)

    assert payload["error"] is not None
    document = '{ recipient(ref: "desk") { ref available reason maxConcurrent current } }'
    assert await client.query(document) == {"recipient": DESK}


async def test_an_outage_and_its_recovery_reach_pages_and_streams(gateway_polling_every, backend, directory):
    async with gateway_polling_every(100, backend) as gateway:
        tenant = gateway.tenant()
        client = await tenant.client()
        refs = await enrol(directory, tenant, client, 100)
        await register(client, "reporter")
        await report(client, "reporter", 1)

        async def streamed(count):
            return {each["workerId"]: each["readiness"] for each in await stream.take(count)}

        async with client.subscribe(READINESS_STREAM) as stream:
            directory.stop()
            try:
                assert await streamed(100) == dict.fromkeys(refs, UNAVAILABLE)
                assert await page_readiness(client) == [UNAVAILABLE] * 100
                assert (await read(client, "reporter"))["eligibility"]["canBid"]
                assert (await statistics(client))["refusals"] == {"NOT_READY": 100}
                assert refusal(await try_register(client, over_recipient("new"))) == "UNAVAILABLE"
            finally:
                directory.start()

            assert await streamed(100) == dict.fromkeys(refs, READY)
            assert await page_readiness(client) == [READY] * 100

            directory.put(tenant.name, refs[7], available=False, reason="away")
            assert await streamed(1) == {refs[7]: {"ready": False, "reason": "away"}}

        assert DIRECTORY_TOKEN not in gateway.output()
