"""Clients that offer `Upgrade: h2c`, as Java's HttpClient and `curl --http2` do, are served over HTTP/1.1."""

import json

import pytest

from tests.support.programs import require_program, run_program, succeeded
from tests.transport.wire import on_sqlite_alone

pytestmark = [on_sqlite_alone, pytest.mark.usefixtures("backend")]

QUESTION = json.dumps({"query": "{ __typename }"})
ANSWER = '{"data":{"__typename":"Query"}}'


async def curl(client, *options):
    authorization = f"Authorization: Bearer {client.token}"
    command = (require_program("curl"), "--http2", "-sS", "--noproxy", "*", "-H", authorization)
    return await run_program(*command, *options, client.gateway.url)


@pytest.mark.parametrize("header", ["Accept: */*", "Transfer-Encoding: chunked", "Expect: 100-continue"])
async def test_two_posts_are_served_on_one_connection(client, header):
    options = ("-H", header, "--json", QUESTION, "--write-out", " %{num_connects}\n")

    printed = succeeded(await curl(client, *options, client.gateway.url))

    assert printed.splitlines() == [f"{ANSWER} 1", f"{ANSWER} 0"]


async def test_events_are_streamed(client):
    printed = succeeded(await curl(client, "-H", "Accept: text/event-stream", "--json", QUESTION))

    assert f"event: next\ndata: {ANSWER}\n" in printed
    assert "event: complete" in printed


@pytest.mark.parametrize("header", ["Accept: */*", "Transfer-Encoding: chunked"])
async def test_a_body_over_the_limit_is_refused(client, tmp_path, header):
    (tmp_path / "body").write_text(QUESTION.ljust(3_000_000))

    finished = await curl(client, "-H", header, "--json", f"@{tmp_path}/body")

    assert "limits.request_bytes" in finished.stdout
