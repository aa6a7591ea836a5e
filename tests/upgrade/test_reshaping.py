"""A migration that reshapes tables, beside gateways of the latest release."""

import asyncio
import signal
from pathlib import Path

import httpx
import pytest
from sqlalchemy import text
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from muster.gateway import Settings, create_app
from muster.store.database.address import parse_address
from muster.store.database.database import Database
from tests.support.client import Client
from tests.support.databases import sql_transaction
from tests.support.gateway import START_TIMEOUT, complaint, run_cli
from tests.support.pgbouncer import running_pgbouncer
from tests.support.programs import environment
from tests.support.tasks import submit, until_task
from tests.support.waiting import eventually
from tests.support.workers import register
from tests.upgrade.fixture import Fixture, repeat
from tests.upgrade.release import LATEST, create_token, install_release
from tests.upgrade.upgrading import WAITING, probe, revision, scalar, until_logged

pytestmark = pytest.mark.heavy

FIXTURE = Fixture(LATEST)
SETTINGS = FIXTURE.scenario.SETTINGS
ON_DUTY = "The background duties are with this gateway"
OTHERS_TRANSACTIONS = text("""SELECT 1 FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND xact_start IS NOT NULL""")
WORKER = """
import asyncio, os, sys
from muster.client import connect

async def count(run):
    while not os.path.exists(sys.argv[1]):
        await asyncio.sleep(0.05)
    await run.report({"step": "counting"})
    return {"words": len(run.body.split())}

async def main():
    async with connect() as muster:
        await muster.workers.serve("counter", count)

asyncio.run(main())
"""
REGISTER = """mutation {
    registerWorker(input: {kind: EXTERNAL_WORK_SYSTEM, subject: {kind: EXTERNAL_SYSTEM, ref: "late"}}) {
        error { code }
    }
}"""


@pytest.fixture(scope="module")
async def release(tmp_path_factory):
    return await install_release(tmp_path_factory.mktemp("release"))


@pytest.fixture
async def address(request, databases, cleanup):
    """A database. Ask for it with `on`."""
    kind = request.param
    backend = "sqlite" if kind == "sqlite" else "postgres"
    database = await cleanup.enter_async_context(databases.empty(backend))
    return await cleanup.enter_async_context(running_pgbouncer(database)) if kind == "pgbouncer" else database


def on(*kinds):
    return pytest.mark.parametrize("address", kinds, indirect=True)


@pytest.fixture
async def old(release, address, start_gateway):
    """A caller at a released gateway, which is on duty."""
    token = await create_token(release, address, "owner", *LATEST.every_scope)
    gateway = await start_gateway(address, settings=SETTINGS, program=release)
    await until_logged(gateway, ON_DUTY)
    return Client(gateway, token)


async def freeze(gateway):
    """Between its transactions. The locks of an open one would hold up the migration, as any others do."""

    async def stop_it(connection):
        gateway.process.send_signal(signal.SIGSTOP)
        await eventually(lambda: "T (stopped)" in Path(f"/proc/{gateway.process.pid}/status").read_text())
        if connection.is_postgres and await connection.rows(OTHERS_TRANSACTIONS):
            gateway.process.send_signal(signal.SIGCONT)
            return False
        return True

    database = Database(parse_address(gateway.database))
    try:
        await eventually(lambda: database.write(stop_it))  # On SQLite, this holds the one write lock.
    finally:
        await database.close()


async def outlast_a_term(database):
    """Returns once the duties have been renewed for longer than a gateway waits for a silent one."""
    terms = set()

    async def has_been_renewed_often():
        terms.add(await scalar(database, "SELECT expires_at FROM duties WHERE name = 'background'"))
        return len(terms) > 10

    await eventually(has_been_renewed_often)


@on("sqlite", "postgres", "pgbouncer")
async def test_a_new_gateway_waits_beside_a_released_one_and_then_takes_over(release, address, old, launch):
    stranger = await create_token(release, address, "stranger", "--tenant=other", *LATEST.every_scope)
    scenario = FIXTURE.scenario.Scenario(release, old.gateway, {"owner": old.token, "stranger": stranger})
    start = (await old.query("{ cursor }"))["cursor"]
    first, second = [await launch(address, settings=SETTINGS) for _ in range(2)]
    for gateway in (first, second):
        await until_logged(gateway, WAITING)

    await scenario.play()
    log, everything = await FIXTURE.read_log(old, start), await old.query(FIXTURE.everything)
    assert await revision(address) == LATEST.revision
    assert await old.gateway.stop() == 0
    for gateway in (first, second):
        await gateway.until_serving()

    new = old.via(first)
    assert (await probe(first, "readyz")).status_code == 200
    assert (first.stderr() + second.stderr()).count("Migration 1 of") == 1
    assert await new.query(FIXTURE.everything) == everything
    for request in scenario.requests:
        assert await repeat(second, scenario.tokens, request) == request["answer"], request
    assert await FIXTURE.read_log(new, start) == log
    async with FIXTURE.follow_log(old.via(second), log["cursor"]) as resumed:
        settled = await new.mutate("settleRun", "cursor", id=scenario.open_run, outcome="COMPLETED")
        assert settled["error"] is None
        rest = (await FIXTURE.read_log(new, log["cursor"]))["changes"]
        assert await resumed.take(len(rest)) == rest != []


