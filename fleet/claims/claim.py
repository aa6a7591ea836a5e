"""Claims a worker, by id or by filter."""

from functools import partial

from muster.fleet.claims import slots
from muster.fleet.fleet import Fleet
from muster.fleet.idempotency import IdempotencyKey
from muster.fleet.workers import read, registry
from muster.model.callers import Caller
from muster.model.claims import Claim, ClaimRequest
from muster.model.eligibility import Refused
from muster.model.errors import ErrorCode, RecordedRefusal, Refusal, ended, not_found, refusal
from muster.model.records import record
from muster.model.worker_requests import WorkerFilter
from muster.model.workers import Worker
from muster.store.queries import rankings
from muster.store.queries.claims import CLAIMS
from muster.store.queries.workers import WORKERS
from muster.store.transaction import Transaction
from muster.store.writer import Committed, Need
from muster.subjects.directory import MAX_REFS, Observations

# Each round asks a remote directory about twice as many of the best candidates as the last.
_FIRST_CANDIDATES = 16
_ROUNDS = 12


@record
class _Unobserved:
    """The best candidate's recipient is in a remote directory, which must first be asked about `refs`."""

    refs: list[str]


async def claim_worker(fleet: Fleet, caller: Caller, key: str, request: ClaimRequest) -> Committed[Claim]:
    request.check(fleet.limits)
    once = IdempotencyKey(fleet.limits, "claimWorker", caller.principal, key, request)
    if request.filter:
        return await _by_filter(fleet, caller, once, request, request.filter)
    assert request.worker_id is not None
    return await _by_id(fleet, caller, once, request, request.worker_id)


async def _by_id(
    fleet: Fleet, caller: Caller, once: IdempotencyKey, request: ClaimRequest, worker_id: str
) -> Committed[Claim]:
    seen = await read.observe_for_write(fleet, caller.tenant, worker_id)

    async def claim(tx: Transaction) -> Claim:
        if replayed := await _replayed(tx, once):
            return replayed
        worker = await registry.present(tx, worker_id, seen)
        if worker is None:
            raise not_found("worker")
        if not worker.eligibility.can_bid:
            raise slots.refused(worker)
        return await _take(tx, caller, once, request, worker)

    return await fleet.store.write(caller, claim, [once.need, (WORKERS, worker_id)])


async def _by_filter(
    fleet: Fleet, caller: Caller, once: IdempotencyKey, request: ClaimRequest, wanted: WorkerFilter
) -> Committed[Claim]:
    async def claim(seen: Observations, candidates: int, tx: Transaction) -> Claim | _Unobserved | None:
        if replayed := await _replayed(tx, once):
            return replayed
        best = await _best(fleet, tx, wanted, seen, candidates)
        if not isinstance(best, Worker):
            return best
        try:
            return await _take(tx, caller, once, request, best)
        except Refusal as refused:
            # `_best` may have logged changes to the workers that it passed over, and those must be committed.
            raise RecordedRefusal(refused.error) from None

    seen: Observations = {}
    needs: list[Need] = [once.need, (rankings.prepare, wanted)]
    for attempt in range(_ROUNDS):
        candidates = min(_FIRST_CANDIDATES * 2**attempt, MAX_REFS)
        committed = await fleet.store.write(caller, partial(claim, seen, candidates), needs)
        match committed.value:
            case Claim() as won:
                return Committed(won, committed.cursor)
            case _Unobserved(refs):
                seen = await fleet.directory.observe_for_write(caller.tenant, refs)
            case None:
                raise await _nobody(fleet, caller.tenant, wanted)
    raise refusal(ErrorCode.UNAVAILABLE, "The recipients that match are changing too fast to choose one.")


async def _best(
    fleet: Fleet, tx: Transaction, wanted: WorkerFilter, seen: Observations, candidates: int
) -> Worker | _Unobserved | None:
    await registry.record_observations(tx, seen)
    while worker := await rankings.Rankings.of(tx).best(wanted):
        if worker.has_recipient and fleet.directory.is_remote and worker.subject_ref not in seen:
            ranked = await rankings.best_bidders(tx, wanted, candidates)
            return _Unobserved([each.subject_ref for each in ranked if each.has_recipient])
        if worker.as_of(tx.now).eligibility.can_bid:
            return worker
        # The worker's heartbeat lapsed after the last sweep. Logging the lapse takes it out of the ranking.
        await registry.catch_up(tx, worker.id)
    return None


async def _nobody(fleet: Fleet, tenant: str, wanted: WorkerFilter) -> Refusal:
    # Counted after the commit, as it reads every match and must not do so under the tenant's lock.
    counts = await read.worker_stats(fleet, tenant, wanted)
    message = "No worker that matches can take work." if counts.total else "No worker matches the filter."
    return Refusal(Refused(ErrorCode.REFUSED, message, counts.refusals, None))


async def _replayed(tx: Transaction, once: IdempotencyKey) -> Claim | None:
    claim_id = await once.replayed(tx)
    claim = await tx.require(CLAIMS, claim_id) if claim_id else None
    if claim and not claim.is_open:
        raise ended("claim", claim.id, claim.state)
    return claim


async def _take(
    tx: Transaction, caller: Caller, once: IdempotencyKey, request: ClaimRequest, worker: Worker
) -> Claim:
    claim = await slots.take(
        tx, worker, caller.principal, request.ttl_seconds, request.pool, worker.definition
    )
    once.use(tx, claim.id)
    return claim
