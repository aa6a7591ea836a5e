"""Tasks, as they are read."""

from collections.abc import Awaitable
from datetime import datetime
from typing import Annotated, Any

import strawberry

from muster.model import changes, labels, paging, selectors
from muster.model.cursors import Cursor
from muster.model.work import lists, states
from muster.model.work import records as model
from muster.model.work.states import EndReason
from muster.model.workers import WorkerKind
from muster.schema.common import After, AfterId, Change, Connection, First, Node
from muster.schema.declarations import PERSONAL, SCAN, about, argument, resolved, shows
from muster.schema.dispatch.types import (
    AUDIENCE,
    CAUSE,
    OF_AUDIENCE,
    AfterSequence,
    Delegation,
    Message,
    Run,
    Usage,
)
from muster.schema.labels import Label
from muster.schema.lazy import LazySchedule, LazyTask, LazyTaskConnection
from muster.schema.pools.types import Pool
from muster.schema.relations import Info
from muster.schema.scalars import JSON
from muster.schema.waits import ThrottleUse, Wait
from muster.schema.workers.changes import FieldChange
from muster.schema.workers.types import WorkerStats

_AUDIENCE = "Null unless `contentVisible`."


@shows(labels.LabelMatch, "A label that must be there.")
class LabelMatch:
    key: str = about("Its key.")
    values: list[str] | None = about("Any of these values. Null: any at all.")


@shows(selectors.Selector, "Which workers may take a task. Its conditions must all hold; null asks nothing.")
class Selector:
    ids: list[strawberry.ID] | None = about("Any of these workers.")
    kinds: list[WorkerKind] | None = about("Any of these kinds.")
    capabilities: list[str] | None = about("All of these capability refs.")
    labels: list[LabelMatch] | None = about("All of these labels.")
    owners: list[str] | None = about("Owned by any of these principals.")


@shows(model.Retry, "How a task is retried after a failure.")
class Retry:
    max_attempts: int = about("The task fails at this many failures.")
    backoff_ms: int = about("The first delay. It doubles each time, and jitter adds up to a quarter.")
    max_backoff_ms: int = about("The longest delay.")


@shows(model.Escalation, "A change to a task that has waited.")
class Escalation:
    after_seconds: int = about("Counted from when the task first fell due.")
    selector: Selector | None = about("Replaces its selector. Null: that stays.")
    priority: int | None = about("Replaces its priority. Null: that stays.")


