"""Runs work on a connection, so that no cancellation can interrupt it and no outage looks like a bug."""

import asyncio
import logging
import math
import sqlite3
import time
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import asyncpg
import sqlalchemy as sa

from muster.model.errors import Fault, FaultCode
from muster.store.database.address import PostgresAddress, SqliteAddress
from muster.store.database.connection import STATEMENT_TIMEOUT_SECONDS, Connection
from muster.store.database.pools import Pool, Work
from muster.store.database.postgres.connection import (
    DEFAULT_CONNECTIONS,
    has_pooler,
    postgres_engine,
    postgres_pools,
)
from muster.store.database.postgres.primary import Primary
from muster.store.database.postgres.writers import WRITER_SETTINGS
from muster.store.database.sqlite import interruptibly, sqlite_engine, sqlite_pools

log = logging.getLogger(__name__)

T = TypeVar("T")

_FAILED_WRITE_SECONDS = 2
_SQLITE_OUTAGES = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
}
# Connection, transaction state, login, missing database, deadlock, resources, lock, intervention and I/O.
_POSTGRES_OUTAGES = ("08", "25", "28", "3D", "40", "53", "55", "57", "58")


class Unavailable(Fault):
    def __init__(self, cause: BaseException) -> None:
        super().__init__(
            FaultCode.UNAVAILABLE,
            "The database is unavailable. A write may or may not have been applied; it is safe to retry.",
        )
        self.cause = str(getattr(cause, "orig", cause)) or type(cause).__name__
        """For the log. Callers are not told."""


def _is_outage(error: BaseException) -> bool:
    if isinstance(error, sa.exc.DBAPIError):  # From a migration.
        if error.connection_invalidated or isinstance(error, sa.exc.InterfaceError):
            return True
        error = error.orig or error
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in _SQLITE_OUTAGES
    if isinstance(error, OSError | asyncpg.InterfaceError | asyncpg.InternalClientError):
        return True
    return (getattr(error, "sqlstate", None) or "").startswith(_POSTGRES_OUTAGES)


async def _translating_outages(attempt: Awaitable[T]) -> T:
    try:
        return await attempt
    except Exception as error:
        if _is_outage(error):
            raise Unavailable(error) from error
        raise


