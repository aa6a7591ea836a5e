"""Pools, machines, leases and idempotency keys."""

import sqlalchemy as sa
from alembic import op

from muster.store.migrations.spelling import INSTANT, KEY, index, keys, optional, required

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _create_pools()
    _create_leases()
    op.add_column("tokens", sa.Column("lease_id", KEY))
    index("tokens_by_lease", "tokens", "tenant", "lease_id", where="lease_id IS NOT NULL")
    op.create_table("sweeps", *keys("tenant", "name"), *required(INSTANT, "at", "grace_until"))
    op.create_table(
        "used_keys",
        *keys("tenant", "id"),
        *required(sa.Text, "request"),
        *required(KEY, "result_id", "kept_by"),
        *required(INSTANT, "used_at"),
    )
    index("used_keys_by_keeper", "used_keys", "tenant", "kept_by")
    index("used_keys_by_age", "used_keys", "tenant", "used_at")


def _create_pools() -> None:
    op.create_table(
        "pools",
        *keys("tenant", "name"),
        *required(sa.Text, "settings", "meter", "state"),
        *required(sa.Boolean, "resumes_at_start", "is_declared"),
        *required(sa.Integer, "failures"),
        *optional(INSTANT, "drain_by", "retry_at", "due_at"),
    )
    op.create_table(
        "machines",
        *keys("tenant", "id"),
        *required(KEY, "pool_name"),
        *required(sa.Text, "recipe", "state"),
        *required(sa.Boolean, "retiring"),
        *required(sa.Integer, "active_leases", "failures"),
        *required(INSTANT, "created_at"),
        *optional(sa.Text, "address", "reason"),
        *optional(INSTANT, "idle_since", "work_at", "ended_at"),
    )
    index("live_machines", "machines", "tenant", "pool_name", where="ended_at IS NULL")
    index("machines_by_work", "machines", "tenant", "work_at", where="work_at IS NOT NULL")


def _create_leases() -> None:
    op.create_table(
        "leases",
        *keys("tenant", "id"),
        *required(KEY, "pool_name"),
        *required(sa.Text, "holder", "state"),
        *required(sa.BigInteger, "ttl_ms", "arrival"),
        *required(sa.Integer, "priority"),
        *required(INSTANT, "wait_until"),
        *optional(KEY, "machine_id", "claim_id"),
        *optional(sa.Text, "affinity", "group", "refusal"),
        *optional(INSTANT, "acquired_at", "expires_at", "ended_at"),
        sa.CheckConstraint(
            "state <> 'ACTIVE' OR machine_id IS NOT NULL", name="an_active_lease_has_a_machine"
        ),
    )
    index("leases_by_pool", "leases", "tenant", "pool_name", "id")
    index("open_leases", "leases", "tenant", "pool_name", where="ended_at IS NULL")
    index("leases_by_end", "leases", "tenant", "ended_at", where="ended_at IS NOT NULL")
