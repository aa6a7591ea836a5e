"""Background work, which should take ten times as long for ten times as much."""

import asyncio
import time
from collections.abc import Awaitable
from datetime import timedelta

import httpx

from bench.growth.figures import Figures, timed_commits
from bench.growth.tenants import tenant_with_pool, tenant_with_worker
from muster.fleet import holds, jobs, retention
from muster.fleet.background.leader import TERM, Leader
from muster.fleet.fleet import Fleet, Policy
from muster.fleet.pools import admin
from muster.fleet.pools.driver_calls import DriverCalls
from muster.fleet.pools.reconciler import Reconciler
from muster.fleet.workers import recipients, register
from muster.model.changes import ClaimChanged
from muster.model.claims import ClaimState
from muster.model.durations import milliseconds
from muster.model.ids import Prefix
from muster.model.subjects import Subject, SubjectKind
from muster.model.worker_requests import Registration
from muster.model.workers import WorkerKind
from muster.store import log
from muster.store.queries import duties, pools
from muster.store.transaction import Transaction
from muster.store.writer import Commit
from muster.subjects.directory import RemoteDirectory
from muster.subjects.sources import HttpSource
from tests.execution.sites import Site, new_owner
from tests.support.directory import Directory
from tests.support.waiting import eventually

_CLAIM_SECONDS = 3  # Long enough for the jobs to start before the claims are due.
_PATIENCE_SECONDS = 120
_CHANGES_PER_COMMIT = 5_000


async def _leader(site: Site) -> Leader:
    return Leader(site.store, await duties.hold(site.store, "bench", TERM))


async def _seconds(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def expiry(site: Site, size: int) -> Figures:
    """expire a claim in each of N tenants"""
    for _ in range(size):
        owner = await tenant_with_worker(site)
        await site.mutate(owner, "claimWorker", key="k", workerId="w", ttlSeconds=_CLAIM_SECONDS)

    # The clock stood still, so all are due at one instant. From here on it runs.
    clock, began = site.store.clock, time.perf_counter()
    clock.now = lambda: clock.time + timedelta(seconds=time.perf_counter() - began)
    expired_at: list[float] = []

    def note(commit: Commit) -> None:
        expired_at.extend(time.perf_counter() for each in commit.changes if isinstance(each, ClaimChanged))

    site.store.writer.observers.append(note)
    site.fleet.policy = Policy(expiry_grace=timedelta())  # Or the start would count as an outage.
    async with jobs.running(site.fleet):
        cpu_before = time.process_time()
        await eventually(lambda: len(expired_at) == size, _PATIENCE_SECONDS)
        cpu = time.process_time() - cpu_before
    return {"from due to the last": expired_at[-1] - began - _CLAIM_SECONDS, "gateway's CPU": cpu}


async def polling(site: Site, size: int) -> Figures:
    """poll N remote recipients"""
    owner, refs = new_owner(), [f"recipient-{number}" for number in range(size)]
    requests = [
        Registration(None, WorkerKind.QUEUE, Subject(SubjectKind.RECIPIENT, ref), None, {}) for ref in refs
    ]
    with Directory() as directory:
        async with httpx.AsyncClient(trust_env=False) as client:
            source = HttpSource(client, directory.url, None)
            fleet = Fleet(site.store, RemoteDirectory(site.store, source, _PATIENCE_SECONDS), Policy())
            for ref in refs:
                directory.put(owner.tenant, ref)
            await register.register_workers(fleet, owner, requests)
            leader, before = await _leader(site), await site.store.head(owner.tenant)

            unchanged = await _seconds(recipients.poll(fleet, leader))
            for ref in refs:
                directory.put(owner.tenant, ref, available=False)
            changed = await _seconds(recipients.poll(fleet, leader))

    assert (await site.store.head(owner.tenant)).position == before.position + size
    return {"none changed": unchanged, "all changed": changed}


async def prune(site: Site, size: int) -> Figures:
    """prune a log of N changes"""
    owner = new_owner()

    async def write_changes(tx: Transaction) -> None:
        for _ in range(_CHANGES_PER_COMMIT):
            tx.log(ClaimChanged(tx.stamp(), Prefix.CLAIM.new_id(), ClaimState.RELEASED))

    for _ in range(size // _CHANGES_PER_COMMIT):
        await site.store.write(owner, write_changes)
    site.store.clock.time += 2 * site.fleet.policy.retention

    figures = await timed_commits(site.store, retention.prune(site.fleet, await _leader(site)))
    assert (await log.oldest_stamp(site.store.reader(owner.tenant))).cursor.position >= size
    return figures


async def drain(site: Site, size: int) -> Figures:
    """drain a pool of N leases"""
    owner = await tenant_with_pool(site, slots=size, leases=size)
    pool_reconciler = Reconciler(await _leader(site), DriverCalls(site.store), holds.revoke_lease)

    async def drain_past_the_deadline() -> None:
        pool = (await admin.drain_pool(site.fleet, owner, "p")).value
        site.store.clock.time += milliseconds(pool.settings.drain_deadline_ms)
        await pool_reconciler.start_due_jobs()
        while pool_reconciler.jobs:
            await asyncio.wait(pool_reconciler.jobs.values())

    figures = await timed_commits(site.store, drain_past_the_deadline())
    assert await pools.open_leases(site.store.reader(owner.tenant), ["p"]) == {"p": []}
    return figures
