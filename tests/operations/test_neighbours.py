"""Two gateways on one PostgreSQL cover for each other, directly and behind PgBouncer."""

import asyncio
import signal
from contextlib import AsyncExitStack, ExitStack, aclosing, contextmanager, suppress

import pytest
from sqlalchemy import text
from websockets.exceptions import ConnectionClosed

from tests.operations.probes import REGISTERED, registered_ids, scrape, try_to_register
from tests.streams.feeds import CHANGES, READINESS, logged, register_many, worker_ids
from tests.streams.test_slow_readers import BULKY, burst
from tests.support.databases import sql_transaction
from tests.support.gateway import Gateway
from tests.support.pgbouncer import running_pgbouncer
from tests.support.waiting import eventually
from tests.support.workers import register, report
from tests.transport.wire import code_of

pytestmark = pytest.mark.heavy

SETTINGS = {"gateway": {"public_metrics": True, "expiry_grace_ms": 0, "shutdown_grace_ms": 4_000}}
WAITING_FOR_THE_LOG = """
    SELECT pid FROM pg_locks WHERE relation = 'changes'::regclass AND NOT granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


@pytest.fixture(scope="module", params=["direct", "pgbouncer"])
async def pair(request, postgres, tmp_path_factory):
    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(postgres.database())
        if request.param == "pgbouncer":
            database = await stack.enter_async_context(running_pgbouncer(database))
        gateways = [Gateway(tmp_path_factory.mktemp("gateway"), database, settings=SETTINGS) for _ in "ab"]
        for gateway in gateways:
            await stack.enter_async_context(aclosing(gateway))
        await asyncio.gather(*(gateway.start() for gateway in gateways))
        yield gateways


@pytest.fixture
async def clients(pair):
    """One caller, at each gateway."""
    first, second = pair
    client = await first.tenant().client()
    yield client, client.via(second)
    print(first.stderr(), second.stderr())  # pytest shows it if the test failed.


@contextmanager
def frozen(gateway):
    gateway.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        gateway.process.send_signal(signal.SIGCONT)


async def holds_duties(client):
    return (await scrape(client.gateway))("muster_holds_duties") == 1


async def sole_holder(clients):
    holders = [client for client in clients if await holds_duties(client)]
    return len(holders) == 1 and holders[0]


async def test_reads_writes_and_streams_span_both_gateways(clients):
    async def write_and_read(client):
        ids = [(await register(client))["id"] for _ in range(4)]
        assert set(ids) <= set(await registered_ids(there))
        return ids

    here, there = clients
    async with here.subscribe(CHANGES) as near, there.sse(CHANGES) as far:
        written = await asyncio.gather(*map(write_and_read, clients * 5))
        log = await logged(here)
        assert {change["worker"]["id"] for change in log} == {id for ids in written for id in ids}
        assert await near.take(len(log)) == await far.take(len(log)) == log


async def test_the_duties_leave_a_frozen_gateway_which_gives_them_up_on_waking(clients):
    holder = await eventually(lambda: sole_holder(clients))
    [other] = set(clients) - {holder}

    with frozen(holder.gateway):
        await eventually(lambda: holds_duties(other))
        await register(other, "silent", readinessTtlSeconds=1)
        reported = await report(other, "silent", 1)
        async with other.subscribe(READINESS, after=reported["cursor"]) as stream:
            [expiry] = await stream.take(1)
        assert (expiry["workerId"], expiry["readiness"]["ready"]) == ("silent", False)

    assert await eventually(lambda: sole_holder(clients)) is other


async def test_a_write_outlasts_a_gateway_that_froze_with_the_tenants_lock(clients, postgres):
    here, there = clients
    database = postgres.url(here.gateway.database.rpartition("/")[2])
    await register(here, "before")

    with ExitStack() as freezer:
        # The write takes the tenant's lock, and then stops at the log for as long as this lasts.
        async with sql_transaction(database) as obstacle:
            await obstacle.execute(text("LOCK TABLE changes IN EXCLUSIVE MODE"))
            interrupted = asyncio.create_task(try_to_register(here, "interrupted"))
            await eventually(lambda: obstacle.scalar(text(WAITING_FOR_THE_LOG)))
            freezer.enter_context(frozen(here.gateway))
        await register(there, "elsewhere")
        assert await registered_ids(there) == ["before", "elsewhere"]

    answer = (await interrupted).json()
    assert answer == REGISTERED or code_of(answer) == "UNAVAILABLE"
    await register(here, "later")
    expected = ["before", "elsewhere", *["interrupted"] * (answer == REGISTERED), "later"]
    assert [change["worker"]["id"] for change in await logged(there)][::2] == expected


@pytest.mark.parametrize("pair", ["direct"], indirect=True)
async def test_sigterm_with_a_stalled_subscriber_exits_cleanly_and_the_rest_resume_elsewhere(clients):
    here, there = clients
    seen = []

    async def read_until_closed(stream):
        with suppress(ConnectionClosed):
            while True:
                seen.extend((await stream.next_batch())["changes"])

    async with here.socket(max_queue=1, compression=None) as stalled, here.subscribe(READINESS) as reading:
        await stalled.subscribe(BULKY)
        reader = asyncio.create_task(read_until_closed(reading))
        ids = await burst(there)
        await eventually(lambda: len(seen) == len(ids))
        # A gateway that ran out of grace would exit with 1.
        status, during = await asyncio.gather(here.gateway.stop(), register_many(there, 20, "during"))
        await reader
    restart = asyncio.create_task(here.gateway.start())
    ids += during + await register_many(there, 5, "later")

    async with there.subscribe(READINESS, after=reading.cursor) as resumed:
        seen += await resumed.take(len(ids) - len(seen))
    await restart
    assert status == 0
    assert worker_ids(seen) == ids
