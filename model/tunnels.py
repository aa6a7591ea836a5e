"""Tunnels: ports on a machine's loopback that lead back to the gateway's host."""

from muster.model.records import record
from muster.model.ssh import LOOPBACK

GATEWAY = "gateway"
"""The name of the tunnel that leads to the API."""

NO_GATEWAY_ADDRESS = (
    "This gateway is embedded in another server, and does not know its own address. "
    f'Give it in the settings, as `{GATEWAY}: "host:port"`.'
)


@record
class Address:
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@record
class TunnelTarget:
    name: str
    address: Address | None
    """As the gateway's host sees it. None is whichever gateway keeps the tunnel."""


@record
class Tunnel:
    """Stored as JSON, so a new field needs a default."""

    name: str
    host: str = LOOPBACK
    port: int | None = None
    open: bool = False
    error: str | None = None


def direct(target: TunnelTarget, gateway: Address | None) -> Tunnel:
    """A local machine needs no tunnel, so it is given the target's own address."""
    address = target.address or gateway
    if address is None:
        return Tunnel(target.name, error=NO_GATEWAY_ADDRESS)
    return Tunnel(target.name, address.host, address.port, open=True)
