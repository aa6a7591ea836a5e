"""Workers' labels, orders, drains and archive."""

import sqlalchemy as sa
from alembic import op

from muster.store.migrations.spelling import INSTANT, KEY, index, keys, optional, required

revision = "0007"
down_revision = "0006"

_LISTED = "archived_at IS NULL"


def upgrade() -> None:
    instants = (
        "archived_at",
        "returned_at",
        "drain_began_at",
        "drain_aborted_at",
        "archive_at",
        "drain_due_at",
    )
    for column in (
        sa.Column("labels", sa.Text, nullable=False, server_default="[]"),
        *optional(sa.Integer, "archive_after_seconds", "drain_seconds"),
        *optional(INSTANT, *instants),
    ):
        op.add_column("workers", column)
    op.add_column("runs", sa.Column("drained", sa.Boolean, nullable=False, server_default=sa.false()))

    op.create_table("worker_labels", *keys("tenant", "key", "worker_id"), *required(KEY, "value"))
    index("labels_by_value", "worker_labels", "tenant", "key", "value", "worker_id")

    tallied = ("tenant", "kind", "refusal", "status", "subject_kind", "archived_at")
    index("listed_workers_tallied", "workers", *tallied, where=f"kind <> '' AND {_LISTED}")
    index("listed_workers", "workers", "tenant", "id", where=_LISTED)
    index("archived_workers", "workers", "tenant", "id", where="archived_at IS NOT NULL")
    index("workers_by_silence", "workers", "tenant", "archive_at", where="archive_at IS NOT NULL")
    index("workers_by_drain", "workers", "tenant", "drain_due_at", where="drain_due_at IS NOT NULL")
    in_byte_order = ' COLLATE "C"' if op.get_bind().dialect.name == "postgresql" else ""
    for name, sorted_by in {
        "workers_by_name": f"lower(substr(display_name, 1, 128){in_byte_order})",
        "workers_by_last_seen": "(CASE WHEN subject_kind <> 'RECIPIENT' THEN heard_at END)",
        "workers_by_creation": "created_at",
    }.items():
        op.execute(f"CREATE INDEX {name} ON workers (tenant, {sorted_by}, id) WHERE {_LISTED}")