@shows(model.Work, "Work for whichever matching worker can take it. It waits, durably, until one does.")
class Task(Node):
    title: str | None = about("A line for people, which any reader sees. Null where none was given.")
    labels: list[Label] = about("Its labels, sorted by key, which any reader sees.")
    submitter: str = about("The principal that submitted it.")
    selector: Selector = about("Who may take it, after any escalations so far.")
    priority: int = about("Higher is taken first.")
    fairness_key: str | None = about("Within one priority, keys take turns. Null: it has none.")
    throttles: list[ThrottleUse] = about("Those that its runs must pass, sorted by name.")
    workspace: str | None = about("Its submitter's name for the machine that its runs go to. Null: any.")
    choices: list[str] | None = about("The only results that complete it. Any reader sees them. Null: any.")
    trace_context: str | None = about("The W3C `traceparent` that it or its parent was given. Null: none.")
    state: states.WorkState = about("Where it is in its life.")
    usage: Usage = about("The sum over its own runs.")
    failures: int = about("The runs that have failed or timed out.")
    max_attempts: int = about("The failures at which it fails.")
    retry: Retry = about("How it is retried.")
    timeout_seconds: int | None = about("The longest that one run may take. Null: no limit.")
    escalations: list[Escalation] = about("Those still to come, the soonest first.")
    end_reason: EndReason | None = about("Why it ended. Null while it is open.")
    created_at: datetime = about("When it was submitted.")
    not_before: datetime | None = about("No worker takes it earlier. Null: at once.")
    deadline: datetime = about("When it expires, if it is still open.")
    started_at: datetime | None = about("When it was first taken. Null: not yet.")
    ended_at: datetime | None = about("When it ended. Null while it is open.")

    @resolved(
        bool,
        "True for its submitter, MODERATE, its parent's runner, and whoever may run as its worker.",
        metadata=PERSONAL,
        reads=OF_AUDIENCE,
    )
    @staticmethod
    def content_visible(root: model.Work, info: Info) -> Awaitable[bool]:
        return info.context.sees_content_of(root)

    @resolved(
        JSON | None,
        "What was submitted. Null unless `contentVisible`, or it has `choices` and the token's worker "
        "may take it.",
        metadata=PERSONAL,
        reads=[*OF_AUDIENCE, "body", "choices", "selector", "line", "reserved_until"],
    )
    @staticmethod
    def body(root: model.Work, info: Info) -> object:
        return info.context.task_body(root)

    @resolved(
        JSON | None,
        f"What its last run was settled with, once it has ended. {_AUDIENCE}",
        metadata=PERSONAL,
        reads=["state", "run_id"],
    )
    @staticmethod
    def result(root: model.Work, info: Info) -> Awaitable[object]:
        return info.context.task_result(root)

    @resolved(Pool | None, "Where each run leases a machine. Null: none.", reads=["pool_name"])
    @staticmethod
    def pool(root: model.Work, info: Info) -> Awaitable[object] | None:
        return info.context.pool(root.pool_name) if root.pool_name else None

    @resolved(
        LazySchedule | None,
        "The schedule that submitted it. Null if none did, or that is deleted.",
        reads=["schedule_id"],
    )
    @staticmethod
    def schedule(root: model.Work, info: Info) -> Awaitable[object] | None:
        return info.context.schedule(root.schedule_id) if root.schedule_id else None

    @resolved(Wait | None, "Why it is not running. Null unless QUEUED.")
    @staticmethod
    def waiting_on(root: model.Work, info: Info) -> Awaitable[object] | None:
        return info.context.waiting_on(root)

    @resolved(list[Run], "Its runs, oldest first.", reads=["id", "run_id"])
    @staticmethod
    def runs(root: model.Work, info: Info, first: First = 20, after: AfterId = None) -> Awaitable[object]:
        return info.context.runs(root, first, after)

    @resolved(
        Delegation | None,
        "Its inbox, children and budget. Null until it is first taken. It is an ASSIGNMENT. Stopping it, "
        "or cancelling the last message that it has left, cancels the task.",
        reads=["id", "delegation_id"],
    )
    @staticmethod
    def delegation(root: model.Work, info: Info) -> object:
        return info.context.delegation_of(root) if root.delegation_id else None

    @resolved(
        Delegation | None, "The delegation whose run submitted it. Null for a root.", reads=["parent_id"]
    )
    @staticmethod
    def parent(root: model.Work, info: Info) -> Awaitable[object] | None:
        return info.context.as_delegation(root.parent_id) if root.parent_id else None

    @resolved(
        LazyTask | None,
        "The task whose run submitted it. Null for a root, or a delegation's child.",
        reads=["parent_id"],
    )
    @staticmethod
    def parent_task(root: model.Work, info: Info) -> Awaitable[object] | None:
        return info.context.task(root.parent_id) if root.parent_id else None

    @resolved(LazyTaskConnection, "The tasks that its runs submitted, oldest first.", reads=["id"])
    @staticmethod
    def children(root: model.Work, info: Info, first: First = 50, after: After = None) -> Awaitable[object]:
        return info.context.children(root, first, after)

    @resolved(
        JSON | None,
        f"The newest update of its runs, if that is retained. {_AUDIENCE}",
        metadata=PERSONAL,
        reads=["id", "update_id"],
    )
    @staticmethod
    def progress(root: model.Work, info: Info) -> Awaitable[object] | None:
        return info.context.update(root.id, None, root.update_id) if root.update_id else None

    @resolved(
        list[Message],
        "Its inbox, in order. The first message is its `body`.",
        reads=["first_message", "sequence"],
    )
    @staticmethod
    def messages(
        root: model.Work, info: Info, after_sequence: AfterSequence = 0, first: First = 50
    ) -> Awaitable[object]:
        return info.context.messages(root, after_sequence, first)

    @resolved(list[Change], "Its changes, oldest first.", reads=["id"])
    @staticmethod
    def history(
        root: model.Work,
        info: Info,
        after: Annotated[Cursor | None, argument("Only changes that follow this one in the list.")] = None,
        first: First = 50,
        descending: Annotated[bool, argument("The newest first.")] = False,
    ) -> Awaitable[object]:
        return info.context.history(changes.Topic.TASK, root.id, after, first, descending=descending)


