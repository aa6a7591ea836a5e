"""A gateway that cannot take a write says so, and serves again by itself."""

import asyncio
import resource
import sqlite3
from contextlib import closing

import pytest

from tests.operations.probes import REGISTERED, get, registered_ids, try_to_register
from tests.streams.feeds import READINESS, worker_ids
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import register
from tests.transport.wire import code_of, on_sqlite_alone

pytestmark = [pytest.mark.heavy, on_sqlite_alone]

# Room for a few lines of log, but not for one frame of SQLite's WAL.
FULL_DISK_BYTES = 4_096


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
async def test_a_full_disk_refuses_writes_and_readiness_until_there_is_room(start_gateway, database):
    gateway = await start_gateway(database)
    client = await gateway.tenant().client()
    await register(client, "before")

    async def is_ready():
        return (await get(gateway, "/readyz")).status_code == 200

    async with client.subscribe(READINESS) as stream:
        roomy = resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (FULL_DISK_BYTES, roomy[1]))
        refused = await try_to_register(client, "during")
        assert (refused.status_code, code_of(refused.json())) == (503, "UNAVAILABLE")
        assert (await get(gateway, "/readyz")).status_code == 503
        assert (await get(gateway, "/healthz")).status_code == 200
        assert await registered_ids(client) == ["before"]

        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, roomy)
        await eventually(is_ready)
        await register(client, "later")
        assert worker_ids(await stream.take(1)) == ["later"]

    assert await registered_ids(client) == ["before", "later"]
    assert "not taking writes" in gateway.stderr()


@pytest.mark.parametrize(("limit", "room_for_two"), [("write_queue", 2), ("pending_bytes", 10_000)])
async def test_overload_is_refused_with_retry_after_and_what_was_admitted_commits(
    start_gateway, database, limit, room_for_two
):
    gateway = await start_gateway(database, settings={"gateway": {"limits": {limit: room_for_two}}})
    client = await gateway.tenant("default").client()

    async def has_brought_its_machine_up():
        pool = (await client.query('{ pool(name: "default") { machines { state } } }'))["pool"]
        return pool["machines"] == [{"state": "IDLE"}]

    await eventually(has_brought_its_machine_up)  # Until then, the gateway's own writes take up room.
    await register(client, "before")

    with closing(sqlite3.connect(database, timeout=PATIENCE)) as obstacle:
        obstacle.execute("BEGIN IMMEDIATE")
        writes = {id: asyncio.create_task(try_to_register(client, id)) for id in "cdefghij"}
        await eventually(lambda: sum(write.done() for write in writes.values()) >= len(writes) - 2)
        refused = {id: write.result() for id, write in writes.items() if write.done()}

    for response in refused.values():
        assert (response.status_code, code_of(response.json())) == (503, "OVERLOADED")
        assert int(response.headers["Retry-After"]) > 0
        assert limit in response.text
    admitted = sorted(writes.keys() - refused.keys())
    assert [(await writes[id]).json() for id in admitted] == [REGISTERED] * 2
    await register(client, "later")
    assert await registered_ids(client) == ["before", *admitted, "later"]
