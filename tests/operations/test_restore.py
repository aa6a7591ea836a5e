"""`muster restore`, on both databases."""

import asyncio
import os
import re
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from tests.cli.processes import running
from tests.docs.manual import block, calls
from tests.operations.probes import registered_ids
from tests.streams.feeds import CHANGES_PAGE, head
from tests.support.client import Client
from tests.support.copies import dump, execute
from tests.support.databases import sql_transaction
from tests.support.delegations import Desk
from tests.support.gateway import MUSTER, complaint, run_cli
from tests.support.pools import succeeded_with
from tests.support.programs import require_program, succeeded
from tests.support.tasks import read_task, submit, until_task
from tests.support.waiting import eventually
from tests.support.workers import change_many, read, register
from tests.upgrade.contents import columns, parts, rows
from tests.upgrade.fixture import Fixture
from tests.upgrade.release import RELEASES

VIEWER = "{ viewer { principal } }"


class Site:
    """A gateway with a worker named `kept`, and a backup of it."""

    def __init__(self, gateway, client, folder):
        self.gateway, self.database, self.client, self.folder = gateway, gateway.database, client, folder
        self.backup = folder / "backup"

    async def muster(self, *args, env=None):
        return await run_cli(*args, env={"MUSTER_DATABASE": self.database, **(env or {})}, cwd=self.folder)

    async def back_up(self, name):
        succeeded(await self.muster("backup", name))
        return self.folder / name

    async def restore(self, file):
        """Stop, restore and start."""
        await self.gateway.stop()
        finished = await self.muster("restore", file)
        succeeded(finished)
        await self.gateway.start()
        return finished

    async def workers(self):
        return await registered_ids(self.client)

    async def accepts(self, client):
        return "errors" not in await client.request(VIEWER)


@pytest.fixture
async def site(database, start_gateway, tmp_path):
    gateway = await start_gateway(database)
    site = Site(gateway, await gateway.tenant("default").client(), tmp_path)
    await register(site.client, "kept")
    await site.back_up("backup")
    await register(site.client, "lost")
    return site


def only_on(backend):
    return pytest.mark.parametrize("backend", [backend], indirect=True)


def kept_file(finished):
    return Path(re.search(r"kept as (.*)\.\n", finished.stdout)[1])


async def revoke(site, client):
    succeeded_with(await site.client.mutate("revokeToken", "token { id }", id=client.token_id), "token")


async def worker_token(client, worker):
    payload = await client.mutate("createWorkerToken", "secret token { id }", workerId=worker)
    return Client(client.gateway, succeeded_with(payload, "secret"), payload["token"]["id"])


async def contents(database):
    """Every row but those of the duties, which a restore rewrites."""
    found = await rows(database, await columns(database))
    del found["duties"]
    return found


@pytest.mark.heavy
async def test_the_manuals_round_trip_under_a_running_worker(site, tmp_path):
    client, gate = site.client, tmp_path / "gate"
    [backing_up], [restoring] = (
        calls("muster", block("sh", "docs/how-to/back-up-and-upgrade.md", f"muster {verb}"))
        for verb in ("backup", "restore")
    )
    script = f"if grep -q slow; then until [ -e {gate} ]; do sleep 0.1; done; fi; echo done"
    options = ("--register", "--worker=parrot", "--ttl=3", "--max-concurrent=1")

    async def fence():
        worker = await read(client, "parrot", "readiness { ready fence }")
        return int(worker["readiness"]["fence"]) if worker and worker["readiness"]["ready"] else 0

    async with running(client, "work", *options, "--", "sh", "-c", script) as worker:
        await eventually(fence)
        before = await submit(client, "quick")
        await until_task(client, before, "COMPLETED")
        open_in_the_backup = await submit(client, "slow")
        await until_task(client, open_in_the_backup, "RUNNING")
        succeeded(await site.muster(*backing_up))
        backed_up_fence = await fence()
        gate.touch()
        await until_task(client, open_in_the_backup, "COMPLETED")
        gate.unlink()
        open_at_the_restore = await submit(client, "slow")
        await until_task(client, open_at_the_restore, "RUNNING")

        async def has_reported_again():
            return await fence() > backed_up_fence

        await eventually(has_reported_again)
        cursor = await head(client)

        await site.gateway.stop()
        assert (await site.muster(*restoring)).stderr == ""
        await site.gateway.start()

        after = await submit(client, "quick")
        await eventually(has_reported_again)
        gate.touch()
        for task in (after, open_in_the_backup):
            await eventually(lambda task=task: is_completed(client, task), 60)
        assert (await read_task(client, before))["state"] == "COMPLETED"
        assert await read_task(client, open_at_the_restore) is None
        assert await client.error_code(CHANGES_PAGE, after=cursor) == "CURSOR_INVALID"
        assert worker.returncode is None


