"""Pruning removes all that has ended, and nothing that is open."""

import asyncio
from datetime import timedelta
from functools import partial

import pytest
import sqlalchemy as sa

from muster.fleet.background.leader import TERM, Leader
from muster.fleet.holds import revoke_lease
from muster.fleet.pools import admin
from muster.fleet.pools.driver_calls import DriverCalls
from muster.fleet.pools.reconciler import Reconciler
from muster.fleet.retention import prune
from muster.model.pools import DeclaredPool, PoolSettings, Recipe
from muster.store.queries import duties, pruning
from muster.store.tables import metadata
from tests.execution.sites import new_owner, open_site

RETENTION = timedelta(days=62)
GROWING = ("leases", "machines", "claims", "work", "messages", "runs", "steps", "updates", "used_keys")


class Office:
    """One tenant with a worker and a pool. Nothing expires, as no sweep runs."""

    def __init__(self, site, leader):
        self.site, self.leader, self.caller = site, leader, new_owner()
        self.pool_reconciler = Reconciler(leader, DriverCalls(site.store, probe_rest_seconds=0), revoke_lease)

    async def open(self):
        settings = PoolSettings(recipe=Recipe("fake", {}), max=1, warm=1, slots=10)
        await admin.declare(self.site.fleet, [DeclaredPool(self.caller.tenant, "default", settings)])
        await self.reconcile()
        await self.site.register(self.caller, "desk")
        await self.site.report(self.caller, "desk", 1)
        self.site.store.clock.time += timedelta(seconds=1)  # Work comes after the log's first instant.
        return self

    async def reconcile(self):
        await self.pool_reconciler.start_due_jobs()
        while self.pool_reconciler.jobs:
            await asyncio.wait(self.pool_reconciler.jobs.values())

    async def make(self, mutation, noun, **fields):
        return (await self.site.mutate(self.caller, mutation, f"{noun} {{ id }}", **fields))[noun]["id"]

    async def start_work(self):
        """Open a lease, a claim, and a running delegation with a running child. Return how to end them."""
        lease = await self.make("acquireLease", "lease", key="lease", wait=False)
        claim = await self.make("claimWorker", "claim", key="claim", workerId="desk", pool="default")
        endings = [("releaseLease", {"id": lease, "health": "POISONED"}), ("releaseClaim", {"id": claim})]
        run = None
        for key in ("parent", "child"):
            fields = {"key": key, "workerId": "desk"}
            started = await self.make(
                "startDelegation", "delegation", body=key, pool="default", parentRunId=run, **fields
            )
            run = await self.make("beginRun", "run", **fields)
            await self.make("continueRun", "run", key=key, id=run, update="halfway")
            await self.site.mutate(self.caller, "saveStep", runId=run, name="draft", value=1)
            endings += [
                ("stopDelegation", {"key": key, "id": started, "waitMs": 0}),
                ("settleRun", {"id": run, "outcome": "ABORTED"}),
            ]
        return endings

    async def end(self, endings):
        for mutation, fields in endings:
            await self.site.mutate(self.caller, mutation, **fields)

    async def drain(self):
        await self.site.query(self.caller, 'mutation { drainPool(input: {name: "default"}) { cursor } }')
        await self.reconcile()

    async def prune_after(self, time):
        self.site.store.clock.time += time
        await prune(self.site.fleet, self.leader)

    async def rows(self, names=GROWING):
        reader, tables = self.site.store.reader(self.caller.tenant), metadata.tables
        count = sa.select(sa.func.count())
        return {
            name: await reader.scalar(count.where(tables[name].c.tenant == self.caller.tenant))
            for name in names
        }


@pytest.fixture
async def office(database, caplog):
    async with open_site(database) as site:
        yield await Office(site, Leader(site.store, await duties.hold(site.store, "test", TERM))).open()
    assert not [record.message for record in caplog.get_records("call") if record.exc_info]


@pytest.mark.parametrize("per_commit", [2000, 1])
async def test_all_that_has_ended_goes_after_the_retention_period(office, monkeypatch, per_commit):
    monkeypatch.setattr(pruning, "ROWS_PER_COMMIT", per_commit)
    await office.end(await office.start_work())
    await office.drain()
    ended = await office.rows()
    assert all(ended.values()), ended

    await office.prune_after(timedelta(hours=23))
    assert await office.rows() == ended
    await office.prune_after(RETENTION - timedelta(days=1))
    assert await office.rows() == ended | {"used_keys": 0}
    for _ in ("child", "parent"):  # A pass takes one generation.
        await office.prune_after(timedelta(days=1))
    assert await office.rows() == dict.fromkeys(GROWING, 0)
    assert await office.rows(["changes", "workers"]) == {"changes": 1, "workers": 1}


async def test_what_is_open_stays_with_its_keys_however_old(office):
    endings = await office.start_work()
    opened = await office.rows()
    await office.prune_after(2 * RETENTION)
    # An update is shown only by its change, and goes with it.
    assert await office.rows() == opened | {"updates": 0}
    assert await office.make("acquireLease", "lease", key="lease", wait=False) == endings[0][1]["id"]
    await office.end(endings)


async def test_a_workspace_stays_while_work_names_it_and_for_the_retention_period_after(office):
    fields = {"selector": {}, "body": 1, "pool": "default", "workspace": "repo"}
    task = await office.make("submitTask", "task", key="first", **fields)
    await office.prune_after(2 * RETENTION)
    await office.end([("cancelTask", {"id": task})])

    await office.prune_after(RETENTION - timedelta(days=1))
    assert await office.rows(["workspaces"]) == {"workspaces": 1}
    await office.prune_after(timedelta(days=2))
    assert await office.rows(["workspaces"]) == {"workspaces": 0}


async def test_an_ended_parent_stays_while_its_child_is_open(office):
    *others, stop_child, settle_child = await office.start_work()
    await office.end(others)
    await office.prune_after(2 * RETENTION)
    document = (
        "query ($id: ID!) { delegation(id: $id) { parent { state } run { claim { lease { state } } } } }"
    )
    child = await office.site.query(office.caller, document, id=stop_child[1]["id"])
    assert child["delegation"] == {
        "parent": {"state": "STOPPED"},
        "run": {"claim": {"lease": {"state": "ACTIVE"}}},
    }

    await office.end([stop_child, settle_child])
    await office.drain()
    for _ in ("child", "parent"):
        await office.prune_after(2 * RETENTION)
    assert await office.rows() == dict.fromkeys(GROWING, 0)


@pytest.mark.parametrize("noun", ["task", "delegation"])
async def test_an_open_parent_finds_its_ended_child_by_its_key_however_old(office, noun):
    await office.make("startDelegation", "delegation", key="parent", workerId="desk", body="parent")
    child = {
        "key": "child",
        "body": "child",
        "parentRunId": await office.make("beginRun", "run", key="k", workerId="desk"),
    }
    if noun == "task":
        start = partial(office.make, "submitTask", noun, selector={}, **child)
        await office.end([("cancelTask", {"id": (first := await start())})])
    else:
        start = partial(office.make, "startDelegation", noun, workerId="desk", **child)
        await office.end([("stopDelegation", {"key": "k", "id": (first := await start()), "waitMs": 0})])

    await office.prune_after(2 * RETENTION)

    assert await start() == first
