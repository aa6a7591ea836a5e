"""A copy of a database leaves the original's machines alone, and the original keeps them wherever it is."""

import shutil
from pathlib import Path

import pytest

from tests.support import folder_drivers
from tests.support.client import Client
from tests.support.copies import dump, execute, load_dump, promoted_copy
from tests.support.gateway import run_cli
from tests.support.pools import LEASE_FIELDS
from tests.support.postgres import running_cluster
from tests.support.programs import succeeded
from tests.support.waiting import eventually
from tests.upgrade.release import create_token, install_release

pytest_plugins = ["tests.support.copies"]

SLOW = 60
# Not by way of the package `tests`, since an earlier release has its own.
DRIVER_ENV = {"PYTHONPATH": Path(folder_drivers.__file__).parent}


class Cloud:
    def __init__(self, root, start_gateway, driver="Folders"):
        self.root = root
        self._start_gateway = start_gateway
        self.profile = {"driver": f"folder_drivers:{driver}", "root": str(root)}

    async def machines(self):
        return {file.name for file in self.root.glob("*/mch_*")}

    async def serve(self, database, program=None):
        """Return a client of a new gateway."""
        pool = {"kind": "it", "worker_pool": {"warm": 0, "max": 4, "reap_interval_ms": 300}}
        settings = {"workers": {"it": self.profile}, "pools": {"default": pool}}
        gateway = await self._start_gateway(database, settings=settings, env=DRIVER_ENV, program=program)
        if program:  # This code's store would have to upgrade the database to make a token.
            scopes = ("--scope=read", "--scope=dispatch")
            return Client(gateway, await create_token(program, database, "owner", *scopes))
        return await gateway.tenant("default").client(scopes=["READ", "DISPATCH"])


class Containers(Cloud):
    def __init__(self, engine, start_gateway):
        self._engine = engine
        self._start_gateway = start_gateway
        self.profile = {"driver": "docker", **engine.options}

    async def machines(self):
        label = '--format={{index .Labels "muster.machine"}}'
        return set((await self._engine.run("ps", "--filter=label=muster.machine", label)).split())


@pytest.fixture(scope="module")
async def release(tmp_path_factory):
    return await install_release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def database(empty_database):
    """In some tests, an earlier release makes the tables."""
    return empty_database


@pytest.fixture
def cloud(tmp_path, start_gateway):
    return Cloud(tmp_path, start_gateway)


async def acquire(client, key):
    payload = await client.mutate("acquireLease", f"lease {{ {LEASE_FIELDS} }}", key=key)
    assert payload["error"] is None
    return payload["lease"]


async def state_of(client, lease):
    return (await client.query("query ($id: ID!) { lease(id: $id) { state } }", id=lease["id"]))["lease"][
        "state"
    ]


async def cycle_a_machine(cloud, client, key):
    """The reconciler has listed, made and destroyed by the time that this returns."""
    lease = await acquire(client, key)
    await client.mutate("releaseLease", id=lease["id"], health="POISONED")

    async def is_gone():
        return lease["machine"]["id"] not in await cloud.machines()

    await eventually(is_gone, SLOW)


async def stopped_with_a_lease(cloud, database, program=None):
    client = await cloud.serve(database, program)
    lease = await acquire(client, "before")
    await client.gateway.stop()
    return client, lease


async def assert_they_keep_apart(cloud, original, lease, copied_database):
    original = await cloud.serve(original.gateway.database)
    later = await acquire(original, "after")
    copy = await cloud.serve(copied_database)
    await copy.mutate("releaseLease", id=lease["id"], health="POISONED")
    own = await acquire(copy, "the copy's")
    await cycle_a_machine(cloud, copy, "one")
    await cycle_a_machine(cloud, original, "two")

    assert await cloud.machines() >= {each["machine"]["id"] for each in (lease, later, own)}
    assert own["machine"]["id"] != lease["machine"]["id"]
    states = [await state_of(*each) for each in ((original, lease), (original, later), (copy, own))]
    assert states == ["ACTIVE"] * 3


async def assert_it_keeps(cloud, client, lease):
    await cycle_a_machine(cloud, client, "meanwhile")
    assert await state_of(client, lease) == "ACTIVE"
    assert lease["machine"]["id"] in await cloud.machines()
    await client.mutate("releaseLease", id=lease["id"], health="POISONED")

    async def is_empty():
        return not await cloud.machines()

    await eventually(is_empty, SLOW)


async def machines_command(verb, database):
    return succeeded(await run_cli("machines", verb, "--database", database, env=DRIVER_ENV))


async def test_a_copy_and_its_original_keep_their_own_containers(
    containers, start_gateway, database, copy_of
):
    cloud = Containers(containers, start_gateway)
    original, lease = await stopped_with_a_lease(cloud, database)

    await assert_they_keep_apart(cloud, original, lease, await copy_of(database))


@pytest.mark.parametrize("driver", ["Folders", "Unlabelled"])
async def test_a_copy_destroys_nothing_of_the_original_with_any_driver(
    tmp_path, start_gateway, database, copy_of, driver
):
    cloud = Cloud(tmp_path, start_gateway, driver)
    original, lease = await stopped_with_a_lease(cloud, database)

    await assert_they_keep_apart(cloud, original, lease, await copy_of(database))


async def test_a_copy_in_another_schema_is_a_copy(cloud, postgres, cleanup, tmp_path):
    database = await cleanup.enter_async_context(postgres.database())
    original, lease = await stopped_with_a_lease(cloud, f"{database}?schema=live")
    file = await dump(database, tmp_path / "dump.sql", "--schema=live")
    await execute(database, "ALTER SCHEMA live RENAME TO aside")
    await load_dump(file, database)
    await execute(database, "ALTER SCHEMA live RENAME TO trial")
    await execute(database, "ALTER SCHEMA aside RENAME TO live")

    await assert_they_keep_apart(cloud, original, lease, f"{database}?schema=trial")


