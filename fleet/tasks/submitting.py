"""Submits tasks: roots, or the children of an open run."""

import asyncio
from collections.abc import Sequence

from ulid import ULID

from muster.fleet.backlog import board, queues
from muster.fleet.delegations import checks, children
from muster.fleet.delegations.conversation import conversing
from muster.fleet.fleet import Fleet
from muster.fleet.idempotency import IdempotencyKey
from muster.fleet.pools.ledger import no_such_pool
from muster.model import task_lives
from muster.model.callers import Caller
from muster.model.content import json_content
from muster.model.delegations import Delegation
from muster.model.errors import Refusal
from muster.model.labels import check_labels
from muster.model.records import record
from muster.model.task_requests import Submission
from muster.model.tasks import TASK_PREFIX, Task, TaskAction
from muster.store.queries.delegations import DELEGATIONS
from muster.store.queries.pools import POOLS
from muster.store.queries.tasks import BACKLOG_SIZES, TASKS
from muster.store.transaction import Transaction
from muster.store.writer import Committed, Need

_AT_ONCE = 200


@record
class Submit:
    key: str
    request: Submission
    parent_run_id: str | None


async def submit_tasks(
    fleet: Fleet, caller: Caller, submits: Sequence[Submit]
) -> list[Committed[Task] | Refusal]:
    """Each succeeds or is refused by itself, in order."""

    async def attempt(submit: Submit) -> Committed[Task] | Refusal:
        try:
            return await submit_task(fleet, caller, submit)
        except Refusal as refused:
            return refused

    outcomes: list[Committed[Task] | Refusal] = []
    for start in range(0, len(submits), _AT_ONCE):
        # Each reaches the writer before its first wait, so they are applied in this order.
        outcomes += await asyncio.gather(*map(attempt, submits[start : start + _AT_ONCE]))
    return outcomes


async def submit_task(fleet: Fleet, caller: Caller, submit: Submit) -> Committed[Task]:
    request, limits = submit.request, fleet.limits
    limits.check_id("parentRunId", submit.parent_run_id)
    request.check(limits)
    request = request.tidied()
    compared = request.as_compared
    root_key = IdempotencyKey(limits, "submitTask", caller.principal, submit.key, compared)
    task_id = f"{TASK_PREFIX}{ULID()}"

    async def command(tx: Transaction) -> Task:
        run = await checks.own_run(tx, submit.parent_run_id, caller) if submit.parent_run_id else None
        # A child's key is its parent's, so that the parent's next attempt finds the same child.
        once = (
            IdempotencyKey(limits, "submitChild", run.delegation_id, submit.key, compared)
            if run
            else root_key
        )
        if replayed_id := await once.replayed(tx):
            return await tx.require(TASKS, replayed_id)
        if run:
            checks.check_open(run)
        parent = await tx.require(DELEGATIONS, run.delegation_id) if run else None
        task = await _admit(fleet, tx, caller, task_id, request, parent)
        task = await board.save(tx, task, TaskAction.SUBMITTED)
        if parent:
            async with conversing(tx, parent.id) as conversation:
                await conversation.count_children(+1, task.held_from_parent)
        once.use(tx, task.id)
        return task

    queue: Need = (queues.prepare, (request.selector, request.pool))
    needs: list[Need] = [root_key.need, (TASKS, task_id), queue, (BACKLOG_SIZES, board.SIZE_KEY)]
    if request.pool:
        needs.append((POOLS, request.pool))
    return await fleet.store.write(caller, command, needs)


async def _admit(
    fleet: Fleet,
    tx: Transaction,
    caller: Caller,
    task_id: str,
    request: Submission,
    parent: Delegation | None,
) -> Task:
    not_before, deadline = request.times(tx.now)
    due_at = max(not_before or tx.now, tx.now)
    if parent and parent.task_id:
        request = request.under(await tx.require(TASKS, parent.task_id))
        check_labels(fleet.limits, "labels", request.labels)
    if request.pool and await tx.get(POOLS, request.pool) is None:
        raise no_such_pool(request.pool)
    task = Task(
        id=task_id,
        submitter=caller.principal,
        title=request.title,
        labels=request.labels,
        body=json_content(request.body),
        selector=request.selector,
        pool_name=request.pool,
        priority=request.priority or 0,
        not_before=not_before,
        deadline=deadline,
        timeout_seconds=request.timeout_seconds,
        retry=request.retry,
        escalations=request.escalations,
        parent_id=parent.id if parent else None,
        depth=parent.depth + 1 if parent else 0,
        grant=children.admit(fleet.limits, parent, request.grant, request.budget),
        budget=request.budget,
        created_at=tx.now,
        changed_at=tx.now,
        first_due_at=due_at,
        detached=request.detached,
    )
    await board.check_room(fleet.limits, tx, task, is_new=True)
    return task_lives.queued(task, board.moment(tx), due_at)
