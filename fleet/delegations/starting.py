"""Starts a delegation: a root, or the child of an open run."""

from muster.fleet.claims import slots
from muster.fleet.delegations import checks, children
from muster.fleet.delegations.conversation import Conversation
from muster.fleet.delegations.reading import Receipt, receipt
from muster.fleet.fleet import Fleet
from muster.fleet.idempotency import IdempotencyKey
from muster.fleet.pools.ledger import no_such_pool
from muster.fleet.workers import recording
from muster.model.budgets import BudgetScope
from muster.model.callers import Caller
from muster.model.content import json_content
from muster.model.delegation_requests import Start
from muster.model.delegations import Delegation, MessageKind
from muster.model.durations import milliseconds
from muster.model.eligibility import RefusalReason
from muster.model.errors import not_found
from muster.model.ids import Prefix
from muster.model.workers import Worker
from muster.store.queries.delegations import DELEGATIONS, MESSAGES
from muster.store.queries.pools import POOLS
from muster.store.transaction import Transaction
from muster.store.writer import Committed

# A worker that is only paused, busy or not ready gets its messages later.
_LASTING_BLOCKERS = (RefusalReason.DISABLED, RefusalReason.UNPINNED_DEFINITION)


async def start_delegation(
    fleet: Fleet, caller: Caller, key: str, request: Start, parent_run_id: str | None
) -> Committed[Receipt]:
    fleet.limits.check_id("parentRunId", parent_run_id)
    request.check(fleet.limits)

    async def command(tx: Transaction) -> Receipt:
        run = await checks.own_run(tx, parent_run_id, caller) if parent_run_id else None
        # A child's key is its parent's, so that the parent's next attempt finds the same child.
        operation, owner = ("startChild", run.delegation_id) if run else ("startDelegation", caller.principal)
        once = IdempotencyKey(fleet.limits, operation, owner, key, request)
        if message_id := await once.replayed(tx):
            return await receipt(tx, (await tx.require(MESSAGES, message_id)).delegation_id, message_id)
        if run:
            checks.check_open(run)
        parent = await tx.require(DELEGATIONS, run.delegation_id) if run else None
        conversation = Conversation.start(tx, await _admit(fleet, tx, caller, request, parent))
        message = conversation.post(MessageKind.INPUT, json_content(request.body))
        await conversation.finish()
        once.use(tx, message.id, kept_by=message.delegation_id)
        return await receipt(tx, message.delegation_id, message.id)

    return await fleet.store.write(caller, command)


async def _admit(
    fleet: Fleet, tx: Transaction, caller: Caller, request: Start, parent: Delegation | None
) -> Delegation:
    reserved = request.budget if request.budget_scope is BudgetScope.SUBTREE else None
    grant = children.admit(fleet.limits, parent, request.grant, reserved)
    worker = await _willing_worker(tx, request.worker_id)
    if request.pool and await tx.get(POOLS, request.pool) is None:
        raise no_such_pool(request.pool)
    return Delegation(
        id=Prefix.DELEGATION.new_id(),
        worker_id=worker.id,
        starter=caller.principal,
        parent_id=parent.id if parent else None,
        depth=parent.depth + 1 if parent else 0,
        lifecycle=request.lifecycle,
        definition=worker.definition,
        grant=grant,
        budget=request.budget,
        budget_scope=request.budget_scope,
        report_to_parent=request.report_to_parent,
        pool_name=request.pool,
        expires_at=tx.now + milliseconds(fleet.limits.delegation_life_ms),
        started_at=tx.now,
        life_ms=fleet.limits.delegation_life_ms,
        detached=request.detached,
    )


async def _willing_worker(tx: Transaction, worker_id: str) -> Worker:
    worker = await recording.present(tx, worker_id)
    if worker is None:
        raise not_found("worker")
    if any(blocker in _LASTING_BLOCKERS for blocker in worker.eligibility.blockers):
        raise slots.refused(worker)
    return worker