async def test_another_address_of_one_database_keeps_its_machines(cloud, database, backend, tmp_path):
    _, lease = await stopped_with_a_lease(cloud, database)
    if backend == "sqlite":
        other = shutil.move(database, tmp_path / "renamed.db")
    else:
        other = database.replace("127.0.0.1", "localhost")

    await assert_it_keeps(cloud, await cloud.serve(str(other)), lease)


async def test_an_upgraded_database_keeps_its_machines(release, cloud, database):
    _, lease = await stopped_with_a_lease(cloud, database, release)

    await assert_it_keeps(cloud, await cloud.serve(database), lease)


async def test_a_moved_database_that_adopts_its_machines_keeps_them(cloud, database, copy_of):
    _, lease = await stopped_with_a_lease(cloud, database)
    moved = await copy_of(database)

    assert "keeps" in await machines_command("adopt", moved)

    await assert_it_keeps(cloud, await cloud.serve(moved), lease)


@pytest.mark.parametrize("driver", ["Folders", "Unlabelled"])
async def test_a_moved_database_names_what_it_left_at_each_start_until_that_is_removed(
    tmp_path, start_gateway, database, copy_of, driver
):
    cloud = Cloud(tmp_path, start_gateway, driver)
    _, lease = await stopped_with_a_lease(cloud, database)
    moved, left = await copy_of(database), lease["machine"]["id"]
    await (await cloud.serve(moved)).gateway.stop()

    client = await cloud.serve(moved)
    await eventually(lambda: left in client.gateway.stderr())
    assert "muster machines adopt" in client.gateway.stderr()
    assert await state_of(client, lease) == "REVOKED"
    own = await acquire(client, "own")

    assert left in await machines_command("adopt", moved)
    assert await cloud.machines() == {own["machine"]["id"]}
    assert left not in await machines_command("adopt", moved)


async def test_a_copy_that_cannot_be_told_from_its_original_can_disown_its_machines(
    release, cloud, database, copy_of
):
    original, lease = await stopped_with_a_lease(cloud, database, release)
    copy = await copy_of(database)

    await machines_command("disown", copy)

    await assert_they_keep_apart(cloud, original, lease, copy)


async def test_a_moved_database_keeps_the_leases_of_a_driver_that_makes_nothing(cloud, database, copy_of):
    cloud.profile = {"driver": "local"}
    _, lease = await stopped_with_a_lease(cloud, database)

    assert await state_of(await cloud.serve(await copy_of(database)), lease) == "ACTIVE"


async def test_copies_of_a_database_that_no_gateway_has_served_keep_apart(cloud, database, copy_of):
    succeeded(await run_cli("token", "create", "--principal=me", "--scope=read", "--database", database))
    copy = await copy_of(database)

    await assert_they_keep_apart(cloud, *await stopped_with_a_lease(cloud, database), copy)


async def test_the_main_file_of_a_database_just_upgraded_can_be_copied_without_its_wal(
    release, cloud, tmp_path
):
    database, copy = str(tmp_path / "muster.db"), str(tmp_path / "copy.db")
    original, lease = await stopped_with_a_lease(cloud, database, release)
    original = await cloud.serve(database)
    shutil.copy(database, copy)
    await original.gateway.stop()

    await assert_they_keep_apart(cloud, original, lease, copy)


async def test_a_promoted_standby_keeps_the_machines_of_its_primary(cloud, cleanup):
    cluster = await cleanup.enter_async_context(running_cluster())
    await cluster.execute("CREATE ROLE plain LOGIN PASSWORD 'plain'")
    await cluster.execute("CREATE DATABASE plain OWNER plain")
    _, lease = await stopped_with_a_lease(cloud, f"postgresql://plain:plain@127.0.0.1:{cluster.port}/plain")
    standby = await cleanup.enter_async_context(promoted_copy(cluster))

    await assert_it_keeps(
        cloud, await cloud.serve(f"postgresql://plain:plain@127.0.0.1:{standby.port}/plain"), lease
    )


async def backup_of(database, folder):
    succeeded(await run_cli("backup", folder / "backup", "--database", database))
    return folder / "backup"


async def restore(backup, database):
    succeeded(await run_cli("restore", backup, "--database", database))


@pytest.mark.parametrize("is_upgraded_meanwhile", [False, True])
async def test_a_restore_in_place_keeps_its_machines_and_destroys_those_made_since(
    release, cloud, database, tmp_path, is_upgraded_meanwhile
):
    _, lease = await stopped_with_a_lease(cloud, database, release if is_upgraded_meanwhile else None)
    backup = await backup_of(database, tmp_path)
    client = await cloud.serve(database)
    await acquire(client, "since")
    await client.gateway.stop()

    await restore(backup, database)

    await assert_it_keeps(cloud, await cloud.serve(database), lease)


async def test_a_backup_restored_elsewhere_is_a_copy_each_time(
    release, cloud, database, databases, backend, cleanup, tmp_path
):
    original, lease = await stopped_with_a_lease(cloud, database, release)
    backup, trial = (
        await backup_of(database, tmp_path),
        await cleanup.enter_async_context(databases.empty(backend)),
    )
    await restore(backup, trial)
    client = await cloud.serve(trial)
    replaced = await acquire(client, "of the first trial")
    await client.gateway.stop()

    await restore(backup, trial)

    await assert_they_keep_apart(cloud, original, lease, trial)
    assert replaced["machine"]["id"] not in await cloud.machines()
