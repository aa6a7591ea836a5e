"""One attempt to take work. The eligibility, the slot, the machine and the work are taken in one commit."""

from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

from muster.fleet import tokens
from muster.fleet.claims import slots
from muster.fleet.idempotency import conflict
from muster.fleet.pools.ledger import Ledger, NoMachine
from muster.fleet.work import buckets, checks, lane_search, load, queues, save
from muster.fleet.work.choosing import Choosing
from muster.fleet.work.offers import Offers
from muster.fleet.work.places import Place
from muster.fleet.work.read import Held
from muster.fleet.work.shortages import Shortages
from muster.fleet.workers import recording
from muster.model.callers import Caller
from muster.model.errors import ErrorCode, Refusal, ended, invalid, not_found, refusal
from muster.model.ids import Prefix
from muster.model.pins import check_serves_current_pin
from muster.model.pools import Lease
from muster.model.records import record
from muster.model.subjects import DefinitionPin
from muster.model.work import crash_loops, events
from muster.model.work.delegations import Delegation
from muster.model.work.queues import Offer
from muster.model.work.records import Run, Work, line_of
from muster.model.work.states import WorkState
from muster.model.workers import Worker
from muster.store.queries import delegations
from muster.store.queries import work as queries
from muster.store.queries.claims import CLAIMS
from muster.store.queries.work import MESSAGES, RUNS, WORK
from muster.store.queries.workers import WORKERS
from muster.store.transaction import Transaction
from muster.subjects.directory import Observations

_MOST_LOOKS = 100


@record
class Begin:
    caller: Caller
    key: str
    request: str
    """The digests of its idempotency key and its input."""
    worker_id: str
    ttl_seconds: int
    task_id: str | None
    definition: DefinitionPin | None
    max_messages: int | None
    one_input: bool
    delegation_id: str | None


@record
class Begun:
    run: Run
    token: str
    held: Held


@dataclass
class NoRun:
    worker: Worker
    refusal: Refusal | None = None
    full_pools: dict[str, int] = field(default_factory=dict)
    """The pools and machines that the worker's work waits for, each with the best such work's arrival."""
    barred: frozenset[str] = frozenset()
    """The work that waits for the worker's open suspect to end, if it passed over any."""
    place: Lease | None = None
    retry_after: timedelta | None = None
    """When to look again unprompted, as when a pool will retry its driver, which it does not log."""
    is_unfinished: bool = False
    """Whether the look broke off, and must go on in another command."""


def _run_ids_by_key(_tx: Transaction) -> dict[str, str | None]:
    return {}


async def runs_begun_by(tx: Transaction, keys: list[str]) -> dict[str, str | None]:
    known = tx.working_copy(_run_ids_by_key)
    if unknown := {key for key in keys if key not in known}:
        known |= await queries.runs_by_key(tx, unknown)
    return known


async def prepare(tx: Transaction, worker_ids: list[str]) -> None:
    """Reads, once for a whole commit, what its attempts will need."""
    workers = await tx.get_many(WORKERS, worker_ids)
    takers = [workers[each] for each in worker_ids if each in workers]
    foreseen = await Offers.of(tx).prepare(takers)
    if await queues.has_lanes(tx):
        # Each taker may have to pass one lane, whose throttle the take before it has filled.
        foreseen += (await lane_search.read_ahead(tx, takers, 2 * len(takers)))[: len(takers)]
    await load.work(tx, [offer.id for offer in foreseen])


async def attempt(begin: Begin, seen: Observations, place: Place, tx: Transaction) -> Begun | NoRun:
    worker = recording.authorize(await recording.present(tx, begin.worker_id, seen), begin.caller)
    if run_id := (await runs_begun_by(tx, [begin.key]))[begin.key]:
        run = await tx.require(RUNS, run_id)
        if run.request != begin.request:
            raise conflict()
        checks.check_open(run)
        await place.give_up(tx)
        return await _begun(tx, begin, await tx.require(WORK, run.work_id))
    check_serves_current_pin(worker, begin.definition)
    named = await _named_work(tx, worker, begin)
    if not worker.eligibility.can_bid:
        await place.give_up(tx)
        return NoRun(worker, slots.refused(worker))
    with suppress(lane_search.Unfinished):
        for _ in range(_MOST_LOOKS):
            if outcome := await _take_the_best(tx, begin, worker, named, place):
                return outcome
            named = named and await tx.require(WORK, named.id)
    await place.give_up(tx)
    return NoRun(worker, is_unfinished=True)


