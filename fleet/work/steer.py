"""What a submitter or a moderator does to one task or delegation: sends, withdraws, edits and stops."""

from typing import Any

from muster.fleet.fleet import Fleet
from muster.fleet.idempotency import IdempotencyKey
from muster.fleet.wakeups.waiters import Parking
from muster.fleet.wakeups.wakeup import WaitKey
from muster.fleet.work import checks, load, queues, save
from muster.fleet.work.read import WorkReader
from muster.model import permissions
from muster.model.callers import Caller, Scope
from muster.model.changes import Topic
from muster.model.content import json_content
from muster.model.errors import ErrorCode, ended, not_found, refusal
from muster.model.limits import Limits, check_at_least
from muster.model.records import record, replace
from muster.model.work import events
from muster.model.work.delegations import Delegation
from muster.model.work.records import Message, Work
from muster.model.work.requests import TaskEdits, check_edits, check_times
from muster.model.work.states import DelegationState, WorkState
from muster.store.queries import delegations
from muster.store.queries.work import WORK
from muster.store.transaction import Transaction
from muster.store.writer import Committed


@record
class Receipt:
    delegation: Delegation | None
    """None for a task that has never run."""
    message: Message | None


async def receipt(tx: Transaction, work: Work, message_id: str | None = None) -> Receipt:
    views = await delegations.views(tx, [work], tx.cursor) if work.delegation_id else [None]
    return Receipt(views[0], await load.message(tx, work, message_id) if message_id else None)


async def send_task_message(
    fleet: Fleet, caller: Caller, key: str, task_id: str, body: Any
) -> Committed[Work]:
    fleet.limits.check_id("id", task_id)
    fleet.limits.check_json("body", body)
    once = IdempotencyKey(fleet.limits, "sendTaskMessage", caller.identity, key, task_id, body)

    async def command(tx: Transaction) -> Work:
        task = await _managed_task(tx, task_id, caller)
        if await once.replayed(tx):
            return task
        if not task.accepts_messages:
            raise ended("task", task_id, "being cancelled" if task.is_open else task.state)
        return await _send(fleet.limits, tx, once, task, body)

    return await fleet.store.write(caller, command, [once.need, (load.work, task_id)])


async def follow_up_delegation(
    fleet: Fleet, caller: Caller, key: str, delegation_id: str, body: Any
) -> Committed[Receipt]:
    await _require_scope(fleet, caller, delegation_id)
    fleet.limits.check_json("body", body)
    once = IdempotencyKey(fleet.limits, "followUpDelegation", caller.identity, key, delegation_id, body)

    async def command(tx: Transaction) -> Receipt:
        work = await _managed_delegation(tx, delegation_id, caller)
        if message_id := await once.replayed(tx):
            return await receipt(tx, work, message_id)
        if not work.accepts_messages:
            raise ended("delegation", delegation_id, work.delegation_state)
        work = await _send(fleet.limits, tx, once, work, body)
        return await receipt(tx, work, work.accepted_message_id)

    return await fleet.store.write(caller, command, [once.need, (load.delegations, delegation_id)])


async def cancel_message(fleet: Fleet, caller: Caller, message_id: str) -> Committed[Receipt]:
    reader = WorkReader(fleet, caller)
    message = await reader.message(message_id)
    if message is None:
        raise not_found("message")
    if Scope.DISPATCH not in caller.scopes and caller.run_id is None:
        caller.require(permissions.scope_to_steer(await reader.work(message.work_id)))

    async def command(tx: Transaction) -> Receipt:
        work = await tx.get(WORK, message.work_id)
        if work is None:
            raise not_found("message")
        if not await checks.may_steer(tx, work, caller):
            raise refusal(
                ErrorCode.PERMISSION_DENIED, "Only the caller who started work may withdraw from it."
            )
        return await receipt(tx, await save.apply(tx, work.id, events.Withdraw(message_id)), message_id)

    return await fleet.store.write(caller, command)


