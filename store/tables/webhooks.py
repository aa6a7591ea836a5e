"""Webhooks."""

import sqlalchemy as sa

from muster.model.webhooks import Secret, Stream
from muster.store.sql.column_types import AsCursor, AsJson, Id, Instant
from muster.store.tables.base import key, metadata, optional, partial_index, required
from muster.store.tables.core import KnownScopes

webhooks = sa.Table(
    "webhooks",
    metadata,
    key("tenant"),
    key("id"),
    required("owner"),
    optional("token_id", Id),
    required("scopes", AsJson(KnownScopes, repeats=True)),
    required("revision"),
    required("cursor", AsCursor),
    required("paused", sa.Boolean),
    required("needs_attention", sa.Boolean),
    optional("failing_since", Instant),
    optional("last_error"),
    optional("batch_id"),
    optional("batch_until", AsCursor),
    required("url"),
    required("secrets", AsJson(tuple[Secret, ...])),
    required("stream", AsJson(Stream)),
    optional("batch_stream", AsJson(Stream)),
    partial_index("webhooks_needing_attention", "tenant", where="needs_attention"),
    partial_index("webhooks_by_token", "tenant", "token_id", where="token_id IS NOT NULL"),
)
