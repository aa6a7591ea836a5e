"""Checkpoints SQLite's write-ahead log (WAL), in place of SQLite's own automatic checkpoints.

SQLite's never wait for readers, so under overlapping reads the WAL grows without end. They also run after a
commit has let go of the write lock. Before 3.51.3, a write from another connection at that instant can
corrupt the database: see "The WAL-Reset Bug" in https://sqlite.org/wal.html. Other programs know
nothing of Muster's `WriteLock`, so they must only read.
"""

import asyncio
import fcntl
import math
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiosqlite

from muster.store.database.connection import STATEMENT_TIMEOUT_SECONDS

USUAL_BYTES = 4 * 2**20
"""A larger WAL is checkpointed if readers allow, and SQLite then cuts the file back to this size."""
_MOST_BYTES = 32 * 2**20

_LOCK_POLL_SECONDS = 0.002
_ATTEMPT_MS = 25
_RETRY_SECONDS = 1
_OWN_READS_SECONDS = 0.25
_OTHERS_READS_SECONDS = 4


class WriteLock:
    """Every Muster process holds this for each write transaction and each checkpoint, so no two overlap.

    SQLite's own lock would not do: a checkpoint that cannot have it goes ahead without it. The checkpoint
    on closing needs no lock, since SQLite runs it only when no other connection has the database open.
    """

    def __init__(self, database: Path) -> None:
        # SQLite locks the other two files, and closing any descriptor of those would drop its locks.
        self._wal = f"{database.resolve()}-wal"
        self._descriptor: int | None = None

    @property
    def wal_bytes(self) -> int:
        """The WAL's size. Known only while the lock is held."""
        return 0 if self._descriptor is None else os.fstat(self._descriptor).st_size

    async def acquire(self) -> None:
        """The caller has the database open, which keeps the WAL from being deleted."""
        try:
            self._descriptor = os.open(self._wal, os.O_RDONLY)
        except FileNotFoundError:
            return  # A new database is migrated before it has a WAL.
        give_up_at = time.monotonic() + STATEMENT_TIMEOUT_SECONDS
        while time.monotonic() < give_up_at:
            with suppress(BlockingIOError):
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            await asyncio.sleep(_LOCK_POLL_SECONDS)
        raise TimeoutError("database is locked")

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing is not enough if the process has forked.
            os.close(descriptor)


class ReadInTheWay(Exception):
    """A read was stopped for a checkpoint, and should start again after it."""


class Checkpointer:
    def __init__(self) -> None:
        self._reads: set[asyncio.Timeout] = set()
        self._not_forcing = asyncio.Event()
        self._not_forcing.set()
        self._force_above = _MOST_BYTES
        self._failed_at = -math.inf

    async def checkpoint_if_due(self, writer: aiosqlite.Connection, wal_bytes: int) -> None:
        """The caller holds the `WriteLock`, and has yet to begin its transaction."""
        if wal_bytes <= USUAL_BYTES:
            self._force_above = _MOST_BYTES
        elif wal_bytes > self._force_above:
            if not await self.force(writer):
                # Another program's read may last for hours, and writes must not keep waiting for it.
                self._force_above = 2 * wal_bytes
        elif time.monotonic() - self._failed_at > _RETRY_SECONDS and not await _checkpoint(writer):
            self._failed_at = time.monotonic()

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[None]:
        """Raises `ReadInTheWay` if the read inside holds up a checkpoint that cannot be put off."""
        deadline = asyncio.timeout(None if self._not_forcing.is_set() else _OWN_READS_SECONDS)
        try:
            async with deadline:
                self._reads.add(deadline)
                yield
        except TimeoutError:
            if deadline.expired():
                raise ReadInTheWay from None
            raise
        finally:
            self._reads.discard(deadline)

    async def wait_until_done(self) -> None:
        await self._not_forcing.wait()

    async def force(self, writer: aiosqlite.Connection) -> bool:
        """Says whether it succeeded. The caller holds the `WriteLock`."""
        clock = asyncio.get_running_loop().time
        give_up_at = clock() + _OTHERS_READS_SECONDS
        self._not_forcing.clear()
        self._stop_reads_at(clock() + _OWN_READS_SECONDS)
        try:
            # In short attempts, since one long wait can be for a read lock that ever newer readers share.
            while clock() < give_up_at:
                if await _checkpoint(writer):
                    return True
            return False
        finally:
            self._stop_reads_at(None)
            self._not_forcing.set()

    def _stop_reads_at(self, when: float | None) -> None:
        for deadline in self._reads:
            if not deadline.expired():
                deadline.reschedule(when)


async def _checkpoint(writer: aiosqlite.Connection) -> bool:
    """Whether the next write will start the WAL afresh."""
    await writer.execute_fetchall(f"PRAGMA busy_timeout = {_ATTEMPT_MS}")
    try:
        [(is_blocked, _, _)] = await writer.execute_fetchall("PRAGMA wal_checkpoint(RESTART)")
    finally:
        await writer.execute_fetchall(f"PRAGMA busy_timeout = {STATEMENT_TIMEOUT_SECONDS * 1000}")
    return not is_blocked
