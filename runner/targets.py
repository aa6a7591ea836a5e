"""The machine that a command runs on."""

from dataclasses import dataclass

from muster.client import Lease
from muster.model.errors import MusterError, SetupError


@dataclass(frozen=True)
class Target:
    host: str | None = None
    """An SSH destination, or None for this host."""
    disposable: bool = False
    """One of Muster's own containers, whose host key cannot be known."""


def check_has_real_machines(pool: str, driver: str) -> None:
    if driver == "fake":
        raise SetupError(
            f"The pool `{pool}` uses the `fake` driver, which has no real machines to run a command "
            "on. Set its `worker_pool.driver` to `local` or `docker`, or give it `ssh_hosts`."
        )


def target_of(lease: Lease) -> Target:
    """Raises `SetupError` if the lease's machine is not a real one."""
    check_has_real_machines(lease.pool, lease.driver)
    return Target(lease.host, disposable=lease.driver == "docker")


class Unreachable(MusterError):
    """ssh could not reach the machine, or lost it."""
