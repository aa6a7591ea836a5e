"""The graphql-transport-ws protocol."""

import json

import pytest
from websockets.exceptions import InvalidStatus

from tests.streams.feeds import READINESS, worker_ids
from tests.support.client import open_socket
from tests.support.workers import register
from tests.transport.wire import VIEWER, close_frame, code_of, execute, on_sqlite_alone, operation

pytestmark = on_sqlite_alone

MALFORMED = {
    "not JSON": "{",
    "binary": b'{"type": "ping"}',
    "a scalar": "7",
    "a list": "[]",
    "no type": "{}",
    "an unknown type": json.dumps({"type": "start" * 100}),
    "a type that only servers send": json.dumps({"type": "next", "id": "1", "payload": {}}),
    "no id": json.dumps({"type": "subscribe", "payload": {"query": VIEWER}}),
    "an id that is no string": json.dumps(operation(["1"], VIEWER)),
    "no payload": json.dumps({"type": "subscribe", "id": "1"}),
    "a query that is no string": json.dumps(operation("1", 7)),
    "variables that are no object": json.dumps(operation("1", VIEWER, variables=[1])),
    "complete without an id": json.dumps({"type": "complete"}),
}
FAILING = {
    "syntax": ("subscription {", {}, "INVALID_INPUT"),
    "validation": ("subscription { nothing }", {}, "INVALID_INPUT"),
    "two root fields": ("subscription { a: changes { cursor } b: changes { cursor } }", {}, "INVALID_INPUT"),
    "an unknown operation name": (READINESS, {"operationName": "Absent"}, "INVALID_INPUT"),
    "a bad variable": (READINESS, {"variables": {"filter": {"kinds": ["ROBOT"]}}}, "INVALID_INPUT"),
    "a bad cursor": (READINESS, {"variables": {"after": "nonsense"}}, "CURSOR_INVALID"),
}


async def assert_answers_a_ping(socket):
    await socket.send({"type": "ping"})
    assert (await socket.receive())["type"] == "pong"


@pytest.mark.parametrize("case", MALFORMED)
async def test_a_malformed_message_closes_with_4400(client, case):
    async with client.socket() as socket:
        await socket.connection.send(MALFORMED[case])
        assert (await close_frame(socket)).code == 4400


async def test_subscribing_before_initialising_closes_with_4401(gateway, client):
    async with open_socket(gateway.ws_url, additional_headers=client.headers) as socket:
        await socket.send(operation("1", VIEWER))
        assert (await close_frame(socket)).code == 4401


async def test_the_legacy_subprotocol_closes_with_4406(gateway):
    async with open_socket(gateway.ws_url, subprotocols=["graphql-ws"]) as socket:
        assert (await close_frame(socket)).code == 4406


@pytest.mark.heavy
async def test_never_initialising_closes_with_4408(gateway):
    async with open_socket(gateway.ws_url) as socket:
        assert (await close_frame(socket)).code == 4408


@pytest.mark.parametrize("id", ["1", "é" * 200], ids=["short", "longer than a close reason"])
async def test_an_id_in_use_closes_with_4409(client, id):
    async with client.socket() as socket:
        await socket.send(operation(id, READINESS))
        await socket.send(operation(id, READINESS))
        assert (await close_frame(socket)).code == 4409


async def test_initialising_twice_closes_with_4429(client):
    async with client.socket() as socket:
        await socket.send({"type": "connection_init", "payload": {"authorization": f"Bearer {client.token}"}})
        assert (await close_frame(socket)).code == 4429


async def test_a_ping_is_answered_before_and_after_initialising(gateway, client):
    async with open_socket(gateway.ws_url) as fresh, client.socket() as initialised:
        await assert_answers_a_ping(fresh)
        await assert_answers_a_ping(initialised)


async def test_a_stray_pong_or_complete_is_ignored(client):
    async with client.socket() as socket:
        await socket.send({"type": "pong"})
        await socket.send({"type": "complete", "id": "unknown"})
        await assert_answers_a_ping(socket)


async def test_frames_are_not_compressed(client):
    async with client.socket(compression="deflate") as socket:
        assert "Sec-WebSocket-Extensions" not in socket.connection.response.headers


@pytest.mark.parametrize("case", FAILING)
async def test_a_failing_operation_ends_alone_with_an_error_message(client, case):
    document, payload, code = FAILING[case]
    async with client.socket() as socket:
        healthy = await socket.subscribe(READINESS)
        await socket.send(operation("failing", document, **payload))
        message = await socket.receive()
        assert (message["type"], code_of({"errors": message["payload"]})) == ("error", code)

        await register(client, "desk")
        assert worker_ids(await healthy.take(1)) == ["desk"]
        assert "errors" not in await execute(socket, VIEWER, id="failing")


async def test_complete_ends_one_stream_and_frees_its_id(client):
    async with client.socket() as socket:
        other = await socket.subscribe(READINESS)
        await socket.send(operation("ended", READINESS))
        assert (await socket.receive())["type"] == "next"
        await socket.send({"type": "complete", "id": "ended"})
        await assert_answers_a_ping(socket)

        await register(client, "desk")
        assert worker_ids(await other.take(1)) == ["desk"]
        assert await execute(socket, "{ __typename }", id="ended") == {"data": {"__typename": "Query"}}


async def test_an_id_may_be_reused_straight_after_complete(client):
    async with client.socket() as socket:
        await socket.send(operation("reused", READINESS))
        await socket.receive()
        await socket.send({"type": "complete", "id": "reused"})
        await socket.send(operation("reused", READINESS))
        await socket.receive()
        await register(client, "desk")
        batch = (await socket.receive())["payload"]["data"]["readinessChanges"]
        assert worker_ids(batch["changes"]) == ["desk"]
        await socket.send(operation("reused", READINESS))
        assert (await close_frame(socket)).code == 4409


async def test_allowed_origins_govern_cors_and_sockets_alike(embed_gateway, database, caplog):
    allowed, foreign = "https://console.example", "https://elsewhere.example"
    gateway = await embed_gateway(database, settings={"gateway": {"allowed_origins": [allowed]}})
    client = await gateway.tenant().client()

    for origin, granted in [(allowed, allowed), (foreign, None)]:
        asks = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
        preflight = await gateway.http.options(gateway.url, headers={"Origin": origin, **asks})
        assert preflight.headers.get("Access-Control-Allow-Origin") == granted
    for origin in (allowed, gateway.base_url):
        async with client.socket(origin=origin) as socket:
            await assert_answers_a_ping(socket)
    for _ in range(2):
        with pytest.raises(InvalidStatus, match="403"):
            async with client.socket(origin=foreign):
                pass
    assert caplog.text.count(f"{foreign!r}, which is not in allowed_origins") == 1
