"""Takes, renews and frees a worker's slot, and keeps the worker's count of open claims."""

from muster.fleet.pools.ledger import Ledger, renew_lease_alone
from muster.fleet.workers import registry
from muster.model.changes import ClaimChanged
from muster.model.claims import Claim, ClaimState
from muster.model.durations import milliseconds
from muster.model.eligibility import RefusalCount, Refused
from muster.model.errors import ErrorCode, Refusal
from muster.model.ids import Prefix
from muster.model.pools import Lease, LeaseState, NoCapacityReason
from muster.model.records import replace
from muster.model.subjects import DefinitionPin
from muster.model.worker_statuses import without_drain
from muster.model.workers import Worker
from muster.store.queries.claims import CLAIMS
from muster.store.queries.pools import LEASES
from muster.store.transaction import Transaction


def refused(worker: Worker) -> Refusal:
    eligibility = worker.eligibility
    assert eligibility.reason is not None
    message = f"The worker {worker.id!r} cannot take work: {eligibility.reason}."
    return Refusal(Refused(ErrorCode.REFUSED, message, (RefusalCount(eligibility.reason, 1),), eligibility))


async def take(
    tx: Transaction,
    worker: Worker,
    holder: str,
    ttl_seconds: int,
    pool: str | None,
    pin: DefinitionPin | None,
    run_id: str | None = None,
    place: Lease | None = None,
    workspace_id: str | None = None,
) -> Claim:
    """Takes a slot of a worker that can bid. If the pool is full, takes nothing and raises `NoMachine`.

    `place` is the lease with which the caller has been waiting in the pool's queue.
    """
    ledger = await Ledger.open_for(tx, pool) if pool else None
    if ledger and place and place.state is LeaseState.WAITING:
        raise ledger.no_machine(NoCapacityReason.ACQUIRE_TIMEOUT)
    lease = place or (await ledger.offer(holder, ttl_seconds, workspace_id) if ledger else None)
    stored = await registry.catch_up(tx, worker.id)
    assert stored is not None
    claim = Claim(
        Prefix.CLAIM.new_id(),
        worker.id,
        holder,
        pin,
        worker.capability_hash,
        worker.settlement_account_ref,
        ttl_ms=ttl_seconds * 1000,
        acquired_at=tx.now,
        expires_at=tx.now + milliseconds(ttl_seconds * 1000),
        lease_id=lease.id if lease else None,
        run_id=run_id,
    )
    await _record(tx, claim, replace(worker, open_claims=stored.open_claims + 1, last_claimed_at=tx.now))
    if ledger and place:
        ledger.take_up(place, claim.id, claim.ttl_ms)
    elif ledger and lease:
        ledger.take(replace(lease, claim_id=claim.id))
    return claim


async def renew(tx: Transaction, claim: Claim, ttl_ms: int) -> None:
    if claim.lease_id:
        renew_lease_alone(tx, await tx.require(LEASES, claim.lease_id), ttl_ms)
    tx.put(CLAIMS, replace(claim, ttl_ms=ttl_ms, expires_at=tx.now + milliseconds(ttl_ms)))


async def claim_and_lease(tx: Transaction, hold: Lease | Claim) -> tuple[Claim | None, Lease | None]:
    """The claim and the lease that go together, as they are now."""
    claim_id, lease_id = (hold.id, hold.lease_id) if isinstance(hold, Claim) else (hold.claim_id, hold.id)
    # Of a pair that ended long ago, one may have been pruned.
    claim = await tx.get(CLAIMS, claim_id) if claim_id else None
    lease = await tx.get(LEASES, lease_id) if lease_id else None
    return claim, lease


async def release(
    tx: Transaction, hold: Lease | Claim, how: ClaimState, poison: str | None = None
) -> Ledger | None:
    """Ends a claim and its lease, whose run must have ended. Returns the pool to rebalance."""
    claim, lease = await claim_and_lease(tx, hold)
    if claim and claim.is_open:
        await _free(tx, claim, how)
    if lease is None or not lease.is_open:
        return None
    ledger = await Ledger.open_for(tx, lease.pool_name, lease)
    # Nothing ran on a place that was granted and not taken up, so its machine stays warm.
    is_unused = lease.work_id is not None and how is ClaimState.EXPIRED
    ledger.end(lease.id, LeaseState.RELEASED if is_unused else LeaseState[how], poison)
    return ledger


async def _free(tx: Transaction, claim: Claim, state: ClaimState) -> None:
    worker = await registry.catch_up(tx, claim.worker_id)
    assert worker is not None
    ended = replace(claim, state=state, ended_at=tx.now)
    worker = replace(worker, open_claims=worker.open_claims - 1)
    await _record(tx, ended, worker if worker.open_claims else without_drain(worker))


async def _record(tx: Transaction, claim: Claim, worker: Worker) -> None:
    tx.put(CLAIMS, claim)
    tx.log(ClaimChanged(tx.stamp(), claim.id, claim.state, claim.worker_id))
    await registry.save(tx, worker)
