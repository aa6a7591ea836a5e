"""Muster's own tokens."""

import asyncio
from datetime import timedelta

import pytest
from sqlalchemy import text

from muster.fleet.tokens import Tokens
from muster.model.callers import Scope
from muster.store.store import open_store
from tests.streams.feeds import READINESS
from tests.support.client import StreamError, open_socket
from tests.support.databases import sql_transaction
from tests.support.waiting import eventually
from tests.support.workers import register
from tests.transport.wire import VIEWER, close_frame, code_of, execute

BAD_CREDENTIALS = {
    "absent": None,
    "no token": "Bearer",
    "unknown": "Bearer unknown",
    "cut short": "Bearer {token:.20}",
    "lengthened": "Bearer {token}x",
    "another scheme": "Basic {token}",
    "a JWT, with no provider set": "Bearer e30.e30.c2lnbmF0dXJl",
}


async def revoke(client):
    async with open_store(client.gateway.database) as store:
        await Tokens(store).revoke(client.token_id)


async def is_refused(client):
    return (await client.post(VIEWER)).status_code == 401


async def test_the_token_alone_says_who_calls(gateway, tenant):
    client = await tenant.client("monitor", ["READ"])
    claims = {"X-Tenant": "other", "X-Principal": "other"}
    response = await gateway.http.post(gateway.url, json={"query": VIEWER}, headers=client.headers | claims)
    assert response.json()["data"]["viewer"] == {
        "tenant": tenant.name,
        "principal": "monitor",
        "scopes": ["READ"],
    }


@pytest.mark.parametrize("scope", [scope.name for scope in Scope])
async def test_every_scope_includes_read(tenant, scope):
    client = await tenant.client(scopes=[scope])
    assert await client.query("{ workerStats { total } }") == {"workerStats": {"total": 0}}


@pytest.mark.parametrize("case", BAD_CREDENTIALS)
async def test_bad_credentials_are_refused_on_every_transport(gateway, client, case):
    template = BAD_CREDENTIALS[case]
    credentials = {} if template is None else {"authorization": template.format(token=client.token)}

    for accept, query in [("application/json", "{ __typename }"), ("text/event-stream", READINESS)]:
        headers = credentials | {"Accept": accept}
        response = await gateway.http.post(gateway.url, json={"query": query}, headers=headers)
        assert (response.status_code, code_of(response.json())) == (401, "UNAUTHENTICATED")
        assert response.headers["WWW-Authenticate"].startswith("Bearer")
    async with open_socket(gateway.ws_url) as socket:
        await socket.send({"type": "connection_init", "payload": credentials})
        assert (await close_frame(socket)).code == 4403


@pytest.mark.parametrize(
    "authorization", [7, ["Bearer x"], "Bearer \x00", "Bearer \ud800", "Bearer é"], ids=ascii
)
async def test_a_socket_refuses_credentials_that_no_header_could_carry(gateway, authorization):
    async with open_socket(gateway.ws_url) as socket:
        await socket.send({"type": "connection_init", "payload": {"authorization": authorization}})
        assert (await close_frame(socket)).code in (4400, 4403)


@pytest.mark.parametrize("init", [{}, {"payload": None}, {"payload": {}}], ids=str)
async def test_a_socket_takes_its_token_from_the_header_too(gateway, tenant, client, init):
    async with open_socket(gateway.ws_url, additional_headers=client.headers) as socket:
        await socket.send({"type": "connection_init", **init})
        assert (await socket.receive())["type"] == "connection_ack"
        assert (await execute(socket, VIEWER))["data"]["viewer"]["tenant"] == tenant.name


async def test_a_token_is_neither_stored_nor_logged(gateway, tenant, client):
    await client.query(VIEWER)
    async with client.subscribe(READINESS), sql_transaction(gateway.database) as connection:
        stored = str((await connection.execute(text("SELECT * FROM tokens"))).all())
    assert tenant.name in stored
    assert client.token[-16:] not in stored + gateway.output()


async def test_revocation_and_expiry_end_requests_and_idle_streams(tenant, client):
    """Both endings share one test, so that they share the wait."""

    async def lose_access(doomed, end=None):
        async with doomed.socket() as bare, doomed.socket() as socket, doomed.sse(READINESS) as events:
            await socket.subscribe(READINESS)
            assert not await is_refused(doomed)
            if end:
                await end(doomed)
            assert [(await close_frame(each)).code for each in (bare, socket)] == [4403, 4403]
            with pytest.raises(StreamError) as ending:
                await events.next_batch()
        assert ending.value.code == "UNAUTHENTICATED"
        await eventually(lambda: is_refused(doomed))
        return events.cursor

    async with client.subscribe(READINESS) as bystander:
        revoked, expiring = await tenant.client(), await tenant.client(lifetime=timedelta(seconds=3))
        cursors = await asyncio.gather(lose_access(revoked, revoke), lose_access(expiring))
        await register(client, "missed")
        assert (await bystander.take(1))[0]["workerId"] == "missed"

    for cursor in cursors:
        async with client.subscribe(READINESS, after=cursor) as resumed:
            assert (await resumed.take(1))[0]["workerId"] == "missed"
