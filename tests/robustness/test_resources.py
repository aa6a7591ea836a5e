"""What clients and bursts cost is bounded, and is given back."""

import asyncio
import time
from contextlib import AsyncExitStack

import asyncpg
import pytest

from muster.store.database.notifier import Notifier
from tests.execution.sites import new_owner, open_site
from tests.streams.feeds import READINESS
from tests.support.waiting import eventually


async def test_fifty_reset_subscriptions_leave_no_task_or_connection(embed_gateway, database):
    gateway = await embed_gateway(database)  # On this event loop, where its tasks can be counted.
    client, server = await gateway.tenant("default").client(), gateway.server

    async def subscribe_and_reset(count):
        async with AsyncExitStack() as stack:
            sockets = [await stack.enter_async_context(client.socket()) for _ in range(count)]
            for number, socket in enumerate(sockets):
                await socket.subscribe(READINESS, filter={"workerIds": [f"worker-{number}"]})
            assert len(server.server_state.connections) == count
            for socket in sockets:
                socket.connection.transport.abort()
        await eventually(lambda: not server.server_state.connections and not server.server_state.tasks)

    await subscribe_and_reset(1)  # Starts whatever is made once for a tenant.
    baseline = len(asyncio.all_tasks())
    await subscribe_and_reset(50)
    await eventually(lambda: len(asyncio.all_tasks()) <= baseline)


@pytest.mark.parametrize("backend", ["postgres"], indirect=True)
async def test_a_burst_of_commits_notifies_once_for_each_rest(database, cleanup, monkeypatch):
    rest_seconds = 0.5  # Many commits long, even on a slow machine.
    monkeypatch.setattr("muster.store.database.notifier.REST_SECONDS", rest_seconds)
    notices = []
    listener = await asyncpg.connect(database)
    cleanup.push_async_callback(listener.close)
    await listener.add_listener("muster_changes", lambda *notice: notices.append(notice[-1].split()[1]))
    busy, quiet = new_owner(), new_owner()
    async with open_site(database) as site, asyncio.TaskGroup() as tasks:
        notifier = Notifier(site.store.database)
        site.store.writer.observers.append(lambda commit: notifier.notify(commit.tenant))
        sending = tasks.create_task(notifier.keep_sending())
        began = time.monotonic()
        await site.register(busy, "desk")
        await eventually(lambda: notices)
        for fence in range(1, 31):
            await site.report(busy, "desk", fence, ready=fence % 2 == 1)
        await site.register(quiet, "desk")
        await eventually(lambda: quiet.tenant in notices and notices.count(busy.tenant) > 1)
        rests = (time.monotonic() - began) // rest_seconds

        assert notices.count(busy.tenant) <= 1 + rests
        notices.clear()
        await site.report(quiet, "desk", 1)
        await eventually(lambda: quiet.tenant in notices)
        await site.report(quiet, "desk", 2, ready=False)
        await eventually(lambda: notices.count(quiet.tenant) == 2)
        assert notices[-2:] == [quiet.tenant] * 2, "a tenant that has fallen silent is not announced again"
        sending.cancel()
