"""Drivers make, check and remove a pool's machines. This is the API for writing one."""

from muster.fleet.pools.drivers.lookup import load_driver
from muster.fleet.pools.drivers.protocol import Driver, DriverContext, DriverError, DriverFactory, MachineRef

__all__ = ["Driver", "DriverContext", "DriverError", "DriverFactory", "MachineRef", "load_driver"]
