"""The machine of each workspace, and each pool's count of them."""

import sqlalchemy as sa
from alembic import op

from muster.store.migrations.spelling import INSTANT, KEY, index, keys, optional, required

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.create_table(
        "workspaces",
        *keys("tenant", "id"),
        *required(INSTANT, "used_at"),
        *required(sa.Integer, "open_work"),
        *optional(sa.Text, "machine_key"),
        *required(sa.Boolean, "is_new"),
    )
    index("unused_workspaces", "workspaces", "tenant", "used_at", where="open_work = 0")
    op.add_column("leases", sa.Column("workspace_id", KEY))
    op.add_column("pools", sa.Column("workspaces", sa.Text, nullable=False, server_default="{}"))
