"""A primary and its streaming standby, on loopback."""

from contextlib import asynccontextmanager

from tests.support.postgres import new_cluster, running_cluster
from tests.support.waiting import eventually

IS_STREAMING = "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'"


class Pair:
    def __init__(self, primary, standby):
        self.primary = primary
        self.standby = standby

    def url(self):
        """Names both servers, the primary first."""
        return self.primary.url().removesuffix("/postgres") + f",127.0.0.1:{self.standby.port}/postgres"

    async def replicate(self, *, synchronously=True):
        """Build the standby afresh, and return once it has all that the primary has acknowledged."""
        await self.standby.stop(crash=True)
        await self.standby.copy_from(self.primary)
        await self.standby.start()
        await eventually(lambda: self.primary.execute(IS_STREAMING))
        if synchronously:
            await self.primary.configure("synchronous_standby_names", "*")
            await self.primary.execute("CHECKPOINT")  # The checkpointer is who puts that into effect.
        written = await self.primary.execute("SELECT CAST(pg_current_wal_lsn() AS text)")
        await eventually(lambda: self.standby.execute(f"SELECT pg_last_wal_replay_lsn() >= '{written}'"))

    async def promote(self):
        """The two then change names. The old primary is left as it is."""
        assert await self.standby.execute("SELECT pg_promote()")
        self.primary, self.standby = self.standby, self.primary


@asynccontextmanager
async def running_pair(env=None):
    """The standby does not run until `replicate`."""
    async with running_cluster(env) as primary, new_cluster(env) as standby:
        yield Pair(primary, standby)
