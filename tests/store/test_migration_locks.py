"""A migration beside the transactions of a gateway that is still running, on PostgreSQL."""

import asyncio

import asyncpg
import pytest

from muster.store.migrations.scripts import upgrade_to
from muster.store.store import open_store
from tests.support.databases import sql_transaction
from tests.support.waiting import eventually

IS_BLOCKING = (
    "SELECT count(*) FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
)
TABLES = ["tokens", "delegations", "workers", "leases", "claims", "machines", "changes"]


@pytest.fixture
async def database(postgres, cleanup):
    database = await cleanup.enter_async_context(postgres.database())
    async with sql_transaction(database) as connection:
        await connection.run_sync(upgrade_to, "0003")
    return database


@pytest.fixture
async def older_gateway(database, cleanup):
    connection = await asyncpg.connect(database)
    cleanup.push_async_callback(connection.close)
    return connection


async def migrate(database):
    async with open_store(database):
        pass


@pytest.mark.parametrize(
    ("opening", "statement"),
    [("SELECT * FROM tenants FOR UPDATE", "DELETE FROM {}"), ("SELECT 1", "SELECT * FROM {}")],
    ids=["writer", "reader"],
)
async def test_a_migration_does_not_deadlock_with_a_transaction(database, older_gateway, opening, statement):
    async with asyncio.TaskGroup() as group, older_gateway.transaction():
        await older_gateway.execute(opening)
        await older_gateway.execute(statement.format(TABLES[0]))
        group.create_task(migrate(database))
        await eventually(lambda: older_gateway.fetchval(IS_BLOCKING))

        for table in TABLES[1:]:
            await older_gateway.execute(statement.format(table))

    assert await older_gateway.fetchval("SELECT version_num FROM muster_revision") > "0003"


@pytest.mark.parametrize("table", ["tokens", "delegations"], ids=["kept", "dropped"])
async def test_writes_go_on_while_a_migration_waits_for_a_long_read(
    database, older_gateway, cleanup, caplog, table
):
    backup = await asyncpg.connect(database)
    cleanup.push_async_callback(backup.close)

    async with asyncio.TaskGroup() as group, backup.transaction():
        await backup.execute(f"SELECT * FROM {table}")
        migration = group.create_task(migrate(database))
        await eventually(lambda: "waiting for a long read" in caplog.text)

        await older_gateway.execute("DELETE FROM workers")
        assert not migration.done()
