"""Released migrations never change. Later ones only add, unless they declare that they reshape."""

import hashlib
from importlib.resources import files

import pytest
import sqlalchemy as sa
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext

from muster.model.records import shortened
from muster.store.migrations.scripts import pending_after, reshapes, upgrade_to
from muster.store.migrations.spelling import drop_columns
from muster.store.queries.work import MESSAGES, RUNS, WORK
from muster.store.store import open_store
from tests.support.databases import sql_transaction
from tests.upgrade.contents import columns, parts, rows
from tests.upgrade.fixture import Fixture
from tests.upgrade.release import LATEST, RELEASES, V0_2

MIGRATIONS = files("muster.store.migrations")
RELEASED = {
    "r0001_registry.py": "b0fed6b17312efe6fa4f5a4d410e5fe55f585baeefbe96eb2e36a1d9fa7e4bbd",
    "r0002_pools.py": "7bf7e0f13d1a7e9746cc2856a9cb2754082dc7217707da70fb6abdd77ef9332a",
    "r0003_dispatch.py": "67f45e11f3d77892e18ad60dd39c2cf67ad0498ffc1d3c9b1a99ba4c1a37c1a0",
    "r0004_indexes.py": "1cbf8a3967293efe38beed285d9307d804e8684bdcfeeaad77e255f87d2ca46a",
    "r0005_lease_patience.py": "a64c4aa148d7a815ea166e1bffe9ad39f26577fa9e68b21b78f704945ec82b95",
    "r0006_driver_failures.py": "cba55c3828821aa976923e1ddcb6ee8cc09818ca530dd749b7cf37795e8011bc",
    "r0007_fleet.py": "cae52c7c5fc3116835586d51abacd67405e5a9d39d9c255e7552100c28f6ecc4",
    "r0008_tokens.py": "f0978d7301add646a89b4426f7a7aba560a7fc69fe8a6fefd8e4b5ff074ade04",
    "r0009_tasks.py": "5a1fd996892a5eca64aa13405bb1b77a284adb30c696dd1e368539a30933cca3",
    "r0010_tunnels.py": "d2b6d41b0b10f949f2f58f43a39404361424b1741e46315fe2f232665d2fe53f",
}
# What reshaping migrations have taken away or rewritten. `test_stored_data` checks the meaning.
DROPPED = {"sweeps", "tasks", "delegations", "messages", "used_keys"}
RESHAPED = {
    "changes": {"payload"},
    "runs": {"delegation_id", "began_at", "ending", "settlement"},
    "duties": {"holder"},
    "task_queues": {"anchor"},
    "tenants": {"at"},
}


@pytest.fixture(params=RELEASES, ids=lambda release: release.version)
def release(request):
    return request.param


@pytest.fixture
async def released(databases, backend, release):
    async with databases.empty(backend) as database:
        await Fixture(release).restore(backend, database)
        yield database


async def migrate(database):
    async with open_store(database):
        pass


async def migrate_as_far_as(database, revision):
    async with sql_transaction(database) as connection:
        await connection.run_sync(upgrade_to, revision)


def harm(before, after):
    """The parts that are gone or altered, and the new columns that the release's inserts would not fill."""
    tables = {table for table, _, _ in before}
    return [part for part in before if after.get(part) != before[part]] + [
        (table, kind, name)
        for (table, kind, name), part in after.items()
        if kind == "column" and table in tables and (table, kind, name) not in before
        if not part["nullable"] and part["default"] is None
    ]


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_migration_is_unchanged(name):
    source = (MIGRATIONS / "versions" / name).read_text(encoding="utf-8")

    assert hashlib.sha256(source.encode()).hexdigest() == RELEASED[name], "Add a migration instead."


async def test_the_released_migrations_still_make_the_released_tables(release, released, database):
    """This holds `spelling.py` to what they rely on, while leaving it free to grow."""
    await migrate_as_far_as(database, release.revision)

    assert await parts(database) == await parts(released)


