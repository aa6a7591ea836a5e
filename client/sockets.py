"""Keeps HTTP connections for reuse, at a cost that does not grow with their number.

httpx looks at every connection of a transport for each request. So here each transport has one connection.
An `httpx.AsyncClient` would add cookies and redirects, which no call uses, for half as much CPU again.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

import httpx

from muster.outbound.routes import Route

_CALLS_AT_ONCE = 32
_MOST_IDLE = 64
# Idle connections are dropped before a gateway drops them, so that the two never race.
_LIMITS = httpx.Limits(keepalive_expiry=2)


class Sockets:
    """The connections of one event loop. Any other loop gets a new one each time."""

    def __init__(self, route: Route, loop: asyncio.AbstractEventLoop) -> None:
        self.turns = asyncio.Semaphore(_CALLS_AT_ONCE)
        self.first_call = asyncio.Lock()
        self._route = route
        self._loop = loop
        self._idle: list[httpx.AsyncHTTPTransport] = []
        self._is_closed = False

    @asynccontextmanager
    async def send(self, request: httpx.Request) -> AsyncIterator[httpx.Response]:
        """Yields the answer before its body is read. The caller sets its own time-out."""
        is_own = asyncio.get_running_loop() is self._loop
        http = self._idle.pop() if is_own and self._idle else self._route.new_transport(_LIMITS)
        try:
            async with aclosing(await http.handle_async_request(request)) as response:
                response.request = request
                yield response
        except BaseException:
            await http.aclose()
            raise
        if is_own and not self._is_closed and len(self._idle) < _MOST_IDLE:
            self._idle.append(http)
        else:
            await http.aclose()

    async def drop_idle(self) -> None:
        """When one connection has died in silence, so have the others, and each would cost a time-out."""
        idle, self._idle = self._idle, []
        for http in idle:
            await http.aclose()

    async def aclose(self) -> None:
        self._is_closed = True
        await self.drop_idle()
