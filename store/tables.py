"""The tables as they stand after the newest migration. A test holds the two equal."""

from typing import Any

import sqlalchemy as sa

from muster.model.callers import Scope
from muster.model.changes import Topic
from muster.model.eligibility import RefusalReason
from muster.model.pools import LeaseState, MachineState, NoCapacityReason, PoolSettings, PoolState, Recipe
from muster.model.spend import Meter
from muster.model.subjects import DefinitionPin, SubjectKind
from muster.model.workers import Capability, WorkerKind, WorkerStatus
from muster.store.columns import Document, Instant, Key, Named

metadata = sa.MetaData()


def key(name: str, type_: Any = Key) -> sa.Column[Any]:
    return sa.Column(name, type_, primary_key=True, autoincrement=False)


def required(name: str, type_: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, type_, nullable=False)


def optional(name: str, type_: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, type_)


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> sa.Index:
    condition = sa.text(where)
    return sa.Index(name, *columns, unique=unique, postgresql_where=condition, sqlite_where=condition)


# The head of each tenant's log. Its row is also the tenant's write lock.
tenants = sa.Table(
    "tenants",
    metadata,
    key("tenant"),
    required("origin"),
    required("position", sa.BigInteger),
    required("mark"),
    required("at", Instant),
)

# A tenant's oldest row is only an anchor for cursors: see `store.log`.
changes = sa.Table(
    "changes",
    metadata,
    key("tenant"),
    key("position", sa.BigInteger),
    required("mark"),
    required("at", Instant),
    optional("actor"),
    optional("topic", Named(Topic)),
    optional("entity_id", Key),
    optional("payload"),
    sa.Index("changes_by_entity", "tenant", "entity_id", "position"),
)

duties = sa.Table(
    "duties",
    metadata,
    key("name"),
    required("holder"),
    required("fence", sa.BigInteger),
    required("expires_at", Instant),
)

tokens = sa.Table(
    "tokens",
    metadata,
    key("tenant"),
    key("id"),
    required("principal"),
    required("scopes", Document(tuple[Scope, ...])),
    required("digest", Key),
    required("created_at", Instant),
    optional("expires_at", Instant),
    optional("revoked_at", Instant),
    optional("lease_id", Key),
    sa.UniqueConstraint("digest", name="one_token_per_digest"),
    partial_index("tokens_by_lease", "tenant", "lease_id", where="lease_id IS NOT NULL"),
)

definitions = sa.Table(
    "definitions",
    metadata,
    key("tenant"),
    key("definition_id"),
    key("version"),
    required("hash"),
    required("content"),
    required("published_at", Instant),
)

recipients = sa.Table(
    "recipients",
    metadata,
    key("tenant"),
    key("ref"),
    required("available", sa.Boolean),
    optional("reason"),
    optional("max_concurrent", sa.Integer),
    required("current", sa.Integer),
)

# A trigger rejects any update of the subject columns.
workers = sa.Table(
    "workers",
    metadata,
    key("tenant"),
    key("id"),
    required("kind", Named(WorkerKind)),
    required("subject_kind", Named(SubjectKind)),
    required("subject_ref", Key),
    optional("owning_principal"),
    required("registration"),
    required("created_at", Instant),
    required("updated_at", Instant),
    required("capabilities", Document(tuple[Capability, ...], repeats=True)),
    required("capability_hash"),
    optional("display_name"),
    optional("definition", Document(DefinitionPin, repeats=True)),
    optional("settlement_account_ref"),
    required("status", Named(WorkerStatus)),
    optional("status_note"),
    required("record_version", sa.Integer),
    optional("readiness_ttl_seconds", sa.Integer),
    required("ready", sa.Boolean),
    optional("readiness_reason"),
    optional("max_concurrent", sa.Integer),
    required("fence", sa.BigInteger),
    optional("heard_at", Instant),
    required("recipient_load", sa.Integer),
    required("open_claims", sa.Integer),
    optional("last_claimed_at", Instant),
    # Derived from the columns above, for filters, ranking and the sweep.
    optional("refusal", Named(RefusalReason)),
    optional("ready_until", Instant),
    required("load", sa.BigInteger),
    required("claim_turn", Instant),
    required("search_text"),
    sa.UniqueConstraint("tenant", "subject_kind", "subject_ref", name="one_worker_per_subject"),
    sa.Index("workers_by_kind", "tenant", "kind", "id"),
    sa.Index("workers_by_subject_kind", "tenant", "subject_kind", "id"),
    sa.Index("workers_by_refusal", "tenant", "refusal", "id"),
    partial_index("workers_by_turn", "tenant", "load", "claim_turn", "id", where="refusal IS NULL"),
    partial_index("workers_by_heartbeat", "tenant", "ready_until", where="ready_until IS NOT NULL"),
)

worker_capabilities = sa.Table("worker_capabilities", metadata, key("tenant"), key("ref"), key("worker_id"))

pools = sa.Table(
    "pools",
    metadata,
    key("tenant"),
    key("name"),
    required("settings", Document(PoolSettings, repeats=True)),
    required("meter", Document(Meter)),
    required("state", Named(PoolState)),
    optional("drain_by", Instant),
    required("resumes_at_start", sa.Boolean),
    required("is_declared", sa.Boolean),
    required("failures", sa.Integer),
    optional("retry_at", Instant),
    optional("due_at", Instant),
)

machines = sa.Table(
    "machines",
    metadata,
    key("tenant"),
    key("id"),
    required("pool_name", Key),
    required("recipe", Document(Recipe, repeats=True)),
    required("created_at", Instant),
    required("state", Named(MachineState)),
    optional("address"),
    optional("reason"),
    required("retiring", sa.Boolean),
    required("active_leases", sa.Integer),
    optional("idle_since", Instant),
    required("failures", sa.Integer),
    optional("work_at", Instant),
    optional("ended_at", Instant),
    partial_index("live_machines", "tenant", "pool_name", where="ended_at IS NULL"),
    partial_index("machines_by_work", "tenant", "work_at", where="work_at IS NOT NULL"),
)

leases = sa.Table(
    "leases",
    metadata,
    key("tenant"),
    key("id"),
    required("pool_name", Key),
    required("holder"),
    required("ttl_ms", sa.BigInteger),
    required("arrival", sa.BigInteger),
    required("wait_until", Instant),
    required("state", Named(LeaseState)),
    optional("affinity"),
    optional("group"),
    required("priority", sa.Integer),
    optional("machine_id", Key),
    optional("claim_id", Key),
    optional("refusal", Named(NoCapacityReason)),
    optional("acquired_at", Instant),
    optional("expires_at", Instant),
    optional("ended_at", Instant),
    sa.CheckConstraint("state <> 'ACTIVE' OR machine_id IS NOT NULL", name="an_active_lease_has_a_machine"),
    sa.Index("leases_by_pool", "tenant", "pool_name", "id"),
    partial_index("open_leases", "tenant", "pool_name", where="ended_at IS NULL"),
    partial_index("leases_by_end", "tenant", "ended_at", where="ended_at IS NOT NULL"),
)

sweeps = sa.Table(
    "sweeps", metadata, key("tenant"), key("name"), required("at", Instant), required("grace_until", Instant)
)

used_keys = sa.Table(
    "used_keys",
    metadata,
    key("tenant"),
    key("id"),
    required("request"),
    required("result_id", Key),
    required("kept_by", Key),
    required("used_at", Instant),
    sa.Index("used_keys_by_keeper", "tenant", "kept_by"),
    sa.Index("used_keys_by_age", "tenant", "used_at"),
)
