"""Indexes for a pool's queue, and for a machine's leases."""

from muster.store.migrations.spelling import index

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    index("waiting_leases", "leases", "tenant", "pool_name", where="state = 'WAITING'")
    index("leases_by_machine", "leases", "tenant", "machine_id", where="machine_id IS NOT NULL")
