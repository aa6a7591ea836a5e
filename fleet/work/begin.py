"""One attempt to take work. The eligibility, the slot, the machine and the work are taken in one commit."""

import time
from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import chain, islice, repeat

from muster.fleet import tokens
from muster.fleet.claims import slots
from muster.fleet.idempotency import conflict
from muster.fleet.pools.ledger import Ledger, NoMachine
from muster.fleet.prefetch import PrefetchHint
from muster.fleet.work import buckets, checks, lane_search, load, queues, save
from muster.fleet.work.batch_size import BatchSize
from muster.fleet.work.fairness import FairSearch
from muster.fleet.work.offers import Offers
from muster.fleet.work.poll_lease import PollLease
from muster.fleet.work.read import Loaded
from muster.fleet.work.shortages import Shortages
from muster.fleet.workers import registry
from muster.model.callers import Caller
from muster.model.claims import Claim
from muster.model.errors import ErrorCode, Refusal, ended, invalid, not_found, refusal
from muster.model.ids import Prefix
from muster.model.limits import Limits
from muster.model.pools import Lease
from muster.model.records import record
from muster.model.subjects import DefinitionPin
from muster.model.work import crash_loops, events
from muster.model.work.delegations import Delegation
from muster.model.work.lines import line_of
from muster.model.work.queues import Offer
from muster.model.work.records import Message, Run, Work
from muster.model.work.states import WorkState
from muster.model.worker_requests import check_serves_current_pin
from muster.model.workers import Worker
from muster.store.database.statements import Row
from muster.store.queries import delegations
from muster.store.queries import work as queries
from muster.store.queries.claims import CLAIMS
from muster.store.queries.work import MESSAGES, RUNS, WORK
from muster.store.queries.workers import WORKERS
from muster.store.transaction import Read, Transaction, read_by_keys
from muster.store.writer import MAX_BATCH, first_reads
from muster.subjects.directory import Observations

MAX_TAKING_SECONDS = 0.5
"""How long a batch may hold the tenant's lock. A batch of 100 usually needs 30 ms."""
_MOST_SEARCHES = 100
_NO_LEASE = PollLease(None, may_queue=False)


@record
class PollRequest:
    caller: Caller
    key: str
    request: str
    """`key` and `request` are the digests of the idempotency key and of the input."""
    worker_id: str
    ttl_seconds: int
    definition: DefinitionPin | None
    max_messages: int | None
    one_input: bool
    task_id: str | None = None
    delegation_id: str | None = None
    count: int = 1
    """The most runs to take."""
    is_batch: bool = False


@record
class PendingAttempt:
    """An attempt that is waiting in the writer's queue."""

    begin: PollRequest
    hint: PrefetchHint | None
    at: datetime


@record
class Begun:
    run: Run
    token: str
    work: Work
    delegation: Delegation
    claim: Claim
    worker: Worker
    messages: Collection[Message]

    @property
    def records(self) -> Loaded:
        return [
            (WORK, self.work.id, self.work),
            (Delegation, self.work.id, self.delegation),
            (RUNS, self.run.id, self.run),
            (CLAIMS, self.claim.id, self.claim),
            (WORKERS, self.worker.id, self.worker),
            *((MESSAGES, message.id, message) for message in self.messages),
        ]


@dataclass
class NoRun:
    worker: Worker
    refusal: Refusal | None = None
    full_pools: dict[str, int] = field(default_factory=dict)
    """The pools and machines that the worker's work waits for, each with the best such work's arrival."""
    barred: frozenset[str] = frozenset()
    """The work that this worker may not take until its open suspect ends. See `crash_loops`."""
    lease: Lease | None = None
    """The poll's lease in a full pool's queue."""
    retry_after: timedelta | None = None
    """When to try again with no wake-up, as when a pool will retry its driver, which is not logged."""
    is_unfinished: bool = False
    """Whether the search broke off, and must go on in another command."""


def _run_ids_by_key(_tx: Transaction) -> dict[str, str | None]:
    return {}


def _read_of_keys(keys: list[str]) -> Read:
    def keep(tx: Transaction, rows: Sequence[Row]) -> None:
        tx.working_copy(_run_ids_by_key).update(dict.fromkeys(keys) | {row[0]: row[1] for row in rows})

    return Read(queries.RUN_IDS_BY_KEY, {"keys": keys}, keep)


@first_reads(lambda keys: [_read_of_keys(keys)])
async def runs_begun_by(tx: Transaction, keys: list[str]) -> dict[str, str | None]:
    """The id of one run for each key that has begun any."""
    known = tx.working_copy(_run_ids_by_key)
    if unknown := [key for key in keys if key not in known]:
        await tx.read(_read_of_keys(unknown))
    return known


