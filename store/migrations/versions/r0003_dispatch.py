"""Claims, delegations, their messages and their runs."""

import sqlalchemy as sa
from alembic import op

from muster.store.migrations.spelling import INSTANT, KEY, index, keys, optional, required

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _create_claims()
    _create_delegations()
    _create_messages()
    _create_runs()


def _create_claims() -> None:
    op.create_table(
        "claims",
        *keys("tenant", "id"),
        *required(KEY, "worker_id"),
        *required(sa.Text, "holder", "capability_hash", "state"),
        *required(sa.BigInteger, "ttl_ms"),
        *required(INSTANT, "acquired_at", "expires_at"),
        *optional(KEY, "lease_id", "run_id"),
        *optional(sa.Text, "definition", "settlement_account_ref"),
        *optional(INSTANT, "ended_at"),
    )
    index("open_claims", "claims", "tenant", "worker_id", "id", where="ended_at IS NULL")
    index("claims_by_expiry", "claims", "tenant", "expires_at", where="ended_at IS NULL")
    index("claims_by_end", "claims", "tenant", "ended_at", where="ended_at IS NOT NULL")


def _create_delegations() -> None:
    op.create_table(
        "delegations",
        *keys("tenant", "id"),
        *required(KEY, "worker_id"),
        *required(sa.Text, "starter", "runners", "lifecycle", "grant", "budget", "budget_scope"),
        *required(sa.Text, "usage", "held_by_children", "queue", "state"),
        *required(sa.Integer, "depth", "sequence", "losses"),
        *required(sa.Boolean, "report_to_parent", "has_open_run", "stop_requested"),
        *required(INSTANT, "expires_at"),
        *optional(KEY, "parent_id", "pool_name", "accepted_message_id", "applied_message_id", "run_id"),
        *optional(sa.Text, "definition", "sealed_as"),
        *optional(sa.BigInteger, "queued_since"),
        *optional(INSTANT, "ended_at"),
    )
    index("delegations_by_worker", "delegations", "tenant", "worker_id", "id")
    index("delegations_by_parent", "delegations", "tenant", "parent_id", "id", where="parent_id IS NOT NULL")
    index(
        "waiting_delegations",
        "delegations",
        "tenant",
        "worker_id",
        "queued_since",
        where="state = 'STARTING'",
    )
    index("delegations_by_expiry", "delegations", "tenant", "expires_at", where="ended_at IS NULL")
    index("delegations_by_end", "delegations", "tenant", "ended_at", where="ended_at IS NOT NULL")


def _create_messages() -> None:
    op.create_table(
        "messages",
        *keys("tenant", "id"),
        *required(KEY, "delegation_id"),
        *required(sa.Text, "kind", "state"),
        *required(sa.Integer, "sequence", "attempts"),
        *required(sa.BigInteger, "arrival"),
        *required(sa.Boolean, "cancel_requested"),
        *optional(KEY, "source_run_id", "run_id"),
        *optional(sa.Text, "body"),
        sa.UniqueConstraint("tenant", "delegation_id", "sequence", name="one_message_per_sequence"),
    )
    completions = "kind = 'CHILD_COMPLETION'"
    index("one_completion_per_run", "messages", "tenant", "source_run_id", where=completions, unique=True)


def _create_runs() -> None:
    op.create_table(
        "runs",
        *keys("tenant", "id"),
        *required(KEY, "delegation_id", "claim_id"),
        *required(sa.Text, "holder", "message_ids", "usage"),
        *required(sa.Integer, "attempt"),
        *required(sa.Boolean, "abort_requested", "budget_exhausted"),
        *optional(KEY, "applied_before"),
        *optional(sa.Text, "outcome", "disposition", "result", "settlement"),
        *optional(INSTANT, "ended_at"),
    )
    index("runs_by_delegation", "runs", "tenant", "delegation_id")
    index("one_open_run", "runs", "tenant", "delegation_id", where="ended_at IS NULL", unique=True)
    op.create_table("updates", *keys("tenant", "id"), *required(sa.Text, "body"), *required(INSTANT, "at"))
    index("updates_by_age", "updates", "tenant", "at")
