"""Background work always gets done, visits only the tenants that have some, and keeps its commits short."""

import asyncio
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta

import pytest

from muster.fleet import expiry, jobs, retention
from muster.fleet.background.leader import TENANTS_AT_ONCE, TERM, Leader
from muster.fleet.fleet import Policy
from muster.fleet.holds import revoke_lease
from muster.fleet.pools import admin, driver_calls, reconciler
from muster.fleet.pools.ledger import Ledger
from muster.model.changes import ClaimChanged, LeaseChanged
from muster.model.claims import ClaimState
from muster.model.durations import milliseconds
from muster.model.pools import DeclaredPool, PoolSettings, Recipe
from muster.store import log
from muster.store.queries import duties
from muster.store.queries.claims import CLAIMS
from muster.store.writer import MAX_BATCH_SECONDS
from tests.execution.sites import new_owner, open_site
from tests.fairness.plans import ROWS_READ
from tests.pools.test_invariants import Cloud
from tests.support.statements import statements_sent
from tests.support.waiting import eventually

SECOND = timedelta(seconds=1)


@pytest.fixture
async def site(database):
    async with open_site(database) as site:
        yield site


@pytest.fixture
async def leader(site):
    return Leader(site.store, await duties.hold(site.store, "test", TERM))


def commits_from_now(site):
    commits = []
    site.store.writer.observers.append(commits.append)
    return commits


def count(commit, change_type):
    return sum(isinstance(change, change_type) for change in commit.changes)


async def claim(site, owner, key="k"):
    taken = await site.mutate(owner, "claimWorker", "claim { id }", key=key, workerId="w", ttlSeconds=1)
    return taken["claim"]["id"]


async def tenant_with_claims(site, claims=1):
    owner = new_owner()
    await site.register(owner, "w")
    await site.report(owner, "w", 1)
    await asyncio.gather(*(claim(site, owner, str(key)) for key in range(claims)))
    return owner


def stay_up(site, leader, seconds):
    for _ in range(seconds):
        site.store.clock.time += SECOND
        leader.uptime.note_write(site.store.clock.time)


async def test_holds_expire_however_long_a_round_takes(site):
    for _ in range(12):
        await tenant_with_claims(site)
    commits = commits_from_now(site)

    def slow_commit(_commit):
        site.store.clock.time += SECOND

    def expiries():
        """For each commit that has some. Other jobs commit too."""
        return [expired for commit in commits if (expired := count(commit, ClaimChanged))]

    def all_have_expired():
        if not expiries():
            site.store.clock.time += SECOND / 20
        return sum(expiries()) == 12

    site.store.writer.observers.append(slow_commit)
    site.fleet.policy = Policy(expiry_grace=2 * SECOND)
    async with jobs.running(site.fleet):
        await eventually(all_have_expired)
    assert expiries() == [1] * 12


async def test_the_grace_covers_what_was_held_through_an_outage_and_nothing_else(site, leader):
    stay_up(site, leader, 20)
    owner = await tenant_with_claims(site, claims=0)
    before = await claim(site, owner, "before")

    async def still_open():
        await expiry.sweep(site.fleet, leader)
        return {
            each.id
            for each in await site.store.reader(owner.tenant).find(CLAIMS, CLAIMS.select)
            if each.is_open
        }

    site.store.clock.time += 60 * SECOND
    assert await still_open() == {before}, "the sweep ran before anything else"
    stay_up(site, leader, 2)
    await claim(site, owner, "after")
    stay_up(site, leader, 8)
    assert await still_open() == {before}
    stay_up(site, leader, 1)
    assert await still_open() == set()


async def test_a_backlog_of_expiries_takes_turns_with_other_tenants(site, leader):
    busy = await tenant_with_claims(site, claims=60)
    others = [await tenant_with_claims(site) for _ in range(8)]
    stay_up(site, leader, 20)
    commits, queued = commits_from_now(site), []
    site.store.writer.observers.append(lambda _commit: queued.append(site.store.writer.waiting))

    assert await expiry.sweep(site.fleet, leader)

    expired = {commit.tenant: count(commit, ClaimChanged) for commit in commits}
    assert expired == {busy.tenant: 50} | {other.tenant: 1 for other in others}
    assert max(queued) <= TENANTS_AT_ONCE


@contextmanager
def backlog_of_writes(site, owner):
    """Each takes a commit to itself until the block ends. Yields the answer to the last."""
    is_slow = True

    async def write(_tx):
        await asyncio.sleep(MAX_BATCH_SECONDS * is_slow)

    answers = [site.store.write(owner, write) for _ in range(300)]
    try:
        yield answers[-1]
    finally:
        is_slow = False


