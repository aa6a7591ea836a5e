"""Webhooks."""

import sqlalchemy as sa
from alembic import op

from muster.store.migrations.spelling import INSTANT, KEY, index, keys, optional, required

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.create_table(
        "webhooks",
        *keys("tenant", "id"),
        *required(sa.Text, "owner", "scopes", "revision", "cursor"),
        *required(sa.Boolean, "paused", "needs_attention"),
        *optional(KEY, "token_id"),
        *optional(INSTANT, "failing_since"),
        *optional(sa.Text, "last_error", "batch_id", "batch_until"),
        *required(sa.Text, "url", "secrets", "stream"),
        *optional(sa.Text, "batch_stream"),
    )
    index("webhooks_needing_attention", "webhooks", "tenant", where="needs_attention")
    index("webhooks_by_token", "webhooks", "tenant", "token_id", where="token_id IS NOT NULL")
