"""Submits tasks and starts delegations: roots, or the children of an open run."""

import asyncio
from collections.abc import Sequence
from functools import partial

from muster.fleet.batches import write_each
from muster.fleet.claims import slots
from muster.fleet.fleet import Fleet
from muster.fleet.idempotency import IdempotencyKey
from muster.fleet.pools.ledger import no_such_pool
from muster.fleet.work import checks, load, queues, save, throttles
from muster.fleet.work.steer import Receipt, receipt
from muster.fleet.workers import registry
from muster.model.budgets import Amounts, BudgetScope, Grant, check_reservation
from muster.model.callers import Caller
from muster.model.content import json_content
from muster.model.durations import milliseconds
from muster.model.eligibility import RefusalReason
from muster.model.errors import ErrorCode, Refusal, not_found, refusal
from muster.model.ids import Prefix, new_id
from muster.model.labels import check_labels
from muster.model.limits import Limits
from muster.model.records import record, replace
from muster.model.schedules import Schedule
from muster.model.work.records import TASK_PREFIX, Run, Work
from muster.model.work.requests import Start, Submission
from muster.store.queries import work as queries
from muster.store.queries.pools import POOLS
from muster.store.queries.work import WORK
from muster.store.transaction import Transaction
from muster.store.writer import Committed, Need

# A worker that is only paused, busy or not ready gets its messages later.
_LASTING_BLOCKERS = (RefusalReason.DISABLED, RefusalReason.UNPINNED_DEFINITION)


@record
class Submit:
    key: str
    request: Submission
    parent_run_id: str | None


async def submit_tasks(
    fleet: Fleet, caller: Caller, submits: Sequence[Submit]
) -> list[Committed[Work] | Refusal]:
    return await write_each(partial(_submit, fleet, caller), submits)


def _submit(fleet: Fleet, caller: Caller, submit: Submit) -> asyncio.Future[Committed[Work]]:
    limits, parent_run_id = fleet.limits, submit.parent_run_id
    limits.check_id("parentRunId", parent_run_id)
    submit.request.check(limits)
    request = submit.request.tidied()
    once = IdempotencyKey(limits, "submitTask", caller.principal, submit.key, request.as_compared)

    async def command(tx: Transaction) -> Work:
        run, parent = await _parent(tx, caller, parent_run_id)
        key = once.of_child("submitChild", parent)
        if task_id := await key.replayed(tx):
            return await tx.require(WORK, task_id)
        if run:
            checks.check_open(run)
        task = await save.create(
            tx, await _new_task(limits, tx, caller, request.inheriting_from(parent), parent)
        )
        key.use(tx, task.id)
        return task

    needs: list[Need] = [(queues.prepare, (request.selector, request.pool))]
    needs.append((load.runs, parent_run_id) if parent_run_id else once.need)
    if terms := request.lane_terms(caller.principal):
        needs.append((load.lanes, terms))
    if request.pool:
        needs.append((POOLS, request.pool))
    return fleet.store.write(caller, command, needs)


async def submit_scheduled(limits: Limits, tx: Transaction, schedule: Schedule) -> Work:
    """The schedule's body must be loaded in full. A refusal comes before any write."""
    owner = Caller(tx.tenant, schedule.owner, ())
    task = await _new_task(limits, tx, owner, schedule.template, None)
    return await save.create(tx, replace(task, body=schedule.body, schedule_id=schedule.id))


async def start_delegation(
    fleet: Fleet, caller: Caller, key: str, request: Start, parent_run_id: str | None
) -> Committed[Receipt]:
    fleet.limits.check_id("parentRunId", parent_run_id)
    request.check(fleet.limits)
    once = IdempotencyKey(fleet.limits, "startDelegation", caller.principal, key, request)

    async def command(tx: Transaction) -> Receipt:
        run, parent = await _parent(tx, caller, parent_run_id)
        key = once.of_child("startChild", parent)
        if message_id := await key.replayed(tx):
            work = (await queries.by_first_message(tx, [message_id]))[message_id]
            assert work is not None
        else:
            if run:
                checks.check_open(run)
            work = await save.create(tx, await _new_delegation(fleet.limits, tx, caller, request, parent))
            key.use(tx, work.message_id, kept_by=work.id)
        return await receipt(tx, work, work.message_id)

    return await fleet.store.write(caller, command)


