"""The guards on connections and tokens, in front of the real application."""

import asyncio
import tracemalloc
from contextlib import closing

import pytest

from muster.gateway.auth import authenticator
from tests.fairness.raw_http import Client, post
from tests.support.waiting import PATIENCE, eventually


async def status_of(gateway, request):
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    try:
        writer.write(request)
        answers = await asyncio.wait_for(reader.read(), PATIENCE)
    finally:
        writer.close()
    assert answers.count(b"HTTP/1.1 ") == 1
    return int(answers.split()[1])


async def test_refusals_close_the_connection_and_leave_the_log_alone(embed_gateway, database, caplog):
    gateway = await embed_gateway(database, settings={"gateway": {"limits": {"transfer_ms": 500}}})
    secret = (await gateway.tenant().client()).token.encode()
    start = b"POST /graphql HTTP/1.1\r\nContent-Type: application/json\r\n"
    known = start + b"Authorization: Bearer %s\r\n" % secret
    upgrade = b"GET /graphql HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    statuses = {
        start + b"Pad: " + b"a" * 200_000: 431,
        upgrade + b"Pad: " + b"a" * 200_000: 431,
        # The WebSocket library has a lower limit of its own, for one line.
        upgrade + b"Pad: " + b"a" * 20_000 + b"\r\n\r\n": 431,
        known + b"Transfer-Encoding: chunked\r\n\r\n0\r\nPad: " + b"a" * 200_000: 431,
        start: 408,
        known + b"Content-Length: 9\r\n\r\n{": 408,
        start + b"Content-Length: 9\r\n\r\n{": 401,
    }
    caplog.clear()
    assert await asyncio.gather(*(status_of(gateway, each) for each in statuses)) == list(statuses.values())
    assert caplog.text == ""


@pytest.mark.parametrize("origin", [b"", b"Origin: https://console.example\r\n"], ids=["program", "page"])
async def test_each_request_of_a_connection_has_its_token_checked(embed_gateway, database, origin):
    settings = {"gateway": {"allowed_origins": ["https://console.example"]}}
    gateway = await embed_gateway(database, settings=settings)
    caller, client = await gateway.tenant().client(), Client()
    fields = (
        origin + b"Content-Type: application/json\r\nAuthorization: Bearer %s\r\n" % caller.token.encode()
    )

    async def answer_to(alias):
        await client.send(post(b'{"query": "{ %s: __typename }"}' % alias, fields=fields))
        return await client.answer()

    async def is_refused():
        return (await answer_to(b"a"))[0] == 401

    with closing(client.socket):
        await asyncio.get_running_loop().sock_connect(client.socket, ("127.0.0.1", gateway.port))
        for alias in (b"a", b"longer"):
            assert await answer_to(alias) == (200, b'{"data":{"%s":"Query"}}' % alias)
        await (await gateway.tokens()).revoke(caller.token_id)
        await eventually(is_refused)


async def test_a_post_gets_the_same_answer_however_it_arrives(embed_gateway, database):
    page = "https://console.example"
    gateway = await embed_gateway(database, settings={"gateway": {"allowed_origins": [page]}})
    secret = (await gateway.tenant().client()).token
    body = b'{"query": "{ __typename }"}'

    async def answer_to(*fields, version="1.1", is_split=False):
        usual = [f"Authorization: Bearer {secret}", "Content-Type: application/json", "Connection: close"]
        lines = [f"POST /graphql HTTP/{version}", f"Content-Length: {len(body)}", *usual, *fields, "", ""]
        reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
        with closing(writer):
            async with asyncio.timeout(PATIENCE):
                writer.write("\r\n".join(lines).encode() + (b"" if is_split else body))
                if is_split:
                    assert await reader.readuntil(b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
                    writer.write(body)
                return {line for line in (await reader.read()).split(b"\r\n") if not line.startswith(b"date")}

    whole = await answer_to()
    assert whole >= {b"HTTP/1.1 200 OK", b"connection: close", b'{"data":{"__typename":"Query"}}'}
    assert await answer_to(version="1.0") == whole
    assert await answer_to("Expect: 100-continue") == whole
    assert await answer_to("Expect: 100-continue", is_split=True) == whole
    assert await answer_to(f"Origin: {page}") > whole | {f"access-control-allow-origin: {page}".encode()}


async def test_the_spellings_of_a_token_are_not_kept(embed_gateway, database):
    gateway = await embed_gateway(database)
    secret = (await gateway.tenant().client()).token
    checker = authenticator.Authenticator(gateway.app.service.fleet, None)
    await checker.authenticate(f"Bearer {secret}")
    tracemalloc.start()
    try:
        for spaces in range(100_000, 100_100):
            header = f"Bearer{' ' * spaces}{secret}"
            with checker.watching(header, await checker.authenticate(header), print):
                pass
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 2_000_000


async def test_trusted_tokens_are_bounded_even_if_none_is_rechecked(embed_gateway, database, monkeypatch):
    monkeypatch.setattr(authenticator, "MOST_TRUSTED", 3)
    gateway = await embed_gateway(database)
    checker = authenticator.Authenticator(gateway.app.service.fleet, None)
    first, *others = [f"Bearer {(await gateway.tenant().client()).token}" for _ in range(4)]
    trusted = await checker.authenticate(first)

    for header in others:
        await checker.authenticate(header)

    assert await checker.authenticate(first) is not trusted
