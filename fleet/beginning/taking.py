"""One attempt to take work. The eligibility, the slot, the machine and the work are taken in one commit."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import timedelta

from muster.fleet import tokens
from muster.fleet.backlog import board
from muster.fleet.backlog.offers import Offers
from muster.fleet.beginning.places import Place
from muster.fleet.claims import slots
from muster.fleet.delegations import checks
from muster.fleet.delegations.conversation import Conversation
from muster.fleet.delegations.loading import load_delegations, load_tasks
from muster.fleet.idempotency import IdempotencyKey
from muster.fleet.pools.ledger import NoMachine
from muster.fleet.workers import recording
from muster.model import crash_loops
from muster.model.budgets import BudgetScope
from muster.model.callers import Caller
from muster.model.choosing import Offer
from muster.model.content import text_content
from muster.model.delegations import Delegation, DelegationLifecycle, MessageKind, Run
from muster.model.errors import ErrorCode, Refusal, ended, not_found, refusal
from muster.model.ids import Prefix
from muster.model.pins import check_serves_current_pin
from muster.model.pools import Lease, NoCapacityReason
from muster.model.records import record, replace
from muster.model.subjects import DefinitionPin
from muster.model.tasks import Task, TaskAction, TaskState, line_kept_for
from muster.model.workers import Worker
from muster.store.queries import tasks
from muster.store.queries.crash_loops import suspects
from muster.store.queries.delegations import DELEGATIONS, RUNS
from muster.store.queries.tasks import TASKS
from muster.store.queries.workers import WORKERS
from muster.store.transaction import Transaction
from muster.subjects.directory import Observations

_MOST_LOOKS = 100


@record
class Begin:
    caller: Caller
    once: IdempotencyKey
    worker_id: str
    ttl_seconds: int
    task_id: str | None
    definition: DefinitionPin | None
    max_messages: int | None


@record
class Begun:
    run: Run
    token: str
    work_id: str


@dataclass
class NoRun:
    worker: Worker
    refusal: Refusal | None = None
    full_pools: dict[str, int] = field(default_factory=dict)
    """The pools that the worker's work waits for, each with the arrival of the best such work."""
    barred: frozenset[str] = frozenset()
    """The work that waits for the worker's open suspect to end, if it passed over any."""
    place: Lease | None = None
    retry_after: timedelta | None = None
    """When to look again unprompted, as when a pool will retry its driver, which it does not log."""


def _long_bodies(_tx: Transaction) -> dict[str, str]:
    """For `Transaction.working_copy`: the bodies of the tasks about to be taken for the first time, by id."""
    return {}


async def prepare(tx: Transaction, worker_ids: list[str]) -> None:
    """Reads, once for a whole commit, what its attempts will need."""
    workers = await tx.get_many(WORKERS, worker_ids)
    takers = [workers[each] for each in worker_ids if each in workers]
    foreseen = await Offers.of(tx).prepare(takers)
    await load_delegations(tx, [offer.id for offer in foreseen if not offer.is_task])
    task_ids = [offer.id for offer in foreseen if offer.is_task]
    await load_tasks(tx, task_ids)
    await _load_long_bodies(tx, list((await tx.get_many(TASKS, task_ids)).values()))


async def attempt(begin: Begin, seen: Observations, place: Place, tx: Transaction) -> Begun | NoRun:
    worker = recording.authorize(await recording.present(tx, begin.worker_id, seen), begin.caller)
    if run_id := await begin.once.replayed(tx):
        run = await tx.require(RUNS, run_id)
        checks.check_open(run)
        await place.give_up(tx)
        return _begun(tx, begin, run, run.delegation_id)
    check_serves_current_pin(worker, begin.definition)
    named = await _named_task(tx, worker, begin.task_id) if begin.task_id else None
    if not worker.eligibility.can_bid:
        await place.give_up(tx)
        return NoRun(worker, slots.refused(worker))
    for _ in range(_MOST_LOOKS):
        if outcome := await _take_the_best(tx, begin, worker, named, place):
            return outcome
        named = named and await tx.require(TASKS, named.id)
    await place.give_up(tx)
    return NoRun(worker, retry_after=timedelta())


