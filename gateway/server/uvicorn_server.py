"""uvicorn, made to stop on time whatever its clients do."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Iterator
from functools import partial
from typing import Protocol, cast

import uvicorn
from starlette.types import Receive, Scope, Send

from muster.fleet.background.loops import cancel
from muster.gateway.server.idle_connections import IdleConnections
from muster.gateway.server.uvicorn_guards import GuardedHttp
from muster.gateway.server.uvicorn_stalls import expose_slow_reading, keep_cutting_stalled
from muster.gateway.server.uvicorn_websocket import DirectSocket
from muster.gateway.transport.exchange import Exchange
from muster.model.limits import Limits

log = logging.getLogger(__name__)


class Application(Protocol):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None: ...

    def serve_post(self, exchange: Exchange) -> Awaitable[None]:
        """Is given each POST to /graphql, in place of an ASGI call."""


class _Config(uvicorn.Config):
    def configure_logging(self) -> None:
        """Leaves uvicorn's loggers alone, since another server in this process may be using them."""


class Server(uvicorn.Server):
    def __init__(self, app: Application, limits: Limits) -> None:
        idle = IdleConnections(limits.idle_connections)
        super().__init__(
            _Config(
                self._serve_until_cut,
                interface="asgi3",
                lifespan="off",
                server_header=False,
                proxy_headers=False,
                # Above a proxy's usual 60 seconds, so that it never reuses a connection as we close it.
                timeout_keep_alive=75,
                # Compression is per socket: it costs memory, and undoes encoding once for many.
                ws_per_message_deflate=False,
                ws=cast(type[asyncio.Protocol], partial(DirectSocket, idle)),
                http=cast(
                    type[asyncio.Protocol], partial(GuardedHttp, limits, idle, serve_post=app.serve_post)
                ),
                # The gateway refuses a long frame itself, by name. This only bounds what is buffered first.
                ws_max_size=4 * limits.request_bytes,
            )
        )
        self._app = app
        self._is_cut = False
        self._transfer_seconds = limits.transfer_ms / 1000

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leaves signals to the caller, who has work to do before the listener closes."""
        yield

    @contextlib.asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        expose_slow_reading(listener)
        running = asyncio.create_task(self.serve([listener]))
        cutting = asyncio.create_task(
            keep_cutting_stalled(self.server_state.connections, self._transfer_seconds)
        )
        try:
            yield
        finally:
            self.should_exit = True
            try:
                await running
            finally:
                await cancel([cutting])

    def cut_connections_at(self, deadline: float) -> None:
        """Ends what is open by then. Closing politely waits for ever on a client that does not read."""
        asyncio.get_running_loop().call_at(deadline, self._cut_connections)

    def _cut_connections(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        self._is_cut = True
        if tasks := self.server_state.tasks:
            log.warning("Cutting off requests that are still open: %d", len(tasks))
        for task in tasks:
            # After uvicorn has heard of the lost connection, so that it expects no answer.
            asyncio.get_running_loop().call_soon(task.cancel)

    async def _serve_until_cut(self, scope: Scope, receive: Receive, send: Send) -> None:
        """uvicorn would log our own cancellation of a request as a failure of the application."""
        try:
            await self._app(scope, receive, send)
        except asyncio.CancelledError:
            if not self._is_cut:
                raise