@shows(paging.Edge, "A task and its place in a list.")
class TaskEdge:
    cursor: str = about("Give this as `after` to list the tasks that follow.")
    node: Task = about("The task.")


@shows(paging.Page, "A page of tasks.")
class TaskConnection(Connection):
    edges: list[TaskEdge] = about("The tasks, each with its cursor.")
    nodes: list[Task] = about("The tasks.")


@shows(lists.QueueSummary, "The queued tasks that share a selector and a pool.")
class TaskQueue:
    id: strawberry.ID = about("For `TaskFilter.queueId`. `node` does not find it.")
    selector: Selector = about("Who may take them.")
    queued: int = about("How many there are, due or not.")
    oldest_queued_at: datetime = about("When the longest waiting fell due. It lies ahead if none is due yet.")

    @resolved(Pool | None, "Where their runs lease a machine. Null: none.")
    @staticmethod
    def pool(root: lists.QueueSummary, info: Info) -> Awaitable[object] | None:
        return info.context.pool(root.pool_name) if root.pool_name else None

    @resolved(WorkerStats, "The workers that match.", metadata=SCAN)
    @staticmethod
    def workers(root: lists.QueueSummary, info: Info) -> Awaitable[object]:
        return info.context.workers_matching(root.selector)


@shows(lists.TaskStateCount, "How many tasks are in a state.")
class TaskStateCount:
    state: states.WorkState = about("The state.")
    count: int = about("The number of tasks.")


@shows(lists.Percentiles, "Of some times in seconds, by nearest rank.")
class Percentiles:
    p50: float = about("The median.")
    p95: float = about("The 95th percentile.")
    max: float = about("The longest.")


@strawberry.type(description="Counts and times of the retained tasks that match.")
class TaskStats:
    @resolved(int, "All that match.", metadata=SCAN)
    @staticmethod
    def total(root: Any) -> object:
        return root.total()

    @resolved(list[TaskStateCount], "By state. A state with none is left out.", metadata=SCAN)
    @staticmethod
    def states(root: Any) -> object:
        return root.states()

    @resolved(
        Percentiles | None, "From falling due to the first run. Null where none has run.", metadata=SCAN
    )
    @staticmethod
    def wait_seconds(root: Any) -> object:
        return root.wait_seconds()

    @resolved(
        Percentiles | None, "All of a task's runs together. Null where none has run and ended.", metadata=SCAN
    )
    @staticmethod
    def run_seconds(root: Any) -> object:
        return root.run_seconds()


@shows(changes.TaskChanged, "Something happened to a task.")
class TaskChanged(Change):
    task_id: strawberry.ID = about("The task's id, which costs no lookup.")
    task_action: changes.TaskAction = about("What happened.")
    task_state: states.WorkState = about("Its state after the change.")
    fields: list[FieldChange] = about("What an edit or an escalation changed. Otherwise empty.")
    cause: EndReason | None = about(CAUSE)

    @resolved(Task, "The task as it is now.")
    @staticmethod
    def task(root: changes.Change, info: Info) -> Awaitable[object]:
        return info.context.task(root.entity_id)

    @resolved(Run | None, "The run concerned, as it is now. Null: none.")
    @staticmethod
    def run(root: changes.TaskChanged, info: Info) -> Awaitable[object] | None:
        return info.context.run(root.run_id) if root.run_id else None

    @resolved(Message | None, "The message concerned, as it is now. Null: none.")
    @staticmethod
    def message(root: changes.TaskChanged, info: Info) -> Awaitable[object] | None:
        return info.context.message(root.message_id) if root.message_id else None

    @resolved(JSON | None, f"The run's note of progress, if it gave one. {AUDIENCE}", metadata=PERSONAL)
    @staticmethod
    def update(root: changes.TaskChanged, info: Info) -> Awaitable[object] | None:
        return info.context.update(root.entity_id, root.run_id, root.update_id) if root.update_id else None


@shows(changes.Batch, "Task changes in commit order, with none left out.")
class TaskBatch:
    cursor: Cursor = about("Give this as `after` to resume. It advances even in an empty batch.")
    changes: list[TaskChanged] = about("The matching changes up to `cursor`.")
