"""A live query answers at once, and again whenever its answer differs."""

import asyncio
from contextlib import aclosing

import pytest

from tests.support.client import Client, StreamError, next_sse_result
from tests.support.live import following, live_document
from tests.support.waiting import PATIENCE
from tests.support.workers import register, report
from tests.transport.wire import on_each_transport

TOTAL = "{ workerStats { total } }"
HOUR_MS = 3_600_000


def total(count):
    return {"workerStats": {"total": count}}


async def refusal_of(client, document):
    with pytest.raises(StreamError) as refusal:
        async with client.subscribe(document):
            pass
    return refusal.value


@on_each_transport
async def test_it_answers_at_once_and_then_only_where_the_answer_differs(client, transport):
    async with following(client, TOTAL, transport=transport) as live:
        await register(client, "a")
        await live.next()
        await report(client, "a", 1)  # The log moves, and the answer does not.
        await register(client, "b")
        await live.next()

    assert live.answers == [total(0), total(1), total(2)]


async def test_what_moves_without_a_log_entry_is_followed(client):
    await register(client, "a")
    await report(client, "a", 1)
    selection = '{ cursor worker(id: "a") { lastSeenAt readiness { fence } } }'
    async with following(client, selection) as live:
        await report(client, "a", 2)

        assert await live.next() == await client.query(selection)
    assert live.answers[0]["cursor"] == live.answers[1]["cursor"]


async def test_a_newcomer_sees_its_own_write_and_the_others_keep_their_interval(client):
    async with client.socket() as socket:
        await socket.subscribe(live_document(TOTAL, HOUR_MS))
        await register(client, "a")

        newcomer = await socket.subscribe(live_document(TOTAL, HOUR_MS))

        assert newcomer.opening == total(1)
        assert not any(socket.stream_inboxes.values())


async def test_subscribers_with_other_variables_get_their_own_answers(client):
    await register(client, "a")
    document = "subscription ($id: ID!) { live { worker(id: $id) { id } } }"
    async with client.socket() as socket:
        streams = [await socket.subscribe(document, id=name) for name in "ab"]
        await register(client, "b")

        assert [stream.opening for stream in streams] == [{"worker": {"id": "a"}}, {"worker": None}]
        assert await streams[1].next_batch() == {"worker": {"id": "b"}}


@pytest.mark.parametrize(
    "personal",
    [
        "viewer { principal }",
        'authorizeBid(workerId: "a") { error { code } }',
        "tokens { totalCount }",
    ],
)
async def test_a_personal_answer_is_not_shared(tenant, personal):
    owner, other = [await tenant.client(name, ["WRITE"]) for name in ("owner", "other")]
    await register(owner, "a")
    await owner.mutate("createWorkerToken", workerId="a")
    selection = f"{{ {personal} workerStats {{ total }} }}"

    async with following(owner, selection) as owners, following(other, selection) as others:
        await register(owner, "b")

        assert await owners.next() == await owner.query(selection)
        assert await others.next() == await other.query(selection) != owners.answers[-1]


async def test_the_tokens_of_two_workers_share_no_answer(client):
    bearers = []
    for name in "ab":
        await register(client, name)
        bearers.append(
            Client(
                client.gateway, (await client.mutate("createWorkerToken", "secret", workerId=name))["secret"]
            )
        )
    selection = '{ worker(id: "a") { readiness { ready } } }'

    async with following(bearers[0], selection) as own:
        assert (await refusal_of(bearers[1], live_document(selection))).code == "FORBIDDEN"
        await report(bearers[0], "a", 1)
        await own.until({"worker": {"readiness": {"ready": True}}})


async def test_it_needs_the_scope_and_shows_its_own_tenant(tenant, client):
    await register(client, "a")

    assert (await refusal_of(await tenant.client(scopes=[]), live_document(TOTAL))).code == "FORBIDDEN"
    async with following(client, TOTAL), following(await tenant.gateway.tenant().client(), TOTAL) as live:
        assert live.answers == [total(0)]


@pytest.mark.parametrize(
    ("document", "code", "words"),
    [
        (live_document(TOTAL, 49), "INVALID_INPUT", "`intervalMs` must be at least 50"),
        (live_document("{ workers(first: 501) { totalCount } }"), "LIMIT_EXCEEDED", "page_size"),
        (
            live_document("{ workers(first: 500) { nodes { history(first: 500) { at } } } }"),
            "LIMIT_EXCEEDED",
            "objects",
        ),
    ],
)
async def test_a_query_that_cannot_be_answered_ends_with_the_cause(client, document, code, words):
    refusal = await refusal_of(client, document)

    assert (refusal.code, words in refusal.errors[0]["message"]) == (code, True)


async def test_being_live_adds_nothing_to_the_depth(client):
    def nested(depth):
        return '{ delegation(id: "none") ' + "{ parent " * (depth - 2) + "{ id }" + " }" * (depth - 1)

    async with following(client, nested(15)) as live:
        assert live.answers == [{"delegation": None}]
    assert (await refusal_of(client, live_document(nested(16)))).code == "LIMIT_EXCEEDED"


async def test_an_idle_event_stream_carries_comments_so_that_no_proxy_closes_it(embed_gateway, database):
    gateway = await embed_gateway(database, settings={"gateway": {"idle_batch_ms": 50}})
    client = await gateway.tenant().client()
    headers = client.headers | {"Accept": "text/event-stream"}
    body = {"query": f"subscription {{ live {TOTAL} }}"}

    async with (
        asyncio.timeout(PATIENCE),
        gateway.http.stream("POST", gateway.url, json=body, headers=headers) as response,
        aclosing(response.aiter_lines()) as lines,
    ):
        assert await next_sse_result(lines) == {"data": {"live": total(0)}}
        assert [await anext(lines) for _ in range(4)] == [":", "", ":", ""]
        await register(client, "a")
        assert await next_sse_result(lines) == {"data": {"live": total(1)}}
