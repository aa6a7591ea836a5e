"""A gateway with a thread and an event loop of its own, so that a test may block without stalling it."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

import uvloop

from muster.fleet.tokens import FIRST_PRINCIPAL
from muster.gateway.server.app import Gateway
from muster.gateway.server.uvicorn_server import Server
from muster.gateway.settings.gateway import Settings
from muster.model.callers import DEFAULT_TENANT, Scope
from muster.model.tunnels import Address

_LOOPBACK = "127.0.0.1"
_CLOSING_SECONDS = 0.5  # Connections that are still open then are cut.
# Alembic keeps the migration in progress in a global, so gateways must start one at a time.
_STARTING = threading.Lock()


@contextmanager
def serving_on_a_thread(database: Path) -> Iterator[tuple[str, str]]:
    """Yields the URL and a token. A failure to start or to stop is raised here."""
    started: Future[tuple[str, str]] = Future()
    stop: Future[None] = Future()
    failures: list[BaseException] = []

    def run() -> None:
        try:
            # Unlike `asyncio.run`, this ignores the process's event loop policy.
            with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
                runner.run(_serve(database, started, stop))
        except BaseException as error:
            failures.append(error)
            if not started.done():
                started.set_exception(error)

    # A daemon, so that a gateway which is never stopped does not keep the process from exiting.
    thread = threading.Thread(target=run, name="muster-gateway", daemon=True)
    thread.start()
    try:
        yield started.result()
    finally:
        stop.set_result(None)
        thread.join()
    if failures:
        raise failures[0]


async def _serve(database: Path, started: Future[tuple[str, str]], stop: Future[None]) -> None:
    # The constructor would read MUSTER_* variables.
    settings = Settings.model_construct(database=str(database))
    gateway = Gateway(settings)
    server = Server(gateway, settings.limits)
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(socket.create_server((_LOOPBACK, 0)))
        address = Address(*listener.getsockname())
        with _STARTING:
            await stack.enter_async_context(gateway.running(address))
        token, _ = await gateway.service.fleet.tokens.create(DEFAULT_TENANT, FIRST_PRINCIPAL, Scope)
        await stack.enter_async_context(server.serving(listener))
        started.set_result((f"http://{address}/graphql", token))
        await asyncio.wrap_future(stop)
        gateway.end_streams()
        server.cut_connections_at(asyncio.get_running_loop().time() + _CLOSING_SECONDS)
