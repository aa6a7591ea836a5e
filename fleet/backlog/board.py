"""The one way that a task is written, which keeps its queue's count, the offers and the log in step."""

from muster.fleet.backlog.offers import Offers
from muster.fleet.backlog.queues import Queues
from muster.model import task_lives
from muster.model.changes import TaskChanged
from muster.model.limits import Limits
from muster.model.records import replace
from muster.model.task_lives import Moment
from muster.model.tasks import NO_OFFER, BacklogSize, Task, TaskAction, TaskState
from muster.store.queries import anchors, task_labels
from muster.store.queries.tasks import BACKLOG_SIZES, QUEUES, TASKS
from muster.store.transaction import Transaction

SIZE_KEY = BacklogSize().id


def moment(tx: Transaction) -> Moment:
    return Moment(tx.now, tx.cursor.position)


async def check_room(limits: Limits, tx: Transaction, task: Task, *, is_new: bool) -> None:
    size, queue = await _size(tx), await tx.get(QUEUES, task.queue_id)
    if is_new and size.queued >= limits.queued_tasks:
        raise limits.exceeded("queued_tasks", "The number of queued tasks")
    if not (queue and queue.queued) and size.queues >= limits.task_queues:
        raise limits.exceeded("task_queues", "The number of different selectors and pools with queued tasks")


async def save(tx: Transaction, task: Task, action: TaskAction | None, *, by_gateway: bool = False) -> Task:
    """An escalation that is due follows at once. With no `action`, nothing is logged."""
    task = await _save(tx, task, action, by_gateway=by_gateway)
    escalated = task_lives.escalated(task, tx.now)
    return task if escalated is task else await _save(tx, escalated, TaskAction.ESCALATED, by_gateway=True)


async def _save(tx: Transaction, task: Task, action: TaskAction | None, *, by_gateway: bool) -> Task:
    before = await tx.get(TASKS, task.id)
    task = tx.put(TASKS, replace(task, changed_at=tx.now))
    await task_labels.save(tx, before, task)
    was_in, is_in = _queue_that_counts(before), _queue_that_counts(task)
    if before and was_in and was_in != is_in:
        await _count(tx, before, -1)
    if was_in != is_in and is_in:
        await _count(tx, task, +1)
    elif before and before.queue_id != task.queue_id:
        await _count(tx, task, 0)  # Lists find a task through its queue's row, whatever its state.
    if task.line == task.queue_id:
        await Queues.of(tx).offer(task)
    Offers.of(tx).move(before, task)
    if action:
        tx.log(TaskChanged.of(tx.stamp(by_gateway=by_gateway), task, action))
    return task


def _queue_that_counts(task: Task | None) -> str | None:
    return task.queue_id if task and task.state is TaskState.QUEUED else None


async def _count(tx: Transaction, task: Task, change: int) -> None:
    size = await _size(tx)
    queue = await tx.get(QUEUES, task.queue_id) or await Queues.of(tx).create_for(task)
    had = queue.queued
    if not had:
        Offers.of(tx).open_queue(queue.id)
    queue = tx.put(QUEUES, replace(queue, queued=had + change, used_at=tx.now))
    if not queue.queued:
        anchors.set_bound(tx, queue, NO_OFFER)
    queues = size.queues + bool(had + change) - bool(had)
    tx.put(BACKLOG_SIZES, replace(size, queued=size.queued + change, queues=queues))


async def _size(tx: Transaction) -> BacklogSize:
    return await tx.get(BACKLOG_SIZES, SIZE_KEY) or BacklogSize()
