"""The change log, tokens and the worker registry."""

import sqlalchemy as sa
from alembic import op

from muster.store.migrations.spelling import INSTANT, KEY, index, keys, optional, required

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_log()
    _create_subjects()
    _create_workers()
    _freeze_subjects()
    op.create_table(
        "duties",
        *keys("name"),
        *required(sa.Text, "holder"),
        *required(sa.BigInteger, "fence"),
        *required(INSTANT, "expires_at"),
    )
    op.create_table(
        "tokens",
        *keys("tenant", "id"),
        *required(sa.Text, "principal", "scopes"),
        *required(KEY, "digest"),
        *required(INSTANT, "created_at"),
        *optional(INSTANT, "expires_at", "revoked_at"),
        sa.UniqueConstraint("digest", name="one_token_per_digest"),
    )


def _create_log() -> None:
    op.create_table(
        "tenants",
        *keys("tenant"),
        *required(sa.Text, "origin", "mark"),
        *required(sa.BigInteger, "position"),
        *required(INSTANT, "at"),
    )
    op.create_table(
        "changes",
        *keys("tenant"),
        *keys("position", of=sa.BigInteger),
        *required(sa.Text, "mark"),
        *required(INSTANT, "at"),
        *optional(KEY, "entity_id"),
        *optional(sa.Text, "actor", "topic", "payload"),
    )
    index("changes_by_entity", "changes", "tenant", "entity_id", "position")


def _create_subjects() -> None:
    op.create_table(
        "definitions",
        *keys("tenant", "definition_id", "version"),
        *required(INSTANT, "published_at"),
        *required(sa.Text, "hash", "content"),
    )
    op.create_table(
        "recipients",
        *keys("tenant", "ref"),
        *required(sa.Boolean, "available"),
        *required(sa.Integer, "current"),
        *optional(sa.Integer, "max_concurrent"),
        *optional(sa.Text, "reason"),
    )


def _create_workers() -> None:
    op.create_table(
        "workers",
        *keys("tenant", "id"),
        *required(KEY, "subject_ref"),
        *required(sa.Text, "subject_kind", "kind", "status", "registration"),
        *required(sa.Text, "capabilities", "capability_hash", "search_text"),
        *required(sa.Boolean, "ready"),
        *required(sa.Integer, "record_version", "recipient_load", "open_claims"),
        *required(sa.BigInteger, "fence", "load"),
        *required(INSTANT, "created_at", "updated_at", "claim_turn"),
        *optional(sa.Text, "owning_principal", "display_name", "definition", "settlement_account_ref"),
        *optional(sa.Text, "status_note", "readiness_reason", "refusal"),
        *optional(sa.Integer, "readiness_ttl_seconds", "max_concurrent"),
        *optional(INSTANT, "heard_at", "last_claimed_at", "ready_until"),
        sa.UniqueConstraint("tenant", "subject_kind", "subject_ref", name="one_worker_per_subject"),
    )
    index("workers_by_kind", "workers", "tenant", "kind", "id")
    index("workers_by_subject_kind", "workers", "tenant", "subject_kind", "id")
    index("workers_by_refusal", "workers", "tenant", "refusal", "id")
    index("workers_by_turn", "workers", "tenant", "load", "claim_turn", "id", where="refusal IS NULL")
    index("workers_by_heartbeat", "workers", "tenant", "ready_until", where="ready_until IS NOT NULL")
    op.create_table("worker_capabilities", *keys("tenant", "ref", "worker_id"))


def _freeze_subjects() -> None:
    trigger = "CREATE TRIGGER subject_is_for_life BEFORE UPDATE OF subject_kind, subject_ref ON workers"
    message = "'the subject of a worker cannot change'"
    if op.get_bind().dialect.name == "sqlite":
        op.execute(f"{trigger} BEGIN SELECT RAISE(ABORT, {message}); END")
        return
    op.execute(
        "CREATE FUNCTION refuse_subject_update() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$ BEGIN RAISE integrity_constraint_violation USING MESSAGE = {message}; END $$"
    )
    op.execute(f"{trigger} FOR EACH ROW EXECUTE FUNCTION refuse_subject_update()")
