"""What an operator does to pools: declares, drains and resumes them."""

import asyncio
from collections.abc import Sequence
from functools import partial

from muster.fleet.fleet import Fleet
from muster.fleet.pools.ledger import Ledger
from muster.fleet.wakeups.waiters import unattended
from muster.fleet.wakeups.wakeup import WaitKey
from muster.model.callers import Caller
from muster.model.changes import PoolChanged, Topic
from muster.model.durations import milliseconds
from muster.model.errors import ErrorCode, refusal
from muster.model.pools import DeclaredPool, Pool, PoolSettings, PoolState
from muster.model.records import replace
from muster.model.spend import LeaseTime, midnight_before
from muster.store.queries import pools
from muster.store.queries.pools import POOLS
from muster.store.transaction import Transaction
from muster.store.writer import Committed


async def all_pools(fleet: Fleet) -> list[tuple[str, Pool]]:
    """Every pool, with its tenant."""
    return await pools.everywhere(fleet.store.across_tenants())


async def declared_pools(fleet: Fleet) -> list[DeclaredPool]:
    found = await all_pools(fleet)
    return [DeclaredPool(tenant, pool.name, pool.settings) for tenant, pool in found if pool.is_declared]


async def declare(fleet: Fleet, declared: Sequence[DeclaredPool]) -> None:
    """Makes these the pools that every gateway works from. Any other drains as its leases end."""
    for tenant in {pool.tenant for pool in declared} | {tenant for tenant, _ in await all_pools(fleet)}:
        settings = {pool.name: pool.settings for pool in declared if pool.tenant == tenant}
        await fleet.store.writer.submit(tenant, partial(_declare, settings))


async def declare_new(fleet: Fleet, declared: Sequence[DeclaredPool]) -> None:
    """Adds the pools that are not declared yet, and leaves every other as it is."""

    async def add(new: DeclaredPool, tx: Transaction) -> None:
        known = await tx.get(POOLS, new.name)
        if known is None or not known.is_declared:
            await _declare_one(new.name, new.settings, tx)

    for pool in declared:
        await fleet.store.writer.submit(pool.tenant, partial(add, pool))


async def resume_after_shutdown(fleet: Fleet) -> None:
    for tenant, pool in await all_pools(fleet):
        if pool.resumes_at_start and pool.is_declared:
            await fleet.store.writer.submit(tenant, partial(_resume, pool.name, "A gateway started."))


async def drain_pool(fleet: Fleet, caller: Caller, name: str) -> Committed[Pool]:
    fleet.limits.check_id("name", name)
    return await fleet.store.write(caller, partial(_drain, name, "An operator drained it.", resumes=False))


async def resume_pool(fleet: Fleet, caller: Caller, name: str) -> Committed[Pool]:
    fleet.limits.check_id("name", name)
    return await fleet.store.write(caller, partial(_resume, name, "An operator resumed it."))


async def drain_for_shutdown(fleet: Fleet, declared: Sequence[DeclaredPool], extra_seconds: float) -> None:
    """Drains the pools that set `drain_on_shutdown`, and waits until `extra_seconds` past their deadlines."""
    asking = {(pool.tenant, pool.name) for pool in declared if pool.settings.drain_on_shutdown}
    if asking:  # Otherwise shutdown need not wait for the database at all.
        await asyncio.gather(
            *(
                _drain_and_wait(fleet, tenant, pool, extra_seconds)
                for tenant, pool in await all_pools(fleet)
                if (tenant, pool.name) in asking and pool.state is PoolState.RUNNING
            )
        )


async def _drain_and_wait(fleet: Fleet, tenant: str, pool: Pool, extra_seconds: float) -> None:
    async def look() -> Pool | None:
        current = await fleet.store.get(tenant, POOLS, pool.name)
        return None if current and current.state is PoolState.DRAINING else current

    drain = partial(_drain, pool.name, "The gateway is shutting down.", resumes=True)
    committed = await fleet.store.writer.submit(tenant, drain)
    if committed.value.state is PoolState.DRAINING:
        timeout = pool.settings.drain_deadline_ms / 1000 + extra_seconds
        await fleet.waiters.until(tenant, WaitKey(Topic.POOL, pool.name), timeout, unattended, look)


async def _declare(declared: dict[str, PoolSettings], tx: Transaction) -> None:
    for pool in await pools.in_tenant(tx):
        if pool.is_declared and pool.name not in declared:
            ledger = await Ledger.open(tx, pool.name)
            ledger.save_pool(replace(pool, is_declared=False))
            if pool.state is PoolState.RUNNING:
                # No deadline: a file that was cut off between two pools must cost nobody their lease.
                ledger.save_pool(replace(ledger.pool, state=PoolState.DRAINING, resumes_at_start=True))
                ledger.log_pool("It left the settings.")
                ledger.rebalance()
    for name, settings in declared.items():
        await _declare_one(name, settings, tx)


async def _declare_one(name: str, settings: PoolSettings, tx: Transaction) -> None:
    known = await tx.get(POOLS, name)
    if known is None:
        known = tx.put(POOLS, Pool(name, settings, LeaseTime(midnight_before(tx.now))))
        tx.log(PoolChanged(tx.stamp(), name, known.state, "It was declared."))
    ledger = await Ledger.open(tx, name)
    if known.settings != settings or not known.is_declared:
        # The new settings may be the very thing that mends a failing driver.
        changed = replace(
            known, settings=settings, is_declared=True, failures=0, retry_at=None, driver_failures=()
        )
        ledger.save_pool(changed)
        ledger.log_pool("Its settings changed.")
    if known.resumes_at_start and not known.is_declared:
        await _resume(name, "It is in the settings again.", tx)
    ledger.rebalance()


async def _drain(name: str, reason: str, tx: Transaction, *, resumes: bool) -> Pool:
    ledger = await Ledger.open_for(tx, name)
    ledger.save_pool(replace(ledger.pool, resumes_at_start=resumes))
    if ledger.pool.state is not PoolState.DRAINED and ledger.pool.drain_by is None:
        drain_by = tx.now + milliseconds(ledger.pool.settings.drain_deadline_ms)
        ledger.save_pool(replace(ledger.pool, state=PoolState.DRAINING, drain_by=drain_by))
        ledger.log_pool(reason)
        ledger.rebalance()
    return ledger.pool


async def _resume(name: str, reason: str, tx: Transaction) -> Pool:
    ledger = await Ledger.open(tx, name)
    if not ledger.pool.is_declared:
        raise refusal(
            ErrorCode.INVALID_TRANSITION, f"The pool {name!r} has left the settings. Declare it again."
        )
    if ledger.pool.state is not PoolState.RUNNING:
        ledger.save_pool(replace(ledger.pool, state=PoolState.RUNNING, drain_by=None, resumes_at_start=False))
        ledger.log_pool(reason)
        ledger.rebalance()
    return ledger.pool
