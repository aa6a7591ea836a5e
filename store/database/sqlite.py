"""Connections to SQLite."""

import asyncio
import contextlib
import sqlite3
import threading
from collections.abc import Awaitable, Sequence
from contextlib import closing
from functools import partial
from typing import TypeVar, cast

import aiosqlite
import sqlalchemy as sa
from sqlalchemy.dialects import sqlite
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine
from sqlalchemy.util import await_only

from muster.model.errors import SetupError
from muster.store.database.address import SqliteAddress
from muster.store.database.connection import STATEMENT_TIMEOUT_SECONDS, Connection
from muster.store.database.pools import Connections, Pool, Pools, Work
from muster.store.database.sqlite_wal import USUAL_BYTES, Checkpointer, ReadInTheWay, WriteLock
from muster.store.database.statements import Renderer, Row

T = TypeVar("T")

# A transaction that reads and then writes fails at once on a busy database; IMMEDIATE waits its turn.
_BEGIN_WRITING = "BEGIN IMMEDIATE"

# Window functions came in 3.25, but 3.26 is the oldest version that has been tried.
_OLDEST_VERSION = (3, 26)
_REMEDY = "Use a Python with a newer SQLite, or PostgreSQL."


class SqliteConnection(Connection):
    renderer = Renderer(sqlite.dialect())
    is_postgres = False

    def __init__(self, driver: aiosqlite.Connection) -> None:
        self._driver = driver

    @property
    def is_lost(self) -> bool:
        return False

    async def fetch_sql(self, sql: str, arguments: Sequence[object] = ()) -> Sequence[Row]:
        return cast(Sequence[Row], await self._driver.execute_fetchall(sql, arguments))

    async def begin(self, sql: str) -> None:
        await self.fetch_sql(sql)

    async def end(self, *, commit: bool) -> None:
        await (self._driver.commit() if commit else self._driver.rollback())

    async def interrupt(self) -> None:
        await self._driver.interrupt()

    async def close(self) -> None:
        with contextlib.suppress(sqlite3.Error):
            await self._driver.interrupt()
            # The interrupt holds until the next statement, and would cancel the checkpoint on closing.
            await self._driver.execute_fetchall("SELECT 1")
        with contextlib.suppress(sqlite3.Error):
            await self._driver.close()

    async def _execute(self, sql: str, arguments: Sequence[object]) -> int:
        async with self._driver.execute(sql, arguments) as cursor:
            return cursor.rowcount

    async def _execute_many(self, sql: str, uses: Sequence[Sequence[object]]) -> None:
        await self._driver.executemany(sql, uses)


class _WritingConnection(SqliteConnection):
    def __init__(self, driver: aiosqlite.Connection, lock: WriteLock, checkpointer: Checkpointer) -> None:
        super().__init__(driver)
        self._lock = lock
        self._checkpointer = checkpointer

    async def begin(self, sql: str) -> None:
        await self._lock.acquire()
        await self._checkpointer.checkpoint_if_due(self._driver, self._lock.wal_bytes)
        await super().begin(sql)

    async def checkpoint(self) -> None:
        await self._driver.commit()
        await self._checkpointer.force(self._driver)

    async def end(self, *, commit: bool) -> None:
        await super().end(commit=commit)  # If this fails, the pool closes the connection.
        self._lock.release()

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            self._lock.release()


class _ReadingPool(Pool):
    """Starts a read again if it had to make way for a checkpoint."""

    def __init__(
        self, size: int, connections: Connections, begin: str | None, checkpointer: Checkpointer
    ) -> None:
        super().__init__(size, connections, begin)
        self._checkpointer = checkpointer

    async def run(self, work: Work[T], *, commit: bool) -> T:
        async def making_way(connection: Connection) -> T:
            try:
                async with self._checkpointer.reading():
                    return await work(connection)
            except ReadInTheWay:
                await cast(SqliteConnection, connection).interrupt()
                raise

        while True:
            with contextlib.suppress(ReadInTheWay):
                return await super().run(making_way, commit=commit)
            await self._checkpointer.wait_until_done()


class _SerialClose(sqlite3.Connection):
    """The last connection to close checkpoints the WAL. If two close at once, neither does."""

    _closing = threading.Lock()

    def close(self) -> None:
        with self._closing:
            super().close()


async def checkpoint(writer: Connection) -> None:
    """Work for `Database.write`, after which a copy of the main file alone has all that was committed."""
    await cast(_WritingConnection, writer).checkpoint()


async def _open(address: SqliteAddress) -> aiosqlite.Connection:
    # The driver's own BEGIN comes too late, and never before DDL, so Muster sends its own.
    driver = await aiosqlite.connect(
        address.path, timeout=STATEMENT_TIMEOUT_SECONDS, isolation_level=None, factory=_SerialClose
    )
    try:
        # In WAL mode, only FULL makes an acknowledged commit survive a power cut.
        await driver.execute_fetchall("PRAGMA synchronous = FULL")
        await driver.execute_fetchall("PRAGMA wal_autocheckpoint = 0")
        await driver.execute_fetchall(f"PRAGMA journal_size_limit = {USUAL_BYTES}")
    except BaseException:
        await driver.close()
        raise
    return driver


def sqlite_pools(address: SqliteAddress) -> Pools:
    checkpointer = Checkpointer()

    async def connect() -> Connection:
        return SqliteConnection(await _open(address))

    async def connect_to_write() -> Connection:
        return _WritingConnection(await _open(address), WriteLock(address.path), checkpointer)

    return Pools(
        reads=_ReadingPool(4, Connections(4, connect), None, checkpointer),
        snapshots=_ReadingPool(2, Connections(2, connect), "BEGIN", checkpointer),
        writes=Pool(1, Connections(1, connect_to_write), _BEGIN_WRITING),
        statistics=_ReadingPool(2, Connections(2, connect), None, checkpointer),
    )


def sqlite_engine(address: SqliteAddress) -> AsyncEngine:
    """For migrations, which Alembic runs."""
    engine = create_async_engine(
        "sqlite+aiosqlite://",
        async_creator=partial(_open, address),
        poolclass=sa.NullPool,
        hide_parameters=True,
    )
    lock = WriteLock(address.path)

    def begin(connection: sa.Connection) -> None:
        await_only(lock.acquire())
        connection.exec_driver_sql(_BEGIN_WRITING)

    sa.event.listen(engine.sync_engine, "begin", begin)
    sa.event.listen(engine.sync_engine, "close", lambda *_: lock.release())
    return engine


async def interruptibly(connection: AsyncConnection, work: Awaitable[None]) -> None:
    """Cancelling `work` alone would wait for its statement, which goes on in the driver's thread."""
    driver = cast(aiosqlite.Connection, (await connection.get_raw_connection()).driver_connection)
    running = asyncio.ensure_future(work)
    try:
        await asyncio.shield(running)
    except asyncio.CancelledError:
        running.cancel()
        await driver.interrupt()
        await asyncio.gather(running, return_exceptions=True)
        raise


def require_capable_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_VERSION:
        needed = ".".join(map(str, _OLDEST_VERSION))
        raise SetupError(
            f"Muster needs SQLite {needed} or later, and has {sqlite3.sqlite_version}. {_REMEDY}"
        )
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            connection.execute("SELECT value FROM json_each('[]')")
        except sqlite3.OperationalError:
            raise SetupError(
                f"Muster needs SQLite's JSON functions, which are built in from 3.38. "
                f"This {sqlite3.sqlite_version} was built without them. {_REMEDY}"
            ) from None