async def _take_the_best(
    tx: Transaction, begin: Begin, worker: Worker, named: Work | None, place: Place
) -> Begun | NoRun | None:
    """None where it had to take a task out of line, and must look again."""
    nothing, shortages = NoRun(worker), Shortages(tx, place)
    look = Choosing(tx, worker, shortages)
    async for offer in _only(named, worker) if named else look.offers():
        if offer.id in nothing.barred:
            continue
        if await shortages.is_left_to_another(offer):
            look.leave_to_another()
            continue
        work = await tx.require(WORK, offer.id)
        hold = await buckets.hold_on(tx, work.throttles)
        if work.reserved_until and (hold or not work.selector.admits(worker)):
            await save.apply(tx, work.id, events.Unreserve())
            return None
        if hold:  # Only a task that was asked for by name comes this far.
            shortages.retry_within(hold.until - tx.now if hold.until else timedelta())
            continue
        if work.workspace_id and await shortages.rules_out(str(work.pool_name), work.workspace_id, work.turn):
            continue
        # All that the worker may not take is noted at once, which spares reading each.
        suspects = await queries.suspects(tx) if crash_loops.is_suspect(work) else []
        if barred := crash_loops.barred_for(worker.id, suspects):
            nothing.barred = barred
            continue
        try:
            return await _take(tx, begin, worker, work, place, look)
        except NoMachine as full:
            await shortages.note(work, full.error)
    nothing.full_pools, nothing.retry_after = shortages.waits, shortages.retry_after
    since = await look.waits_since(shortages.wanted) if shortages.wanted else 0
    nothing.place = await place.hold_for(tx, shortages.wanted, since, begin.caller.principal)
    return nothing


async def _only(work: Work, worker: Worker) -> AsyncIterator[Offer]:
    if work.line and (work.line == line_of(worker.id) or (work.is_task and not work.reserved_until)):
        yield Offer.of(work)


async def _named_work(tx: Transaction, worker: Worker, begin: Begin) -> Work | None:
    if begin.delegation_id is not None:
        return await _named_delegation(tx, worker, begin.delegation_id)
    return await _named_task(tx, worker, begin.task_id) if begin.task_id else None


async def _named_delegation(tx: Transaction, worker: Worker, delegation_id: str) -> Work:
    work = (await load.delegations(tx, [delegation_id])).get(delegation_id)
    # The same words for another worker's and a missing one.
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
    if task.deadline <= tx.now:  # The timers have yet to come to it.
        raise ended("task", task_id, WorkState.EXPIRED)
    is_anothers = task.reserved_until is not None and task.worker_id != worker.id
    if task.state is not WorkState.QUEUED or is_anothers:
        raise refusal(ErrorCode.CONFLICT, f"The worker {task.worker_id!r} has taken this task.")
    return task


async def _take(
    tx: Transaction, begin: Begin, worker: Worker, work: Work, place: Place, look: Choosing
) -> Begun:
    """Raises `NoMachine`, having taken nothing."""
    holder, pool, run_id = begin.caller.principal, work.pool_name, Prefix.RUN.new_id()
    pin = worker.definition if work.is_task or begin.definition else work.definition
    own_place = await place.lease_for(tx, work)
    claim = await slots.take(
        tx, worker, holder, begin.ttl_seconds, pool, pin, run_id, own_place, work.workspace_id
    )
    await place.give_up(tx)
    await look.end_turn(work)
    is_new = None
    if pool and work.workspace_id:
        is_new = (await Ledger.open_for(tx, pool)).workspaces.begin_run(work.workspace_id)
    take = events.Take(claim, begin.key, begin.request, begin.max_messages, begin.one_input, is_new)
    work = await save.apply(tx, work.id, take)
    tx.working_copy(_run_ids_by_key)[begin.key] = run_id
    return await _begun(tx, begin, work)


async def _begun(tx: Transaction, begin: Begin, work: Work) -> Begun:
    caller, run = begin.caller, await tx.require(RUNS, str(work.run_id))
    # Only a digest is kept, so a replay gets a token of its own.
    ties = {"run_id": run.id, "delegation_id": work.delegation_id, "work_id": work.id}
    issued = tokens.issue(tx, caller.principal, (), caller.expires_at, maker_id=caller.token_id, **ties)
    (delegation,) = await delegations.views(tx, [work], tx.cursor)
    messages = await tx.get_many(MESSAGES, [each for each in run.message_ids if each != work.message_id])
    held: Held = [
        (WORK, work.id, work),
        (Delegation, work.id, delegation),
        (RUNS, run.id, run),
        (CLAIMS, run.claim_id, await tx.require(CLAIMS, run.claim_id)),
        (WORKERS, begin.worker_id, await tx.require(WORKERS, begin.worker_id)),
        *((MESSAGES, message.id, message) for message in messages.values()),
    ]
    return Begun(run, issued.secret, held)
