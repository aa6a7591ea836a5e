"""Finds a driver by the name that the settings give it."""

from importlib.metadata import entry_points

from muster.fleet.pools.drivers.docker import DockerDriver
from muster.fleet.pools.drivers.protocol import DriverFactory
from muster.fleet.pools.drivers.static import FakeDriver, LocalDriver, StaticSshDriver
from muster.model.errors import SetupError
from muster.subjects.plugins import load_factory

ENTRY_POINT_GROUP = "muster.drivers"
BUILT_IN: dict[str, DriverFactory] = {
    "docker": DockerDriver,
    "fake": FakeDriver,
    "local": LocalDriver,
    "static-ssh": StaticSshDriver,
}
STATIC_DRIVERS = frozenset({"fake", "local", "static-ssh"})
"""These drivers destroy nothing, so a copy of the database may go on using their machines."""


def load_driver(name: str) -> DriverFactory:
    """Takes a built-in name, an entry point's name, or `module:factory`."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    if ":" in name:
        return load_factory(name)
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if name in installed.names:
        return load_factory(f"{installed[name].module}:{installed[name].attr or ''}")
    known = ", ".join(sorted({*BUILT_IN, *installed.names}))
    raise SetupError(
        f"unknown driver {name!r}. Use one of {known}, install the package that provides it, "
        "or write `module:factory`"
    )
