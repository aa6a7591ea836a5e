"""Tasks and their queues."""

import sqlalchemy as sa

from muster.model.budgets import Amounts, Grant
from muster.model.delegations import EndReason
from muster.model.labels import Label
from muster.model.selectors import Selector
from muster.model.tasks import Escalation, Retry, TaskState
from muster.store.tables.columns import AsContent, AsJson, Id, Instant, Named
from muster.store.tables.expressions import OwnIndexOnly
from muster.store.tables.spelling import defaulted, key, metadata, optional, partial_index, required

NAMES_A_TASK = "search_text LIKE '_%tsk!_%' ESCAPE '!'"
"""Whether the prefix of a task's id occurs past the start of the task's own, and so in its title."""

tasks = sa.Table(
    "tasks",
    metadata,
    key("tenant"),
    key("id"),
    required("submitter"),
    optional("title"),
    required("labels", AsJson(tuple[Label, ...], repeats=True)),
    optional("body", AsContent),
    required("selector", AsJson(Selector, repeats=True)),
    optional("pool_name", Id),
    required("priority", sa.Integer),
    optional("not_before", Instant),
    required("deadline", Instant),
    optional("timeout_seconds", sa.Integer),
    required("retry", AsJson(Retry, repeats=True)),
    required("escalations", AsJson(tuple[Escalation, ...])),
    optional("parent_id", Id),
    required("depth", sa.Integer),
    required("grant", AsJson(Grant, repeats=True)),
    required("budget", AsJson(Amounts, repeats=True)),
    required("created_at", Instant),
    required("changed_at", Instant),
    required("first_due_at", Instant),
    required("state", Named(TaskState)),
    optional("queued_at", Instant),
    optional("due_at", Instant),
    optional("arrival", sa.BigInteger),
    optional("reserved_until", Instant),
    optional("delegation_id", Id),
    optional("worker_id", Id),
    optional("run_id", Id),
    optional("run_began_at", Instant),
    optional("abort_cause", Named(EndReason)),
    optional("abort_by", Instant),
    required("failures", sa.Integer),
    required("ran_ms", sa.BigInteger),
    optional("started_at", Instant),
    optional("ended_at", Instant),
    optional("end_reason", Named(EndReason)),
    defaulted("detached", sa.Boolean, sa.false()),
    optional("awaited_by", Id),
    # Derived from the columns above, for takers, timers, lists and counts.
    required("queue_id", Id),
    optional("line", Id),
    required("rank", sa.BigInteger),
    required("turn", sa.BigInteger),
    optional("wake_at", Instant),
    optional("waited_ms", sa.BigInteger),
    required("search_text"),
    # Like `tasks_by_line`, it holds the deadline, so that overdue tasks are passed over with no row read.
    partial_index("tasks_by_wake", "tenant", "wake_at", "deadline", where="wake_at IS NOT NULL"),
    partial_index("tasks_by_parent", "tenant", "parent_id", "id", where="parent_id IS NOT NULL"),
    partial_index("tasks_by_end", "tenant", "ended_at", where="ended_at IS NOT NULL"),
    partial_index("queued_tasks", "tenant", "rank", "turn", "id", where="state = 'QUEUED'"),
    sa.Index("tasks_by_queue", "tenant", "queue_id", "state", "due_at"),
    sa.Index("tasks_by_state", "tenant", "state", "id"),
    partial_index("tasks_naming_a_task", "tenant", "id", where=NAMES_A_TASK),
)

task_labels = sa.Table(
    "task_labels", metadata, key("tenant"), key("key"), key("value"), key("task_id"), sqlite_with_rowid=False
)

_c = tasks.c
TENANT_OF_LINE = OwnIndexOnly(_c.tenant)
partial_index(
    "tasks_by_line",
    *(TENANT_OF_LINE, _c.line, _c.rank, _c.turn, _c.id, _c.pool_name, _c.deadline),
    where="line IS NOT NULL",
)

task_queues = sa.Table(
    "task_queues",
    metadata,
    key("tenant"),
    key("id"),
    required("selector", AsJson(Selector, repeats=True)),
    optional("pool_name", Id),
    required("queued", sa.Integer),
    required("used_at", Instant),
    required("anchors", AsJson(tuple[str, ...], repeats=True)),
    required("best_rank", sa.BigInteger),
    required("best_turn", sa.BigInteger),
    # Derived. `has_work` changes far less often than `queued`, which no index holds.
    required("has_work", sa.Boolean),
    sa.Index("queues_by_work", "tenant", "has_work"),
)

# A row for each of a queue's anchors, with a copy of its bound.
# The two indexes begin differently, so that no planner takes one for the other's statements.
queue_anchors = sa.Table(
    "queue_anchors",
    metadata,
    key("queue_id"),
    key("tenant"),
    key("anchor"),
    required("best_rank", sa.BigInteger),
    required("best_turn", sa.BigInteger),
    # The condition is true of all. It keeps PostgreSQL from finding a queue's rows by this index.
    partial_index("queues_by_anchor", "anchor", "tenant", "best_rank", "best_turn", where="anchor <> ''"),
)

backlog_sizes = sa.Table(
    "backlog_sizes",
    metadata,
    key("tenant"),
    key("id"),
    required("queued", sa.Integer),
    required("queues", sa.Integer),
)