async def _take_the_best(
    tx: Transaction, begin: Begin, worker: Worker, named: Task | None, place: Place
) -> Begun | NoRun | None:
    """None where it had to take a task out of line, and must look again."""
    nothing, wanted = NoRun(worker), None
    closed_pools: set[str] = set()
    async for offer in _only(named, worker) if named else Offers.of(tx).for_worker(worker, closed_pools):
        if offer.id in nothing.barred:
            continue
        if offer.pool_name and await place.is_held_by_another(tx, offer):
            nothing.full_pools.setdefault(offer.pool_name, offer.arrival)
            continue
        task = await tx.require(TASKS, offer.id) if offer.is_task else None
        if task and task.reserved_until and not task.selector.admits(worker):
            # The worker that it is kept for has changed since, and no longer matches.
            await board.save(tx, replace(task, reserved_until=None), TaskAction.UPDATED, by_gateway=True)
            return None
        if barred := await _barred_with(tx, worker, task.delegation_id if task else offer.id):
            nothing.barred = barred
            continue
        try:
            return await _take(tx, begin, worker, offer, task, place)
        except NoMachine as full:
            closed_pools.add(str(offer.pool_name))
            nothing.full_pools.setdefault(str(offer.pool_name), offer.arrival)
            if full.error.reason is NoCapacityReason.ACQUIRE_TIMEOUT:
                wanted = wanted or offer
            elif full.error.reason is NoCapacityReason.DRIVER_ERROR:
                nothing.retry_after = timedelta(milliseconds=full.error.retry_after_ms or 0)
    nothing.place = await place.hold_for(tx, wanted, begin.caller.principal)
    return nothing


async def _barred_with(tx: Transaction, worker: Worker, delegation_id: str | None) -> frozenset[str]:
    """Nothing if the worker may take this work. Otherwise all that it may not, which spares reading each."""
    if delegation_id and crash_loops.is_suspect(await tx.require(DELEGATIONS, delegation_id)):
        return crash_loops.barred_for(worker.id, await suspects(tx))
    return frozenset()


async def _only(task: Task, worker: Worker) -> AsyncIterator[Offer]:
    if task.line in (task.queue_id, line_kept_for(worker.id)):
        yield Offer.of(task)


async def _named_task(tx: Transaction, worker: Worker, task_id: str) -> Task:
    task = await tx.get(TASKS, task_id)
    if task is None:
        raise not_found("task")
    if not task.selector.admits(worker):
        raise refusal(ErrorCode.PERMISSION_DENIED, "This task's selector does not match the worker.")
    if not task.is_open:
        raise ended("task", task_id, task.state)
    if task.deadline <= tx.now:  # The timers have yet to come to it.
        raise ended("task", task_id, TaskState.EXPIRED)
    is_anothers = task.reserved_until is not None and task.worker_id != worker.id
    if task.state is not TaskState.QUEUED or is_anothers:
        raise refusal(ErrorCode.CONFLICT, f"The worker {task.worker_id!r} has taken this task.")
    return task


async def _take(
    tx: Transaction, begin: Begin, worker: Worker, offer: Offer, task: Task | None, place: Place
) -> Begun:
    """Raises `NoMachine`, having taken nothing."""
    holder, run_id = begin.caller.principal, Prefix.RUN.new_id()
    pin = (
        worker.definition
        if task or begin.definition
        else (await tx.require(DELEGATIONS, offer.id)).definition
    )
    own_place = await place.lease_in(tx, offer.pool_name)
    claim = await slots.take(tx, worker, holder, begin.ttl_seconds, offer.pool_name, pin, run_id, own_place)
    await place.give_up(tx)
    conversation = await _conversation_of(tx, task, worker) if task else await Conversation.open(tx, offer.id)
    await conversation.begin(run_id, claim, begin.max_messages)
    await conversation.finish()
    begin.once.use(tx, run_id, kept_by=conversation.delegation.id)
    return _begun(tx, begin, await tx.require(RUNS, run_id), offer.id)


def _begun(tx: Transaction, begin: Begin, run: Run, work_id: str) -> Begun:
    # Only a digest is kept, so a replay gets a token of its own.
    caller = begin.caller
    issued = tokens.issue(
        tx,
        caller.principal,
        (),
        caller.expires_at,
        run_id=run.id,
        delegation_id=run.delegation_id,
        maker_id=caller.token_id,
    )
    return Begun(run, issued.secret, work_id)


async def _conversation_of(tx: Transaction, task: Task, worker: Worker) -> Conversation:
    if task.delegation_id:
        return await Conversation.open(tx, task.delegation_id)
    delegation = Delegation(
        id=Prefix.DELEGATION.new_id(),
        worker_id=worker.id,
        starter=task.submitter,
        parent_id=task.parent_id,
        depth=task.depth,
        lifecycle=DelegationLifecycle.ASSIGNMENT,
        definition=worker.definition,
        grant=task.grant,
        budget=task.budget,
        budget_scope=BudgetScope.SUBTREE,
        report_to_parent=True,
        pool_name=task.pool_name,
        expires_at=task.deadline,
        task_id=task.id,
        started_at=tx.now,
    )
    await _load_long_bodies(tx, [task])
    long_body = tx.working_copy(_long_bodies).get(task.id)
    conversation = Conversation.start(tx, delegation, task)
    conversation.post(MessageKind.INPUT, text_content(long_body) if long_body else task.body)
    return conversation


async def _load_long_bodies(tx: Transaction, wanted: list[Task]) -> None:
    loaded = tx.working_copy(_long_bodies)
    is_left_out = (task for task in wanted if task.body and task.body.text is None and not task.delegation_id)
    if missing := [task.id for task in is_left_out if task.id not in loaded]:
        loaded |= await tasks.bodies(tx, missing)
