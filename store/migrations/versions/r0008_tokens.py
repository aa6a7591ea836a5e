"""Tokens that are made through the API, some for one worker alone."""

import sqlalchemy as sa
from alembic import op

from muster.store.migrations.spelling import KEY, index, optional

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    for column in (*optional(KEY, "worker_id", "maker_id"), *optional(sa.Text, "created_by")):
        op.add_column("tokens", column)
    index(
        "unrevoked_tokens", "tokens", "tenant", "worker_id", where="revoked_at IS NULL AND lease_id IS NULL"
    )
    index("tokens_by_maker", "tokens", "tenant", "maker_id", where="maker_id IS NOT NULL")
