"""What the faults strike: gateways, their database, its clock and the recipient directory."""

import asyncio
import tempfile
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.chaos.autopsy import list_tasks_on_request
from tests.chaos.clock import SteppedClock
from tests.chaos.history import CEILING, FULL_POOL, MACHINES, POOL, SLOTS_PER_MACHINE
from tests.chaos.workload import RECIPIENTS
from tests.support.directory import Directory
from tests.support.gateway import Gateway
from tests.support.replication import Pair, running_pair

TENANT = "chaos"


@dataclass(frozen=True)
class Deployment:
    gateways: list[Gateway]
    database: str
    pair: Pair | None
    clock: SteppedClock
    directory: Directory

    @property
    def cluster(self):
        """The PostgreSQL that is now the primary."""
        return self.pair and self.pair.primary

    @property
    def ports(self):
        return [gateway.port for gateway in self.gateways]


@asynccontextmanager
async def deployed(backend):
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="muster-chaos-")))
        folder.chmod(0o711)  # PostgreSQL may run under another account, and reads the clock from here.
        clock = SteppedClock(folder / "clock")
        directory = stack.enter_context(Directory())
        for ref in RECIPIENTS:
            directory.put(TENANT, ref, maxConcurrent=CEILING)

        if backend == "postgres":
            pair = await stack.enter_async_context(running_pair(await clock.environment()))
            database, count, patch = pair.url(), 3, list_tasks_on_request
        else:
            pair = None
            database, count, patch = str(folder / "muster.db"), 1, partial(_patch_for_sqlite, clock)
        gateways = []
        for number in range(count):
            (home := folder / str(number)).mkdir(mode=0o700)
            gateway = Gateway(home, database, settings=settings(directory), patch=patch)
            gateways.append(await stack.enter_async_context(aclosing(gateway)))
        await asyncio.gather(*(gateway.start() for gateway in gateways))
        yield Deployment(gateways, database, pair, clock, directory)


def _patch_for_sqlite(clock):
    list_tasks_on_request()
    clock.patch_muster()


def settings(directory):
    pool = {
        "max": MACHINES,
        "max_in_flight": SLOTS_PER_MACHINE,
        "co_residence": True,
        "reap_interval_ms": 1000,
        "idle_reap_ms": 500,
    }
    return {
        "gateway": {
            "recipients": {"url": directory.url, "timeout_ms": 500, "poll_ms": 500},
            "expiry_grace_ms": 500,
            "limits": {"delegation_life_ms": 20 * 60 * 60 * 1000},  # The clock's step ahead ends them.
            "public_metrics": True,
        },
        "pools": {
            POOL: {"tenant": TENANT, "worker_pool": pool},
            FULL_POOL: {"tenant": TENANT, "worker_pool": {"max": 1}},
        },
    }
