"""The migrations of the latest release's database, when something happens part-way."""

import signal
import sys

import pytest
import sqlalchemy as sa

from muster.store.migrations.scripts import known_revisions, pending_after
from muster.store.store import open_store
from tests.support.databases import sql_transaction
from tests.support.statements import statements_sent
from tests.support.waiting import eventually
from tests.upgrade.contents import columns, parts, rows
from tests.upgrade.fixture import Fixture
from tests.upgrade.release import LATEST
from tests.upgrade.upgrading import WAITING, probe, revision, until_logged

HEAD = max(known_revisions())
ENDLESS = {
    "sqlite": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n",
    # The notices let the server find that its client has been killed.
    "postgresql": "DO $$ BEGIN LOOP PERFORM pg_sleep(0.2); RAISE NOTICE 'stalled'; END LOOP; END $$",
}
STALLED = "The last statement of the migrations has begun"


@pytest.fixture
async def released(backend, database):
    await Fixture(LATEST).restore(backend, database)
    return database


def stall_the_last_statement():
    """Runs in the gateway's process."""

    def stall(connection, _cursor, statement, parameters, *_):
        if statement.startswith(f"UPDATE muster_revision SET version_num='{HEAD}'"):
            print(STALLED, file=sys.stderr, flush=True)
            return ENDLESS[connection.dialect.name], ()
        return statement, parameters

    sa.event.listen(sa.Engine, "before_cursor_execute", stall, retval=True)


async def contents(database):
    return await revision(database), await parts(database), await rows(database, await columns(database))


@pytest.mark.parametrize(("stop_signal", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 0)])
async def test_a_migration_that_is_stopped_part_way_changes_nothing(released, launch, stop_signal, status):
    before = await contents(released)
    gateway = await launch(released, patch=stall_the_last_statement)
    await until_logged(gateway, STALLED)
    assert (await probe(gateway, "healthz")).status_code == 200
    assert (await probe(gateway, "readyz")).json() == {"status": "migrating the database"}

    assert await gateway.stop(stop_signal) == status

    assert "Traceback" not in gateway.output()
    assert await contents(released) == before
    async with open_store(released):
        assert await revision(released) == HEAD


@pytest.mark.heavy
async def test_a_gateway_waits_out_the_long_migration_of_another_which_logs_its_progress(released, launch):
    first = await launch(released, patch=stall_the_last_statement)
    await until_logged(first, STALLED)
    second = await launch(released)

    await until_logged(second, "waiting for the database")
    await until_logged(first, "Still migrating")

    assert (await probe(second, "healthz")).status_code == 200
    pending = pending_after(LATEST.revision)
    for number, script in enumerate(pending, 1):
        assert f"Migration {number} of {len(pending)}, to revision {script.revision}" in first.stderr()
    await first.kill()
    await second.until_serving()


async def test_a_database_that_nobody_has_served_lately_is_not_watched(released, backend):
    async with sql_transaction(released) as connection:
        await connection.execute(sa.text("UPDATE duties SET expires_at = (SELECT min(at) FROM changes)"))
        if backend == "postgres":
            # Gateways get some seconds to come back to a server that has just started.
            await connection.execute(sa.text("SELECT pg_sleep_until(pg_postmaster_start_time() + '4 s')"))

    with statements_sent() as statements:
        async with open_store(released):
            pass

    assert sum("duties.expires_at" in statement for statement in statements) == 1


async def test_a_gateway_that_starts_between_the_watch_and_the_locks_is_noticed(postgres, cleanup, launch):
    database = await cleanup.enter_async_context(postgres.database())
    await Fixture(LATEST).restore("postgres", database)
    is_blocking = sa.text(
        "SELECT count(*) FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
    )

    async with sql_transaction(database) as older:
        await older.execute(sa.text("SELECT * FROM tenants FOR UPDATE"))
        gateway = await launch(database)
        await eventually(lambda: older.scalar(is_blocking))
        await older.execute(sa.text("UPDATE duties SET expires_at = clock_timestamp()"))

    await until_logged(gateway, WAITING)
    await gateway.until_serving()
