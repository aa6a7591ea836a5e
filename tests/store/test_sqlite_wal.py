"""SQLite's -wal file: how large it gets, and when it is checkpointed."""

import asyncio
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from muster.store.store import open_store
from tests.support.waiting import eventually

MIB = 2**20
# It scans a table first, and so holds its snapshot for as long as it counts.
ENDLESS_READ = """
    WITH RECURSIVE n(i) AS (SELECT count(*) FROM ballast UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "muster.db"


@pytest.fixture
async def database(file):
    async with open_store(str(file)) as store:
        await store.database.write(lambda sql: sql.fetch_sql("CREATE TABLE ballast (id PRIMARY KEY, data)"))
        yield store.database


def wal_size(file):
    return Path(f"{file}-wal").stat().st_size


async def write(database, size):
    statement = "REPLACE INTO ballast VALUES (1, randomblob(?))"
    await database.write(lambda sql: sql.fetch_sql(statement, [size]))


async def largest_wal_while_writing(database, file, mebibytes):
    largest = 0
    for _ in range(mebibytes):
        await write(database, MIB)
        largest = max(largest, wal_size(file))
    return largest


async def until_it_shrinks(database, file):
    async def has_shrunk():
        await write(database, 10)
        return wal_size(file) <= 4 * MIB

    await eventually(has_shrunk)


def begin_reading(file):
    reader = sqlite3.connect(file, isolation_level=None)
    reader.execute("BEGIN")
    reader.execute("SELECT count(*) FROM ballast").fetchall()
    return reader


@pytest.mark.parametrize("kind", ["read", "snapshot"])
async def test_a_long_read_neither_lets_the_wal_grow_nor_fails(database, file, kind):
    is_reading, is_over = asyncio.Event(), asyncio.Event()

    async def read_until_the_writes_are_over(sql):
        is_reading.set()
        return await sql.fetch_sql("SELECT 7" if is_over.is_set() else ENDLESS_READ)

    reading = asyncio.create_task(getattr(database, kind)(read_until_the_writes_are_over))
    await is_reading.wait()
    is_over.set()

    assert await largest_wal_while_writing(database, file, 60) < 40 * MIB
    assert await reading == [(7,)]
    await until_it_shrinks(database, file)


@pytest.mark.heavy
async def test_overlapping_reads_of_another_program_leave_the_wal_bounded(database, file):
    async def overlap():
        older = begin_reading(file)
        try:
            while True:
                await asyncio.sleep(0.4)
                older, oldest = begin_reading(file), older
                oldest.close()
        finally:
            older.close()

    reading = asyncio.create_task(overlap())
    try:
        assert await largest_wal_while_writing(database, file, 100) < 40 * MIB
    finally:
        reading.cancel()
        await asyncio.wait([reading])
    await until_it_shrinks(database, file)


@pytest.mark.heavy
async def test_writes_go_on_beside_a_read_that_never_ends_and_the_wal_shrinks_after_it(database, file):
    with closing(begin_reading(file)):
        assert await largest_wal_while_writing(database, file, 40) > 40 * MIB

    await until_it_shrinks(database, file)


async def test_no_checkpoint_runs_while_another_gateway_may_be_writing(database, file):
    """The condition of SQLite's WAL-reset bug. Only a checkpoint makes the main file grow."""
    before = file.stat().st_size
    await write(database, 6 * MIB)
    assert file.stat().st_size == before, "It checkpointed after its commit, when others are free to write."

    has_begun, may_end = asyncio.Event(), asyncio.Event()

    async def linger(_sql):
        has_begun.set()
        await may_end.wait()

    async with open_store(str(file)) as other:
        with closing(begin_reading(file)):  # It keeps what is written from here on out of the main file.
            await write(database, 12 * MIB)
            lingering = asyncio.create_task(database.write(linger))
            await has_begun.wait()
        before = file.stat().st_size
        waiting = asyncio.create_task(write(other.database, 10))
        await asyncio.wait([waiting], timeout=1)
        during = file.stat().st_size
        may_end.set()
        await asyncio.gather(lingering, waiting)

    assert during == before < file.stat().st_size


async def test_a_clean_close_leaves_everything_in_the_one_file(tmp_path, sqlite_database):
    for attempt in range(20):
        async with open_store(str(shutil.copy(sqlite_database, tmp_path / f"{attempt}.db"))) as store:
            await asyncio.gather(store.head("acme"), *(store.ping() for _ in range(4)))

    assert [file.name for file in tmp_path.iterdir() if file.suffix != ".db"] == []
