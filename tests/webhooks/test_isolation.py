"""Dead and idle webhooks cost the others, and the database, next to nothing."""

import asyncio
import socket
import threading
from contextlib import AsyncExitStack
from datetime import UTC, datetime

import pytest

from muster.gateway.webhooks.calls import Calls
from muster.model.callers import Caller
from muster.model.cursors import Cursor
from muster.model.webhooks import PutWebhook, Stream
from muster.outbound.allowed_hosts import AllowedHosts
from tests.support.statements import statements_sent
from tests.support.waiting import PATIENCE, eventually
from tests.support.webhooks import IDLE, allowing, create, listed, submit, try_put, until_webhook


@pytest.mark.heavy
async def test_dead_receivers_hold_up_no_other_and_no_request(client, receiver):
    receiver.answer = lambda path: "hang" if path.startswith("/dead") else 200
    names = [f"{kind}{number}" for number in range(100) for kind in ("dead", "live")]
    await asyncio.gather(*(create(client, receiver.url + name, name) for name in names))
    assert "limits.webhooks" in (await try_put(client, url=receiver.url, **IDLE))["error"]["message"]

    ids = await submit(client)
    await receiver.until_calls(200)
    ids += await submit(client)
    for name in names[1::2]:
        await receiver.until_tasks(ids, f"/{name}")

    assert not any(webhook["failingSince"] for webhook in (await listed(client)).values())
    assert sum(call.answer == "hang" for call in receiver.calls) == 100, "Each is still in its first call."


async def test_failing_webhooks_leave_memory_for_working_ones_and_for_other_tenants():
    calls, mebibyte = Calls(AllowedHosts(), 1), 1024 * 1024
    working = PutWebhook("a", "unused").created(Caller("noisy", "p", ()), Stream(""), Cursor("", 0, ""))
    failing = working.failed("It is dead.", datetime.now(UTC))

    async with AsyncExitStack() as stack, asyncio.timeout(PATIENCE):
        grow_to = await stack.enter_async_context(calls.reserve("noisy", failing, 0))
        async with calls.reserve("noisy", failing, 64 * mebibyte):
            assert not grow_to(mebibyte)
            for tenant, webhook in (("noisy", working), ("quiet", failing)):
                async with calls.reserve(tenant, webhook, 0) as grow_another_to:
                    assert grow_another_to(mebibyte)
        assert grow_to(mebibyte)


async def test_names_that_never_resolve_hold_up_no_other_lookup(
    receiver, embed_gateway, tmp_path, monkeypatch
):
    look_up, released, stuck = socket.getaddrinfo, threading.Event(), []

    def resolver(host, *arguments, **options):
        if str(host).endswith(".invalid"):
            stuck.append(host)
            released.wait()
            raise socket.gaierror
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    monkeypatch.setenv("no_proxy", "*")
    gateway = await embed_gateway(str(tmp_path / "muster.db"), settings=allowing("*.invalid", "localhost"))
    noisy, quiet = [await gateway.tenant().client() for _ in range(2)]
    try:
        await asyncio.gather(*(create(noisy, f"http://h{n // 2}.invalid/", f"h{n}") for n in range(100)))
        await submit(noisy)
        await eventually(lambda: len(stuck) >= 32)

        await create(quiet, f"http://localhost:{receiver.port}/")
        await receiver.until_tasks(await submit(quiet))

        assert await asyncio.get_running_loop().getaddrinfo("localhost", 80)
        assert len(stuck) == len(set(stuck)) == 32
    finally:
        released.set()
    failing = await until_webhook(noisy, lambda webhook: webhook["failingSince"], "h0")
    assert failing["lastError"] == "The receiver's host name does not resolve."


async def test_one_time_limit_covers_a_receiver_that_drips_its_answer(receiver, embed_gateway, tmp_path):
    gateway = await embed_gateway(str(tmp_path / "muster.db"), settings=allowing(timeout_ms=500))
    client = await gateway.tenant().client()
    receiver.answer = "drip"
    await create(client, receiver.url)
    ids = await submit(client)

    failing = await until_webhook(client, lambda webhook: webhook["failingSince"])

    assert failing["lastError"] == "The receiver did not answer within 0.5 s."
    receiver.answer = 200
    await receiver.until_tasks(ids)
    await eventually(lambda: not receiver.serving)


async def test_a_dead_or_unmatched_webhook_writes_nothing(receiver, embed_gateway, database):
    client = await (await embed_gateway(database, settings=allowing())).tenant().client()
    receiver.answer = 500
    await create(client, receiver.url, "quiet", "subscription { leaseChanges { cursor } }")
    await create(client, receiver.url)
    await submit(client)
    await until_webhook(client, lambda webhook: webhook["failingSince"])

    with statements_sent(lambda sent: "webhooks" in sent.sql and "EXISTS" not in sent.sql) as statements:
        tries = len(receiver.calls) + 2
        while len(receiver.calls) < tries:
            await submit(client)

    assert {statement.split()[0] for statement in statements} == {"SELECT"}
    assert len(statements) <= 6
