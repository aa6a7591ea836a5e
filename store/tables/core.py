"""The log, tokens, keys and the state of background work."""

from typing import Annotated

import sqlalchemy as sa
from pydantic import BeforeValidator

from muster.model.callers import Scope
from muster.store.sql.column_types import AsJson, Id, Instant
from muster.store.tables.base import key, metadata, optional, partial_index, required

KnownScopes = Annotated[
    tuple[Scope, ...],
    BeforeValidator(lambda names: tuple(Scope[name] for name in names if name in Scope.__members__)),
]
"""A newer gateway may issue a token with a scope that this one lacks, and which opens nothing here."""

# The head of each tenant's log. Its row is also the tenant's write lock.
tenants = sa.Table(
    "tenants",
    metadata,
    key("tenant"),
    required("origin"),
    required("position", sa.BigInteger),
    required("mark"),
    required("written_at", Instant),
)

# A tenant's oldest row only serves to check cursors: see `store.log`.
changes = sa.Table(
    "changes",
    metadata,
    key("tenant"),
    key("position", sa.BigInteger),
    required("mark"),
    required("at", Instant),
    optional("actor"),
    optional("topic"),
    optional("entity_id", Id),
    optional("payload"),
    sa.Index("changes_by_entity", "tenant", "entity_id", "position"),
)

# Two rows: the leader's term (`queries.duties`), and the ownership of machines (`queries.ownership`).
duties = sa.Table(
    "duties",
    metadata,
    key("name"),
    required("holder"),
    required("fence", sa.BigInteger),
    required("expires_at", Instant),
)

_IS_LASTING = "lease_id IS NULL AND run_id IS NULL AND task_id IS NULL"

tokens = sa.Table(
    "tokens",
    metadata,
    key("tenant"),
    key("id"),
    required("principal"),
    required("scopes", AsJson(KnownScopes)),
    required("digest", Id),
    required("created_at", Instant),
    optional("expires_at", Instant),
    optional("revoked_at", Instant),
    optional("lease_id", Id),
    optional("worker_id", Id),
    optional("maker_id", Id),
    optional("created_by"),
    optional("run_id", Id),
    optional("delegation_id", Id),
    optional("work_id", Id),
    optional("task_id", Id),
    sa.UniqueConstraint("digest", name="one_token_per_digest"),
    partial_index("tokens_by_lease", "tenant", "lease_id", where="lease_id IS NOT NULL"),
    partial_index("unrevoked_tokens", "tenant", "worker_id", where=f"revoked_at IS NULL AND {_IS_LASTING}"),
    partial_index("lasting_tokens", "tenant", "id", where=_IS_LASTING),
    partial_index("tokens_by_task", "tenant", "task_id", "expires_at", where="task_id IS NOT NULL"),
    partial_index("task_tokens_by_expiry", "tenant", "expires_at", where="task_id IS NOT NULL"),
    partial_index("tokens_by_run", "tenant", "run_id", where="run_id IS NOT NULL"),
    partial_index("tokens_by_maker", "tenant", "maker_id", where="maker_id IS NOT NULL"),
)

used_keys = sa.Table(
    "used_keys",
    metadata,
    key("tenant"),
    key("id"),
    required("request"),
    required("result_id", Id),
    required("kept_by", Id),
    required("used_at", Instant),
    sa.Index("used_keys_by_keeper", "tenant", "kept_by"),
    sa.Index("used_keys_by_age", "tenant", "used_at"),
)
