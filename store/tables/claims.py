"""Claims."""

import sqlalchemy as sa

from muster.model.claims import ClaimState
from muster.model.subjects import DefinitionPin
from muster.store.tables.columns import AsJson, Id, Instant, Named
from muster.store.tables.spelling import key, metadata, optional, partial_index, required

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
