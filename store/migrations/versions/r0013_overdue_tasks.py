"""Deadlines in the indexes of polls and timers, so that both pass over overdue tasks without reading them."""

from alembic import op

from muster.store.migrations.spelling import index

revision = "0013"
down_revision = "0012"
reshapes = True


def upgrade() -> None:
    op.drop_index("tasks_by_line", "tasks")
    columns = ("tenant", "line", "rank", "turn", "id", "pool_name", "deadline")
    index("tasks_by_line", "tasks", *columns, where="line IS NOT NULL")
    op.drop_index("tasks_by_wake", "tasks")
    index("tasks_by_wake", "tasks", "tenant", "wake_at", "deadline", where="wake_at IS NOT NULL")
