"""Resuming from a cursor gives exactly what came after it, or says why it cannot."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import make_url

from tests.streams.feeds import CHANGES, CHANGES_PAGE, READINESS, head, logged, register_many, worker_ids
from tests.support.client import StreamError
from tests.support.waiting import eventually
from tests.support.workers import register, report
from tests.transport.wire import on_each_transport


async def refusals(client, cursor):
    """The codes with which the query and both transports turn a cursor down."""
    codes = {await client.error_code(CHANGES_PAGE, after=cursor)}
    for subscribe in (client.subscribe, client.sse):
        with pytest.raises(StreamError) as refusal:
            async with subscribe(CHANGES, after=cursor):
                pass
        codes.add(refusal.value.code)
    return codes


@pytest.fixture
async def back_up(databases, backend, cleanup):
    """Copies a database that no gateway has open."""

    async def copy(source):
        target = await cleanup.enter_async_context(databases.empty(backend))
        if backend == "sqlite":
            with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as backup:
                original.backup(backup)
        else:
            cluster, name = await databases.cluster(), make_url(target).database
            await cluster.execute(f"DROP DATABASE {name}")
            await cluster.execute(f"CREATE DATABASE {name} TEMPLATE {make_url(source).database}")
        return target

    return copy


@on_each_transport
async def test_a_stream_resumes_after_any_change_even_within_a_commit(client, subscribe):
    start = await head(client)
    await register_many(client, 2)
    await register(client)
    changes = await logged(client)
    for position, cursor in enumerate([start] + [change["cursor"] for change in changes]):
        async with subscribe(CHANGES, after=cursor) as stream:
            assert stream.opening["cursor"] == cursor
            assert await stream.take(len(changes) - position) == changes[position:]


@pytest.mark.parametrize("ending", ["stop", "kill"])
async def test_a_subscriber_gets_exactly_what_it_missed_across_a_restart(start_gateway, database, ending):
    gateway = await start_gateway(database)
    client = await gateway.tenant().client()
    async with client.subscribe(READINESS) as stream:
        await register(client, "seen")
        assert worker_ids(await stream.take(1)) == ["seen"]
        await register(client, "unread")
        await getattr(gateway, ending)()
    await gateway.restart()
    missed = ["unread", *await register_many(client, 3, "while-away")]

    async with (
        client.subscribe(READINESS, after=stream.cursor) as over_websocket,
        client.sse(READINESS, after=stream.cursor) as over_sse,
    ):
        await register(client, "live")
        for resumed in (over_websocket, over_sse):
            assert worker_ids(await resumed.take(5)) == [*missed, "live"]
            assert resumed.cursor == await head(client)


@pytest.mark.parametrize(
    "listing",
    [
        "{ workers(first: 500) { cursor: asOf nodes { id } } }",
        "{ workers(first: 500) { nodes { id } } cursor }",
    ],
    ids=["asOf", "cursor"],
)
async def test_listing_and_then_subscribing_misses_nothing(client, listing):
    async def write():
        return {(await register(client))["id"] for _ in range(30)}

    writing, pages = asyncio.create_task(write()), []
    while not writing.done():
        answer = await client.query(listing)
        pages.append(answer | answer["workers"])
    everyone = await writing | {(await register(client, "last"))["id"]}

    async with client.socket() as socket:
        for page in pages[::3][:50]:
            known = {node["id"] for node in page["nodes"]}
            stream = await socket.subscribe(READINESS, after=page["cursor"])
            while "last" not in known:
                known.update(worker_ids(await stream.take(1)))
            assert known == everyone


async def test_a_mutation_returns_the_cursor_of_its_own_change(client):
    await register(client, "desk")
    payload = await report(client, "desk", 1)
    assert payload["cursor"] == (await logged(client))[-1]["cursor"] == await head(client)


async def test_the_query_pages_through_the_log_from_its_oldest_change(client):
    await register_many(client, 4)
    everything = (await client.query(CHANGES_PAGE))["changes"]["changes"]
    assert len(everything) == 8
    first_page = (await client.query(CHANGES_PAGE, first=3))["changes"]
    assert first_page == {"cursor": everything[2]["cursor"], "changes": everything[:3]}
    assert await logged(client, first=3) == everything
    end = await head(client)
    assert (await client.query(CHANGES_PAGE, after=end))["changes"] == {"cursor": end, "changes": []}


@pytest.mark.parametrize("cursor", ["", "nonsense", "0", "-1", "9" * 40, "é\x00"], ids=ascii)
async def test_text_that_is_no_cursor_is_invalid(client, cursor):
    assert await refusals(client, cursor) == {"CURSOR_INVALID"}


async def test_a_cursor_of_another_tenant_is_invalid(gateway, client):
    stranger = await gateway.tenant().client()
    foreign = [await head(stranger)]
    await register(stranger)
    foreign.append(await head(stranger))
    await register_many(client, 3)
    for cursor in foreign:
        assert await refusals(client, cursor) == {"CURSOR_INVALID"}


async def test_a_cursor_of_another_database_or_of_a_lost_future_is_invalid(
    tenant, client, embed_gateway, database, back_up
):
    original = await embed_gateway(database)
    before = await original.tenant(tenant.name).client()
    start = await head(before)
    await register(before, "kept")
    kept = await head(before)
    await register_many(client, 3)
    for cursor in (start, kept):
        assert await refusals(client, cursor) == {"CURSOR_INVALID"}

    await original.stop()
    backup = await back_up(database)
    await original.restart()
    restored = await embed_gateway(backup)
    await register(before, "lost")
    lost, after = await head(before), before.via(restored)
    assert await refusals(after, lost) == {"CURSOR_INVALID"}

    rewritten = await register_many(after, 3)
    assert await refusals(after, lost) == {"CURSOR_INVALID"}
    async with after.subscribe(READINESS, after=kept) as stream:
        assert worker_ids(await stream.take(3)) == rewritten


async def test_at_the_pruning_edge_a_replay_is_whole_or_refused(embed_gateway, database):
    gateway = await embed_gateway(database)
    client = await gateway.tenant().client()
    start = await head(client)
    await register_many(client, 3, "old")
    old = await logged(client)
    await gateway.stop()

    settings = {"gateway": {"retention_days": 1e-7, "prune_interval_ms": 50}}
    pruner = await embed_gateway(database, settings=settings)

    async def pruned():
        return "errors" in await client.via(pruner).request(CHANGES_PAGE, after=old[-2]["cursor"])

    await eventually(pruned)
    await pruner.stop()
    await gateway.restart()
    await register_many(client, 2, "new")
    new = await logged(client)
    assert [change["worker"]["id"] for change in new] == ["new-0000"] * 2 + ["new-0001"] * 2

    for cursor in (start, old[0]["cursor"], old[-2]["cursor"]):
        assert await refusals(client, cursor) == {"CURSOR_EXPIRED"}
    for cursor, expected in [(old[-1]["cursor"], new), (new[0]["cursor"], new[1:])]:
        async with client.subscribe(CHANGES, after=cursor) as stream:
            assert await stream.take(len(expected)) == expected
