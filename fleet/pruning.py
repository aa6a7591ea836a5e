"""Removes what is older than the retention period, a little at a time."""

from functools import partial

from muster.fleet.background.duties import Duty
from muster.fleet.fleet import Fleet
from muster.store import log
from muster.store.queries import pruning
from muster.store.transaction import Transaction

_PER_COMMIT = 5_000


async def prune(fleet: Fleet, duty: Duty) -> None:
    now = fleet.store.clock.now()
    tenants = await pruning.tenants_to_prune(fleet.store.across_tenants(), now, fleet.policy.retention)
    while tenants:
        tenants = await duty.write_each(tenants, partial(_prune_some, fleet), is_urgent=False)


async def _prune_some(fleet: Fleet, tx: Transaction) -> bool:
    """The log goes first, since a record stays for as long as a change may lead to it."""
    if positions := await log.prunable(tx, tx.now - fleet.policy.retention, _PER_COMMIT):
        await tx.delete(log.deletion(positions))
        return True
    return await pruning.prune_ended(tx, fleet.policy.retention)
