import asyncio

import asyncpg
import pytest
from sqlalchemy import make_url

from muster.fleet.background.loops import cancel
from muster.store.database.notifier import Notifier
from muster.store.store import open_store
from tests.support.relay import open_relay
from tests.support.waiting import eventually

CUT_THE_LISTENER = """SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
    WHERE datname = current_database() AND (query LIKE 'LISTEN %' OR query = 'SELECT 1')"""


@pytest.mark.parametrize("backend", ["postgres"], indirect=True)
async def test_a_listener_comes_back_when_its_session_ends_and_its_socket_stays_open(
    database, cleanup, monkeypatch
):
    monkeypatch.setattr("muster.store.database.notifier.KEEPALIVE_SECONDS", 1)
    operator = await asyncpg.connect(database)
    cleanup.push_async_callback(operator.close)
    url = make_url(database)
    relay = await cleanup.enter_async_context(open_relay(url.port))
    relayed = url.set(port=relay.port)
    store = await cleanup.enter_async_context(open_store(relayed.render_as_string(hide_password=False)))
    relay.loses_the_servers_closes = True
    notifier = Notifier(store.database)
    heard = []
    cleanup.push_async_callback(cancel, [asyncio.create_task(notifier.keep_listening(heard.append))])

    async def hears_of(tenant):
        await operator.execute("SELECT pg_notify('muster_changes', 'neighbour ' || $1)", tenant)
        return tenant in heard

    await eventually(lambda: hears_of("before"))
    assert await operator.fetchval(CUT_THE_LISTENER)

    await eventually(lambda: hears_of("after"))
