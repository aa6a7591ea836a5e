"""The interface that a driver implements."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

from muster.model.errors import MusterError
from muster.model.records import record


class DriverError(MusterError):
    """A driver could not do as asked. Callers of the API see the message, so it holds no secret."""


@record
class DriverContext:
    deployment: str
    """Unique to this tenant and this copy of the database. Label machines with it and `pool`."""
    pool: str
    options: Mapping[str, Any]


@record
class MachineRef:
    id: str
    host: str | None = None
    """The result of `provision` or, for a pool with `ssh_hosts`, the host that the pool chose."""


class Driver(Protocol):
    """Any call may be repeated, after a crash or by another gateway, even at the same time.

    A call that outlasts `worker_pool.driver_timeout_ms` is cancelled. None may block the event loop.
    """

    async def provision(self, machine: MachineRef) -> str | None:
        """Makes the machine unless it exists. Returns its SSH destination, or None for this host."""

    async def probe(self, machine: MachineRef) -> None:
        """Raises unless the machine can take work."""

    async def destroy(self, machine: MachineRef) -> None:
        """Removes the machine, if it exists and is this pool's. `machine.host` may be None."""

    async def list(self, recorded: Sequence[MachineRef]) -> Collection[str]:
        """The ids of this pool's machines, stopped ones too, and of no others. Raises if it cannot tell.

        A driver with no inventory of its own returns the ids in `recorded`, which are the pool's rows.
        """


DriverFactory = Callable[[DriverContext], Driver]
"""Usually the driver's class. It does no I/O.

If the options are wrong, it raises ValueError, naming the option and the remedy.
"""


def refuse_unknown(options: Mapping[str, Any], *known: str) -> None:
    if unknown := [f"`{key}`" for key in options if key not in known]:
        accepted = ", ".join(f"`{key}`" for key in known) or "no options"
        raise ValueError(f"unknown option {', '.join(unknown)}. Remove it: this driver takes {accepted}")
