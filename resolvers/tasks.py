"""The root fields for tasks."""

from dataclasses import replace
from typing import Annotated

import strawberry

from muster.fleet.feed.feed import Watch
from muster.fleet.work import bulk, impact, stats, steer, submit
from muster.fleet.work.submit import Submit
from muster.model import permissions
from muster.model.callers import Scope
from muster.model.changes import ChangeFilter, TaskAction, Topic
from muster.model.errors import Refusal
from muster.model.paging import Page
from muster.model.work.lists import QueueSummary, TaskFilter, TaskOrder
from muster.model.work.records import Work
from muster.resolvers.context import Context, Info, allowed, allowed_on_worker, allowed_or_confined
from muster.resolvers.fields import ResumeAfter, refusable, stream
from muster.schema.common import After, First
from muster.schema.declarations import SCAN, argument, as_set, resolved
from muster.schema.tasks import inputs
from muster.schema.tasks.impact import Impact
from muster.schema.tasks.inputs import TaskPayload, TasksPayload
from muster.schema.tasks.types import Task, TaskBatch, TaskConnection, TaskQueue, TaskStats
from muster.schema.workers.inputs import WorkerFilter
from muster.store.writer import Committed

Filter = Annotated[inputs.TaskFilter | None, argument("Only the tasks that match.")]

_SUBMITTING = "A root needs DISPATCH, a child WRITE."
_STEERING = "Needs its submitter, with DISPATCH for a root or WRITE for a child. Or MODERATE."


def _wanted(given: inputs.TaskFilter | None) -> TaskFilter:
    return given.to_model() if given else TaskFilter()


def _payload(context: Context, outcome: Committed[Work] | Refusal) -> TaskPayload:
    if isinstance(outcome, Refusal):
        return TaskPayload(error=context.refused(outcome))
    return TaskPayload(task=outcome.value, cursor=outcome.cursor)


async def _submit(info: Info, given: list[inputs.SubmitTaskInput]) -> list[TaskPayload]:
    context = allowed_or_confined(info, Scope.DISPATCH, Scope.WRITE)
    context.prime(())  # Forgets the records of an earlier mutation in this document.
    context.fleet.limits.check_count("bulk_size", "inputs", len(given))
    for each in given:
        permissions.require_to_start(context.caller, each.parent_run_id)
    submits = [Submit(each.key, each.to_model(), each.parent_run_id) for each in given]
    return [
        _payload(context, each) for each in await submit.submit_tasks(context.fleet, context.caller, submits)
    ]


async def reachable_task(context: Context, task_id: str) -> Work | None:
    """A confined token reaches only some tasks, and cannot tell the others from those that do not exist."""
    task, caller = await context.task(task_id), context.caller
    worker = await context.worker(caller.worker_id) if caller.worker_id else None
    if not (task and permissions.reaches_task(caller, task, worker)):
        caller.require(Scope.READ)
    return task


@strawberry.type
class TaskQuery:
    @resolved(Task | None, "A task by its id. Null where there is none.")
    async def task(self, info: Info, id: Annotated[strawberry.ID, argument("The task's id.")]) -> Work | None:
        return await reachable_task(allowed_or_confined(info, Scope.READ), id)

    @resolved(TaskConnection, "A page of tasks. A worker's token gets those that its worker matches.")
    async def tasks(
        self,
        info: Info,
        filter: Filter = None,
        order_by: Annotated[TaskOrder, argument("A cursor is good for one order alone.")] = TaskOrder.NEWEST,
        first: First = 50,
        after: After = None,
    ) -> Page[Work]:
        wanted = _wanted(filter)
        if wanted.for_worker is None:
            wanted = replace(wanted, for_worker=info.context.caller.worker_id)
        context = allowed_on_worker(info, wanted.for_worker or "", Scope.READ)
        return await context.tasks(wanted, order_by, first, after)

    @resolved(list[TaskQueue], "The queues that have tasks, the longest waiting first.", metadata=SCAN)
    async def task_queues(
        self,
        info: Info,
        first: First = 50,
        skip: Annotated[int, argument("How many to leave out at the start.")] = 0,
    ) -> list[QueueSummary]:
        context = allowed(info, Scope.READ)
        return await context.task_queues(first, skip)

    @resolved(TaskStats, "Tasks counted by state, and how long they waited and ran.")
    def task_stats(self, info: Info, filter: Filter = None) -> stats.TaskStats:
        context = allowed(info, Scope.READ)
        return stats.TaskStats(context.fleet, context.tenant, _wanted(filter))

    @resolved(Impact, "What would follow if these workers stopped taking work. It changes nothing.")
    async def impact(self, info: Info, filter: Annotated[WorkerFilter, argument("The workers.")]) -> object:
        context = allowed(info, Scope.READ)
        return await impact.impact(context.fleet, context.tenant, filter.to_model())


