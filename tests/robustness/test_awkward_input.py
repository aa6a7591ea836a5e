"""No input, however odd, is answered as a fault of the gateway's own."""

import asyncio
import json
import re
from collections import Counter
from random import Random
from urllib.parse import quote

import graphql
import orjson
import pytest
from websockets.exceptions import ConnectionClosed

from muster.resolvers.root import build_schema
from tests.robustness.awkward import AwkwardValues, mangled
from tests.robustness.transports import TRANSPORTS, over_sse, over_websocket
from tests.streams.feeds import head
from tests.support.delegations import Desk
from tests.support.documents import RandomDocument
from tests.support.waiting import PATIENCE
from tests.transport.wire import VIEWER, on_sqlite_alone

pytestmark = pytest.mark.heavy

pytest_plugins = ["tests.support.pools"]

SCHEMA = graphql.build_schema(str(build_schema(worker_registry=True)))
DOCUMENTS_PER_FIELD = {"query": 6, "mutation": 10, "subscription": 20}
REQUEST = {
    "query": 'query Find($id: ID!) { worker(id: $id) { id } workers(first: 1, after: "") { totalCount } }',
    "variables": {"id": "desk"},
    "operationName": "Find",
    "extensions": {},
}


def is_strict_json(value):
    try:
        orjson.loads(json.dumps(value))
    except orjson.JSONDecodeError:
        return False
    return True


async def open_records(random, pool, sound_share):
    """Open one record of each kind, and return values that mostly name them."""
    client = pool.client
    desk = await Desk.open(client)
    delegation, run = await desk.running()
    worker, claim, message = desk.worker_id, run["claim"]["id"], run["messages"][0]["id"]
    lease = (await pool.acquire())["id"]
    owners = {
        delegation["id"]: ["delegation", "FollowUpDelegationInput", "StopDelegationInput"],
        run["id"]: ["ContinueRunInput", "SettleRunInput"],
        claim: ["claim", "ReleaseClaimInput"],
        lease: ["lease", "ReleaseLeaseInput"],
        message: ["CancelMessageInput"],
    }
    fresh = [f"{random.getrandbits(64):x}" for _ in range(200)]
    sound = {f"{owner}.id": [id] for id, names in owners.items() for owner in names} | {
        "RenewInput.id": [lease, claim],
        "RegisterWorkerInput.id": fresh,
        "node.id": [worker, *owners],
        "parentRunId": [run["id"]],
        "runId": [run["id"]],
        "pool": [pool.name],
        "name": [pool.name],
        "expectedVersion": [1, 2],
        "ttlSeconds": [60],
        "ID": [worker],
        "String": fresh,
        "Cursor": [await head(client)],
        "Int": [1, 3],
        "BigInt": [2, 1000],
        "Boolean": [True, False],
        "DateTime": ["2030-01-01T00:00:00Z"],
        "JSON": [{"task": [1, "two"]}],
    }
    return AwkwardValues(random, sound, list(owners), sound_share)


@pytest.mark.parametrize("kind", DOCUMENTS_PER_FIELD)
async def test_awkward_operations_are_answered_or_refused(make_pool, kind):
    pool = await make_pool(max=50, max_in_flight=50, co_residence=True, drain_deadline_ms=1)
    earlier_log = len(pool.gateway.stderr())
    transports = [over_websocket, over_sse] if kind == "subscription" else TRANSPORTS
    outcomes = Counter()
    for field in getattr(SCHEMA, f"{kind}_type").fields:
        random = Random(field)
        await pool.command("resumePool")
        values = await open_records(random, pool, 0.75 if kind == "mutation" else 0.5)
        for _ in range(DOCUMENTS_PER_FIELD[kind]):
            document = RandomDocument(random, SCHEMA, kind, values, field)
            variables = document.spoiled_variables() if random.random() < 0.1 else document.variables()
            # A frame that is not JSON has no operation to answer, and closes its socket.
            send = random.choice(transports) if is_strict_json(variables) else over_sse
            answer = await send(pool.client, document.text, variables)
            codes = {error["extensions"]["code"] for error in answer.get("errors", ())}
            assert not codes & {"INTERNAL", "UNAVAILABLE"}, (document.text, variables)
            outcomes["refused" if codes else "answered"] += 1
    assert min(outcomes["answered"], outcomes["refused"]) > outcomes.total() / 10, outcomes
    # Background work must also cope with whatever was stored.
    assert "Traceback" not in pool.gateway.stderr()[earlier_log:]


@on_sqlite_alone
async def test_mangled_requests_are_answered_or_refused(gateway, client):
    random, statuses = Random(1), set()
    for _ in range(400):
        accept = random.choice(["*/*", "application/graphql-response+json", "text/event-stream", ";q=x,"])
        headers = client.headers | {"Content-Type": "application/json", "Accept": accept}
        if random.random() < 0.8:
            sent = mangled(random, REQUEST)
            response = await gateway.http.post(gateway.url, content=sent, headers=headers)
        else:
            variables = mangled(random, REQUEST["variables"])[:8000]
            sent = f"{gateway.url}?query={quote(REQUEST['query'])}&variables={quote(variables)}"
            response = await gateway.http.get(sent, headers=headers)
        assert response.status_code < 500, sent
        assert "INTERNAL" not in response.text, sent
        statuses.add(response.status_code)
    assert {200, 400} <= statuses


@on_sqlite_alone
async def test_a_mangled_frame_is_answered_or_closes_with_a_protocol_code(gateway, client):
    random, endings = Random(2), set()
    earlier_log = len(gateway.stderr())
    messages = [
        *[{"type": "subscribe", "id": "1", "payload": REQUEST}] * 3,
        {"type": "connection_init", "payload": {"authorization": "Bearer unknown"}},
        {"type": "ping", "payload": {}},
        {"type": "complete", "id": "1"},
    ]
    for _ in range(250):
        frame = mangled(random, random.choice(messages))
        async with client.socket() as socket, asyncio.timeout(PATIENCE):
            try:
                await socket.connection.send(frame, text=random.random() < 0.9)
                await socket.send({"type": "subscribe", "id": "last", "payload": {"query": VIEWER}})
                while (message := await socket.receive()) != {"type": "complete", "id": "last"}:
                    assert "INTERNAL" not in json.dumps(message), frame
                endings.add("open")
            except ConnectionClosed:
                await socket.connection.wait_closed()
                endings.add(socket.connection.close_code)
        assert endings <= {"open", 1007, 4400, 4429}, frame
    assert {"open", 4400} <= endings
    assert not re.search("ERROR muster|Exception in ASGI", gateway.stderr()[earlier_log:])
