"""The status that an archived worker comes back with, and the TTL that a report sets on itself."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("workers", sa.Column("status_on_return", sa.Text))
    op.add_column("workers", sa.Column("report_ttl_seconds", sa.Integer))
