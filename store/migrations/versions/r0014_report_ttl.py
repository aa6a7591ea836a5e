"""The TTL that a readiness report sets on itself."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("workers", sa.Column("report_ttl_seconds", sa.Integer))
