"""Keeps one machine's tunnels open, through any number of connections. It knows nothing of the database."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NoReturn

from muster.fleet.background.loops import surviving
from muster.fleet.pools.tunnels.connection import ANY_PORT, Connection, Disconnected, connect
from muster.model.records import record, replace
from muster.model.ssh import LoginRetries
from muster.model.tunnels import NO_GATEWAY_ADDRESS, Address, Tunnel, TunnelTarget

log = logging.getLogger(__name__)

_WITHOUT_END = LoginRetries(if_busy=math.inf, if_down=math.inf)
_STEADY_SECONDS = 5
"""A connection that lasted this long was no failure, so the next is made at once."""
_DENIED_SECONDS = 60
"""The pause after a refused key."""
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 8
"""Between requests for a port that was refused."""
_FORBIDDEN = (
    "The machine's SSH server refuses to forward a port. "
    "See its AllowTcpForwarding, DisableForwarding and PermitListen, and the options of the key."
)


@record
class Route:
    """A keeper's settings. When they change, the keeper is replaced."""

    destination: str
    disposable: bool
    targets: tuple[TunnelTarget, ...]
    """A target has no address if it is an embedded gateway, which does not know its own."""


class Keeper:
    def __init__(self, route: Route, earlier: Iterable[Tunnel], on_change: Callable[[], None]) -> None:
        """`earlier` is what the machine had before a fail-over or a reload. Its ports are asked for again."""
        self.route = route
        self._on_change = on_change
        names = {target.name for target in route.targets}
        self._tunnels = {
            each.name: Tunnel(each.name, port=each.port) for each in earlier if each.name in names
        }
        self._promised: dict[str, list[int]] = defaultdict(list)
        """Each port that a command may have been given, the newest first."""
        for tunnel in self._tunnels.values():
            if tunnel.port:
                self._promised[tunnel.name].append(tunnel.port)

    @property
    def tunnels(self) -> tuple[Tunnel, ...]:
        """The tunnels as they are now, without those that have not been tried yet."""
        return tuple(self._tunnels.values())

    async def run(self) -> NoReturn:
        failing_since = time.monotonic()
        while True:
            began = time.monotonic()
            error = await self._connect_until_failure()
            for target in self.route.targets:
                self._note_closed(target.name, error)
            now = time.monotonic()
            if now - began > _STEADY_SECONDS:
                failing_since = now
            await asyncio.sleep(_WITHOUT_END.next_pause(error, now - failing_since) or _DENIED_SECONDS)

    async def _connect_until_failure(self) -> str:
        with surviving(f"Keeping the tunnels of {self.route.destination!r}"):
            try:
                async with connect(self.route.destination, disposable=self.route.disposable) as connection:
                    await self._keep_on(connection)
            except Disconnected as error:
                return str(error)
        return "The gateway failed to keep it; its log has the details."

    async def _keep_on(self, connection: Connection) -> NoReturn:
        held: dict[str, list[int]] = defaultdict(list)
        pause = _FIRST_PAUSE_SECONDS
        while True:
            is_whole = True
            for target in self.route.targets:
                if target.address:
                    is_whole &= await self._open(connection, target.name, target.address, held[target.name])
                else:
                    self._note_closed(target.name, NO_GATEWAY_ADDRESS)
            await connection.idle(None if is_whole else pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    async def _open(self, connection: Connection, name: str, address: Address, held: list[int]) -> bool:
        """Adds to `held`, the tunnel's ports on this connection. Says whether every promised port is open.

        After a silent drop, the machine keeps the port for the dead connection for a while. New commands
        then get another port, and the old one is retried for the commands that still use it.
        """
        promised = self._promised[name]
        for port in promised:
            if port not in held and await connection.forward(port, address):
                held.append(port)
        if not held:
            fresh = await connection.forward(ANY_PORT, address)
            if fresh is None:
                self._note_closed(name, _FORBIDDEN)
                return False
            held.append(fresh)
            promised.insert(0, fresh)
        self._note(Tunnel(name, port=held[0], open=True))
        return set(promised) == set(held)

    def _note_closed(self, name: str, error: str) -> None:
        self._note(replace(self._tunnels.get(name, Tunnel(name)), open=False, error=error))

    def _note(self, tunnel: Tunnel) -> None:
        if self._tunnels.get(tunnel.name) != tunnel:
            self._tunnels[tunnel.name] = tunnel
            if tunnel.error:
                log.warning(
                    "The tunnel %r of %r is shut: %r", tunnel.name, self.route.destination, tunnel.error
                )
            self._on_change()
