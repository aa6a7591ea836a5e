"""Finds the server that takes writes, and follows it through a fail-over."""

import asyncio
import contextlib
import logging
import random
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple, NoReturn
from weakref import WeakSet

import asyncpg

from muster.model.errors import SetupError
from muster.store.database.postgres.address import PostgresAddress, Server
from muster.store.database.postgres.driver import Driver, open_driver

log = logging.getLogger(__name__)

WATCHING_CONNECTIONS = 2
"""The most connections that `keep_watching` holds on one server."""
DRIVER_ERRORS = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
"""asyncpg raises `InternalClientError` when the server has ended a session whose socket is still open."""

READ_ONLY = "the server is read-only or a standby, and Muster needs one that takes writes"

# A fail-over is noticed within two rests, one search and one ping: 11 seconds at worst.
_REST_SECONDS = 3
_SEARCH_SECONDS = 3
_PING_SECONDS = 2
# How long a search waits for all servers, before it takes any that is writable.
_STRAGGLER_SECONDS = 1

_STATE = "SELECT current_setting('transaction_read_only') = 'on', pg_postmaster_start_time()"
# The name of a WAL file begins with its timeline, which each promotion raises.
_LINEAGE = "SELECT system_identifier, left(pg_walfile_name(pg_current_wal_lsn()), 8) FROM pg_control_system()"
_WITHHELD = (
    asyncpg.FeatureNotSupportedError,
    asyncpg.InsufficientPrivilegeError,
    asyncpg.ObjectNotInPrerequisiteStateError,
    asyncpg.UndefinedFunctionError,
)


class _Identity(NamedTuple):
    """Tells servers apart, whatever address or proxy they are reached by."""

    started_at: datetime
    cluster: int | None = None
    timeline: int = 0


class _Found(NamedTuple):
    server: Server
    identity: _Identity
    driver: Driver


_Probe = asyncio.Task[_Found]


