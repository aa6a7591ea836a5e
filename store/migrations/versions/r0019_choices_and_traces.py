"""A task's choices and trace context."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.add_column("work", sa.Column("choices", sa.Text))
    op.add_column("work", sa.Column("trace_context", sa.Text))
