"""A subscriber that stops reading loses nothing, and holds nobody back."""

import pytest

from tests.streams.feeds import READINESS, register_many, worker_ids
from tests.transport.wire import on_each_transport, on_sqlite_alone

# With `burst`, about 20 MB: more than the buffers between the gateway and a client can hold.
NAMES = " ".join(f"name{number}: displayName" for number in range(20))
BULKY = f"subscription {{ readinessChanges {{ changes {{ workerId worker {{ {NAMES} }} }} }} }}"


async def burst(client):
    ids = []
    for wave in range(40):
        ids += await register_many(client, 25, f"wave-{wave}", displayName="n" * 1000)
    return ids


@pytest.mark.heavy
@on_each_transport
async def test_a_reader_that_stops_holds_nobody_back_and_catches_up(client, subscribe):
    async with subscribe(BULKY) as stalled, subscribe(BULKY) as reading:
        ids = await burst(client)
        assert worker_ids(await reading.take(len(ids))) == ids
        assert worker_ids(await stalled.take(len(ids))) == ids
        ids = await register_many(client, 1, "afterwards")
        assert worker_ids(await stalled.take(1)) == worker_ids(await reading.take(1)) == ids


@on_sqlite_alone
async def test_readers_that_stop_do_not_block_shutdown(start_gateway, database):
    gateway = await start_gateway(database, settings={"gateway": {"shutdown_grace_ms": 300}})
    client = await gateway.tenant().client()
    async with (
        client.socket(max_queue=1) as socket,
        client.sse(BULKY),
        client.subscribe(READINESS) as reading,
    ):
        await socket.subscribe(BULKY)
        await reading.take(len(await burst(client)))
        assert await gateway.stop() == 0
