"""Task tokens, and indexes by which their number slows nothing else."""

import sqlalchemy as sa
from alembic import op

from muster.store.migrations.spelling import KEY, index

revision = "0021"
down_revision = "0020"
reshapes = True

_IS_LASTING = "lease_id IS NULL AND run_id IS NULL AND task_id IS NULL"


def upgrade() -> None:
    op.add_column("tokens", sa.Column("task_id", KEY))
    op.drop_index("unrevoked_tokens", "tokens")
    index("unrevoked_tokens", "tokens", "tenant", "worker_id", where=f"revoked_at IS NULL AND {_IS_LASTING}")
    index("lasting_tokens", "tokens", "tenant", "id", where=_IS_LASTING)
    index("tokens_by_task", "tokens", "tenant", "task_id", "expires_at", where="task_id IS NOT NULL")
    index("task_tokens_by_expiry", "tokens", "tenant", "expires_at", where="task_id IS NOT NULL")
