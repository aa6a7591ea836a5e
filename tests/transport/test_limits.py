"""Each limit admits what fits, and refuses the rest by name."""

import asyncio
import json
from contextlib import AsyncExitStack

import pytest
from graphql import get_introspection_query
from websockets.exceptions import ConnectionClosed

from tests.streams.feeds import READINESS, REGISTER_WORKERS, worker_input
from tests.support.client import StreamError, open_socket
from tests.support.waiting import eventually
from tests.transport.wire import VIEWER, close_frame, code_of, execute, on_sqlite_alone, operation

pytestmark = on_sqlite_alone

MIB = 1024 * 1024
HISTORIES = "nodes { history(first: 500) { cursor } }"
FEW_HISTORIES = "workers(first: 100) { nodes { history(first: 100) { cursor } } }"
TOO_MANY_OBJECTS = {
    "literals": f"{{ workers(first: 500) {{ {HISTORIES} }} }}",
    "a variable": f"query ($many: Int!) {{ workers(first: $many) {{ {HISTORIES} }} }}",
    "a variable's default": f"query ($n: Int! = 500) {{ workers(first: $n) {{ {HISTORIES} }} }}",
    "edges": "{ workers(first: 500) { edges { node { history(first: 500) { cursor } } } } }",
    "a fragment": f"{{ workers(first: 500) {{ ...f }} }} fragment f on WorkerConnection {{ {HISTORIES} }}",
    "aliases": "{" + " ".join(f"copy{number}: {FEW_HISTORIES}" for number in range(6)) + "}",
    "lists without first": "{ workers(first: 100) { nodes { history(first: 100) { ...f } } } }"
    " fragment f on WorkerChanged { fields { field } }",
    "fragments that double": '{ worker(id: "x") { ...step0 } } fragment step30 on Worker { subject { ref } }'
    + "".join(f" fragment step{n} on Worker {{ ...step{n + 1} ...step{n + 1} }}" for n in range(30)),
}
# The limit's name, its default, and a mutation with an input of a given size.
INPUT_LIMITS = {
    "id": ("id_length", 256, "registerWorker", lambda size: worker_input("desk") | {"id": "é" * size}),
    "ref": ("id_length", 256, "putRecipient", lambda size: {"ref": "é" * size}),
    "text": (
        "text_length",
        1024,
        "registerWorker",
        lambda size: worker_input("desk", displayName="é" * size),
    ),
    "capabilities": (
        "capabilities",
        256,
        "registerWorker",
        lambda size: worker_input("desk", capabilities=[{"ref": f"c{n}", "hash": "1"} for n in range(size)]),
    ),
    "capability bytes": (
        "capability_bytes",
        32 * 1024,
        "registerWorker",
        lambda size: worker_input(
            "desk",
            capabilities=[{"ref": f"{n:02}", "hash": "é" * 255} for n in range(63)]
            + [{"ref": "é", "hash": "h" * (size - 63 * 512 - 2)}],
        ),
    ),
    "definition": (
        "body_bytes",
        256 * 1024,
        "publishDefinition",
        lambda size: {
            "definitionId": "triage",
            "version": "1",
            "content": "é" * (size // 2) + "x" * (size % 2),
        },
    ),
}


def assert_exceeds(answer, limit):
    assert code_of(answer) == "LIMIT_EXCEEDED"
    assert f"limits.{limit}" in answer["errors"][0]["message"]


def nested(depth):
    """A query whose innermost field lies within `depth` - 1 others."""
    steps = ["history(first: 1) { ... on WorkerChanged {", "worker { ... on Worker {"] * depth
    return '{ worker(id: "x") { ' + " ".join(steps[: depth - 2]) + " __typename " + "}}" * (depth - 1)


def padded(message, size):
    return json.dumps(message).ljust(size)


@pytest.fixture
def limited(embed_gateway, database):
    async def start(**limits):
        gateway = await embed_gateway(database, settings={"gateway": {"limits": limits}})
        return gateway.tenant()

    return start


@pytest.mark.parametrize("chunked", [False, True], ids=["with a length", "chunked"])
async def test_a_request_may_be_one_mebibyte(gateway, client, chunked):
    async def post(size):
        body = padded({"query": VIEWER}, size).encode()

        async def chunks():
            yield body

        headers = client.headers | {"Content-Type": "application/json"}
        return await gateway.http.post(gateway.url, content=chunks() if chunked else body, headers=headers)

    assert (await post(MIB)).status_code == 200
    refused = await post(MIB + 1)
    assert refused.status_code == 413
    assert_exceeds(refused.json(), "request_bytes")


async def test_a_frame_may_be_one_mebibyte(client):
    async with client.socket() as socket:
        await socket.connection.send(padded({"type": "ping"}, MIB))
        assert (await socket.receive())["type"] == "pong"
        with pytest.raises(ConnectionClosed):  # noqa: PT012 (the close may overtake the send)
            await socket.connection.send(padded({"type": "ping"}, MIB + 1))
            await socket.receive()
        assert socket.connection.close_code == 1009


async def test_depth_is_at_most_15(client):
    assert await client.query(nested(15)) == {"worker": None}
    for depth in (16, 5000):
        assert_exceeds(await client.request(nested(depth)), "depth")


@pytest.mark.parametrize("case", TOO_MANY_OBJECTS)
async def test_objects_are_counted_before_execution(client, case):
    assert_exceeds(await client.request(TOO_MANY_OBJECTS[case], many=500), "objects")


@pytest.mark.parametrize(
    ("case", "path"),
    [
        ("a fragment", "workers.nodes.history"),
        ("edges", "workers.edges.node.history"),
        ("lists without first", "workers.nodes.history.fields"),
    ],
)
async def test_too_many_objects_are_refused_with_the_costliest_list(client, case, path):
    answer = await client.request(TOO_MANY_OBJECTS[case].replace("{", "{ pools { name }", 1))
    assert answer["errors"][0]["message"].endswith(f"The costliest list is `{path}`.")


async def test_one_document_is_counted_afresh_for_each_set_of_variables(client):
    document = TOO_MANY_OBJECTS["a variable"]
    for _ in range(2):
        assert await client.query(document, many=50) == {"workers": {"nodes": []}}
        assert_exceeds(await client.request(document, many=500), "objects")


@pytest.mark.parametrize("form", ["a variable", "a list of variables"])
async def test_a_batch_is_counted_once_for_each_input(client, form):
    def register(count):
        shown = "{ worker { history(first: 498) { cursor } } }"  # 500 objects, with the payload.
        if form == "a variable":
            document = f"mutation ($all: [RegisterWorkerInput!]!) {{ registerWorkers(inputs: $all) {shown} }}"
            return client.request(document, all=[worker_input("desk")] * count)
        field = f"registerWorkers(inputs: [{'$one ' * count}]) {shown}"
        return client.request(
            f"mutation ($one: RegisterWorkerInput!) {{ {field} }}", one=worker_input("desk")
        )

    assert len((await register(100))["data"]["registerWorkers"]) == 100
    assert_exceeds(await register(101), "objects")


@pytest.mark.parametrize("form", ["a variable", "a variable within", "a literal"])
async def test_a_poll_is_counted_once_for_each_run_that_it_asks_for(client, form):
    def poll(count):
        fields = 'key: "k", workerId: "nobody", count:'
        declared, written, value = {
            "a variable": ("($v: BeginRunsInput!)", "$v", {"key": "k", "workerId": "nobody", "count": count}),
            "a variable within": ("($v: Int!)", f"{{ {fields} $v }}", count),
            "a literal": ("", f"{{ {fields} {count} }}", None),
        }[form]
        history = "history(first: 498) { cursor }"
        shown = f"{{ error {{ code }} run {{ worker {{ a: {history} b: {history} }} }} }}"  # 1,000 objects.
        return client.request(f"mutation {declared} {{ beginRuns(input: {written}) {shown} }}", v=value)

    assert (await poll(50))["data"]["beginRuns"] == [{"error": {"code": "PERMISSION_DENIED"}, "run": None}]
    assert_exceeds(await poll(51), "objects")


async def test_a_document_selects_at_most_2000_fields(client):
    def selecting(count):
        return "{" + " ".join(f"copy{number}: __typename" for number in range(count)) + "}"

    assert len(await client.query(selecting(2000))) == 2000
    assert_exceeds(await client.request(selecting(2001)), "fields")


async def test_a_subscription_is_counted_too(client):
    histories = "history(first: 500) { ... on WorkerChanged { worker { history(first: 500) { cursor } } } }"
    async with client.socket() as socket:
        answer = await execute(
            socket, f"subscription {{ readinessChanges {{ changes {{ worker {{ {histories} }} }} }} }}"
        )
    assert_exceeds(answer, "objects")


@pytest.mark.parametrize(
    "field", ["workers(first: $first) { totalCount }", "changes(first: $first) { cursor }"]
)
async def test_first_runs_from_1_to_500(client, field):
    document = f"query ($first: Int!) {{ {field} }}"
    for first in (1, 500):
        await client.query(document, first=first)
    for first in (0, -1):
        assert await client.error_code(document, first=first) == "INVALID_INPUT"
    assert_exceeds(await client.request(document, first=501), "page_size")


@pytest.mark.parametrize("case", INPUT_LIMITS)
async def test_input_may_reach_its_limit_and_not_pass_it(client, case):
    limit, size, mutation, input_of = INPUT_LIMITS[case]
    error = (await client.mutate(mutation, **input_of(size + 1)))["error"]
    assert error["code"] == "LIMIT_EXCEEDED"
    assert f"limits.{limit}" in error["message"]
    assert (await client.mutate(mutation, **input_of(size)))["error"] is None


async def test_a_bulk_registration_takes_up_to_1000(client):
    inputs = [worker_input(f"desk-{number}") for number in range(1001)]
    assert_exceeds(await client.request(REGISTER_WORKERS, inputs=inputs), "bulk_size")
    await client.query(REGISTER_WORKERS, inputs=inputs[:1000])
    assert await client.query("{ workerStats { total } }") == {"workerStats": {"total": 1000}}


async def test_a_socket_holds_100_operations(client):
    async with client.socket() as socket:
        for number in range(100):
            await socket.send(operation(str(number), READINESS))
            assert (await socket.receive())["type"] == "next"
        assert_exceeds(await execute(socket, VIEWER), "operations_per_socket")
        await socket.send({"type": "complete", "id": "0"})
        assert "errors" not in await execute(socket, VIEWER)


async def test_limits_are_settings_and_introspection_always_fits(limited):
    client = await (await limited(depth=5, objects=100, page_size=5, text_length=4)).client()
    assert_exceeds(await client.request(nested(6)), "depth")
    assert_exceeds(await client.request("{ workers(first: 6) { totalCount } }"), "page_size")
    aliases = " ".join(f"copy{number}: viewer {{ tenant }}" for number in range(101))
    assert_exceeds(await client.request(f"{{ {aliases} }}"), "objects")
    payload = await client.mutate("registerWorker", **worker_input("desk", displayName="12345"))
    assert payload["error"]["code"] == "LIMIT_EXCEEDED"
    assert (await client.query(get_introspection_query()))["__schema"]["types"]


async def test_sockets_are_counted_and_a_reset_frees_the_place(caplog, limited):
    client = await (await limited(sockets=10)).client()

    async def fill_and_reset():
        async with AsyncExitStack() as stack:
            try:
                sockets = [await stack.enter_async_context(client.socket()) for _ in range(10)]
            except ConnectionClosed:
                return False  # The gateway has yet to notice the last resets.
            for socket in sockets:
                await socket.subscribe(READINESS)
            async with open_socket(client.gateway.ws_url) as surplus:
                await surplus.send({"type": "connection_init", "payload": client.headers})
                refusal = await close_frame(surplus)
            assert (refusal.code, "limits.sockets" in refusal.reason) == (1013, True)
            with pytest.raises(StreamError, match=r"limits\.sockets"):
                await stack.enter_async_context(client.sse(READINESS))
            assert "errors" not in await client.request(VIEWER)
            for socket in sockets:
                socket.connection.transport.abort()
        return True

    for _ in range(5):
        await eventually(fill_and_reset)
    assert "Traceback" not in caplog.text


async def test_the_request_rate_is_limited_for_each_principal(limited):
    tenant = await limited(requests_per_second=3)
    hasty, other = await tenant.client("hasty"), await tenant.client("other")
    namesake = await tenant.gateway.tenant().client("hasty")

    async with hasty.socket() as socket:
        responses = await asyncio.gather(*(hasty.post(VIEWER) for _ in range(30)))
        on_socket = [await execute(socket, VIEWER) for _ in range(30)]
    assert {response.status_code for response in responses} == {200, 429}
    for answers in ([response.json() for response in responses], on_socket):
        assert_exceeds(next(answer for answer in answers if "errors" in answer), "requests_per_second")
    for bystander in (other, namesake):
        assert "errors" not in await bystander.request(VIEWER)

    async def admitted():
        return "errors" not in await hasty.request(VIEWER)

    await eventually(admitted)