async def is_completed(client, task):
    return (await read_task(client, task))["state"] == "COMPLETED"


async def test_tokens_that_have_ended_since_the_backup_stay_ended(site):
    tenant = site.gateway.tenant("default")
    revoked, maker = await tenant.client(), await tenant.client(scopes=["READ", "WRITE"])
    of_another_tenant = await site.gateway.tenant("other").client()
    await register(site.client, "adopted")
    lease = await site.client.mutate("acquireLease", "token lease { id }", key="lease")
    ended = {
        "revoked": revoked,
        "of another tenant": of_another_tenant,
        "made by a revoked one": await worker_token(maker, "kept"),
        "of an adopted worker": await worker_token(site.client, "adopted"),
        "of a released lease": Client(site.gateway, lease["token"]),
    }
    lasting = await worker_token(site.client, "kept")
    backup = await site.back_up("with-tokens")
    assert all([await site.accepts(client) for client in ended.values()])
    await revoke(site, revoked)
    await revoke(site, maker)
    succeeded(await site.muster("token", "revoke", of_another_tenant.token_id))
    await change_many(await tenant.client("heir"), "adoptWorkers", {"ids": ["adopted"]})
    await site.client.mutate("releaseLease", id=lease["lease"]["id"])
    newer = await tenant.client()

    finished = await site.restore(backup)

    assert [name for name, client in ended.items() if await site.accepts(client)] == []
    assert (await site.accepts(lasting), await site.accepts(newer)) == (True, False)
    assert "stay revoked: 5." in finished.stdout
    assert "no longer work: 2." in finished.stdout


async def test_a_run_token_that_ended_with_its_workers_token_stays_ended(site):
    desk = await Desk.open(site.client)
    doomed, lasting = [await worker_token(site.client, desk.worker_id) for _ in range(2)]
    run_tokens = []
    for bearer in (doomed, lasting):
        await submit(site.client)
        begun = await bearer.mutate("beginRun", "token", key=bearer.token_id, workerId=desk.worker_id)
        run_tokens.append(Client(site.gateway, begun["token"]))
    backup = await site.back_up("with-runs")
    await revoke(site, doomed)

    await site.restore(backup)

    assert [await site.accepts(each) for each in run_tokens] == [False, True]


async def test_a_revocation_outlasts_a_restore_of_a_backup_that_lacks_its_token(site):
    leaked = await site.gateway.tenant("default").client()
    later = await site.back_up("later")
    await revoke(site, leaked)

    await site.restore(site.backup)
    await site.restore(later)

    assert not await site.accepts(leaked)


@pytest.mark.smoke
async def test_what_is_replaced_is_kept_and_can_be_restored(site):
    await site.gateway.kill()

    kept = kept_file(await site.restore(site.backup))

    assert await site.workers() == ["kept"]
    assert stat.S_IMODE(kept.stat().st_mode) == stat.S_IMODE(site.backup.stat().st_mode) == 0o600
    await site.restore(kept)
    assert await site.workers() == ["kept", "lost"]


async def test_a_restore_is_refused_while_a_gateway_runs(site):
    assert "Stop every gateway" in complaint(await site.muster("restore", site.backup))

    await register(site.client, "more")
    assert await site.workers() == ["kept", "lost", "more"]


