"""The drivers that make and remove nothing: `local`, `fake` and `static-ssh`."""

import asyncio
import time
from collections.abc import Collection, Sequence

from muster.fleet.pools.drivers.programs import output_of
from muster.fleet.pools.drivers.protocol import DriverContext, DriverError, MachineRef, refuse_unknown
from muster.model.ssh import ERRORS_ONLY, NO_FORWARDINGS, LoginRetries, parse_destination, ssh_command

_LOGIN_RETRIES = LoginRetries(if_busy=10, if_down=0)  # A pool probes three times before it gives a host up.


class _StaticDriver:
    def __init__(self, context: DriverContext) -> None:
        refuse_unknown(context.options)

    async def probe(self, machine: MachineRef) -> None:
        """Nothing can be down."""

    async def destroy(self, machine: MachineRef) -> None:
        """Nothing was made."""

    async def list(self, recorded: Sequence[MachineRef]) -> Collection[str]:
        return [machine.id for machine in recorded]


class LocalDriver(_StaticDriver):
    async def provision(self, machine: MachineRef) -> None:
        """This host needs no SSH destination."""


class FakeDriver(_StaticDriver):
    async def provision(self, machine: MachineRef) -> str:
        # None would mean this host, where a trial's commands would really run. RFC 2606 reserves `.invalid`.
        return f"{machine.id}.invalid"


class StaticSshDriver(_StaticDriver):
    """The pool chooses each machine's host, as only the pool knows which are taken."""

    def __init__(self, context: DriverContext) -> None:
        refuse_unknown(context.options, "ssh_hosts")
        hosts = context.options.get("ssh_hosts", [])
        if not isinstance(hosts, list | tuple) or not all(isinstance(host, str) for host in hosts):
            raise ValueError("`ssh_hosts` is not a list of strings. Write `ssh_hosts: [user@host, ...]`")
        for number, host in enumerate(hosts, start=1):
            try:
                parse_destination(host)
            except ValueError as error:
                raise ValueError(f"`ssh_hosts`, entry {number}: {error}") from None

    async def provision(self, machine: MachineRef) -> str:
        return _host_of(machine)

    async def probe(self, machine: MachineRef) -> None:
        host = _host_of(machine)
        command = [*ssh_command(host, ERRORS_ONLY, NO_FORWARDINGS), "true"]
        began = time.monotonic()
        while True:
            try:
                await output_of(command, f"ssh to {host}")
            except DriverError as error:
                pause = _LOGIN_RETRIES.next_pause(str(error), time.monotonic() - began)
                if pause is None:
                    raise
                await asyncio.sleep(pause)
            else:
                return


def _host_of(machine: MachineRef) -> str:
    if machine.host is None:
        raise DriverError("the pool has no host for this machine. List its hosts under `ssh_hosts`")
    return machine.host