class Primary:
    def __init__(self, address: PostgresAddress) -> None:
        self.address = address
        self._server: Server | None = None
        self._servers = list(address.servers)
        if address.parameters.get("load_balance_hosts") == "random":
            random.shuffle(self._servers)
        self._identity: _Identity | None = None
        self._newest_timelines: dict[int | None, int] = {}
        self._tells_its_lineage = True
        self._drivers: WeakSet[Driver] = WeakSet()

    @property
    def last_address(self) -> PostgresAddress:
        """Names only the server at which the primary was last found, for another program to connect to."""
        assert self._server is not None, "No connection has been made."
        return replace(self.address, servers=(self._server,))

    async def connect(self, **options: Any) -> Driver:
        """`options` are those of `asyncpg.connect`."""
        if self._server:
            try:
                return self._adopt(await self._probe(self._server, options))
            except asyncpg.TooManyConnectionsError:
                raise
            except DRIVER_ERRORS as error:
                log.debug("The database is no longer at %s: %s", self._server, error)
        return self._adopt(await self._search(options))

    async def keep_watching(self) -> NoReturn:
        """An open connection cannot tell that its address has moved, or that another server was promoted."""
        earlier: Driver | None = None
        complaint = None
        try:
            while True:
                try:
                    async with asyncio.timeout(_SEARCH_SECONDS):
                        fresh = self._adopt(await self._search({}))
                except DRIVER_ERRORS as error:
                    if str(error) != complaint:
                        log.warning("Cannot connect to the database: %s", str(error) or "no answer")
                    complaint = str(error)
                else:
                    earlier, stale, complaint = fresh, earlier, None
                    if stale and await _has_fallen_silent(stale):
                        log.warning("Open connections to the database fell silent, and are replaced")
                        self._cut_all(but=fresh)
                await asyncio.sleep(_REST_SECONDS)
        finally:
            if earlier:
                earlier.terminate()

    def _adopt(self, found: _Found) -> Driver:
        if self._identity not in (None, found.identity):
            log.warning("The database has restarted or failed over, and is at %s", found.server)
            self._cut_all(but=found.driver)
        self._server, self._identity = found.server, found.identity
        self._drivers.add(found.driver)
        return found.driver

    def _cut_all(self, but: Driver) -> None:
        """Work on a connection that is cut starts again on a new one, unless it was committing."""
        for driver in set(self._drivers) - {but}:
            driver.terminate()

    async def _search(self, options: dict[str, Any]) -> _Found:
        """Probes all servers at once, and prefers the one in use, and then the first in the address."""
        probes: dict[Server, _Probe] = {}

        def probe_each(servers: Iterable[Server]) -> None:
            for server in servers:
                if server not in probes:
                    probes[server] = asyncio.create_task(self._probe(server, options))

        chosen = None
        try:
            probe_each([self._server or self._servers[0], *self._servers])
            # Wait even after a success, since a deposed primary may answer sooner than its successor.
            await asyncio.wait(probes.values(), timeout=_STRAGGLER_SECONDS)
            if not _successes(probes):
                probe_each(await _by_ip_address(self._servers))
            while not _successes(probes) and (
                waiting := [each for each in probes.values() if not each.done()]
            ):
                await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
            chosen = next((each for each in _successes(probes) if not self._is_deposed(each.identity)), None)
            if chosen is None:
                raise _failure_of(probes, self._servers)
            return chosen
        finally:
            for found in _successes(probes):
                if found is not chosen:
                    found.driver.terminate()
            for probe in probes.values():
                probe.cancel()

    async def _probe(self, server: Server, options: dict[str, Any]) -> _Found:
        try:
            async with asyncio.timeout(self.address.connect_timeout):
                driver = await open_driver(server, self.address, **options)
                try:
                    return _Found(server, await self._identify(driver), driver)
                except BaseException:
                    driver.terminate()
                    raise
        except TimeoutError:
            raise ConnectionError("no answer within `connect_timeout`") from None
        except (ValueError, SetupError) as error:  # Such as a host that is no name, or a broken service file.
            raise ConnectionError(str(error)) from error

    async def _identify(self, driver: Driver) -> _Identity:
        # Unnamed statements in one transaction, since this may be a pooler.
        await driver.execute("BEGIN")
        is_read_only, started_at = await _row(driver, _STATE)
        if is_read_only:
            raise ConnectionError(READ_ONLY)
        identity = _Identity(started_at)
        if self._tells_its_lineage:
            try:
                cluster, timeline = await _row(driver, _LINEAGE)
                identity = _Identity(started_at, cluster, int(timeline, 16))
            except _WITHHELD:
                self._tells_its_lineage = False
        await driver.execute("ROLLBACK")
        if self._is_deposed(identity):
            raise ConnectionError("the server still takes writes, but another was promoted in its place")
        self._newest_timelines[identity.cluster] = identity.timeline
        return identity

    def _is_deposed(self, identity: _Identity) -> bool:
        return identity.timeline < self._newest_timelines.get(identity.cluster, 0)


async def _row(driver: Driver, sql: str) -> Any:
    return await (await driver.prepare(sql, name="")).fetchrow()


async def _by_ip_address(servers: list[Server]) -> list[Server]:
    """One name may stand for a primary and its standbys, and asyncpg stops at the first that it reaches."""
    found: list[Server] = []
    for server in servers:
        if not (server.hostaddr or server.is_socket):
            with contextlib.suppress(OSError, ValueError):  # The probe of the name says what is wrong.
                places = await asyncio.get_running_loop().getaddrinfo(server.host, None)
                addresses = dict.fromkeys(str(place[0]) for *_, place in places)
                found += (replace(server, hostaddr=each) for each in addresses if len(addresses) > 1)
    return found


def _successes(probes: dict[Server, _Probe]) -> list[_Found]:
    return [probe.result() for probe in probes.values() if probe.done() and not probe.exception()]


def _failure_of(probes: dict[Server, _Probe], named: list[Server]) -> BaseException:
    errors = {server: probe.exception() for server, probe in probes.items() if probe.done()}
    for error in errors.values():
        if isinstance(error, asyncpg.TooManyConnectionsError):
            return error
    if len(named) == 1:
        return ConnectionError(str(errors.get(named[0])))
    return ConnectionError("; ".join(f"{each}: {errors.get(each)}" for each in named))


async def _has_fallen_silent(driver: Driver) -> bool:
    """Pings the connection, and closes it. Only a time-out counts as silence, not an error."""
    try:
        with contextlib.suppress(*DRIVER_ERRORS):
            async with asyncio.timeout(_PING_SECONDS) as limit:
                await driver.execute("SELECT")
        return limit.expired()
    finally:
        driver.terminate()
