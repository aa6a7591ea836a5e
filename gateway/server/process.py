"""`muster serve`: one gateway, from binding its port to a clean exit."""

import asyncio
import contextlib
import gc
import logging
import os
import resource
import signal
import socket
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from muster.fleet.background.loops import surviving
from muster.fleet.fleet import Fleet
from muster.fleet.pools import admin, read
from muster.gateway.auth.first_token import hand_over_first_token
from muster.gateway.server.app import Gateway
from muster.gateway.server.uvicorn_server import Server
from muster.gateway.settings.gateway import Settings
from muster.model.errors import SetupError
from muster.model.limits import Limits
from muster.model.tunnels import Address
from muster.store.migrations.migrate import Delay

log = logging.getLogger(__name__)

_BACKLOG = 4_096
# Connections get this share of the grace period. The rest is for closing the database and exiting.
_CONNECTIONS_SHARE = 0.5
_LAST_RESORT_SHARE = 0.95
_LEAST_CLOSING_SECONDS = 3  # However short the grace, a healthy close is not cut off.
_LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # noqa: S104

Companion = Callable[[Fleet, str], contextlib.AbstractAsyncContextManager[None]]


async def serve(settings: Settings, config: Path | None, alongside: Companion | None = None) -> None:
    """`alongside` gets the fleet and the base URL, runs until shutdown, and issues its own tokens."""
    loop = asyncio.get_running_loop()
    stop = asyncio.Event()
    _raise_open_file_limit(settings.limits)
    gateway = Gateway(settings, config)
    server = Server(gateway, settings.limits)
    grace = settings.shutdown_grace_ms / 1000

    def begin_to_exit() -> None:
        _exit_after(_LAST_RESORT_SHARE * grace)
        server.cut_connections_at(loop.time() + _CONNECTIONS_SHARE * grace)

    with _listen(settings.host, settings.port) as listener:
        async with gateway.starting(_own_address(listener)) as start, contextlib.AsyncExitStack() as serving:

            def on_stop_signal() -> None:
                stop.set()
                if not start.done() and not start.cancelling():
                    log.info("Shutting down")
                    begin_to_exit()
                    start.cancel()

            for signal_number in (signal.SIGTERM, signal.SIGINT):
                loop.add_signal_handler(signal_number, on_stop_signal)
            loop.add_signal_handler(signal.SIGHUP, gateway.pool_file.ask_for_reload)
            # Through a plain start, requests wait at the listener. Through an upgrade, probes need answers.
            await gateway.until_delayed(start, *Delay)
            if is_delayed := not start.done():
                await serving.enter_async_context(server.serving(listener))
            await asyncio.wait([start])
            if start.cancelled():
                return
            start.result()
            fleet = gateway.service.fleet
            database = fleet.store.database
            in_schema = f", in the schema {database.schema!r}" if database.schema else ""
            log.info("The database is %s%s", database.address, in_schema)
            if not alongside:
                await hand_over_first_token(fleet, may_print=settings.print_first_token)
            _tune_garbage_collector()
            # A thread that parses a long document must give way to the event loop promptly.
            sys.setswitchinterval(0.001)
            if not is_delayed:
                await serving.enter_async_context(server.serving(listener))
            print(f"Muster is serving {_base_url(listener)}/graphql", flush=True)
            async with alongside(fleet, _base_url(listener)) if alongside else contextlib.nullcontext():
                await stop.wait()
            log.info("Shutting down")
            # The listener is still open, so that holders can renew and release during a drain.
            with surviving("Draining the pools"):
                await admin.drain_for_shutdown(fleet, gateway.pool_file.declared, grace)
            begin_to_exit()
            gateway.service.end_streams()
            await serving.aclose()
            await _log_what_is_left(fleet)


async def _log_what_is_left(fleet: Fleet) -> None:
    with surviving("Listing what is left in the pools"):
        for tenant, pool in await admin.all_pools(fleet):
            left = await read.snapshot(fleet, tenant, pool.name)
            if left.machines or left.leases:
                log.info(
                    "Leaving for the next start: machines %d, leases %d, in pool %r of tenant %r",
                    *(len(left.machines), len(left.leases), pool.name, tenant),
                )


def _exit_after(seconds: float) -> None:
    """The last resort, for a database that hangs. Every acknowledged write is already committed."""

    def give_up() -> None:
        log.error("Exiting without a clean close, as shutdown_grace_ms is nearly over")
        os._exit(1)

    timer = threading.Timer(max(seconds, _LEAST_CLOSING_SECONDS), give_up)
    timer.daemon = True
    timer.start()


def _tune_garbage_collector() -> None:
    # Objects made at start-up live for ever, and a request's objects die by their reference counts.
    gc.freeze()
    gc.set_threshold(20_000, 4, 2)


def _raise_open_file_limit(limits: Limits) -> None:
    """The usual soft limit of 1,024 would bind long before `limits.sockets`."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # The second share is for the reserve of sockets, and for requests in progress.
    wanted = 2 * limits.sockets + limits.idle_connections + _BACKLOG
    with contextlib.suppress(OSError, ValueError):
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Try another --host or --port."
        ) from None


def _base_url(listener: socket.socket) -> str:
    return f"http://{Address(*listener.getsockname()[:2])}"


def _own_address(listener: socket.socket) -> Address:
    host, port = listener.getsockname()[:2]
    return Address(_LOOPBACK_OF_WILDCARD.get(host, host), port)
