"""Carries out what time alone does to tasks: delays, escalations, time-outs and deadlines."""

from muster.fleet.backlog import board
from muster.fleet.delegations.conversation import conversing
from muster.fleet.delegations.loading import load_tasks
from muster.fleet.tasks import steering
from muster.model import task_lives
from muster.model.delegations import EndReason
from muster.model.tasks import Task, TaskAction
from muster.store.queries import tasks
from muster.store.queries.tasks import TASKS
from muster.store.transaction import Transaction

PER_COMMIT = 100


async def catch_up(tx: Transaction) -> list[Task]:
    """Does a commit's worth, but ends no run. Returns the tasks that were due, as they are now."""
    found = await tasks.due(tx, PER_COMMIT)
    # They join their queues in this order. Expiries come last, since a child's may queue its parent.
    found.sort(key=lambda task: (task.deadline <= tx.now, task.due_at or tx.now, task.id))
    due = [task.id for task in found]
    await load_tasks(tx, due)
    actor, tx.actor = tx.actor, None  # These changes are logged as the gateway's, not the caller's.
    for task_id in due:
        await _advance(tx, await tx.require(TASKS, task_id))
    tx.actor = actor
    return list((await tx.get_many(TASKS, due)).values())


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
