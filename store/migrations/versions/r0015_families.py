"""Counts of an inbox's messages, waits for children, and children that end with their parent."""

import sqlalchemy as sa
from alembic import op

from muster.store.migrations.spelling import KEY, index, optional

revision = "0015"
down_revision = "0014"
# An older gateway would not keep the counts.
reshapes = True

_COUNTS = ("queued", "inputs", "queued_inputs", "open_children", "awaited")
_MESSAGES = (
    "SELECT count(*) FROM messages m WHERE m.tenant = delegations.tenant AND m.delegation_id = delegations.id"
)
# A child task that has been taken counts through its delegation.
_OPEN_CHILDREN = {
    "delegations": "c.ended_at IS NULL",
    "tasks": "c.ended_at IS NULL AND c.delegation_id IS NULL",
}


def upgrade() -> None:
    for name in _COUNTS:
        op.add_column("delegations", sa.Column(name, sa.Integer, nullable=False, server_default="0"))
    for column in optional(sa.BigInteger, "life_ms") + optional(KEY, "orphans_after", "last_update_id"):
        op.add_column("delegations", column)
    for table in ("delegations", "tasks"):
        op.add_column(table, sa.Column("detached", sa.Boolean, nullable=False, server_default=sa.false()))
        op.add_column(table, sa.Column("awaited_by", KEY))
    for column in optional(sa.Integer, "max_messages", "retry_after_ms"):
        op.add_column("runs", column)
    index("delegations_with_orphans", "delegations", "tenant", where="orphans_after IS NOT NULL")

    op.execute(
        f"UPDATE delegations SET queued = ({_MESSAGES} AND m.state = 'QUEUED'),"  # noqa: S608
        f" inputs = ({_MESSAGES} AND m.kind = 'INPUT'),"
        f" queued_inputs = ({_MESSAGES} AND m.kind = 'INPUT' AND m.state = 'QUEUED')"
        " WHERE ended_at IS NULL"
    )
    for table, is_open in _OPEN_CHILDREN.items():
        op.execute(
            f"UPDATE delegations SET open_children = open_children + (SELECT count(*) FROM {table} c"  # noqa: S608
            f" WHERE c.tenant = delegations.tenant AND c.parent_id = delegations.id AND {is_open})"
            f" WHERE (tenant, id) IN (SELECT c.tenant, c.parent_id FROM {table} c WHERE {is_open})"
        )
