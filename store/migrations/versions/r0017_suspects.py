"""An index of the open work that has been lost twice in a row."""

from muster.store.migrations.spelling import index

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    index("suspect_delegations", "delegations", "tenant", where="losses >= 2 AND ended_at IS NULL")
