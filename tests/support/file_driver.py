"""A driver whose machines are files, and whose faults a test steers through files."""

import asyncio
import time
from pathlib import Path

from muster.fleet.pools.drivers.protocol import DriverError


class Provider:
    """The folder that the driver and a test share."""

    def __init__(self, folder):
        self.folder = Path(folder)

    def machines(self):
        return {path.stem for path in self.folder.glob("*.machine")}

    def add(self, machine_id):
        (self.folder / f"{machine_id}.machine").touch()

    def remove(self, machine_id):
        (self.folder / f"{machine_id}.machine").unlink(missing_ok=True)

    def inject(self, call, fault):
        """Make a call "fail" or "hang" until `heal`."""
        (self.folder / f"{call}.{fault}").touch()

    def has(self, call, fault):
        return (self.folder / f"{call}.{fault}").exists()

    def heal(self):
        for path in [*self.folder.glob("*.fail"), *self.folder.glob("*.hang")]:
            path.unlink()

    def record(self, call):
        with (self.folder / f"{call}.calls").open("a") as log:
            log.write(f"{time.time()}\n")

    def calls(self, call):
        """When each such call began."""
        log = self.folder / f"{call}.calls"
        return [float(line) for line in log.read_text().split()] if log.exists() else []


class FileDriver:
    def __init__(self, context):
        self._provider = Provider(context.options["folder"])

    async def provision(self, machine):
        self._provider.add(machine.id)  # First, so that a fault leaves something to clean up.
        await self._obey("provision")
        return f"{machine.id}.invalid"

    async def probe(self, machine):
        await self._obey("probe")

    async def destroy(self, machine):
        await self._obey("destroy")
        self._provider.remove(machine.id)

    async def list(self, recorded):
        machines = self._provider.machines()  # First, so that a slow answer is a stale one.
        await self._obey("list")
        return machines

    async def _obey(self, call):
        fails = self._provider.has(call, "fail")
        self._provider.record(call)
        if fails:
            raise DriverError(f"{call} was told to fail")
        if self._provider.has(call, "hang"):
            self._provider.record(f"hung-{call}")
        while self._provider.has(call, "hang"):  # noqa: ASYNC110 - another process ends the wait.
            await asyncio.sleep(0.02)
