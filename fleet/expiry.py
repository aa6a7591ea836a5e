"""Ends the leases and claims that nobody renewed."""

from datetime import datetime
from functools import partial

from muster.fleet import holds
from muster.fleet.background.leader import Leader
from muster.fleet.fleet import Fleet
from muster.model.claims import ClaimState
from muster.store.queries.claims import CLAIMS
from muster.store.queries.due_rows import DueRows, expired_ids, has_expired
from muster.store.queries.pools import LEASES
from muster.store.reader import Records
from muster.store.transaction import Transaction

_PER_COMMIT = 50


async def sweep(fleet: Fleet, leader: Leader) -> bool:
    return any([await _sweep(fleet, leader, CLAIMS), await _sweep(fleet, leader, LEASES)])


async def _sweep(fleet: Fleet, leader: Leader, kind: Records[holds.HoldT]) -> bool:
    """One commit for each tenant with a lease or claim due, so that no backlog delays other tenants."""
    now, since = fleet.store.clock.now(), _expirable_since(fleet, leader)
    tenants = await fleet.store.tenants(has_expired(kind.table), now=now, since=since)
    command = partial(expire, fleet, leader, kind)
    return await leader.sweep(f"Expiring {kind.table.name}", tenants, command, _PER_COMMIT)


async def expire(
    fleet: Fleet, leader: Leader, kind: Records[holds.HoldT], due: DueRows, tx: Transaction
) -> None:
    since = _expirable_since(fleet, leader)  # Asked again: an outage may have come since the sweep began.
    hold_ids = await due.take(tx, expired_ids(kind), now=tx.now, since=since)
    await holds.end_all(tx, (await tx.get_many(kind, hold_ids)).values(), ClaimState.EXPIRED)


def _expirable_since(fleet: Fleet, leader: Leader) -> datetime:
    return leader.uptime.expirable_since(fleet.store.clock.now(), fleet.policy.expiry_grace)
