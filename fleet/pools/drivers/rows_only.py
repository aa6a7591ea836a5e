"""The drivers whose machines are the pool's rows, with nothing to make or remove."""

from collections.abc import Collection, Sequence

from muster.fleet.pools.drivers.options import refuse_unknown
from muster.fleet.pools.drivers.protocol import DriverContext, MachineRef


class _RowsOnlyDriver:
    def __init__(self, context: DriverContext) -> None:
        refuse_unknown(context.options)

    async def probe(self, machine: MachineRef) -> None:
        """Nothing can be down."""

    async def destroy(self, machine: MachineRef) -> None:
        """Nothing was made."""

    async def list(self, recorded: Sequence[MachineRef]) -> Collection[str]:
        return [machine.id for machine in recorded]


class LocalDriver(_RowsOnlyDriver):
    async def provision(self, machine: MachineRef) -> None:
        """This host needs no SSH destination."""


class FakeDriver(_RowsOnlyDriver):
    async def provision(self, machine: MachineRef) -> str:
        # No host would mean this one, and a trial's commands would really run. RFC 2606 reserves the domain.
        return f"{machine.id}.invalid"
