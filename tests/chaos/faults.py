"""Faults. Each heals itself, and those on different targets overlap."""

import asyncio
import signal
from collections import Counter, defaultdict
from contextlib import asynccontextmanager, nullcontext, suppress

import aiosqlite
import asyncpg
import httpx

from muster.model.idempotency import KEY_LIFE
from muster.store.database.connection import STATEMENT_TIMEOUT_SECONDS
from tests.chaos.deployment import TENANT
from tests.support.waiting import eventually

# Long enough to lose a tenant's lock and the background duties.
LONG_FREEZE_SECONDS = 9
LONG_DATABASE_FREEZE_SECONDS = STATEMENT_TIMEOUT_SECONDS + 2
HOUR = 60 * 60
DAY = 24 * HOUR
# Any further, and a key may be forgotten while its client is still retrying.
AHEAD_SECONDS = int(KEY_LIFE.total_seconds()) - HOUR
# A listener's last statement is its LISTEN, or later its keep-alive.
CUT_A_LISTENER = """
    SELECT pg_terminate_backend(pid) FROM (
        SELECT pid FROM pg_stat_activity WHERE query LIKE 'LISTEN %' OR query = 'SELECT 1' LIMIT 1
    ) AS listener
"""


class Faults:
    def __init__(self, deployment, greedy_tenant, random):
        self.counts = Counter()
        self._gateways = deployment.gateways
        self._pair = deployment.pair
        self._database = deployment.database
        self._directory = deployment.directory
        self._clock = deployment.clock
        self._greedy_tenant = greedy_tenant
        self._random = random
        self._busy = defaultdict(asyncio.Lock)

    def plan(self, count):
        """Return `count` faults, with every kind among them if there is room."""
        weights = {
            self.kill: 7,
            self.restart: 2,
            self.long_freeze: 2,
            self.freeze: 40,
            self.hang_directory: 25,
            self.freeze_database: 15,
            self.long_freeze_database: 2,
            self.clock_ahead: 6,
            self.clock_back: 6,
            self.greed: 6,
        }
        if self._pair:
            weights |= {self.cut_listener: 18, self.restart_postgres: 2, self.crash_postgres: 2}
            weights |= {self.switch_over: 1, self.fail_over: 1}
        extra = self._random.choices(list(weights), list(weights.values()), k=max(0, count - len(weights)))
        planned = [*weights, *extra][:count]
        self._random.shuffle(planned)
        return planned

    async def inject(self, fault):
        await fault()
        self.counts[fault.__name__] += 1

    async def kill(self):
        await self._stop_and_start(signal.SIGKILL, -signal.SIGKILL)

    async def restart(self):
        await self._stop_and_start(signal.SIGTERM, 0)

    async def freeze(self):
        await self._freeze(self._random.choice(self._gateways), self._random.uniform(0.05, 0.6))

    async def long_freeze(self):
        await self._freeze(await self._duty_holder(), LONG_FREEZE_SECONDS)

    async def hang_directory(self):
        async with self._busy[self._directory]:
            self._directory.hang(TENANT)
            await asyncio.sleep(self._random.uniform(0.3, 1.5))
            self._directory.recover(TENANT)

    async def freeze_database(self):
        async with self._busy[self._database], self._frozen_database():
            await asyncio.sleep(self._random.uniform(0.05, 1.5))

    async def long_freeze_database(self):
        async with self._busy[self._database], self._frozen_database():
            await asyncio.sleep(LONG_DATABASE_FREEZE_SECONDS)

    async def clock_ahead(self):
        async with self._busy[self._clock]:
            self._clock.step(AHEAD_SECONDS)
            await asyncio.sleep(self._random.uniform(1, 4))
            self._clock.step(-AHEAD_SECONDS)

    async def clock_back(self):
        """For good, since a step forward again would end whatever this one left hanging."""
        self._clock.step(-HOUR)

    async def greed(self):
        async with self._busy[self._greedy_tenant]:
            await self._greedy_tenant.have_a_spell()

    async def cut_listener(self):
        await eventually(self._cut_listener_if_any, timeout=120)

    async def restart_postgres(self):
        async with self._busy[self._database]:
            await self._pair.primary.restart()

    async def crash_postgres(self):
        async with self._busy[self._database]:
            await self._pair.primary.restart(crash=True)

    async def switch_over(self):
        async with self._busy[self._database]:
            await self._pair.replicate()
            await self._pair.primary.make_read_only()
            await self._pair.promote()

    async def fail_over(self):
        async with self._busy[self._database]:
            await self._pair.replicate()
            await self._pair.primary.stop(crash=True)
            await self._pair.promote()

    @asynccontextmanager
    async def _frozen_database(self):
        if self._pair:
            with self._pair.primary.frozen():
                yield
        else:
            async with aiosqlite.connect(self._database, timeout=120) as rival:
                await rival.execute("BEGIN IMMEDIATE")
                yield

    async def _cut_listener_if_any(self):
        async with self._busy[self._database]:
            connection = await asyncpg.connect(self._pair.primary.url())
            try:
                return await connection.fetchval(CUT_A_LISTENER)
            finally:
                await connection.close()

    async def _stop_and_start(self, stop_signal, expected_status):
        gateway = self._random.choice(self._gateways)
        async with self._busy[gateway]:
            # A gateway cannot close cleanly while its database hangs.
            async with self._busy[self._database] if stop_signal is signal.SIGTERM else nullcontext():
                status = await gateway.stop(stop_signal)
            assert status == expected_status, f"the gateway exited with {status}:\n{gateway.output()}"
            async with self._busy[self._database]:  # A gateway does not start without its database.
                await gateway.start()

    async def _freeze(self, gateway, seconds):
        async with self._busy[gateway]:
            gateway.process.send_signal(signal.SIGSTOP)
            try:
                await asyncio.sleep(seconds)
            finally:
                gateway.process.send_signal(signal.SIGCONT)

    async def _duty_holder(self):
        """The gateway that holds the duties, or any while none says so."""
        for gateway in self._gateways:
            with suppress(httpx.TransportError):
                metrics = await gateway.http.get(f"{gateway.base_url}/metrics", timeout=1)
                if "\nmuster_holds_duties 1" in metrics.text:
                    return gateway
        return self._random.choice(self._gateways)
