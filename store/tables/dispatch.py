"""Claims, delegations, their messages and their runs."""

import sqlalchemy as sa

from muster.model.budgets import Amounts, BudgetScope, Grant, Usage
from muster.model.claims import ClaimState
from muster.model.delegations import (
    DelegationLifecycle,
    DelegationState,
    Disposition,
    EndReason,
    MessageKind,
    MessageState,
    RunOutcome,
)
from muster.model.subjects import DefinitionPin
from muster.store.tables.columns import AsContent, AsJson, Id, Instant, Named
from muster.store.tables.spelling import defaulted, key, metadata, optional, partial_index, required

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

delegations = sa.Table(
    "delegations",
    metadata,
    key("tenant"),
    key("id"),
    required("worker_id", Id),
    required("starter"),
    optional("parent_id", Id),
    required("depth", sa.Integer),
    required("lifecycle", Named(DelegationLifecycle)),
    optional("definition", AsJson(DefinitionPin, repeats=True)),
    required("grant", AsJson(Grant, repeats=True)),
    required("budget", AsJson(Amounts, repeats=True)),
    required("budget_scope", Named(BudgetScope)),
    required("report_to_parent", sa.Boolean),
    optional("pool_name", Id),
    required("expires_at", Instant),
    required("usage", AsJson(Usage)),
    required("held_by_children", AsJson(Usage)),
    required("sequence", sa.Integer),
    required("queue", AsJson(tuple[str, ...])),
    optional("queued_since", sa.BigInteger),
    optional("accepted_message_id", Id),
    optional("applied_message_id", Id),
    optional("run_id", Id),
    required("has_open_run", sa.Boolean),
    required("losses", sa.Integer),
    required("stop_requested", sa.Boolean),
    optional("sealed_as", Named(DelegationState)),
    optional("ended_at", Instant),
    optional("task_id", Id),
    optional("ending", Named(EndReason)),
    optional("started_at", Instant),
    optional("waiting_since", Instant),
    optional("life_ms", sa.BigInteger),
    *(
        defaulted(name, sa.Integer, "0")
        for name in ("queued", "inputs", "queued_inputs", "open_children", "awaited")
    ),
    optional("orphans_after", Id),
    defaulted("detached", sa.Boolean, sa.false()),
    optional("awaited_by", Id),
    optional("last_update_id", Id),
    # Derived from the columns above, for filters.
    required("state", Named(DelegationState)),
    sa.Index("delegations_by_worker", "tenant", "worker_id", "id"),
    partial_index("delegations_by_parent", "tenant", "parent_id", "id", where="parent_id IS NOT NULL"),
    partial_index("waiting_delegations", "tenant", "worker_id", "queued_since", where="state = 'STARTING'"),
    partial_index("delegations_by_expiry", "tenant", "expires_at", where="ended_at IS NULL"),
    partial_index("delegations_with_orphans", "tenant", where="orphans_after IS NOT NULL"),
    partial_index("suspect_delegations", "tenant", where="losses >= 2 AND ended_at IS NULL"),
    partial_index("delegations_by_end", "tenant", "ended_at", where="ended_at IS NOT NULL"),
)

messages = sa.Table(
    "messages",
    metadata,
    key("tenant"),
    key("id"),
    required("delegation_id", Id),
    required("sequence", sa.Integer),
    required("kind", Named(MessageKind)),
    optional("body", AsContent),
    required("arrival", sa.BigInteger),
    optional("source_run_id", Id),
    required("state", Named(MessageState)),
    optional("run_id", Id),
    required("attempts", sa.Integer),
    required("cancel_requested", sa.Boolean),
    optional("source_delegation_id", Id),
    optional("source_task_id", Id),
    sa.UniqueConstraint("tenant", "delegation_id", "sequence", name="one_message_per_sequence"),
    partial_index(
        "one_completion_per_run", "tenant", "source_run_id", where="kind = 'CHILD_COMPLETION'", unique=True
    ),
)

runs = sa.Table(
    "runs",
    metadata,
    key("tenant"),
    key("id"),
    required("delegation_id", Id),
    required("claim_id", Id),
    required("holder"),
    required("attempt", sa.Integer),
    optional("applied_before", Id),
    required("message_ids", AsJson(tuple[str, ...])),
    required("usage", AsJson(Usage)),
    required("abort_requested", sa.Boolean),
    required("budget_exhausted", sa.Boolean),
    optional("outcome", Named(RunOutcome)),
    optional("disposition", Named(Disposition)),
    optional("result", AsContent),
    optional("settlement"),
    optional("ended_at", Instant),
    defaulted("drained", sa.Boolean, sa.false()),
    optional("began_at", Instant),
    optional("ending", Named(EndReason)),
    optional("max_messages", sa.Integer),
    optional("retry_after_ms", sa.Integer),
    sa.Index("runs_by_delegation", "tenant", "delegation_id"),
    partial_index("one_open_run", "tenant", "delegation_id", where="ended_at IS NULL", unique=True),
)

steps = sa.Table(
    "steps",
    metadata,
    key("tenant"),
    key("id"),
    required("delegation_id", Id),
    required("name"),
    required("value"),
    required("sequence", sa.Integer),
    required("total_bytes", sa.BigInteger),
    sa.Index("steps_in_order", "tenant", "delegation_id", "sequence", unique=True),
)

updates = sa.Table(
    "updates",
    metadata,
    key("tenant"),
    key("id"),
    required("body", AsContent),
    required("at", Instant),
    sa.Index("updates_by_age", "tenant", "at"),
)