def _early_reads(attempts: list[PendingAttempt]) -> list[Read]:
    reads = [read_by_keys(WORKERS, list({each.begin.worker_id for each in attempts})), queues.READ_SIZE]
    if known := [(each.begin, each.hint) for each in attempts if each.hint]:
        further = sum(min(begin.count, its.most_runs or begin.count) - 1 for begin, its in known)
        hints = {begin.worker_id: hint for begin, hint in known}
        reads += Offers.early_reads(hints, len(attempts) + min(further, MAX_BATCH), attempts[-1].at)
    return reads


@first_reads(_early_reads)
async def prepare(tx: Transaction, attempts: list[PendingAttempt]) -> None:
    """Reads, once for a whole commit, what its attempts will need."""
    begins = [each.begin for each in attempts]
    workers = await tx.get_many(WORKERS, [begin.worker_id for begin in begins])
    wants = [(workers[each.worker_id], each.count) for each in begins if each.worker_id in workers]
    further = chain.from_iterable(repeat(worker, _slots_for(worker, count) - 1) for worker, count in wants)
    # A worker is listed once for each run that it may take, up to what one commit has time for.
    pollers = [*(worker for worker, _ in wants), *islice(further, MAX_BATCH)]
    foreseen = await Offers.of(tx).prepare(pollers)
    if await queues.has_lanes(tx):
        # Each take may have to skip one lane, whose throttle the take before it has filled.
        foreseen += (await lane_search.read_ahead(tx, pollers, 2 * len(pollers)))[: len(pollers)]
    await load.work(tx, [offer.id for offer in foreseen])


def _slots_for(worker: Worker, count: int) -> int:
    return count if worker.max_concurrent is None else min(count, worker.max_concurrent - worker.load)


async def attempt(
    limits: Limits, begin: PollRequest, seen: Observations, poll_lease: PollLease, tx: Transaction
) -> list[Begun] | NoRun:
    """The list is empty only for the repeat of a batch whose runs have all ended."""
    worker = registry.authorize(await registry.present(tx, begin.worker_id, seen), begin.caller)
    if run_id := (await runs_begun_by(tx, [begin.key]))[begin.key]:
        runs = await _still_open(tx, begin, await tx.require(RUNS, run_id))
        await poll_lease.release(tx)
        return await _begun(tx, begin, [run.work_id for run in runs])
    check_serves_current_pin(worker, begin.definition)
    size = BatchSize(tx, limits) if begin.count > 1 else None
    outcome = await _take_one(tx, begin, worker, poll_lease, size)
    if isinstance(outcome, NoRun):
        return outcome
    taken, deadline = [outcome.id], time.monotonic() + MAX_TAKING_SECONDS
    while size and len(taken) < begin.count and time.monotonic() < deadline:
        size.add(outcome)
        # Each further run is chosen as another poll in this commit would choose it.
        worker = registry.authorize(await registry.present(tx, begin.worker_id, seen), begin.caller)
        if isinstance(outcome := await _take_one(tx, begin, worker, _NO_LEASE, size), NoRun):
            break
        taken.append(outcome.id)
    return await _begun(tx, begin, taken)


async def _still_open(tx: Transaction, begin: PollRequest, run: Run) -> list[Run]:
    """The open runs to return for a repeated key. `run` is one of the runs that the key began."""
    if run.request != begin.request:
        raise conflict()
    if begin.is_batch:
        return [each for each in await queries.runs_of_key(tx, begin.key, begin.count) if each.is_open]
    checks.check_open(run)
    return [run]


async def _take_one(
    tx: Transaction, begin: PollRequest, worker: Worker, poll_lease: PollLease, size: BatchSize | None
) -> Work | NoRun:
    named = await _named_work(tx, worker, begin)
    if not worker.eligibility.can_bid:
        await poll_lease.release(tx)
        return NoRun(worker, slots.refused(worker))
    with suppress(lane_search.Unfinished):
        for _ in range(_MOST_SEARCHES):
            if outcome := await _take_the_best(tx, begin, worker, named, poll_lease, size):
                return outcome
            named = named and await tx.require(WORK, named.id)
    await poll_lease.release(tx)
    return NoRun(worker, is_unfinished=True)


