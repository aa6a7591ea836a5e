"""Connections that are kept open, and lent for one piece of work at a time."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from muster.store.database.connection import Connection

T = TypeVar("T")
Work = Callable[[Connection], Awaitable[T]]


class _LostBeforeCommit(Exception):
    pass


class Pool:
    def __init__(self, size: int, connect: Callable[[], Awaitable[Connection]], begin: str | None) -> None:
        """Each piece of work runs in a transaction that starts with `begin`, if that is given."""
        self.size = size
        self._connect = connect
        self._begin = begin
        self._slots = asyncio.Semaphore(size)
        self._idle: list[Connection] = []
        self._is_closed = False

    async def run(self, work: Work[T], *, commit: bool) -> T:
        async with self._slots:
            try:
                return await self._attempt(work, commit=commit)
            except _LostBeforeCommit:
                # It died in a restart, as did the others. Nothing was committed, so a fresh one may try.
                await self._close_idle()
            return await self._attempt(work, commit=commit, is_last=True)

    async def close(self) -> None:
        self._is_closed = True
        await self._close_idle()

    async def _attempt(self, work: Work[T], *, commit: bool, is_last: bool = False) -> T:
        connection = self._idle.pop() if self._idle else await self._connect()
        is_clean = False
        try:
            if self._begin:
                await connection.begin(self._begin)
            result = await work(connection)
        except Exception:
            if connection.is_lost and not is_last:
                raise _LostBeforeCommit from None
            is_clean = await self._roll_back(connection)
            raise
        else:
            if self._begin:
                await connection.end(commit=commit)
            is_clean = True
            return result
        finally:
            if is_clean and not self._is_closed:
                self._idle.append(connection)
            else:
                await connection.close()

    async def _roll_back(self, connection: Connection) -> bool:
        """Says whether the connection can be used again."""
        try:
            if self._begin:
                await connection.end(commit=False)
        except Exception:
            return False
        return not connection.is_lost

    async def _close_idle(self) -> None:
        idle, self._idle = self._idle, []
        await asyncio.gather(*(connection.close() for connection in idle))


class Pools(NamedTuple):
    reads: Pool
    """Single statements, with no transaction around them."""
    snapshots: Pool
    """Read-only transactions that see one instant."""
    writes: Pool

    async def close(self) -> None:
        await asyncio.gather(*(pool.close() for pool in self))