async def test_a_file_that_is_no_whole_backup_changes_nothing(site, backend, databases):
    await site.gateway.stop()
    before, whole = await contents(site.database), site.backup.read_bytes()
    files = {"empty": b"", "text": b"a shopping list\n", "half": whole[: len(whole) // 2], "most": whole[:-9]}
    if backend == "postgres":
        script = (await dump(site.database, site.folder / "plain")).read_bytes()
        files["most-of-a-script"] = script[: script.rindex(b"\\.\n")]
    async with databases.empty(backend) as foreign:
        await execute(foreign, "CREATE TABLE tokens (id text)")
        file = Path(foreign) if backend == "sqlite" else await dump(foreign, site.folder / "foreign", "-Fc")
        files["foreign"] = file.read_bytes()

    for name, data in files.items():
        (site.folder / name).write_bytes(data)
        assert "othing was changed" in complaint(await site.muster("restore", name)), name
    assert "no file" in complaint(await site.muster("restore", "missing"))
    assert "exists" in complaint(await site.muster("restore", site.backup, "--keep-as", "text"))
    assert await contents(site.database) == before


async def test_a_backup_of_a_newer_release_is_refused(site):
    await site.gateway.stop()
    [(revision,)] = await execute(site.database, "SELECT version_num FROM muster_revision")
    await execute(site.database, "UPDATE muster_revision SET version_num = '9999'")
    newer = await site.back_up("newer")
    await execute(site.database, f"UPDATE muster_revision SET version_num = '{revision}'")

    assert "newer release" in complaint(await site.muster("restore", newer))


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.version)
async def test_a_backup_of_an_earlier_release_restores_whole_and_unmigrated(
    site, backend, databases, release
):
    async with databases.empty(backend) as earlier:
        await Fixture(release).restore(backend, earlier)
        tables, expected = await parts(earlier), await contents(earlier)
        # The earlier releases said to use pg_dump, whose default is plain SQL.
        backup = (
            shutil.copy(earlier, site.folder)
            if backend == "sqlite"
            else await dump(earlier, site.folder / "old")
        )
    await site.gateway.stop()

    assert "left to the original" in (await site.muster("restore", backup)).stderr

    assert (await parts(site.database), await contents(site.database)) == (tables, expected)
    await site.gateway.start()
    assert await site.accepts(Client(site.gateway, Fixture(release).recording(backend)["tokens"]["owner"]))


async def test_a_restore_where_there_is_no_database_says_what_it_cannot_know(
    site, backend, databases, start_gateway
):
    async with databases.empty(backend) as empty:
        target = empty if backend == "sqlite" else f"{empty}?schema=Other%20one"
        finished = await run_cli("restore", site.backup, "--database", target)

        assert "no database to replace, so tokens that were revoked" in finished.stderr
        assert "muster machines adopt" in finished.stderr
        gateway = await start_gateway(target)
        assert await registered_ids(site.client.via(gateway)) == ["kept"]
        succeeded(await run_cli("backup", site.folder / "again", "--database", target))
        await gateway.stop()


async def test_a_table_that_was_dropped_comes_back(site):
    await site.gateway.stop()
    await execute(site.database, "DROP TABLE tokens")

    assert "unreadable, so tokens that were revoked" in (await site.restore(site.backup)).stderr
    assert await site.workers() == ["kept"]


@only_on("sqlite")
@pytest.mark.parametrize("damage", ["overwritten", "emptied", "deleted"])
async def test_a_ruined_file_is_replaced_and_its_wal_does_not_come_back(site, damage):
    file, wal = Path(site.database), Path(f"{site.database}-wal")
    await site.gateway.kill()
    stale = wal.read_bytes()
    assert stale
    if damage == "deleted":
        file.unlink()
    else:
        file.write_bytes(b"rubbish" * 9999 * (damage == "overwritten"))

    finished = await site.restore(site.backup)

    assert "tokens that were revoked since the backup work again" in finished.stderr
    assert await site.workers() == ["kept"]
    assert await execute(site.database, "PRAGMA integrity_check") == [("ok",)]
    if damage == "overwritten":
        assert b"rubbish" in kept_file(finished).read_bytes()
    else:
        assert [each.read_bytes() for each in file.parent.glob("*.replaced-*-wal")] == [stale]


@only_on("sqlite")
async def test_a_deleted_file_that_a_gateway_still_has_open_is_not_replaced(site):
    Path(site.database).unlink()

    assert "Stop every gateway" in complaint(await site.muster("restore", site.backup))


@only_on("sqlite")
async def test_the_database_of_another_program_is_not_replaced(site):
    other = site.folder / "other.db"
    await execute(str(other), "CREATE TABLE recipes (name text)")

    assert "not Muster's" in complaint(await run_cli("restore", site.backup, "--database", other))
    assert "itself" in complaint(await run_cli("restore", site.backup, "--database", site.backup))


@pytest.mark.heavy
@only_on("sqlite")
async def test_a_restore_that_is_killed_while_it_writes_changes_nothing(site):
    await site.gateway.stop()
    with closing(sqlite3.connect(site.backup)) as backup:
        backup.executescript("CREATE TABLE ballast AS SELECT zeroblob(200000000)")
    before, wal = await contents(site.database), Path(f"{site.database}-wal")

    process = await asyncio.create_subprocess_exec(
        MUSTER, "restore", site.backup, "--database", site.database
    )
    async with asyncio.timeout(60):
        while not (wal.exists() and wal.stat().st_size > 2**20):  # noqa: ASYNC110 - another process writes it.
            await asyncio.sleep(0.001)
    process.kill()
    await process.wait()

    assert await contents(site.database) == before


@pytest.mark.heavy
@only_on("postgres")
async def test_a_restore_that_is_killed_after_loading_the_rows_changes_nothing(site):
    leaked = await site.gateway.tenant("default").client()
    backup = await site.back_up("later")
    await register(site.client, "more")
    await revoke(site, leaked)
    await site.gateway.stop()
    before = await contents(site.database)
    # Carrying the revocation over is one of the last steps, and this makes it wait.
    wait = "$$ BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NEW; END $$"
    await execute(site.database, f"CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS {wait}")
    await execute(site.database, "CREATE TRIGGER wait BEFORE UPDATE ON tokens EXECUTE FUNCTION wait()")
    waiting = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objid = 7 AND NOT granted"

    async with sql_transaction(site.database) as obstacle:
        await obstacle.exec_driver_sql("SELECT pg_advisory_xact_lock(7)")
        arguments = ("restore", backup, "--database", site.database)
        process = await asyncio.create_subprocess_exec(MUSTER, *arguments, cwd=site.folder)
        await eventually(lambda: execute(site.database, waiting), 60)
        process.kill()
        await process.wait()

    assert await contents(site.database) == before


@only_on("postgres")
async def test_neighbours_in_the_database_are_neither_copied_nor_touched(site, start_gateway):
    neighbour = await (await start_gateway(f"{site.database}?schema=neighbour")).tenant("default").client()
    await register(neighbour, "first")
    await execute(site.database, "CREATE TABLE recipes AS SELECT 'soup' AS name")
    ours = await site.back_up("ours")
    everything = await dump(site.database, site.folder / "everything", "--format=tar")
    await register(neighbour, "second")
    await execute(site.database, "UPDATE recipes SET name = 'stew'")

    for backup in (ours, everything):
        await register(site.client, "more")
        await site.restore(backup)
        assert await site.workers() == ["kept", "lost"]

    assert b"neighbour" not in ours.read_bytes()
    assert await registered_ids(neighbour) == ["first", "second"]
    assert await execute(site.database, "SELECT name FROM recipes") == [("stew",)]


@only_on("postgres")
async def test_pg_dump_is_given_no_password_on_its_command_line(site, postgres):
    spy = site.folder / "bin" / "pg_dump"
    spy.parent.mkdir()
    spy.write_text(
        f'#!/bin/sh\necho "$@" > {site.folder}/arguments\nexec {require_program("pg_dump")} "$@"\n'
    )
    spy.chmod(0o755)

    assert "not on the PATH" in complaint(await site.muster("backup", "none", env={"PATH": site.folder}))
    succeeded(await site.muster("backup", "spied", env={"PATH": f"{spy.parent}:{os.environ['PATH']}"}))

    assert postgres.password not in (site.folder / "arguments").read_text()
