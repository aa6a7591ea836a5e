"""Keeps HTTP connections for reuse, at a cost that does not grow with their number.

httpx looks at every connection of a client for each request. So here each client has one connection.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx

from muster.outbound.routes import Route

_MOST_IDLE = 64
# Idle connections are dropped before a gateway drops them, so that the two never race.
_LIMITS = httpx.Limits(keepalive_expiry=2)


class Sockets:
    def __init__(self, url: httpx.URL) -> None:
        self.route = Route(url)
        self._idle: list[httpx.AsyncClient] = []
        self._is_closed = False

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[httpx.AsyncClient]:
        """The borrower sets its own time-out."""
        http = self._idle.pop() if self._idle else self.route.new_client(_LIMITS)
        try:
            yield http
        except BaseException:
            await http.aclose()
            raise
        if self._is_closed or len(self._idle) >= _MOST_IDLE:
            await http.aclose()
        else:
            self._idle.append(http)

    async def drop_idle(self) -> None:
        """When one connection has died in silence, so have the others, and each would cost a time-out."""
        idle, self._idle = self._idle, []
        for http in idle:
            await http.aclose()

    async def aclose(self) -> None:
        self._is_closed = True
        await self.drop_idle()