async def update_task(fleet: Fleet, caller: Caller, task_id: str, edits: TaskEdits) -> Committed[Work]:
    fleet.limits.check_id("id", task_id)
    check_edits(fleet.limits, edits)
    if "selector" in edits:
        edits = {**edits, "selector": edits["selector"].tidied()}

    async def command(tx: Transaction) -> Work:
        before = await _managed_task(tx, task_id, caller)
        if not before.is_open:
            raise ended("task", task_id, before.state)
        task = replace(before, **edits)
        if (task.not_before, task.deadline) != (before.not_before, before.deadline):
            is_new_deadline = task.deadline != before.deadline
            check_times(tx.now, task.not_before, task.deadline, is_new_deadline=is_new_deadline)
        if task.selector != before.selector and task.state is WorkState.QUEUED:
            await queues.check_room(fleet.limits, tx, task, is_new=False)
        return await save.apply(tx, task_id, events.Edit(edits))

    return await fleet.store.write(caller, command, [(load.work, task_id)])


async def cancel_task(fleet: Fleet, caller: Caller, task_id: str) -> Committed[Work]:
    fleet.limits.check_id("id", task_id)

    async def command(tx: Transaction) -> Work:
        task = await _managed_task(tx, task_id, caller)
        if not task.is_open and task.state is not WorkState.CANCELLED:
            raise ended("task", task_id, task.state)
        return await save.apply(tx, task_id, events.Stop())

    return await fleet.store.write(caller, command, [(load.work, task_id)])


async def stop_delegation(
    fleet: Fleet, caller: Caller, key: str, delegation_id: str, wait_ms: int, parking: Parking
) -> Committed[Receipt]:
    await _require_scope(fleet, caller, delegation_id)
    check_at_least("waitMs", wait_ms, 0)
    once = IdempotencyKey(fleet.limits, "stopDelegation", caller.identity, key, delegation_id)

    async def command(tx: Transaction) -> Receipt:
        work = await _managed_delegation(tx, delegation_id, caller)
        if await once.replayed(tx) is None:
            # The parent is told only when a moderator stops its child. Otherwise it asked for the stop.
            stop = events.Stop(notify_parent=not await checks.may_steer(tx, work, caller))
            work = await save.apply(tx, work.id, stop)
            once.use(tx, work.id)
        return await receipt(tx, work)

    async def look() -> Delegation | None:
        found = await WorkReader(fleet, caller).delegation(delegation_id)
        return found if found and found.state is not DelegationState.STOPPING else None

    committed = await fleet.store.write(caller, command, [once.need, (load.delegations, delegation_id)])
    stopping = committed.value.delegation
    if not (wait_ms and stopping and stopping.run and stopping.state is DelegationState.STOPPING):
        return committed
    wait_key = WaitKey(Topic.CLAIM, stopping.run.claim_id)  # The claim ends with the run.
    stopped = await fleet.waiters.until(caller.tenant, wait_key, wait_ms / 1000, parking, look)
    return Committed(Receipt(stopped, None), stopped.watermark) if stopped else committed


async def _send(limits: Limits, tx: Transaction, once: IdempotencyKey, work: Work, body: Any) -> Work:
    if work.inputs >= limits.messages:
        raise limits.exceeded("messages", f"The number of messages in {work.id}")
    if work.queued_inputs >= limits.queued_messages:
        raise limits.exceeded("queued_messages", f"The number of messages queued in {work.id}")
    work = await save.apply(tx, work.id, events.Send(json_content(body)))
    once.use(tx, str(work.accepted_message_id), kept_by=work.id)
    return work


async def _managed_task(tx: Transaction, task_id: str, caller: Caller) -> Work:
    task = await checks.task(tx, task_id)
    if not await checks.may_manage(tx, task, caller):
        message = "Only the caller who submitted a task, or one with MODERATE, may change it."
        raise refusal(ErrorCode.PERMISSION_DENIED, message)
    return task


async def _managed_delegation(tx: Transaction, delegation_id: str, caller: Caller) -> Work:
    work = (await load.delegations(tx, [delegation_id])).get(delegation_id)
    if work is None:
        raise not_found("delegation")
    if not await checks.may_manage(tx, work, caller):
        message = "Only the caller who started a delegation, or one with MODERATE, may steer it."
        raise refusal(ErrorCode.PERMISSION_DENIED, message)
    return work


async def _require_scope(fleet: Fleet, caller: Caller, delegation_id: str) -> None:
    fleet.limits.check_id("id", delegation_id)
    if Scope.DISPATCH not in caller.scopes and caller.run_id is None:
        found = await WorkReader(fleet, caller).delegation(delegation_id)
        caller.require(permissions.scope_to_steer(found.work if found else None), Scope.MODERATE)