class Database:
    def __init__(
        self, address: SqliteAddress | PostgresAddress, connections: int = DEFAULT_CONNECTIONS
    ) -> None:
        """`connections` bounds those to PostgreSQL."""
        self.address = address
        self._connections = connections
        if isinstance(address, SqliteAddress):
            self.pools = sqlite_pools(address)
        else:
            self.primary = Primary(address)
            self.pools = postgres_pools(self.primary, connections, behind_pooler=True)
        self.is_behind_pooler = self.is_postgres
        """Assumed, as the safe choice, until `finish_startup` finds otherwise."""
        self.schema: str | None = None
        """Where the tables are on PostgreSQL. Set by `finish_startup`."""
        self._write_failed_at = -math.inf
        self._running: set[asyncio.Task[Any]] = set()

    @property
    def is_postgres(self) -> bool:
        return isinstance(self.address, PostgresAddress)

    @property
    def has_just_failed_a_write(self) -> bool:
        """A full disk or a read-only standby shows only in writes."""
        return time.monotonic() - self._write_failed_at < _FAILED_WRITE_SECONDS

    async def finish_startup(self, schema: str | None) -> None:
        """Detects a pooler in front of PostgreSQL, and reopens the pools to suit."""
        self.is_behind_pooler = self.primary.address.declares_pooler or await self.read_at_start(has_pooler)
        await self.pools.close()
        self.schema = schema
        self.pools = postgres_pools(self.primary, self._connections, behind_pooler=self.is_behind_pooler)

    async def read_at_start(self, work: Work[T]) -> T:
        """No caller is waiting yet, so connecting may take as long as the address allows."""
        each = self.primary.address.connect_timeout
        time_limit = each and each + STATEMENT_TIMEOUT_SECONDS
        return await self._run(self.pools.reads.run(work, commit=False), time_limit)

    async def read(self, work: Work[T]) -> T:
        return await self._run(self.pools.reads.run(work, commit=False))

    async def read_statistics(self, work: Work[T]) -> T:
        return await self._run(self.pools.statistics.run(work, commit=False))

    async def snapshot(self, work: Work[T]) -> T:
        return await self._run(self.pools.snapshots.run(work, commit=False))

    async def write(self, work: Work[T]) -> T:
        """Commits if `work` returns, and rolls back if it raises."""
        return await self._write(self.pools.writes, work)

    async def alter(self, work: Callable[[sa.Connection], None]) -> None:
        """A transaction for Alembic, which may take any time. Cancelling it rolls it back."""
        address = self.address
        engine = (
            sqlite_engine(address) if isinstance(address, SqliteAddress) else postgres_engine(self.primary)
        )

        async def attempt() -> None:
            async with engine.begin() as connection:
                running = connection.run_sync(work)
                await (running if self.is_postgres else interruptibly(connection, running))

        await _translating_outages(attempt())

    async def autocommit(self, work: Work[T]) -> T:
        """For statements that need no transaction, so that a frozen gateway holds no lock on PostgreSQL."""

        async def guarded(connection: Connection) -> T:
            if self.is_behind_pooler:  # Behind a pooler, even a lone statement has a transaction.
                await connection.rows(sa.select(*WRITER_SETTINGS))
            return await work(connection)

        return await self._write(self.pools.reads if self.is_postgres else self.pools.writes, guarded)

    async def close(self) -> None:
        await asyncio.gather(*self._running, return_exceptions=True)
        await self.pools.close()

    async def _write(self, pool: Pool, work: Work[T]) -> T:
        try:
            return await self._run(pool.run(work, commit=True))
        except Unavailable as outage:
            if not self.has_just_failed_a_write:
                log.warning("The database is not taking writes: %r", outage.cause)
            self._write_failed_at = time.monotonic()
            raise

    async def _run(self, attempt: Awaitable[T], time_limit: float | None = STATEMENT_TIMEOUT_SECONDS) -> T:
        # A driver that is cancelled part-way can leak its connection, so the work has a task of its own.
        loop = asyncio.get_running_loop()
        answer: asyncio.Future[T] = loop.create_future()
        task = loop.create_task(_translating_outages(attempt))
        self._running.add(task)
        task.add_done_callback(partial(self._pass_on, answer))
        timer = (
            None if time_limit is None else loop.call_later(time_limit, _give_up, task, answer, time_limit)
        )
        try:
            return await answer
        finally:
            if timer:
                timer.cancel()

    def _pass_on(self, answer: asyncio.Future[T], task: asyncio.Task[T]) -> None:
        self._running.discard(task)
        if task.cancelled():
            answer.cancel()
            return
        error = task.exception()  # Asked for even if the caller has gone, which is no cause for a warning.
        if answer.done():
            return
        if error:
            answer.set_exception(error)
        else:
            answer.set_result(task.result())


def _give_up(task: asyncio.Task[T], answer: asyncio.Future[T], time_limit: float) -> None:
    if not answer.done() and task.cancel():
        answer.set_exception(Unavailable(TimeoutError(f"no answer within {time_limit} seconds")))


class _Slots(asyncio.Semaphore):
    async def __aenter__(self) -> None:
        if not self.locked():  # Nearly always, and it then needs no timer.
            await self.acquire()
            return
        try:
            async with asyncio.timeout(STATEMENT_TIMEOUT_SECONDS):
                await self.acquire()
        except TimeoutError:
            raise Unavailable(TimeoutError("the tenant's share of the connections stayed busy")) from None


class ConnectionQuota:
    """Lets each holder, such as a tenant or a kind of read, use only `each` connections at once."""

    def __init__(self, each: int) -> None:
        self._each = each
        self._slots: WeakValueDictionary[Hashable, _Slots] = WeakValueDictionary()

    def slot(self, holder: Hashable) -> AbstractAsyncContextManager[None]:
        slots = self._slots.get(holder)
        if slots is None:
            slots = self._slots[holder] = _Slots(self._each)
        return slots