async def test_a_round_of_expiry_does_not_wait_out_one_tenants_backlog_of_writes(site, leader):
    busy, other = await tenant_with_claims(site), await tenant_with_claims(site)
    stay_up(site, leader, 20)
    commits = commits_from_now(site)

    def expired_in():
        return [commit.tenant for commit in commits if count(commit, ClaimChanged)]

    with backlog_of_writes(site, busy) as last_write:
        await expiry.sweep(site.fleet, leader)
        assert not last_write.done()
        assert expired_in() == [other.tenant]
    await eventually(lambda: expired_in() == [other.tenant, busy.tenant])


async def test_one_tenants_backlog_of_writes_does_not_keep_the_turns_of_pool_reconciler(site, leader):
    busy, other = new_owner(), new_owner()
    settings = PoolSettings(recipe=Recipe("fake", {}), max=1)
    pools = [DeclaredPool(busy.tenant, f"pool-{number}", settings) for number in range(TENANTS_AT_ONCE)]
    await admin.declare(site.fleet, [*pools, DeclaredPool(other.tenant, "default", settings)])
    pool_reconciler = reconciler.Reconciler(leader, driver_calls.DriverCalls(site.store), revoke_lease)

    with backlog_of_writes(site, busy) as last_write:
        for _ in ("any pool may get the first turn", "the busy ones have had the chance to take them all"):
            site.store.clock.time += milliseconds(settings.upkeep_interval_ms)
            await pool_reconciler.start_due_jobs()
            await pool_reconciler.jobs["rebalance", other.tenant, "default"]
        assert not last_write.done()
    await eventually(lambda: not pool_reconciler.jobs)


async def test_pruning_costs_one_statement_when_no_tenant_has_anything_to_prune(site, leader):
    for _ in range(5):
        await tenant_with_claims(site)
    for _ in ("all is new", "all that was old has gone, and open claims keep their keys"):
        with statements_sent() as seen:
            await retention.prune(site.fleet, leader)
        assert len(seen) == 1
        site.store.clock.time += timedelta(days=63)
        await retention.prune(site.fleet, leader)


@pytest.mark.heavy
async def test_an_idle_gateway_only_renews_its_duties_and_looks_ahead(site):
    await tenant_with_claims(site, claims=0)

    def renewals(seen):
        return sum(statement.startswith("UPDATE duties") for statement in seen)

    async with jobs.running(site.fleet):
        with statements_sent() as starting:
            await eventually(lambda: renewals(starting) >= 2)
        with statements_sent() as idle:
            await eventually(lambda: renewals(idle) >= 4)
    # Three for each renewal. The rest allows for a round already under way, and the check after a slow write.
    assert len(idle) <= 3 * (renewals(idle) + 1), idle


@pytest.mark.parametrize("cause", ["a drain's deadline", "vanished machines"])
async def test_many_leases_are_revoked_in_short_commits(site, leader, monkeypatch, cause):
    cloud, owner = Cloud(), new_owner()
    monkeypatch.setattr(driver_calls, "load_driver", lambda _name: lambda _context: cloud)
    pool_reconciler = reconciler.Reconciler(
        leader, driver_calls.DriverCalls(site.store, probe_rest_seconds=0), revoke_lease
    )

    async def keep_up():
        await pool_reconciler.start_due_jobs()
        while pool_reconciler.jobs:
            await asyncio.wait(pool_reconciler.jobs.values())

    settings = PoolSettings(recipe=Recipe("cloud", {}), max=5, warm=5, slots=22)
    await admin.declare(site.fleet, [DeclaredPool(owner.tenant, "default", settings)])
    await keep_up()
    await asyncio.gather(*(site.mutate(owner, "acquireLease", key=str(n), wait=False) for n in range(110)))
    if cause == "vanished machines":
        cloud.machines.clear()
    else:
        await admin.drain_pool(site.fleet, owner, "default")
    site.store.clock.time += 60 * SECOND
    commits, rebalances, rebalance = commits_from_now(site), Counter(), Ledger.rebalance

    def counted(ledger):
        rebalances[len(commits)] += 1
        rebalance(ledger)

    monkeypatch.setattr(Ledger, "rebalance", counted)
    await keep_up()

    assert [revoked for commit in commits if (revoked := count(commit, LeaseChanged))] == [100, 10]
    assert all(rebalances[number] <= commit.commands for number, commit in enumerate(commits))


async def test_pruning_does_not_pass_over_what_it_has_removed(postgres):
    owner = new_owner()

    async def write_changes(tx):
        for _ in range(100):
            tx.log(ClaimChanged(tx.stamp(), "claim", ClaimState.RELEASED))

    async def rows_read_by_last_deletion(tx):
        # Until a vacuum, the index still holds these.
        await tx.delete(log.deletion(range(90)))
        before = await tx.connection.scalar(ROWS_READ, {"table": "changes"})
        await tx.delete(log.deletion(range(90, 100)))
        return await tx.connection.scalar(ROWS_READ, {"table": "changes"}) - before

    async with postgres.database() as database, open_site(database) as site:
        await site.store.write(owner, write_changes)
        assert (await site.store.write(owner, rows_read_by_last_deletion)).value == 10
