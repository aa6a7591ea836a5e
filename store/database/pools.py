"""Connections that are kept open, and lent for one piece of work at a time."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

from muster.store.database.connection import Connection

log = logging.getLogger(__name__)

T = TypeVar("T")
Work = Callable[[Connection], Awaitable[T]]

# When the server is full, leave this many connections to commands and other gateways, for this long.
_SPARE = 2
_SPARING_SECONDS = 15
_RETRY_SECONDS = 1


class ServerFull(ConnectionError):
    """The server, or the role, allows no more connections."""


class _Lost(ConnectionError):
    pass


class Connections:
    """Up to `most` open connections. Whoever finds none free waits for one, in turn."""

    def __init__(self, most: int, connect: Callable[[], Awaitable[Connection]]) -> None:
        self._connect = connect
        self._most = most
        self._idle: list[Connection] = []
        self._lent = 0
        """Includes the connections that are being opened."""
        self._fewer = most
        self._fewer_until = -math.inf
        self._front_of_the_queue = asyncio.Lock()
        self._came_back = asyncio.Event()
        self._is_closed = False

    async def take(self) -> Connection:
        while True:
            async with self._front_of_the_queue:
                while not self._idle and self._lent >= self._allowed:
                    self._came_back.clear()
                    await self._came_back.wait()
                self._lent += 1
                if self._idle:
                    return self._idle.pop()
            try:
                return await self._connect()
            except BaseException as error:
                self._end_loan()
                if not isinstance(error, ServerFull):
                    raise
                await self._make_do_with_fewer(error)

    async def give_back(self, connection: Connection, *, is_clean: bool) -> None:
        try:
            if is_clean and not self._is_closed and self._lent + len(self._idle) <= self._allowed:
                self._idle.append(connection)
            else:
                await connection.close()
        finally:
            self._end_loan()

    async def close_idle(self) -> None:
        idle, self._idle = self._idle, []
        await asyncio.gather(*(connection.close() for connection in idle))

    async def close(self) -> None:
        self._is_closed = True
        await self.close_idle()

    @property
    def _allowed(self) -> int:
        return self._fewer if time.monotonic() < self._fewer_until else self._most

    def _end_loan(self) -> None:
        self._lent -= 1
        self._came_back.set()

    async def _make_do_with_fewer(self, full: ServerFull) -> None:
        if time.monotonic() > self._fewer_until:
            log.warning("Waiting for a connection: %s. Lower `database_connections`.", full)
            self._fewer_until = time.monotonic() + _SPARING_SECONDS
        self._fewer = max(self._lent + len(self._idle) - _SPARE, 1)
        if not self._lent:
            await asyncio.sleep(_RETRY_SECONDS)


class Pool:
    def __init__(self, size: int, connections: Connections, begin: str | None) -> None:
        """Runs `size` pieces of work at once, each in a transaction that starts with `begin`, if given."""
        self.size = size
        self.connections = connections
        self._begin = begin
        self._slots = asyncio.Semaphore(size)

    async def run(self, work: Work[T], *, commit: bool) -> T:
        async with self._slots:
            try:
                return await self._attempt(work, commit=commit)
            except _Lost:
                # A restart or fail-over broke the idle connections too. Nothing was committed, so try again.
                await self.connections.close_idle()
            return await self._attempt(work, commit=commit)

    async def _attempt(self, work: Work[T], *, commit: bool) -> T:
        connection = await self.connections.take()
        is_clean = False
        try:
            if self._begin:
                await connection.begin(self._begin)
            result = await work(connection)
            if connection.is_lost:
                raise ConnectionError("the server stopped taking writes")
        except Exception as error:
            if connection.is_lost:
                raise _Lost(str(error)) from error
            is_clean = await self._roll_back(connection)
            raise
        else:
            if self._begin:
                await connection.end(commit=commit)
            is_clean = True
            return result
        finally:
            await self.connections.give_back(connection, is_clean=is_clean)

    async def _roll_back(self, connection: Connection) -> bool:
        """Says whether the connection can be used again."""
        try:
            if self._begin:
                await connection.end(commit=False)
        except Exception:
            return False
        return not connection.is_lost


class Pools(NamedTuple):
    reads: Pool
    """Single statements, with no transaction around them."""
    snapshots: Pool
    """Read-only transactions that see one instant."""
    writes: Pool
    statistics: Pool
    """Single statements that may take seconds, and so are kept out of the way of `reads`."""

    async def close(self) -> None:
        await asyncio.gather(*(pool.connections.close() for pool in self))