async def _take_the_best(
    tx: Transaction,
    begin: PollRequest,
    worker: Worker,
    named: Work | None,
    poll_lease: PollLease,
    size: BatchSize | None,
) -> Work | NoRun | None:
    """Returns None if it had to move a task to another line, and the search must start again."""
    nothing, shortages = NoRun(worker), Shortages(tx, poll_lease)
    search = FairSearch(tx, worker, shortages)
    # The event loop would spend a task on closing a generator that was merely dropped.
    async with aclosing(_only(named, worker) if named else await search.offers()) as offers:
        async for offer in offers:
            if offer.id in nothing.barred:
                continue
            if await shortages.is_left_to_another(offer):
                search.leave_to_another()
                continue
            work = await tx.require(WORK, offer.id)
            hold = await buckets.hold_on(tx, work.throttles)
            if work.reserved_until and (hold or not work.selector.admits(worker)):
                await save.apply(tx, work.id, events.Unreserve())
                return None
            if hold:  # Only a task that was asked for by name comes this far.
                shortages.retry_within(hold.until - tx.now if hold.until else timedelta())
                continue
            if work.workspace_id and await shortages.rules_out(
                str(work.pool_name), work.workspace_id, work.turn
            ):
                continue
            # Bar all the suspects at once, which spares reading each.
            suspects = await queries.suspects(tx) if crash_loops.is_suspect(work) else []
            if barred := crash_loops.barred_for(worker.id, suspects):
                nothing.barred = barred
                continue
            if size and not await size.fits(work):
                return nothing
            try:
                return await _take(tx, begin, worker, work, poll_lease, search)
            except NoMachine as full:
                await shortages.note(work, full.error)
    nothing.full_pools, nothing.retry_after = shortages.waits, shortages.retry_after
    since = await search.waits_since(shortages.wanted) if shortages.wanted else 0
    nothing.lease = await poll_lease.queue_for(tx, shortages.wanted, since, begin.caller.principal)
    return nothing


async def _only(work: Work, worker: Worker) -> AsyncGenerator[Offer]:
    if work.line and (work.line == line_of(worker.id) or (work.is_task and not work.reserved_until)):
        yield Offer.of(work)


async def _named_work(tx: Transaction, worker: Worker, begin: PollRequest) -> Work | None:
    if begin.delegation_id is not None:
        return await _named_delegation(tx, worker, begin.delegation_id)
    return await _named_task(tx, worker, begin.task_id) if begin.task_id else None


async def _named_delegation(tx: Transaction, worker: Worker, delegation_id: str) -> Work:
    work = (await load.delegations(tx, [delegation_id])).get(delegation_id)
    # Another worker's delegation must look the same as a missing one.
    if work is None or work.worker_id != worker.id:
        raise not_found("delegation")
    if work.is_task:
        raise invalid("delegationId", "is that of a task, which is taken by `taskId`")
    if not work.is_open:
        raise ended("delegation", delegation_id, work.delegation_state)
    if work.has_open_run:
        raise refusal(ErrorCode.CONFLICT, "This delegation has been taken, and its run is still open.")
    return work


async def _named_task(tx: Transaction, worker: Worker, task_id: str) -> Work:
    task = await checks.task(tx, task_id)
    if not task.selector.admits(worker):
        raise refusal(ErrorCode.PERMISSION_DENIED, "This task's selector does not match the worker.")
    if not task.is_open:
        raise ended("task", task_id, task.state)
    if task.deadline <= tx.now:  # Its timer has not fired yet.
        raise ended("task", task_id, WorkState.EXPIRED)
    is_anothers = task.reserved_until is not None and task.worker_id != worker.id
    if task.state is not WorkState.QUEUED or is_anothers:
        raise refusal(ErrorCode.CONFLICT, f"The worker {task.worker_id!r} has taken this task.")
    return task


async def _take(
    tx: Transaction, begin: PollRequest, worker: Worker, work: Work, poll_lease: PollLease, search: FairSearch
) -> Work:
    """Raises `NoMachine`, having taken nothing."""
    holder, pool, run_id = begin.caller.principal, work.pool_name, Prefix.RUN.new_id()
    pin = worker.definition if work.is_task or begin.definition else work.definition
    lease = await poll_lease.lease_for(tx, work)
    claim = await slots.take(
        tx, worker, holder, begin.ttl_seconds, pool, pin, run_id, lease, work.workspace_id
    )
    await poll_lease.release(tx)
    await search.end_turn(work)
    is_new = None
    if pool and work.workspace_id:
        is_new = (await Ledger.open_for(tx, pool)).workspaces.begin_run(work.workspace_id)
    take = events.Take(claim, begin.key, begin.request, begin.max_messages, begin.one_input, is_new)
    tx.working_copy(_run_ids_by_key)[begin.key] = run_id
    return await save.apply(tx, work.id, take)


async def _begun(tx: Transaction, begin: PollRequest, work_ids: list[str]) -> list[Begun]:
    taken = list((await tx.get_many(WORK, work_ids)).values())
    caller, worker, begun = begin.caller, await tx.require(WORKERS, begin.worker_id), []
    for work, delegation in zip(taken, await delegations.views(tx, taken, tx.cursor), strict=True):
        run = await tx.require(RUNS, str(work.run_id))
        # Only a digest is kept, so a replay gets a token of its own.
        ties = {"run_id": run.id, "delegation_id": work.delegation_id, "work_id": work.id}
        issued = tokens.issue(tx, caller.principal, (), caller.expires_at, maker_id=caller.token_id, **ties)
        messages = await tx.get_many(MESSAGES, [each for each in run.message_ids if each != work.message_id])
        claim = await tx.require(CLAIMS, run.claim_id)
        begun.append(Begun(run, issued.secret, work, delegation, claim, worker, messages.values()))
    return begun
