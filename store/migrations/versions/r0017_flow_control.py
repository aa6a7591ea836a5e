"""Adds throttles, and the lanes in which fairness keys take turns."""

import sqlalchemy as sa
from alembic import op

from muster.store.migrations.spelling import INSTANT, KEY, index, keys, optional, required

revision = "0017"
down_revision = "0016"
reshapes = True


def upgrade() -> None:
    op.add_column("task_queues", sa.Column("unkeyed_turn", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("backlog_sizes", sa.Column("lanes", sa.Integer, nullable=False, server_default="0"))

    op.create_table(
        "lane_nodes",
        *keys("tenant", "id"),
        *required(sa.Text, "level"),
        *required(KEY, "parent"),
        *required(sa.Text, "terms", "parked_on"),
        *required(sa.Integer, "size"),
        *required(sa.BigInteger, "rank", "turn"),
        *optional(KEY, "shut_by"),
        *optional(INSTANT, "overdue_at"),
        *optional(KEY, "line"),
    )
    tenant = "(tenant || '')" if op.get_bind().dialect.name == "postgresql" else "tenant"
    op.execute(
        f"CREATE INDEX nodes_by_line ON lane_nodes ({tenant}, line, rank, turn, id) WHERE line IS NOT NULL"
    )
    op.create_table(
        "turns", *keys("tenant", "id"), *required(sa.BigInteger, "position"), *required(sa.Integer, "flows")
    )

    op.create_table(
        "throttles",
        *keys("tenant", "name"),
        *optional(sa.Integer, "max_running"),
        *optional(sa.Text, "rate"),
        *required(sa.Integer, "running", "queued", "users"),
        *required(sa.Boolean, "is_deleted"),
        *optional(KEY, "review_after"),
    )
    index("throttles_in_review", "throttles", "tenant", where="review_after IS NOT NULL")
    op.create_table(
        "buckets",
        *keys("tenant", "id"),
        *required(KEY, "name"),
        *optional(sa.Text, "key"),
        *required(sa.Integer, "running", "queued"),
        *required(sa.Text, "starts"),
        *required(sa.Boolean, "is_holding"),
        *optional(INSTANT, "wake_at", "started_at"),
    )
    index("buckets_by_wake", "buckets", "tenant", "wake_at", where="wake_at IS NOT NULL")
    index("holding_buckets", "buckets", "tenant", "name", "id", where="is_holding")
