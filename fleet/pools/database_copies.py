"""Keeps a copy of a database away from the original's machines, and from its webhooks' receivers.

A database that finds itself in a new place takes a new `deployment` for its drivers, and writes off the
machines that it came with. It cannot know whether it was copied or moved, so only an operator can adopt them.
"""

import logging
from collections.abc import Awaitable, Callable
from functools import partial

from muster.fleet.pools.driver_calls import DriverCalls
from muster.fleet.pools.drivers import DriverError, MachineRef
from muster.fleet.pools.drivers.lookup import STATIC_DRIVERS
from muster.fleet.pools.ledger import Ledger
from muster.model.pools import MachineState, Pool, Recipe, distinct_recipes
from muster.model.records import record, replace
from muster.store.queries import ownership, pools, webhooks
from muster.store.queries.ownership import Ownership
from muster.store.store import Store
from muster.store.transaction import Transaction

log = logging.getLogger(__name__)

Revoke = Callable[[Transaction, str], Awaitable[None]]
"""Revokes a lease with its claim and run, and leaves the caller to rebalance the pool."""

_PER_COMMIT = 100
_MOST_NAMED = 20
_OF_A_COPY = "This database is a copy, or has moved. Resume it unless the original still delivers it."


@record
class LeftMachine:
    tenant: str
    pool: str
    recipe: Recipe
    machine: MachineRef


async def write_off_inherited(store: Store, revoke: Revoke) -> None:
    """Returns once every machine row is this database's own. Any number of gateways may call it at once."""
    while True:
        here, found = await ownership.location(store), await ownership.read(store.across_tenants())
        if found is None:
            await ownership.change(store, None, await ownership.first(store.across_tenants(), here))
        elif found.location != here:
            log.warning("This database is a copy, or has moved. It leaves the original's machines alone.")
            await ownership.change(store, found, found.copied_to(here))
        elif found.has_foreign_rows:
            for tenant, pool in await pools.everywhere(store.across_tenants()):
                write_off = partial(_write_off, found, pool.name, revoke)
                while (await store.writer.submit(tenant, write_off)).value:
                    pass
            for tenant in await store.tenants(webhooks.HAS_WEBHOOKS):
                await store.writer.submit(tenant, partial(_pause_webhooks, found))
            await ownership.change(store, found, replace(found, has_foreign_rows=False))
        else:
            return


async def _write_off(found: Ownership, pool: str, revoke: Revoke, tx: Transaction) -> bool:
    """Marks some inherited machines as destroyed, without calling a driver. Says whether more may remain."""
    if await ownership.read(tx) != found:
        return False  # Another gateway has finished, so the rows may be new ones.
    ledger = await Ledger.open_for(tx, pool)
    foreign = [each.id for each in ledger.machines.values() if each.recipe.driver not in STATIC_DRIVERS]
    batch = foreign[:_PER_COMMIT]
    leases = await pools.some_leases_on(tx, pool, batch, _PER_COMMIT)
    for lease in leases:
        await revoke(tx, lease.id)
    if len(leases) < _PER_COMMIT:
        reason = _reason(tx.cursor.origin + (found.former_suffix or ""))
        ended = partial(replace, state=MachineState.DESTROYED, reason=reason, work_at=None, ended_at=tx.now)
        for machine_id in batch:
            ledger.save_machine(ended(ledger.machines[machine_id]))
    if not foreign:
        ledger.save_pool(replace(ledger.pool, due_at=tx.now))  # The reconciler then replaces them.
    return bool(foreign)


async def _pause_webhooks(found: Ownership, tx: Transaction) -> None:
    if await ownership.read(tx) == found:
        for webhook in await tx.find(webhooks.WEBHOOKS, webhooks.ACTIVE):
            tx.put(webhooks.WEBHOOKS, webhook.stopped(_OF_A_COPY, tx.now))


def _reason(deployment: str) -> str:
    return f"It was left to the deployment {deployment}, whose database this one was copied or moved from."


async def warn_of_left_machines(store: Store) -> None:
    found = await ownership.read(store.across_tenants())
    if found is None or found.former_suffix is None:
        return
    for tenant, pool in await pools.everywhere(store.across_tenants()):
        try:
            left = await _left_in(store, found.former_suffix, tenant, pool)
        except DriverError:
            continue  # DriverCalls has logged it.
        if left:
            log.warning(
                "Pool %r of tenant %r leaves %d machines to the database that this one was copied or moved "
                "from: %s. If that database is gone for good, `muster machines adopt` destroys them.",
                *(pool.name, tenant, len(left), ", ".join(each.machine.id for each in left[:_MOST_NAMED])),
            )


async def _left_in(store: Store, suffix: str, tenant: str, pool: Pool) -> list[LeftMachine]:
    reason = _reason((await store.head(tenant)).origin + suffix)
    rows = await pools.machines_ended_for(store.reader(tenant), pool.name, reason)
    used = (pool.settings.recipe, *(machine.recipe for machine in rows))
    recipes = distinct_recipes(recipe for recipe in used if recipe.driver not in STATIC_DRIVERS)
    drivers, left = DriverCalls(store, suffix=suffix), {}
    for recipe in recipes:
        recorded = [each for each in rows if each.recipe.makes_the_same_as(recipe)]
        hosts = {machine.id: machine.address for machine in recorded}
        for each in sorted(await drivers.list(tenant, pool.name, recipe, recorded)):
            left[each] = LeftMachine(tenant, pool.name, recipe, MachineRef(each, hosts.get(each)))
    return list(left.values())


async def adopt(store: Store) -> list[LeftMachine] | None:
    """Takes over the machines of an original that is gone, and returns None.

    If a gateway has already written those machines off, destroys them instead, and returns them.
    """
    here, found = await ownership.location(store), await ownership.read(store.across_tenants())
    if found is None:
        return []
    if not found.is_settled_at(here):
        await ownership.change(store, found, found.moved_to(here))
        return None
    if found.former_suffix is None:
        return []
    drivers, destroyed = DriverCalls(store, suffix=found.former_suffix), []
    for tenant, pool in await pools.everywhere(store.across_tenants()):
        for left in await _left_in(store, found.former_suffix, tenant, pool):
            await drivers.destroy(tenant, pool.name, left.recipe, left.machine)
            destroyed.append(left)
    await ownership.change(store, found, replace(found, former_suffix=None))
    return destroyed


async def disown(store: Store) -> None:
    """Marks the database as a copy, for when its location cannot be told from its original's."""
    found = await ownership.read(store.across_tenants())
    await ownership.change(store, found, replace(found or Ownership(""), location=ownership.NOWHERE))
