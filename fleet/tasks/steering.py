"""What a submitter does to a task: updates and cancels it."""

from muster.fleet.backlog import board
from muster.fleet.delegations import checks
from muster.fleet.delegations.conversation import conversing
from muster.fleet.delegations.loading import load_tasks
from muster.fleet.fleet import Fleet
from muster.model import permissions, task_lives
from muster.model.callers import Caller
from muster.model.delegations import EndReason
from muster.model.errors import ErrorCode, ended, not_found, refusal
from muster.model.records import replace
from muster.model.task_requests import TaskEdits, check_edits, check_times
from muster.model.tasks import Task, TaskAction, TaskState
from muster.store.queries.delegations import DELEGATIONS
from muster.store.queries.tasks import TASKS
from muster.store.transaction import Transaction
from muster.store.writer import Committed


async def update_task(fleet: Fleet, caller: Caller, task_id: str, edits: TaskEdits) -> Committed[Task]:
    fleet.limits.check_id("id", task_id)
    check_edits(fleet.limits, edits)

    async def update(tx: Transaction) -> Task:
        before = await _steerable(tx, task_id, caller)
        if not before.is_open:
            raise ended("task", task_id, before.state)
        task = replace(before, **edits)
        task = replace(task, selector=task.selector.tidied())
        if task == before:
            return task
        if (task.not_before, task.deadline) != (before.not_before, before.deadline):
            check_times(
                tx.now, task.not_before, task.deadline, is_new_deadline=task.deadline != before.deadline
            )
        if task.not_before != before.not_before:
            task = _rescheduled(tx, task)
        if task.selector != before.selector:
            task = replace(task, reserved_until=None)
            if task.state is TaskState.QUEUED:
                await board.check_room(fleet.limits, tx, task, is_new=False)
        if task.delegation_id:
            tx.put(
                DELEGATIONS,
                replace(await tx.require(DELEGATIONS, task.delegation_id), expires_at=task.deadline),
            )
        return await board.save(tx, task, TaskAction.UPDATED)

    return await fleet.store.write(caller, update, [(load_tasks, task_id)])


async def cancel_task(fleet: Fleet, caller: Caller, task_id: str) -> Committed[Task]:
    fleet.limits.check_id("id", task_id)

    async def cancel(tx: Transaction) -> Task:
        task = await _steerable(tx, task_id, caller)
        if task.is_open:
            await stop(tx, task, EndReason.CANCELLED)
        elif task.state is not TaskState.CANCELLED:
            raise ended("task", task_id, task.state)
        return await tx.require(TASKS, task_id)

    return await fleet.store.write(caller, cancel, [(load_tasks, task_id)])


async def stop(tx: Transaction, task: Task, reason: EndReason) -> None:
    if task.delegation_id:
        async with conversing(tx, task.delegation_id) as conversation:
            await conversation.stop(reason)
        return
    is_expiry = reason is EndReason.DEADLINE_PASSED
    await board.save(tx, task_lives.ended(task, tx.now, reason), TaskAction.ENDED, by_gateway=is_expiry)
    if task.parent_id:
        async with conversing(tx, task.parent_id) as parent:
            await parent.lose_untaken_child(task)


def _rescheduled(tx: Transaction, task: Task) -> Task:
    """One that is due, and is to stay so, keeps its place."""
    due_at = max(task.not_before or tx.now, tx.now)
    if task.state is not TaskState.QUEUED or (task.arrival is not None and due_at <= tx.now):
        return task
    task = replace(task, first_due_at=task.first_due_at if task.started_at else due_at, reserved_until=None)
    return task_lives.queued(task, board.moment(tx), due_at)


async def _steerable(tx: Transaction, task_id: str, caller: Caller) -> Task:
    task = await tx.get(TASKS, task_id)
    if task is None:
        raise not_found("task")
    if not permissions.may_manage(caller, task.submitter, await checks.parent(tx, task.parent_id)):
        raise refusal(ErrorCode.PERMISSION_DENIED, "Only the caller who submitted a task may change it.")
    return task
