"""Today's gateway on a release's database, a minute after the release stopped.

A task's deadline is at most 30 days ahead, so no database with open tasks keeps. Its rows are left as the
release wrote them, and the clock is set instead: the gateway's own on SQLite, and PostgreSQL's there.
"""

import tempfile
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tests.chaos.clock import SteppedClock
from tests.support.client import Client
from tests.support.gateway import Gateway
from tests.support.postgres import running_cluster

_DOWNTIME_SECONDS = 60
# Runs that were asked to abort stay open during the grace, however slowly the tests go.
_GRACE = {"expiry_grace_ms": 3_600_000}


@dataclass(frozen=True)
class Site:
    gateway: Gateway
    clock: SteppedClock
    recorded: dict

    def client(self, token):
        return Client(self.gateway, self.recorded["tokens"][token])


@asynccontextmanager
async def reopened(fixture, backend, folder):
    recorded = fixture.recording(backend)
    settings = recorded["settings"] | {"gateway": recorded["settings"]["gateway"] | _GRACE}
    stopped_at = datetime.fromisoformat(recorded["log"]["changes"][-1]["at"])
    async with AsyncExitStack() as stack:
        # Not under pytest's own temporary folder, which the `postgres` account may not enter.
        shared = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="muster-clock-")))
        shared.chmod(0o755)
        clock = SteppedClock(shared / "clock")
        clock.step(round((stopped_at - datetime.now(UTC)).total_seconds()) + _DOWNTIME_SECONDS)
        if backend == "sqlite":
            database, patch = str(folder / "muster.db"), clock.patch_muster
        else:
            cluster = await stack.enter_async_context(running_cluster(await clock.environment()))
            database, patch = await stack.enter_async_context(cluster.database()), None
        await fixture.restore(backend, database)
        gateway = Gateway(folder, database, settings=settings, patch=patch)
        await stack.enter_async_context(aclosing(gateway))
        await gateway.start()
        yield Site(gateway, clock, recorded)
