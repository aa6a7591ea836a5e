"""The children that caused a run's failure, which are retried with their parent."""

import sqlalchemy as sa
from alembic import op

from muster.store.migrations.spelling import KEY

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    op.add_column("work", sa.Column("blamed_by", KEY))
    op.add_column("work", sa.Column("reported_run_id", KEY))
