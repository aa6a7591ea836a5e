"""Shorthands for runs in workspaces."""

from tests.support.delegations import Desk, keyed
from tests.support.pools import succeeded_with

RUN = "run { id isNewWorkspace task { id body } claim { id lease { id machine { id host } } } }"
LONG = 60_000


class Agent(Desk):
    """A worker whose runs say where they are."""

    async def take(self, wait_ms=LONG, **fields):
        fields = keyed({"workerId": self.worker_id, "waitMs": wait_ms} | fields)
        return succeeded_with(await self.client.mutate("beginRun", RUN, **fields), "run")

    async def do(self, **settlement):
        run = await self.take()
        await self.settle(run, **settlement)
        return run


def machine_of(run):
    return run["claim"]["lease"]["machine"]
