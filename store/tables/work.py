"""Work, with its labels, later messages, runs, steps and updates."""

import sqlalchemy as sa

from muster.model.budgets import Amounts, BudgetScope, Grant, Usage
from muster.model.labels import Label
from muster.model.selectors import Selector
from muster.model.subjects import DefinitionPin
from muster.model.work.records import Escalation, Retry
from muster.model.work.states import (
    DelegationLifecycle,
    DelegationState,
    Disposition,
    EndReason,
    MessageKind,
    MessageState,
    RunOutcome,
    WorkState,
)
from muster.model.work.throttles import ThrottleUse
from muster.store.sql.column_types import AsContent, AsJson, Id, Instant, Named
from muster.store.sql.lookups import OwnIndexOnly
from muster.store.tables.base import key, metadata, optional, partial_index, required

NAMES_A_TASK = "search_text LIKE '_%tsk!_%' ESCAPE '!'"
"""Whether the prefix of a task's id occurs past the start of the task's own, and so in its title."""

_Usage = AsJson(Usage, repeats=True)
_Ids = AsJson(tuple[str, ...])

work = sa.Table(
    "work",
    metadata,
    key("tenant"),
    key("id"),
    required("submitter"),
    required("created_at", Instant),
    required("changed_at", Instant),
    required("first_due_at", Instant),
    required("deadline", Instant),
    required("message_id", Id),
    required("grant", AsJson(Grant, repeats=True)),
    required("budget", AsJson(Amounts, repeats=True)),
    optional("pool_name", Id),
    optional("workspace"),
    optional("title"),
    required("labels", AsJson(tuple[Label, ...], repeats=True)),
    required("selector", AsJson(Selector, repeats=True)),
    required("priority", sa.Integer),
    optional("not_before", Instant),
    optional("timeout_seconds", sa.Integer),
    required("retry", AsJson(Retry, repeats=True)),
    required("escalations", AsJson(tuple[Escalation, ...], repeats=True)),
    optional("fairness_key"),
    required("throttles", AsJson(tuple[ThrottleUse, ...], repeats=True)),
    optional("schedule_id", Id),
    optional("delegation_id", Id),
    optional("worker_id", Id),
    optional("definition", AsJson(DefinitionPin, repeats=True)),
    required("lifecycle", Named(DelegationLifecycle)),
    optional("life_ms", sa.BigInteger),
    required("state", Named(WorkState)),
    optional("queued_at", Instant),
    optional("due_at", Instant),
    optional("arrival", sa.BigInteger),
    optional("reserved_until", Instant),
    optional("run_id", Id),
    optional("run_began_at", Instant),
    optional("abort_cause", Named(EndReason)),
    optional("abort_by", Instant),
    optional("update_id", Id),
    required("usage", _Usage),
    required("failures", sa.Integer),
    required("losses", sa.Integer),
    required("ran_ms", sa.BigInteger),
    optional("started_at", Instant),
    optional("stop_reason", Named(EndReason)),
    optional("ended_at", Instant),
    optional("end_reason", Named(EndReason)),
    required("message_state", Named(MessageState)),
    optional("message_run_id", Id),
    required("message_attempts", sa.Integer),
    required("message_cancel_requested", sa.Boolean),
    required("sequence", sa.Integer),
    required("queue", _Ids),
    required("queued", sa.Integer),
    required("inputs", sa.Integer),
    required("queued_inputs", sa.Integer),
    optional("accepted_message_id", Id),
    optional("applied_message_id", Id),
    optional("parent_id", Id),
    required("depth", sa.Integer),
    required("detached", sa.Boolean),
    required("budget_scope", Named(BudgetScope)),
    required("report_to_parent", sa.Boolean),
    optional("awaited_by", Id),
    optional("update_message_id", Id),
    required("is_unheard", sa.Boolean),
    required("has_children", sa.Boolean),
    required("open_children", sa.Integer),
    required("held_by_children", _Usage),
    required("awaited", sa.Integer),
    optional("cascade_after", Id),
    # Derived from the columns above, for polls, timers, lists and counts.
    required("queue_id", Id),
    optional("line", Id),
    required("rank", sa.BigInteger),
    required("turn", sa.BigInteger),
    optional("wake_at", Instant),
    optional("waited_ms", sa.BigInteger),
    required("search_text"),
    optional("delegation_state", Named(DelegationState)),
    # Last, since SQLite must pass through a long value to read the columns after it.
    optional("body", AsContent),
    # A migration can only add columns at the end. SQLite reads a null from the row's header.
    optional("choices", AsJson(tuple[str, ...], repeats=True)),
    optional("trace_context"),
    optional("blamed_by", Id),
    optional("reported_run_id", Id),
    # Like `work_by_line`, it holds the deadline, so that overdue tasks are passed over with no row read.
    partial_index("work_by_wake", "tenant", "wake_at", "deadline", where="wake_at IS NOT NULL"),
    partial_index("work_by_parent", "tenant", "parent_id", "id", where="parent_id IS NOT NULL"),
    partial_index("work_without_a_parent", "tenant", "id", where="parent_id IS NULL"),
    partial_index("work_by_end", "tenant", "ended_at", where="ended_at IS NOT NULL"),
    partial_index("queued_work", "tenant", "rank", "turn", "id", where="state = 'QUEUED'"),
    sa.Index("work_by_queue", "tenant", "queue_id", "state", "due_at"),
    sa.Index("work_by_state", "tenant", "state", "id"),
    sa.Index("work_by_first_message", "tenant", "message_id"),
    partial_index("tasks_naming_a_task", "tenant", "id", where=NAMES_A_TASK),
    partial_index("delegations_in_order", "tenant", "delegation_id", where="delegation_id IS NOT NULL"),
    partial_index(
        "delegations_by_worker", "tenant", "worker_id", "delegation_id", where="delegation_id IS NOT NULL"
    ),
    partial_index("waiting_delegations", "tenant", "delegation_id", where="delegation_state = 'STARTING'"),
    partial_index("cascading_work", "tenant", where="cascade_after IS NOT NULL"),
    partial_index("suspect_work", "tenant", where="losses >= 2"),
)

