"""Carries out what time alone does to tasks: delays, escalations, time-outs and deadlines."""

from muster.fleet.backlog import board
from muster.fleet.delegations.conversation import conversing
from muster.fleet.delegations.loading import load_tasks
from muster.fleet.tasks import steering
from muster.model import task_lives
from muster.model.delegations import EndReason
from muster.model.tasks import Task, TaskAction
from muster.store.queries import tasks
from muster.store.queries.due_rows import DueRows
from muster.store.queries.tasks import TASKS
from muster.store.transaction import Transaction


async def catch_up(due: DueRows, tx: Transaction) -> list[Task]:
    """Does a commit's worth, but ends no run. Returns the tasks that were due, as they are now."""
    # Expiries get the room that is left, so a backlog of them delays no other timer.
    task_ids = await due.take(tx, tasks.DUE_BEFORE_THE_DEADLINE, now=tx.now)
    task_ids += await due.take(tx, tasks.OVERDUE, now=tx.now)
    await load_tasks(tx, task_ids)
    found = list((await tx.get_many(TASKS, task_ids)).values())
    # They join their queues in this order. Expiries come last, since a child's may queue its parent.
    found.sort(key=lambda task: (task.deadline <= tx.now, task.due_at or tx.now, task.id))
    for task in found:
        await _advance(tx, await tx.require(TASKS, task.id))
    return list((await tx.get_many(TASKS, task_ids)).values())


async def _advance(tx: Transaction, task: Task) -> None:
    if not task.is_open:
        return
    if task.deadline <= tx.now:
        await steering.stop(tx, task, EndReason.DEADLINE_PASSED)
    elif task.delegation_id and task.times_out_at and task.times_out_at <= tx.now:
        async with conversing(tx, task.delegation_id) as conversation:
            await conversation.time_out()
    else:
        ripened = task_lives.ripened(task, board.moment(tx))
        await board.save(tx, ripened, None if ripened is task else TaskAction.UPDATED)