@pytest.mark.heavy
async def test_later_migrations_only_add_unless_they_declare_that_they_reshape(release, released):
    for script in pending_after(release.revision):
        before, kept_columns = await parts(released), await columns(released)
        kept_rows = await rows(released, kept_columns)

        await migrate_as_far_as(released, script.revision)

        if not reshapes(script):
            assert harm(before, await parts(released)) == [], script.revision
            assert await rows(released, kept_columns) == kept_rows, script.revision


async def test_the_first_reshaping_takes_away_only_what_it_names(released):
    await migrate_as_far_as(released, "0011")
    before = await parts(released)

    await migrate_as_far_as(released, "0012")

    assert {(table, name) for table, _, name in harm(before, await parts(released)) if table != "sweeps"} == {
        ("tenants", "at"),
        ("tenants", "written_at"),
    }
    assert "sweeps" not in await columns(released)


@pytest.mark.parametrize("release", [LATEST], ids=["latest"])
async def test_a_harmful_migration_would_be_noticed(released):
    before = await parts(released)

    async with sql_transaction(released) as connection:
        for statement in (
            "DROP INDEX claims_by_end",
            "ALTER TABLE runs DROP COLUMN result",
            "DELETE FROM sweeps",
            "ALTER TABLE sweeps ADD COLUMN required TEXT NOT NULL",
            "ALTER TABLE sweeps ADD COLUMN defaulted TEXT NOT NULL DEFAULT ''",
            "ALTER TABLE sweeps ADD COLUMN optional TEXT",
            "CREATE TABLE novelties (id TEXT NOT NULL)",
        ):
            await connection.exec_driver_sql(statement)

    assert {name for _, _, name in harm(before, await parts(released))} == {
        "claims_by_end",
        "result",
        "required",
    }


async def test_migrating_keeps_every_row(release, released):
    released_columns = await columns(released)
    before = await rows(released, released_columns)
    unused = ["sweeps"] if release is V0_2 else []
    assert [table for table in before if not before[table]] == unused, "The fixture must fill every table."
    kept = {
        table: [name for name in names if name not in RESHAPED.get(table, ())]
        for table, names in released_columns.items()
        if table not in DROPPED
    }
    before = await rows(released, kept)

    await migrate(released)

    assert await rows(released, kept) == before


async def test_each_task_delegation_message_and_key_has_one_place_among_the_new_rows(release, released):
    merged = ["delegations", "messages", "used_keys", *(["tasks"] if release is V0_2 else [])]
    before = await rows(released, {table: ["id"] for table in merged})

    async with open_store(released) as store:
        reader = store.across_tenants()
        work, later, runs = [
            await reader.find(each, each.select_everywhere) for each in (WORK, MESSAGES, RUNS)
        ]
        derived = [column.name for column in WORK.c if column.name not in {"tenant", "body"}]
        stored = await reader.rows(sa.select(*(WORK.c[name] for name in derived)))

    def ids(table):
        return sorted(row_id for (row_id,) in before.get(table, ()))

    started = [each for each in work if each.delegation_id]
    assert sorted(each.id for each in work if each.is_task) == ids("tasks")
    assert sorted(each.delegation_id for each in started) == ids("delegations")
    assert sorted([*(each.message_id for each in started), *(each.id for each in later)]) == ids("messages")
    keys = [key for (key,) in (await rows(released, {"used_keys": ["id"]}))["used_keys"]]
    assert sorted([*map(shortened, keys), *(run.key for run in runs)]) == sorted(
        map(shortened, ids("used_keys"))
    )
    # A write sends only what differs from its record, so a derived column that began wrong would stay so.
    assert set(map(tuple, stored)) == {tuple(WORK.columns(each)[name] for name in derived) for each in work}


@pytest.mark.parametrize("release", [LATEST], ids=["latest"])
async def test_dropping_a_column_keeps_the_indexes_and_triggers_of_its_table(released):
    def drop(connection):
        with Operations.context(MigrationContext.configure(connection)):
            drop_columns("workers", "owning_principal")

    before = await parts(released)

    async with sql_transaction(released) as connection:
        await connection.run_sync(drop)

    assert ("workers", "index or trigger", "subject_is_for_life") in before
    assert harm(before, await parts(released)) == [("workers", "column", "owning_principal")]
