"""uvicorn, made to drop clients that have stopped reading, and to stop on time whatever they do."""

import asyncio
import contextlib
import logging
import socket
import sys
from collections.abc import AsyncIterator, Awaitable, Collection, Iterator
from functools import partial
from typing import NoReturn, Protocol, cast

import uvicorn
from starlette.types import Receive, Scope, Send

from muster.fleet.background.loops import cancel
from muster.gateway.server.idle_connections import IdleConnections
from muster.gateway.server.uvicorn_guards import GuardedHttp
from muster.gateway.server.uvicorn_websocket import DirectSocket
from muster.gateway.transport.exchange import HttpExchange
from muster.model.limits import Limits

log = logging.getLogger(__name__)

_CHECKS = 4
_UNSENT_BYTES = 128 * 1024
# The kernels' own numbers. A Python built against old headers, as conda-forge's is, has no name for them.
_TCP_NOTSENT_LOWAT = {"linux": 25, "darwin": 0x201}


class Application(Protocol):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None: ...

    def serve_post(self, exchange: HttpExchange) -> Awaitable[None]:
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
        _expose_slow_reading(listener)
        running = asyncio.create_task(self.serve([listener]))
        cutting = asyncio.create_task(
            _keep_cutting_stalled(self.server_state.connections, self._transfer_seconds)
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


def _expose_slow_reading(listener: socket.socket) -> None:
    """Otherwise the kernel takes megabytes at a time, and a slow reader checks like one that has stopped."""
    if option := _TCP_NOTSENT_LOWAT.get(sys.platform):
        with contextlib.suppress(OSError):  # A sandbox's kernel may lack the option.
            listener.setsockopt(socket.IPPROTO_TCP, option, _UNSENT_BYTES)


async def _keep_cutting_stalled(connections: Collection[object], seconds: float) -> NoReturn:
    """One sweep, not a timer for each, because a transport does not tell when its closing is stuck."""
    earlier: dict[asyncio.Transport, tuple[tuple[int, int], int]] = {}
    while True:
        await asyncio.sleep(seconds / _CHECKS)
        stalls = {}
        for transport, progress in _waiting_for_reader(connections):
            earlier_progress, checks = earlier.get(transport, (None, 0))
            checks = checks + 1 if progress == earlier_progress else 0
            stalls[transport] = (progress, checks)
            if checks == _CHECKS:
                transport.abort()
        earlier = stalls


def _waiting_for_reader(connections: Collection[object]) -> list[tuple[asyncio.Transport, tuple[int, int]]]:
    """The transports with unsent data, each with a value that changes when its client reads."""
    waiting = []
    for each in connections:
        if isinstance(each, GuardedHttp) and (each.flow.write_paused or each.transport.is_closing()):
            waiting.append((each.transport, (each.times_drained, each.transport.get_write_buffer_size())))
        elif isinstance(each, DirectSocket) and each.transport.is_closing():  # Until then, pings watch it.
            waiting.append((each.transport, (0, each.transport.get_write_buffer_size())))
    return waiting
