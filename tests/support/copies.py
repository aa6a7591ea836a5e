"""Copies of a database, made as an operator would without Muster."""

import os
import shutil
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from tests.support.databases import sql_transaction
from tests.support.postgres import running_cluster
from tests.support.programs import require_program, run_program, succeeded


@pytest.fixture
def copy_of(databases, backend, cleanup, tmp_path_factory):
    """By `cp`, or by `pg_dump` into another database. A SQLite file must not be in use."""

    async def copy(source):
        target = await cleanup.enter_async_context(databases.empty(backend))
        if backend == "sqlite":
            for file in Path(source).parent.iterdir():
                shutil.copy2(file, Path(target).parent)
        else:
            await load_dump(await dump(source, tmp_path_factory.mktemp("dump") / "dump.sql"), target)
        return target

    return copy


async def dump(database, file, *options):
    succeeded(await run_program(require_program("pg_dump"), *options, "--file", file, database))
    return file


async def load_dump(file, database):
    succeeded(await run_program(require_program("psql"), "-X", "-vON_ERROR_STOP=1", "-f", file, database))


async def execute(database, statement):
    """Return the rows, if there are any."""
    async with sql_transaction(database) as connection:
        result = await connection.exec_driver_sql(statement)
        return [tuple(row) for row in result] if result.returns_rows else None


@asynccontextmanager
async def promoted_copy(primary):
    """Yield a cluster that was a streaming standby of `primary`, which is then stopped."""
    async with running_cluster() as standby:
        await standby.stop()
        data = standby.directory / "data"
        owner = data.stat()
        shutil.rmtree(data)
        copying = ("--write-recovery-conf", "--checkpoint=fast", "--no-sync", "-D", data, "-d", primary.url())
        succeeded(await run_program(require_program("pg_basebackup"), *copying))
        for path in (data, *data.rglob("*")):
            os.chown(path, owner.st_uid, owner.st_gid)
        standby.password = primary.password
        await standby.start()
        await primary.stop()
        await standby.execute("SELECT pg_promote()")
        yield standby
