"""A tenant with agents and a pool, whose runs happen when a test says."""

import asyncio
import itertools
from dataclasses import replace
from datetime import timedelta

from muster.fleet.background.leader import TERM, Leader
from muster.fleet.holds import revoke_lease
from muster.fleet.pools import admin
from muster.fleet.pools.driver_calls import DriverCalls
from muster.fleet.pools.reconciler import Reconciler
from muster.model.callers import Scope
from muster.model.pools import DeclaredPool, PoolSettings, Recipe
from muster.store.queries import duties
from tests.execution.sites import new_owner

USAGE = """query (
    $from: DateTime!, $to: DateTime!, $groupBy: [UsageGroup!]! = [], $labelKeys: [String!]! = []
) {
    usage(from: $from, to: $to, groupBy: $groupBy, labelKeys: $labelKeys) {
        completeFrom
        rows {
            day workerId definition { definitionId version } settlementAccountRef pool labels { key value }
            runs runSeconds machineSeconds usage { tokens toolCalls costMicros }
        }
    }
}"""
ALL_TIME = {"from": "0001-01-01T00:00:00Z", "to": "9999-12-31T23:59:59.999999Z"}


class Firm:
    def __init__(self, site):
        self.site, self.clock, self.owner = site, site.store.clock, new_owner()
        self.keys = map(str, itertools.count())

    def member(self, principal):
        """A caller without MODERATE."""
        return replace(self.owner, principal=principal, scopes=(Scope.READ, Scope.WRITE, Scope.DISPATCH))

    def wait(self, **length):
        self.clock.time += timedelta(**length)

    async def leader(self):
        return Leader(self.site.store, await duties.hold(self.site.store, "test", TERM))

    async def open_pool(self, name):
        settings = PoolSettings(Recipe("fake", {}), min=1, max=1, warm=1, slots=100)
        await admin.declare(self.site.fleet, [DeclaredPool(self.owner.tenant, name, settings)])
        await self.keep_up()

    async def keep_up(self):
        reconciler = Reconciler(
            await self.leader(), DriverCalls(self.site.store, probe_rest_seconds=0), revoke_lease
        )
        await reconciler.start_due_jobs()
        while reconciler.jobs:
            # Awaiting a job that is done would not yield to the callback that removes it.
            await asyncio.wait(reconciler.jobs.values())

    async def hire(self, worker_id, by=None, **fields):
        await self.site.register(by or self.owner, worker_id, maxConcurrent=100, **fields)
        await self.site.report(by or self.owner, worker_id, 1)

    async def publish(self, version):
        fields = {"definitionId": "triage", "version": version, "content": version}
        pin = "definition { definitionId version hash }"
        return (await self.site.mutate(self.owner, "publishDefinition", pin, **fields))["definition"]

    async def change(self, mutation, worker_id, by=None, **fields):
        found = await self.site.query(
            self.owner, "query ($id: ID!) { worker(id: $id) { recordVersion } }", id=worker_id
        )
        fields |= {"id": worker_id, "expectedVersion": found["worker"]["recordVersion"]}
        await self.site.mutate(by or self.owner, mutation, **fields)

    async def submit(self, by=None, **fields):
        fields = {"key": next(self.keys), "body": "job", "selector": {}} | fields
        return (await self.site.mutate(by or self.owner, "submitTask", "task { id }", **fields))["task"]["id"]

    async def begin(self, worker_id, by=None, **fields):
        fields |= {"key": next(self.keys), "workerId": worker_id}
        return (await self.site.mutate(by or self.owner, "beginRun", "run { id claim { id } }", **fields))[
            "run"
        ]

    async def settle(self, run, by=None, outcome="COMPLETED", **usage):
        await self.site.mutate(by or self.owner, "settleRun", id=run["id"], outcome=outcome, usage=usage)

    async def do(self, worker_id, usage=None, **fields):
        """One task, whose one run takes a second. Returns the run."""
        run = await self.begin(worker_id, taskId=await self.submit(**fields))
        self.wait(seconds=1)
        await self.settle(run, **usage or {})
        return run

    async def report(self, by=None, **variables):
        return (await self.site.query(by or self.owner, USAGE, **ALL_TIME | variables))["usage"]

    async def rows(self, by=None, **variables):
        return (await self.report(by, **variables))["rows"]
