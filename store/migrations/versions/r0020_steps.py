"""Adds the steps that runs save."""

import sqlalchemy as sa
from alembic import op

from muster.store.migrations.spelling import KEY, index, keys, required

revision = "0020"
down_revision = "0019"
# An earlier gateway would prune work, and leave its steps for ever.
reshapes = True


def upgrade() -> None:
    op.create_table(
        "steps",
        *keys("tenant", "id"),
        *required(KEY, "delegation_id"),
        *required(sa.Text, "name", "value"),
        *required(sa.Integer, "sequence"),
        *required(sa.BigInteger, "total_bytes"),
    )
    index("steps_in_order", "steps", "tenant", "delegation_id", "sequence", unique=True)
