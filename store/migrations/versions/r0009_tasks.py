"""Tasks, run tokens, places in a pool's queue, and when and why work began and ended."""

import sqlalchemy as sa
from alembic import op

from muster.store.migrations.spelling import INSTANT, KEY, index, keys, optional, required

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    _create_tasks()
    added = {
        "delegations": [
            *optional(KEY, "task_id"),
            *optional(sa.Text, "ending"),
            *optional(INSTANT, "started_at", "waiting_since"),
        ],
        "messages": optional(KEY, "source_delegation_id", "source_task_id"),
        "runs": [*optional(INSTANT, "began_at"), *optional(sa.Text, "ending")],
        "leases": optional(KEY, "work_id"),
        "tokens": optional(KEY, "run_id", "delegation_id"),
    }
    for table, columns in added.items():
        for column in columns:
            op.add_column(table, column)
    index("places", "leases", "tenant", "pool_name", where="work_id IS NOT NULL AND ended_at IS NULL")
    index("tokens_by_run", "tokens", "tenant", "run_id", where="run_id IS NOT NULL")


def _create_tasks() -> None:
    op.create_table(
        "tasks",
        *keys("tenant", "id"),
        *required(sa.Text, "submitter", "labels", "selector", "retry", "escalations", "grant", "budget"),
        *required(sa.Text, "state", "search_text"),
        *optional(sa.Text, "title", "body", "abort_cause", "end_reason"),
        *required(KEY, "queue_id"),
        *optional(KEY, "pool_name", "parent_id", "delegation_id", "worker_id", "run_id", "line"),
        *required(sa.Integer, "priority", "depth", "failures"),
        *optional(sa.Integer, "timeout_seconds"),
        *required(sa.BigInteger, "ran_ms", "rank", "turn"),
        *optional(sa.BigInteger, "arrival", "waited_ms"),
        *required(INSTANT, "deadline", "created_at", "changed_at", "first_due_at"),
        *optional(INSTANT, "not_before", "queued_at", "due_at", "reserved_until", "run_began_at"),
        *optional(INSTANT, "abort_by", "started_at", "ended_at", "wake_at"),
    )
    in_line = ("tenant", "line", "rank", "turn", "id", "pool_name")
    index("tasks_by_line", "tasks", *in_line, where="line IS NOT NULL")
    index("tasks_by_wake", "tasks", "tenant", "wake_at", where="wake_at IS NOT NULL")
    index("tasks_by_parent", "tasks", "tenant", "parent_id", "id", where="parent_id IS NOT NULL")
    index("tasks_by_end", "tasks", "tenant", "ended_at", where="ended_at IS NOT NULL")
    index("queued_tasks", "tasks", "tenant", "rank", "turn", "id", where="state = 'QUEUED'")
    index("tasks_by_queue", "tasks", "tenant", "queue_id", "state", "due_at")
    index("tasks_by_state", "tasks", "tenant", "state", "id")

    op.create_table(
        "task_queues",
        *keys("tenant", "id"),
        *required(sa.Text, "selector"),
        *optional(KEY, "pool_name"),
        *required(sa.Integer, "queued"),
        *required(INSTANT, "used_at"),
        *required(KEY, "anchor"),
        *required(sa.Boolean, "has_work"),
    )
    index("queues_by_anchor", "task_queues", "tenant", "has_work", "anchor")
    op.create_table("backlog_sizes", *keys("tenant", "id"), *required(sa.Integer, "queued", "queues"))
