"""A real primary and standby change places under a gateway."""

import asyncio
import itertools
from contextlib import ExitStack

import pytest
from sqlalchemy import make_url

from muster.client import connect
from muster.model.errors import SetupError
from muster.store.store import open_store
from tests.operations.probes import REGISTERED, get, registered_ids, try_to_register
from tests.streams.feeds import CHANGES, READINESS, logged
from tests.support.client import StreamError
from tests.support.pgbouncer import running_pgbouncer
from tests.support.relay import open_relay
from tests.support.replication import running_pair
from tests.support.waiting import eventually
from tests.support.workers import register

pytestmark = pytest.mark.heavy

BACK_WITHIN_SECONDS = 15
WORKERS = "{ workers { nodes { id } } }"


@pytest.fixture
async def pair(cleanup):
    return await cleanup.enter_async_context(running_pair())


@pytest.fixture
async def relay(pair, cleanup):
    """Stands for a name, a floating address or a proxy that leads to the primary."""
    return await cleanup.enter_async_context(open_relay(pair.primary.port))


def through(relay, pair):
    return make_url(pair.primary.url()).set(port=relay.port).render_as_string(hide_password=False)


async def switch_over(pair, _relay, _stack):
    await pair.primary.make_read_only()
    await pair.promote()


async def crash(pair, _relay, _stack):
    await pair.primary.stop(crash=True)
    await pair.promote()


async def hang(pair, _relay, stack):
    stack.enter_context(pair.primary.frozen())
    await pair.promote()


async def move_from_a_dead_host(pair, relay, _stack):
    relay.fall_silent()
    await pair.promote()
    relay.move_to(pair.primary.port)


async def move_from_a_live_host(pair, relay, _stack):
    """The old primary is left writable, and the gateway's connections to it stay open."""
    await pair.promote()
    relay.move_to(pair.primary.port)


async def move_the_proxy(_pair, relay, _stack):
    """The same server, but the way to it is new."""
    relay.fall_silent()
    relay.recover()


async def until_it_writes(client):
    async def writes():
        return (await try_to_register(client, "probe")).json() == REGISTERED

    async with asyncio.timeout(BACK_WITHIN_SECONDS):
        await eventually(writes)


@pytest.mark.parametrize(
    ("fail_over", "query"),
    [
        (switch_over, "?target_session_attrs=read-write"),
        (switch_over, ""),
        (crash, ""),
        (hang, "?connect_timeout=10"),
        (move_from_a_dead_host, None),
        (move_from_a_live_host, None),
        (move_the_proxy, None),
    ],
)
async def test_service_returns_after_a_fail_over_with_nothing_lost_and_no_gap(
    pair, relay, start_gateway, cleanup, fail_over, query
):
    gateway = await start_gateway(through(relay, pair) if query is None else pair.url() + query)
    client = await gateway.tenant().client()
    await pair.replicate()
    muster = await cleanup.enter_async_context(connect(gateway.url, client.token))
    await muster.workers.register("echo", max_concurrent=8)
    stream = await cleanup.enter_async_context(client.subscribe(CHANGES))
    start, tasks, done, calls = stream.cursor, {}, asyncio.Event(), []
    numbers = itertools.count()

    async def echo(run):
        calls.append(run.body)
        if run.body == "long":
            await done.wait()
        return run.body

    async def keep_submitting():
        while not done.is_set():
            number = next(numbers)
            tasks[number] = await muster.tasks.submit(number)
            await asyncio.sleep(0.05)

    async with muster.workers.serving("echo", echo):
        tasks["long"] = await muster.tasks.submit("long")
        async with asyncio.TaskGroup() as submitters:
            for _ in range(3):
                submitters.create_task(keep_submitting())
            await eventually(lambda: len(calls) > 20)

            with ExitStack() as stack:
                await fail_over(pair, relay, stack)
                # Only the new primary can take a write now: the old one would wait for its standby.
                await until_it_writes(client)
            before = len(tasks)
            await eventually(lambda: len(tasks) > before + 10)
            done.set()
        results = await asyncio.wait_for(asyncio.gather(*(task.result() for task in tasks.values())), 60)

    assert results == list(tasks)
    assert len(calls) == len(set(calls))
    log = await logged(client, start)
    assert await stream.take(len(log)) == log
    assert await pair.primary.execute("SELECT count(*) FROM work") == len(tasks)
    assert "Traceback" not in gateway.stderr()


@pytest.mark.parametrize("through_a_pooler", [False, True])
async def test_nothing_is_read_from_a_server_that_cannot_write(
    pair, start_gateway, cleanup, through_a_pooler
):
    url = pair.primary.url()
    gateway = await start_gateway(
        await cleanup.enter_async_context(running_pgbouncer(url)) if through_a_pooler else url
    )
    client = await gateway.tenant().client()
    await asyncio.gather(*(client.query(WORKERS) for _ in range(20)))

    await pair.primary.make_read_only()

    assert {await client.error_code(WORKERS) for _ in range(20)} == {"UNAVAILABLE"}
    assert (await get(gateway, "/readyz")).status_code == 503


async def test_a_token_that_is_revoked_on_the_new_primary_is_refused(pair, start_gateway):
    gateway = await start_gateway(pair.url())
    client = await gateway.tenant().client()
    await pair.replicate()
    await client.query(WORKERS)

    await switch_over(pair, None, None)
    await pair.primary.execute("UPDATE tokens SET revoked_at = now()")

    async def is_refused():
        return (await client.post(WORKERS)).status_code == 401

    await eventually(is_refused, BACK_WITHIN_SECONDS)


async def test_a_deposed_primary_that_comes_back_is_not_used(pair, start_gateway):
    address = pair.url()
    running = await start_gateway(address)
    client = await running.tenant().client()
    await pair.replicate()
    await crash(pair, None, None)
    await until_it_writes(client)

    await pair.standby.start()
    newcomer = await start_gateway(address)

    assert await registered_ids(client.via(newcomer)) == ["probe"]
    await pair.primary.stop()
    assert await client.error_code(WORKERS) == "UNAVAILABLE"
    await eventually(lambda: "another was promoted in its place" in running.stderr())


async def test_a_stream_that_is_ahead_of_an_asynchronous_standby_is_told(pair, start_gateway):
    gateway = await start_gateway(pair.url())
    client = await gateway.tenant().client()
    await pair.replicate(synchronously=False)
    await pair.standby.stop()

    async with client.subscribe(READINESS) as stream:
        await register(client, "lost")
        await stream.take(1)
        await pair.primary.stop(crash=True)
        await pair.standby.start()
        await pair.promote()
        await until_it_writes(client)

        with pytest.raises(StreamError, match="CURSOR_INVALID"):
            await stream.take(1)


async def test_a_server_that_hides_its_timeline_still_fails_over(pair, start_gateway):
    for statement in (
        "REVOKE EXECUTE ON FUNCTION pg_walfile_name FROM PUBLIC",
        f"CREATE ROLE modest LOGIN PASSWORD '{pair.primary.password}'",
        "GRANT ALL ON SCHEMA public TO modest",
    ):
        await pair.primary.execute(statement)
    client = await (await start_gateway(pair.url().replace("muster:", "modest:"))).tenant().client()
    await pair.replicate()

    await switch_over(pair, None, None)

    await until_it_writes(client)


async def test_a_standby_alone_is_refused_at_start(pair):
    await pair.replicate()

    with pytest.raises(SetupError, match="read-only or a standby"):
        async with open_store(pair.standby.url()):
            pass
