"""Workers, their subjects and their claims."""

import sqlalchemy as sa

from muster.model.claims import ClaimState
from muster.model.eligibility import RefusalReason, WorkerStatus
from muster.model.labels import Label
from muster.model.subjects import DefinitionPin, SubjectKind
from muster.model.worker_orders import SORTED_NAME_LENGTH
from muster.model.workers import Capability, WorkerKind
from muster.store.sql.column_types import AsContent, AsJson, Id, Instant, Named
from muster.store.sql.functions import InByteOrder
from muster.store.tables.base import defaulted, key, metadata, optional, partial_index, required

_LISTED = "archived_at IS NULL"

definitions = sa.Table(
    "definitions",
    metadata,
    key("tenant"),
    key("definition_id"),
    key("version_key"),
    required("version", Id),
    required("hash"),
    required("content", AsContent),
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
    required("subject_ref", Id),
    optional("owning_principal"),
    required("registration"),
    required("created_at", Instant),
    required("updated_at", Instant),
    required("capabilities", AsJson(tuple[Capability, ...], repeats=True)),
    required("capability_hash"),
    optional("display_name"),
    optional("definition", AsJson(DefinitionPin, repeats=True)),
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
    optional("report_ttl_seconds", sa.Integer),
    required("recipient_load", sa.Integer),
    required("open_claims", sa.Integer),
    optional("last_claimed_at", Instant),
    defaulted("labels", AsJson(tuple[Label, ...], repeats=True), "[]"),
    optional("archive_after_seconds", sa.Integer),
    optional("archived_at", Instant),
    optional("status_on_return", Named(WorkerStatus)),
    optional("returned_at", Instant),
    optional("drain_began_at", Instant),
    optional("drain_seconds", sa.Integer),
    optional("drain_aborted_at", Instant),
    # Derived from the columns above, for filters, ranking and the sweeps.
    optional("refusal", Named(RefusalReason)),
    optional("ready_until", Instant),
    required("load", sa.BigInteger),
    required("claim_turn", Instant),
    required("search_text"),
    optional("archive_at", Instant),
    optional("drain_due_at", Instant),
    sa.UniqueConstraint("tenant", "subject_kind", "subject_ref", name="one_worker_per_subject"),
    sa.Index("workers_by_kind", "tenant", "kind", "id"),
    sa.Index("workers_by_subject_kind", "tenant", "subject_kind", "id"),
    sa.Index("workers_by_refusal", "tenant", "refusal", "id"),
    partial_index("workers_by_turn", "tenant", "load", "claim_turn", "id", where="refusal IS NULL"),
    partial_index("workers_by_heartbeat", "tenant", "ready_until", where="ready_until IS NOT NULL"),
    partial_index("workers_by_silence", "tenant", "archive_at", where="archive_at IS NOT NULL"),
    partial_index("workers_by_drain", "tenant", "drain_due_at", where="drain_due_at IS NOT NULL"),
    partial_index("archived_workers", "tenant", "id", where="archived_at IS NOT NULL"),
    partial_index("listed_workers", "tenant", "id", where=_LISTED),
    partial_index("workers_by_creation", "tenant", "created_at", "id", where=_LISTED),
    # The condition on `kind` is always true. It keeps SQLite from taking this for a page, and sorting.
    partial_index(
        "listed_workers_tallied",
        *("tenant", "kind", "refusal", "status", "subject_kind", "archived_at"),
        where=f"kind <> '' AND {_LISTED}",
    ),
)

# Constants are spelt out, since an index on an expression serves only the very same expression.
_c = workers.c
SORTED_NAME = sa.func.lower(
    InByteOrder(
        sa.func.substr(_c.display_name, sa.literal_column("1"), sa.literal_column(str(SORTED_NAME_LENGTH)))
    ),
    type_=sa.Text,
)
LAST_SEEN_AT = sa.case((_c.subject_kind != sa.literal_column("'RECIPIENT'"), _c.heard_at))
partial_index("workers_by_name", _c.tenant, SORTED_NAME, _c.id, where=_LISTED)
partial_index("workers_by_last_seen", _c.tenant, sa.Grouping(LAST_SEEN_AT), _c.id, where=_LISTED)

worker_labels = sa.Table(
    "worker_labels",
    metadata,
    key("tenant"),
    key("key"),
    key("worker_id"),
    required("value", Id),
    sa.Index("labels_by_value", "tenant", "key", "value", "worker_id"),
)

# `ref` holds the `index_key` of a capability's ref.
worker_capabilities = sa.Table("worker_capabilities", metadata, key("tenant"), key("ref"), key("worker_id"))


claims = sa.Table(
    "claims",
    metadata,
    key("tenant"),
    key("id"),
    required("worker_id", Id),
    required("holder"),
    optional("definition", AsJson(DefinitionPin, repeats=True)),
    required("capability_hash"),
    optional("settlement_account_ref"),
    required("ttl_ms", sa.BigInteger),
    required("acquired_at", Instant),
    required("expires_at", Instant),
    optional("lease_id", Id),
    optional("run_id", Id),
    required("state", Named(ClaimState)),
    optional("ended_at", Instant),
    partial_index("open_claims", "tenant", "worker_id", "id", where="ended_at IS NULL"),
    partial_index("claims_by_expiry", "tenant", "expires_at", where="ended_at IS NULL"),
    partial_index("claims_by_end", "tenant", "ended_at", where="ended_at IS NOT NULL"),
)
