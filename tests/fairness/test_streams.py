"""A tenant's subscriptions are bounded in number, and their filters are tried a few at a time."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from websockets import ConnectionClosed

from muster.fleet.feed.tail import TRIES_AT_ONCE, Bookmark, Tail
from muster.model.changes import ChangeFilter
from tests.execution.sites import new_owner, open_site
from tests.streams.feeds import CHANGES
from tests.support.client import StreamError, open_socket
from tests.support.waiting import eventually
from tests.transport.wire import on_sqlite_alone

pytestmark = on_sqlite_alone


async def test_a_tenant_at_the_limit_of_subscriptions_is_refused_and_another_is_served(
    embed_gateway, database
):
    gateway = await embed_gateway(database, settings={"gateway": {"limits": {"subscriptions": 3}}})
    greedy, bystander = await gateway.tenant().client(), await gateway.tenant().client()

    async with greedy.socket() as socket, greedy.sse(CHANGES):
        await socket.subscribe(CHANGES)
        await socket.subscribe(CHANGES)
        with pytest.raises(StreamError, match=r"limits\.subscriptions"):
            await socket.subscribe(CHANGES)
        async with bystander.subscribe(CHANGES):
            pass

    await eventually(lambda: gateway.app.service.admission.subscriptions.total == 0)


async def test_sockets_without_a_token_give_way_to_those_with_one(embed_gateway, database):
    limits = {"sockets": 4, "idle_connections": 4}
    gateway = await embed_gateway(database, settings={"gateway": {"limits": limits}})
    client = await gateway.tenant().client()

    async with client.socket() as earlier, AsyncExitStack() as stack:
        silent = [await stack.enter_async_context(open_socket(gateway.ws_url)) for _ in range(8)]
        async with client.socket() as later:
            await later.subscribe(CHANGES)
        await earlier.subscribe(CHANGES)

        with pytest.raises(ConnectionClosed) as closed:
            await silent[0].receive()
        assert closed.value.rcvd is None, "it was cut off, and did not wait for its time to run out"


async def test_many_filters_are_tried_over_many_trips_of_the_event_loop(database, monkeypatch):
    async with open_site(database) as site:
        owner = new_owner()
        start = await site.store.head(owner.tenant)
        await asyncio.gather(*(site.register(owner, f"w{number}") for number in range(50)))
        changes = (await site.fleet.feed.page(owner.tenant, start, ChangeFilter(), 100)).changes
    tail = Tail(start)
    bookmarks = [Bookmark(start, ChangeFilter(entity_ids=frozenset([f"w{n}", "x"]))) for n in range(1_000)]
    readers = [asyncio.create_task(tail.wait(bookmark)) for bookmark in bookmarks]
    await asyncio.sleep(0)
    tries, matches = [0], ChangeFilter.matches

    def counting(wanted, change):
        tries[-1] += 1
        return matches(wanted, change)

    monkeypatch.setattr(ChangeFilter, "matches", counting)
    tail.extend(start, changes)
    while bookmarks[-1].cursor != tail.head:
        tries.append(0)
        await asyncio.sleep(0)

    assert max(tries) <= TRIES_AT_ONCE + len(changes) < sum(tries) / 5
    assert [reader.done() for reader in readers] == [True] * 50 + [False] * 950
    for reader in readers:
        reader.cancel()


async def test_a_reader_of_one_entity_is_tried_on_no_other_and_misses_nothing(database, monkeypatch):
    async with open_site(database) as site:
        owner = new_owner()
        start = await site.store.head(owner.tenant)
        for name in ("other", "own"):
            await site.register(owner, name)
        changes = (await site.fleet.feed.page(owner.tenant, start, ChangeFilter(), 100)).changes
    others, own = ([each for each in changes if each.entity_id == name] for name in ("other", "own"))
    tail = Tail(start)
    follower, leaver = (Bookmark(start, ChangeFilter(entity_ids=frozenset([name]))) for name in ("own", "x"))
    ahead = Bookmark(changes[-1].cursor, leaver.wanted)
    following, leaving, overtaken = (
        asyncio.create_task(tail.wait(each)) for each in (follower, leaver, ahead)
    )
    await asyncio.sleep(0)

    with monkeypatch.context() as patched:
        patched.delattr(ChangeFilter, "matches")
        tail.extend(start, others)
        await overtaken
    leaving.cancel()
    await asyncio.wait([leaving])
    tail.extend(tail.head, own)
    await following

    assert tail.read(follower.cursor, follower.wanted).changes == own
    assert (leaver.cursor, ahead.cursor) == (others[-1].cursor, changes[-1].cursor)
