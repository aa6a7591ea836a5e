"""Asks for a lease, and waits for it."""

import math

from muster.fleet import tokens
from muster.fleet.fleet import Fleet
from muster.fleet.idempotency import IdempotencyKey
from muster.fleet.pools import read
from muster.fleet.pools.ledger import Ledger
from muster.fleet.wakeups.waiters import Parking
from muster.fleet.wakeups.wakeup import WaitKey
from muster.model import capacity
from muster.model.callers import Caller
from muster.model.changes import Topic
from muster.model.cursors import Cursor
from muster.model.durations import milliseconds
from muster.model.errors import Refusal, ended
from muster.model.limits import check_at_least
from muster.model.pools import Lease, LeaseRequest, LeaseState
from muster.model.records import record
from muster.store.queries.pools import LEASES
from muster.store.transaction import Transaction


@record
class Acquired:
    lease: Lease
    token: str
    cursor: Cursor


async def acquire_lease(
    fleet: Fleet,
    caller: Caller,
    key: str,
    request: LeaseRequest,
    timeout_ms: int | None,
    parking: Parking,
    *,
    wait: bool,
) -> Acquired:
    limits = fleet.limits
    request.check(limits)
    check_at_least("timeoutMs", timeout_ms, 0)
    once = IdempotencyKey(limits, "acquireLease", caller.principal, key, request)

    async def command(tx: Transaction) -> tuple[Lease, str]:
        lease = await _replayed(tx, once)
        if lease is None:
            lease = await _enqueue(fleet, tx, caller, request, timeout_ms)
            once.use(tx, lease.id)
        # Only a digest is kept, so a replay gets a token of its own.
        issued = tokens.issue(tx, caller.principal, (), lease_id=lease.id, maker_id=caller.token_id)
        return lease, issued.secret

    committed = await fleet.store.write(caller, command, [once.need])
    (lease, token), cursor = committed.value, committed.cursor
    if wait and lease.state is LeaseState.WAITING:
        lease = await _served(fleet, caller.tenant, lease, parking)
        cursor = await fleet.store.head(caller.tenant)
    return Acquired(lease, token, cursor)


async def _enqueue(
    fleet: Fleet, tx: Transaction, caller: Caller, request: LeaseRequest, timeout_ms: int | None
) -> Lease:
    ledger, limits = await Ledger.open_for(tx, request.pool), fleet.limits
    if sum(lease.work_id is None for lease in ledger.snapshot().queue) >= limits.pool_queue:
        raise limits.exceeded("pool_queue", "The number of leases waiting for this pool")
    timeout = milliseconds(ledger.pool.settings.acquire_timeout_ms if timeout_ms is None else timeout_ms)
    lease = await ledger.enqueue(ledger.new_lease(caller.principal, request, tx.now + timeout))
    if lease.refusal:
        raise ledger.no_machine(lease.refusal)
    return lease


async def _served(fleet: Fleet, tenant: str, waiting: Lease, parking: Parking) -> Lease:
    async def look() -> Lease | None:
        lease = await fleet.store.get(tenant, LEASES, waiting.id)
        return None if lease is None or lease.state is LeaseState.WAITING else lease

    # The reconciler times a waiting lease out, so the call needs no deadline of its own.
    lease = await fleet.waiters.until(tenant, WaitKey(Topic.LEASE, waiting.id), math.inf, parking, look)
    assert lease is not None
    if lease.refusal:
        raise Refusal(
            capacity.no_capacity(await read.snapshot(fleet, tenant, lease.pool_name), lease.refusal)
        )
    if not lease.is_open:
        raise ended("lease", lease.id, lease.state)
    return lease


async def _replayed(tx: Transaction, once: IdempotencyKey) -> Lease | None:
    used = await once.first_use(tx)
    lease = await tx.require(LEASES, used.result_id) if used else None
    # A refusal, even one that came after queueing, leaves the key free.
    if lease is None or lease.state is LeaseState.REFUSED:
        return None
    await once.replayed(tx)
    if not lease.is_open:
        raise ended("lease", lease.id, lease.state)
    return lease
