"""Waits for a leased machine's tunnels, and tells a command where they are."""

import asyncio
import time

from muster.client import Lease
from muster.client.connection import Connection
from muster.client.errors import RequestError
from muster.client.holds import means_ended
from muster.model.errors import MusterError
from muster.model.tunnels import GATEWAY, Address, Tunnel
from muster.runner.targets import Unreachable

WAIT_SECONDS = 60

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 0.5
_TUNNELS = "query ($id: ID!) { lease(id: $id) { machine { tunnels { name host port open error } } } }"


async def tunnel_variables(reader: Connection, lease: Lease) -> dict[str, str]:
    """Returns variables for a command on the lease's machine. Raises `Unreachable`.

    `reader` has the token of the lease or its run, since their holder's may lack READ.
    """
    is_remote = lease.host is not None
    tunnels = await (_once_open(reader, lease) if is_remote else _read(reader, lease))
    addresses = {tunnel.name: Address(tunnel.host, tunnel.port) for tunnel in tunnels if tunnel.port}
    variables = {f"MUSTER_TUNNEL_{name.upper()}": str(address) for name, address in addresses.items()}
    # A local command runs beside this process, so the URL that works here works for it.
    if is_remote and GATEWAY in addresses:
        variables["MUSTER_URL"] = f"http://{addresses[GATEWAY]}/graphql"
    return variables


async def _once_open(reader: Connection, lease: Lease) -> list[Tunnel]:
    # The deadline is checked only after an answer, so a machine is not blamed for an absent gateway.
    give_up_at, pause = time.monotonic() + WAIT_SECONDS, _FIRST_PAUSE
    while True:
        tunnels = await _read(reader, lease)
        closed = next((tunnel for tunnel in tunnels if not tunnel.open), None)
        if closed is None:
            return tunnels
        if time.monotonic() >= give_up_at:
            cause = closed.error or "No gateway has tried to open it."
            raise Unreachable(
                f"The tunnel `{closed.name}` to {lease.host} did not open within {WAIT_SECONDS} s. {cause}"
            )
        await asyncio.sleep(pause)
        pause = min(1.25 * pause, _LONGEST_PAUSE)


async def _read(reader: Connection, lease: Lease) -> list[Tunnel]:
    try:
        found = await reader.read(_TUNNELS, {"id": lease.id})
    except RequestError as error:
        if means_ended(error):
            raise MusterError(f"The lease {lease.id} ended before its tunnels were open.") from None
        raise
    return [Tunnel(**tunnel) for tunnel in found["machine"]["tunnels"]]