@strawberry.type
class TaskMutation:
    @resolved(TaskPayload, f"Queues work until a matching worker can take it. {_SUBMITTING}")
    async def submit_task(
        self, info: Info, input: Annotated[inputs.SubmitTaskInput, argument("The task.")]
    ) -> TaskPayload:
        return (await _submit(info, [input]))[0]

    @resolved(list[TaskPayload], f"Submits tasks in order, each passing or failing alone. {_SUBMITTING}")
    async def submit_tasks(
        self, info: Info, inputs: Annotated[list[inputs.SubmitTaskInput], argument("Up to 1,000 tasks.")]
    ) -> list[TaskPayload]:
        return await _submit(info, inputs)

    @refusable(TaskPayload, f"Changes an open task. {_STEERING}")
    async def update_task(
        self, info: Info, input: Annotated[inputs.UpdateTaskInput, argument("What to change.")]
    ) -> TaskPayload:
        context = allowed_or_confined(info, Scope.DISPATCH, Scope.WRITE, Scope.MODERATE)
        return _payload(
            context, await steer.update_task(context.fleet, context.caller, input.id, input.to_model())
        )

    @refusable(TaskPayload, f"Queues a message for its runs, and wakes it if it is SUSPENDED. {_STEERING}")
    async def send_task_message(
        self, info: Info, input: Annotated[inputs.SendTaskMessageInput, argument("The message.")]
    ) -> TaskPayload:
        context = allowed_or_confined(info, Scope.DISPATCH, Scope.WRITE, Scope.MODERATE)
        sent = await steer.send_task_message(context.fleet, context.caller, input.key, input.id, input.body)
        return _payload(context, sent)

    @refusable(TaskPayload, f"Ends a task, after asking any open run to abort. {_STEERING}")
    async def cancel_task(
        self, info: Info, input: Annotated[inputs.CancelTaskInput, argument("The task.")]
    ) -> TaskPayload:
        context = allowed_or_confined(info, Scope.DISPATCH, Scope.WRITE, Scope.MODERATE)
        return _payload(context, await steer.cancel_task(context.fleet, context.caller, input.id))

    @refusable(TasksPayload, f"Cancels the tasks that match, in short commits. {_STEERING}")
    async def cancel_tasks(
        self, info: Info, input: Annotated[inputs.TasksInput, argument("The tasks.")]
    ) -> TasksPayload:
        context = allowed(info, Scope.DISPATCH, Scope.WRITE, Scope.MODERATE)
        done = await bulk.cancel_tasks(context.fleet, context.caller, input.filter.to_model(), input.dry_run)
        return TasksPayload(changed=done.value.changed, skipped=done.value.skipped, cursor=done.cursor)

    @refusable(
        TasksPayload,
        f"Queues the FAILED, EXPIRED and CANCELLED tasks that match again. {_STEERING}"
        " A task's next run gets the messages of its last, and any later ones that were not withdrawn. A "
        "run that is still open is handed back first. If a run finished the work after the deadline, the "
        "task completes with that result.",
    )
    async def retry_tasks(
        self, info: Info, input: Annotated[inputs.TasksInput, argument("The tasks.")]
    ) -> TasksPayload:
        context = allowed(info, Scope.DISPATCH, Scope.WRITE, Scope.MODERATE)
        done = await bulk.retry_tasks(context.fleet, context.caller, input.filter.to_model(), input.dry_run)
        return TasksPayload(changed=done.value.changed, skipped=done.value.skipped, cursor=done.cursor)


@strawberry.type
class TaskSubscription:
    @stream(TaskBatch, "Every change of a task, in commit order. A task token gets those of its own.")
    async def task_changes(
        self,
        info: Info,
        after: ResumeAfter = None,
        task_ids: Annotated[list[strawberry.ID] | None, argument("Only these tasks.")] = None,
        actions: Annotated[list[TaskAction] | None, argument("Only these, such as ENDED.")] = None,
        has_parent: Annotated[
            bool | None,
            argument("Only children or, if false, only tasks that have no parent. Closed to a task token."),
        ] = None,
    ) -> Watch:
        context, ids = info.context, as_set(task_ids)
        # With `has_parent`, an end user could tell whether their task is part of another.
        if (own := context.caller.task_id) and ids in (None, {own}) and has_parent is None:
            ids = frozenset({own})
        else:
            context.caller.require(Scope.READ)
        task_actions = None if actions is None else frozenset(actions)
        wanted = ChangeFilter((Topic.TASK,), ids, task_actions=task_actions, has_parent=has_parent)
        return await context.fleet.feed.watch(context.tenant, after, wanted)