@on("sqlite", "postgres")
async def test_a_waiting_gateway_is_alive_says_why_and_stops_cleanly(address, old, launch):
    new = await launch(address)
    await until_logged(new, WAITING)
    new.process.send_signal(signal.SIGHUP)

    assert (await probe(new, "healthz")).status_code == 200
    readiness = await probe(new, "readyz")
    assert (readiness.status_code, WAITING in readiness.json()["status"]) == (503, True)
    call = await new.http.post(new.url, json={"query": "{ cursor }"})
    [error] = call.json()["errors"]
    assert (call.status_code, error["extensions"]["code"]) == (503, "UNAVAILABLE")
    assert WAITING in error["message"]
    with pytest.raises(InvalidStatus, match="503"):
        await connect(new.ws_url, subprotocols=["graphql-transport-ws"], proxy=None)

    assert await new.stop() == 0
    assert "ERROR" not in new.output()
    assert "Traceback" not in new.output()
    assert await revision(address) == LATEST.revision


@on("sqlite", "pgbouncer")
async def test_it_waits_for_a_gateway_that_started_later_and_was_not_on_duty(
    release, address, old, launch, start_gateway
):
    new = await launch(address)
    await until_logged(new, WAITING)
    later = await start_gateway(address, settings=SETTINGS, program=release)

    await old.gateway.kill()
    await until_logged(later, ON_DUTY)
    await outlast_a_term(address)

    assert await revision(address) == LATEST.revision
    await later.kill()
    await new.until_serving()


@on("sqlite", "postgres", "pgbouncer")
async def test_a_gateway_that_was_frozen_through_the_upgrade_can_change_nothing(address, old, start_gateway):
    await freeze(old.gateway)
    new = await start_gateway(address, settings=SETTINGS)
    await until_logged(new, ON_DUTY)
    cursor = await old.via(new).query("{ cursor }")
    await new.stop()  # Which leaves the duties to whoever asks.

    old.gateway.process.send_signal(signal.SIGCONT)

    await until_logged(old.gateway, "a newer release of Muster has reshaped this database")
    assert await old.error_code(REGISTER) == "INTERNAL"
    await new.start()
    assert await old.via(new).query("{ cursor }") == cursor
    assert await old.via(new).query(REGISTER) == {"registerWorker": {"error": None}}


@on("sqlite", "postgres")
async def test_a_command_refuses_to_reshape_under_a_released_gateway(address, old):
    [line] = complaint(await run_cli("machines", "adopt", "--database", address)).splitlines()

    assert "An older gateway is running" in line
    assert await revision(address) == LATEST.revision


@on("sqlite", "postgres")
async def test_listing_tokens_does_not_upgrade_a_database(address, old):
    await old.gateway.stop()

    assert "of an earlier release" in complaint(await run_cli("token", "list", "--database", address))
    assert await revision(address) == LATEST.revision


@on("sqlite")
async def test_an_embedded_gateway_waits_without_holding_up_its_host(address, old):
    muster = create_app(Settings(database=address))
    http = httpx.AsyncClient(transport=httpx.ASGITransport(muster), base_url="http://host.test")

    async def is_ready():
        return (await http.get("/readyz")).status_code == 200

    async with asyncio.timeout(START_TIMEOUT), http:
        async with muster.lifespan():
            assert WAITING in (await http.get("/readyz")).text
        async with muster.lifespan():
            await old.gateway.stop()
            await eventually(is_ready)


@on("sqlite")
async def test_an_embedded_gateway_that_fails_after_its_wait_is_not_alive(address, old, caplog):
    muster = create_app(Settings(database=address))
    http = httpx.AsyncClient(transport=httpx.ASGITransport(muster), base_url="http://host.test")

    async with http, muster.lifespan():
        async with sql_transaction(address) as connection:
            await connection.execute(text("UPDATE muster_revision SET version_num = '9999'"))

        await eventually(lambda: "from a newer release" in caplog.text)
        assert (await http.get("/healthz")).status_code == 503


@on("sqlite")
async def test_a_released_python_worker_keeps_its_run_through_the_upgrade(
    release, address, old, launch, cleanup, tmp_path
):
    script, go = tmp_path / "worker.py", tmp_path / "go"
    script.write_text(WORKER)
    await register(old, "counter")
    env = environment({"MUSTER_URL": old.gateway.url, "MUSTER_TOKEN": old.token})
    worker = await asyncio.create_subprocess_exec(release.with_name("python"), script, go, env=env)
    cleanup.push_async_callback(worker.wait)
    cleanup.callback(worker.kill)
    begun = await submit(old, "begun before")
    await until_task(old, begun, "RUNNING")

    await old.gateway.stop()
    await (await launch(address, port=old.gateway.port, settings=SETTINGS)).until_serving()
    go.touch()

    later = await submit(old, "and one submitted after")
    finished = [await until_task(old, task, "COMPLETED") for task in (begun, later)]
    assert [(task["result"], task["failures"]) for task in finished] == [({"words": 2}, 0), ({"words": 4}, 0)]