_c = work.c
TENANT_OF_LINE = OwnIndexOnly(_c.tenant)
partial_index(
    "work_by_line",
    *(TENANT_OF_LINE, _c.line, _c.rank, _c.turn, _c.id, _c.pool_name, _c.deadline),
    where="line IS NOT NULL",
)

task_labels = sa.Table(
    "task_labels", metadata, key("tenant"), key("key"), key("value"), key("task_id"), sqlite_with_rowid=False
)

messages = sa.Table(
    "messages",
    metadata,
    key("tenant"),
    key("id"),
    required("work_id", Id),
    required("sequence", sa.Integer),
    required("kind", Named(MessageKind)),
    required("arrival", sa.BigInteger),
    required("state", Named(MessageState)),
    optional("run_id", Id),
    required("attempts", sa.Integer),
    required("cancel_requested", sa.Boolean),
    optional("source_id", Id),
    optional("source_run_id", Id),
    optional("body", AsContent),
    sa.Index("messages_in_order", "tenant", "work_id", "sequence", unique=True),
    partial_index(
        "one_completion_per_run", "tenant", "source_run_id", where="kind = 'CHILD_COMPLETION'", unique=True
    ),
)

runs = sa.Table(
    "runs",
    metadata,
    key("tenant"),
    key("id"),
    required("work_id", Id),
    required("claim_id", Id),
    required("holder"),
    required("began_at", Instant),
    required("attempt", sa.Integer),
    optional("applied_before", Id),
    optional("key", Id),
    optional("request"),
    optional("max_messages", sa.Integer),
    optional("is_new_workspace", sa.Boolean),
    required("message_ids", _Ids),
    required("usage", _Usage),
    required("abort_requested", sa.Boolean),
    required("budget_exhausted", sa.Boolean),
    required("drained", sa.Boolean),
    optional("outcome", Named(RunOutcome)),
    optional("disposition", Named(Disposition)),
    optional("settlement"),
    optional("ended_at", Instant),
    optional("end_reason", Named(EndReason)),
    optional("result", AsContent),
    sa.Index("runs_by_work", "tenant", "work_id"),
    partial_index("runs_by_key", "tenant", "key", where="key IS NOT NULL"),
    partial_index("one_open_run", "tenant", "work_id", where="ended_at IS NULL", unique=True),
)

steps = sa.Table(
    "steps",
    metadata,
    key("tenant"),
    key("id"),
    required("work_id", Id),
    required("name"),
    required("value"),
    required("sequence", sa.Integer),
    required("total_bytes", sa.BigInteger),
    sa.Index("steps_in_order", "tenant", "work_id", "sequence", unique=True),
)

updates = sa.Table(
    "updates",
    metadata,
    key("tenant"),
    key("id"),
    required("body", AsContent),
    required("at", Instant),
    sa.Index("updates_by_age", "tenant", "at"),
)
