"""New tenants, with what the cases work on."""

from muster.fleet.pools import admin, outcomes
from muster.fleet.pools.ledger import Ledger
from muster.model.callers import Caller
from muster.model.durations import milliseconds
from muster.model.pools import DeclaredPool, LeaseRequest, PoolSettings, Recipe
from muster.store.transaction import Transaction
from tests.execution.sites import Site, new_owner


async def tenant_with_worker(site: Site) -> Caller:
    """The worker is `w`, and is ready."""
    owner = new_owner()
    await site.register(owner, "w")
    await site.report(owner, "w", 1)
    return owner


async def tenant_with_pool(site: Site, slots: int, leases: int) -> Caller:
    """The pool is `p`, and has one machine. The leases that find no slot wait."""
    owner = new_owner()

    async def fill(tx: Transaction) -> None:
        ledger = await Ledger.open(tx, "p")
        (machine,) = ledger.machines.values()
        await outcomes.provisioned(machine, None, tx)
        for _ in range(leases):
            await ledger.enqueue(ledger.new_lease("owner", LeaseRequest("p"), tx.now + milliseconds(1000)))

    settings = PoolSettings(Recipe("fake", {}), slots=slots)
    await admin.declare(site.fleet, [DeclaredPool(owner.tenant, "p", settings)])
    await site.store.write(owner, fill)
    return owner
