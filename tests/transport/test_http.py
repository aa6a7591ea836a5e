"""GraphQL over HTTP, and over SSE."""

import json
import re

import pytest
from sqlalchemy import text

from tests.streams.feeds import READINESS, REGISTER_WORKERS, head, worker_input
from tests.support.databases import sql_transaction
from tests.transport.wire import VIEWER, code_of, execute, on_sqlite_alone

pytestmark = on_sqlite_alone

JSON, GRAPHQL_JSON, EVENTS = "application/json", "application/graphql-response+json", "text/event-stream"
TYPENAME = {"query": "{ __typename }"}
ANSWER = {"data": {"__typename": "Query"}}
MALFORMED = {
    "empty": b"",
    "not JSON": b"{",
    "not UTF-8": b'{"query": "\xff"}',
    "a number": b"7",
    "null": b"null",
    "a string": b'"{ __typename }"',
    "a batch": json.dumps([TYPENAME]),
    "nested without end": b"[" * 100_000,
    "no query": b"{}",
    "a query that is no string": b'{"query": 7}',
    "variables that are no object": json.dumps(TYPENAME | {"variables": [1]}),
    "an operation name that is no string": json.dumps(TYPENAME | {"operationName": 7}),
    "extensions that are no object": json.dumps(TYPENAME | {"extensions": "x"}),
}
UNEXECUTABLE = {
    "syntax": ({"query": "{"}, "Syntax Error"),
    "validation": ({"query": "{ nothing }"}, "nothing"),
    "a cycle of fragments": ({"query": "{ ...a } fragment a on Query { ...a }"}, "within itself"),
    "a missing variable": ({"query": "query ($id: ID!) { worker(id: $id) { id } }"}, "$id"),
    "an unknown operation": (TYPENAME | {"operationName": "Absent"}, "Absent"),
    "two operations and no name": ({"query": "query A { cursor } query B { cursor }"}, "name"),
}


@pytest.fixture
def send(gateway, client):
    async def send(method="POST", accept=JSON, content_type=JSON, **options):
        headers = client.headers | {"Accept": accept, "Content-Type": content_type}
        return await gateway.http.request(method, gateway.url, headers=headers, **options)

    return send


def media_type(response):
    return response.headers["Content-Type"].partition(";")[0]


@pytest.mark.parametrize("case", MALFORMED)
async def test_a_malformed_body_is_a_400(send, case):
    response = await send(content=MALFORMED[case])
    assert (response.status_code, code_of(response.json())) == (400, "INVALID_INPUT")


@pytest.mark.parametrize("case", UNEXECUTABLE)
@pytest.mark.parametrize(("accept", "status"), [(JSON, 200), (GRAPHQL_JSON, 400)])
async def test_a_document_that_cannot_run_says_why(send, case, accept, status):
    body, cause = UNEXECUTABLE[case]
    response = await send(accept=accept, json=body)
    answer = response.json()
    assert (response.status_code, code_of(answer)) == (status, "INVALID_INPUT")
    assert cause in answer["errors"][0]["message"]
    assert "data" not in answer


async def test_optional_parameters_may_be_null(send):
    response = await send(json=TYPENAME | {"variables": None, "operationName": None, "extensions": None})
    assert response.json() == ANSWER


async def test_a_query_runs_by_get_with_its_name_and_variables(send):
    document = "query A { cursor } query B($id: ID!) { worker(id: $id) { id } }"
    response = await send("GET", params={"query": document, "operationName": "B", "variables": '{"id": "x"}'})
    assert response.json() == {"data": {"worker": None}}
    assert (await send("GET", params=TYPENAME | {"variables": "{"})).status_code == 400


@pytest.mark.parametrize("accept", [JSON, EVENTS])
async def test_a_mutation_by_get_is_refused_and_not_run(client, send, accept):
    before = await head(client)
    variables = json.dumps({"inputs": [worker_input("desk")]})
    response = await send("GET", accept, params={"query": REGISTER_WORKERS, "variables": variables})
    assert response.status_code == 405
    assert "POST" in response.headers["Allow"]
    assert await head(client) == before


async def test_a_subscription_by_plain_post_is_refused_with_the_way_to_stream(send):
    answer = (await send(json={"query": READINESS})).json()
    assert code_of(answer) == "INVALID_INPUT"
    assert EVENTS in answer["errors"][0]["message"]


async def test_other_methods_and_content_types_are_refused(send):
    assert (await send("PUT", json=TYPENAME)).status_code == 405
    assert (await send(content_type="text/plain", json=TYPENAME)).status_code == 415
    assert (await send(content_type=f"{JSON}; charset=utf-8", json=TYPENAME)).json() == ANSWER


@pytest.mark.parametrize(
    ("accept", "chosen"),
    [
        ("", JSON),
        ("*/*", JSON),
        (JSON, JSON),
        (GRAPHQL_JSON, GRAPHQL_JSON),
        (f"{GRAPHQL_JSON}, {JSON};q=0.9", GRAPHQL_JSON),
        (f"{JSON}, {EVENTS}", JSON),
        (f"{GRAPHQL_JSON}, {JSON}, {EVENTS}, multipart/mixed", GRAPHQL_JSON),
        (EVENTS, EVENTS),
        (f"{EVENTS}, {JSON}", EVENTS),
    ],
)
async def test_the_answer_comes_in_the_type_asked_for_first(send, accept, chosen):
    response = await send(accept=accept, json=TYPENAME)
    assert (response.status_code, media_type(response)) == (200, chosen)


async def test_a_query_over_sse_is_one_result_and_a_completion(send):
    body = (await send(accept=EVENTS, json=TYPENAME)).text
    result, completion = re.findall(r"^event: (\w+)\ndata: ?(.*)\n\n", body, re.MULTILINE)
    assert (result[0], json.loads(result[1])) == ("next", ANSWER)
    assert completion == ("complete", "")


async def test_a_subscription_streams_by_get(gateway, client):
    headers = client.headers | {"Accept": EVENTS}
    async with gateway.http.stream(
        "GET", gateway.url, params={"query": READINESS}, headers=headers
    ) as response:
        assert media_type(response) == EVENTS
        assert "no-" in response.headers["Cache-Control"]


async def test_a_fault_is_masked_with_an_id_that_the_log_repeats(start_gateway, database):
    gateway = await start_gateway(database)
    client = await gateway.tenant().client()
    async with sql_transaction(database) as connection:
        await connection.execute(text("ALTER TABLE definitions RENAME TO misplaced"))

    document = '{ definitions(definitionId: "triage") { hash } }'
    async with client.socket() as socket:
        for answer in (await client.request(document), await execute(socket, document)):
            assert code_of(answer) == "INTERNAL"
            assert "table" not in json.dumps(answer)
            assert answer["errors"][0]["extensions"]["id"] in gateway.stderr()
        assert "errors" not in await execute(socket, VIEWER)
    assert "no such table" in gateway.stderr()
