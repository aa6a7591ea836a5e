"""Migrations, and processes that share one database."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, text

from muster.store.store import open_store
from muster.store.tables import metadata
from tests.support.databases import sql_transaction
from tests.support.gateway import complaint, run_cli
from tests.support.programs import succeeded
from tests.support.waiting import eventually
from tests.support.workers import register, report


async def migrate(database):
    async with open_store(database):
        pass


def differences_from_the_tables(connection):
    # Alembic cannot compare these. A page would sort without them, which the tests of its cost would notice.
    on_expressions = ("work_by_line", "workers_by_name", "workers_by_last_seen")
    options = {
        "version_table": "muster_revision",
        "compare_server_default": True,
        "include_object": lambda _object, name, *_: name not in on_expressions,
    }
    return compare_metadata(MigrationContext.configure(connection, opts=options), metadata)


def contents(connection):
    found = MetaData()
    found.reflect(connection)
    return {
        name: (table.columns.keys(), connection.execute(table.select()).all())
        for name, table in found.tables.items()
    }


async def test_the_migrations_build_exactly_the_declared_tables(empty_database):
    await migrate(empty_database)

    async with sql_transaction(empty_database) as connection:
        assert await connection.run_sync(differences_from_the_tables) == []


async def test_racing_migrations_all_succeed(empty_database):
    await asyncio.gather(*(migrate(empty_database) for _ in range(6)))

    async with sql_transaction(empty_database) as connection:
        assert await connection.scalar(text("SELECT count(*) FROM muster_revision")) == 1


async def test_two_gateways_start_together_on_an_empty_database(start_gateway, empty_database):
    first, second = await asyncio.gather(start_gateway(empty_database), start_gateway(empty_database))

    async with sql_transaction(empty_database) as connection:
        assert await connection.scalar(text("SELECT count(*) FROM tokens")) == 1
    client = await first.tenant().client()
    await register(client, "builder")
    assert await client.via(second).query('{ worker(id: "builder") { id } }') == {"worker": {"id": "builder"}}


@pytest.mark.parametrize(
    "command",
    [["serve", "--port", "0"], ["token", "create", "--principal", "monitor"]],
    ids=["serve", "token"],
)
async def test_a_database_from_a_newer_release_is_refused_untouched(database, command):
    await migrate(database)
    async with sql_transaction(database) as connection:
        await connection.execute(text("UPDATE muster_revision SET version_num = '9999'"))
        before = await connection.run_sync(contents)

    message = complaint(await run_cli(*command, "--database", database))

    assert "newer" in message
    assert "9999" in message
    async with sql_transaction(database) as connection:
        assert await connection.run_sync(contents) == before


async def test_the_cli_and_a_gateway_write_to_sqlite_at_once(start_gateway, sqlite_file):
    gateway = await start_gateway(sqlite_file)
    client = await gateway.tenant().client()
    create = ("token", "create", "--principal", "monitor", "--database", sqlite_file)
    commands = asyncio.gather(*(run_cli(*create) for _ in range(3)))

    async def register_until_the_commands_end():
        count = 0
        while not commands.done():
            await register(client)
            count += 1
        return count

    counts = await asyncio.gather(*(register_until_the_commands_end() for _ in range(4)))

    assert len({succeeded(finished) for finished in await commands}) == 3
    assert await client.query("{ workerStats { total } }") == {"workerStats": {"total": sum(counts)}}
    assert "locked" not in gateway.output()


async def test_instants_are_the_same_in_any_time_zone(start_gateway, database):
    # POSIX zones, which need no zone files: 12:45 ahead of UTC, and 9:30 behind.
    east, west = await asyncio.gather(
        start_gateway(database, env={"TZ": "EAST-12:45"}), start_gateway(database, env={"TZ": "WEST+9:30"})
    )
    client = await east.tenant().client(lifetime=timedelta(hours=1))
    await register(client, "builder", readinessTtlSeconds=600)
    await report(client, "builder", 1)
    times = '{ worker(id: "builder") { createdAt readiness { ready expiresAt } history { at } } }'

    worker = (await client.query(times))["worker"]

    assert (await client.via(west).query(times))["worker"] == worker
    assert worker["readiness"]["ready"]
    now, slack = datetime.now(UTC), timedelta(minutes=2)
    for written, expected in [
        (worker["createdAt"], now),
        (worker["history"][0]["at"], now),
        (worker["readiness"]["expiresAt"], now + timedelta(seconds=600)),
    ]:
        instant = datetime.fromisoformat(written)
        assert instant.utcoffset() == timedelta(0)
        assert abs(instant - expected) < slack


async def test_a_gateway_starts_though_the_database_refuses_its_first_writes(
    start_gateway, postgres, cleanup
):
    database = await cleanup.enter_async_context(postgres.database())
    await (await start_gateway(database)).stop()
    cancel_waiters = text(
        "SELECT pg_cancel_backend(pid) FROM pg_stat_activity "
        "WHERE datname = current_database() AND wait_event_type = 'Lock'"
    )

    async def has_cancelled_a_write():
        async with sql_transaction(database) as connection:
            return await connection.scalar(cancel_waiters)

    async with sql_transaction(database) as rival:
        await rival.execute(text("SELECT * FROM tenants FOR UPDATE"))
        starting = asyncio.create_task(
            start_gateway(database, settings={"worker": {"worker_pool": {"max": 2}}})
        )
        await eventually(has_cancelled_a_write)
        await eventually(has_cancelled_a_write)

    client = await (await starting).tenant("default").client()
    assert await client.query("{ pools { name } }") == {"pools": [{"name": "default"}]}