async def _parent(tx: Transaction, caller: Caller, run_id: str | None) -> tuple[Run | None, Work | None]:
    if run_id is None:
        return None, None
    run = await checks.own_run(tx, run_id, caller)
    return run, await tx.require(WORK, run.work_id)


async def _new_task(
    limits: Limits, tx: Transaction, caller: Caller, request: Submission, parent: Work | None
) -> Work:
    not_before, deadline = request.times(tx.now)
    check_labels(limits, "labels", request.labels)
    work = await _new_work(limits, tx, caller, new_id(TASK_PREFIX), request, parent, request.budget)
    task = replace(
        work,
        first_due_at=max(not_before or tx.now, tx.now),
        deadline=deadline,
        title=request.title,
        labels=request.labels,
        selector=request.selector,
        priority=request.priority or 0,
        not_before=not_before,
        timeout_seconds=request.timeout_seconds,
        retry=request.retry,
        escalations=request.escalations,
        fairness_key=request.fairness_key,
        throttles=request.throttles,
        choices=request.choices,
        trace_context=request.trace_context or work.trace_context,
    )
    await throttles.check_known(tx, task.throttles)
    await queues.check_room(limits, tx, task, is_new=True)
    return task


async def _new_delegation(
    limits: Limits, tx: Transaction, caller: Caller, request: Start, parent: Work | None
) -> Work:
    reserved = request.budget if request.budget_scope is BudgetScope.SUBTREE else None
    work = await _new_work(limits, tx, caller, Prefix.DELEGATION.new_id(), request, parent, reserved)
    worker = await registry.present(tx, request.worker_id)
    if worker is None:
        raise not_found("worker")
    if any(blocker in _LASTING_BLOCKERS for blocker in worker.eligibility.blockers):
        raise slots.refused(worker)
    return replace(
        work,
        deadline=tx.now + milliseconds(limits.delegation_life_ms),
        life_ms=limits.delegation_life_ms,
        delegation_id=work.id,
        worker_id=worker.id,
        definition=worker.definition,
        lifecycle=request.lifecycle,
        budget_scope=request.budget_scope,
        report_to_parent=request.report_to_parent,
    )


async def _new_work(
    limits: Limits,
    tx: Transaction,
    caller: Caller,
    work_id: str,
    request: Submission | Start,
    parent: Work | None,
    reserved: Amounts | None,
) -> Work:
    """`reserved` is what the new work would take from its parent's budget."""
    if request.pool and await tx.get(POOLS, request.pool) is None:
        raise no_such_pool(request.pool)
    return Work(
        work_id,
        caller.principal,
        created_at=tx.now,
        changed_at=tx.now,
        first_due_at=tx.now,
        deadline=tx.now,
        message_id=Prefix.MESSAGE + work_id.partition("_")[2],
        body=json_content(request.body),
        grant=_grant_of_child(limits, parent, request.grant, reserved)
        if parent
        else _grant_of_root(limits, request.grant),
        budget=request.budget,
        pool_name=request.pool,
        workspace=request.workspace,
        trace_context=parent.trace_context if parent else None,
        parent_id=parent.id if parent else None,
        depth=parent.depth + 1 if parent else 0,
        detached=request.detached,
    )


def _grant_of_root(limits: Limits, asked: Grant | None) -> Grant:
    if asked and asked.max_depth > limits.delegation_depth:
        raise limits.exceeded("delegation_depth", "`grant.maxDepth`")
    return asked or Grant((), limits.delegation_depth)


def _grant_of_child(limits: Limits, parent: Work, asked: Grant | None, reserved: Amounts | None) -> Grant:
    if parent.depth >= parent.grant.max_depth:
        message = f"The parent's grant allows no child deeper than {parent.grant.max_depth}."
        raise refusal(ErrorCode.PERMISSION_DENIED, message)
    if asked and not parent.grant.covers(asked):
        message = "A child's tools and `maxDepth` must lie within its parent's."
        raise refusal(ErrorCode.PERMISSION_DENIED, message)
    if parent.open_children >= limits.live_children:
        raise limits.exceeded("live_children", "The number of this delegation's live children")
    if reserved is not None:
        check_reservation(reserved, parent.budget, parent.committed)
    return asked or parent.grant
