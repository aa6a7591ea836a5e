"""Throttles, and the lanes of the tasks that have a fairness key, throttles or a workspace."""

import sqlalchemy as sa

from muster.model.work.lanes import Level, Uses
from muster.model.work.records import Terms
from muster.model.work.throttles import Rate, Starts
from muster.store.tables.columns import AsJson, Id, Instant, Named
from muster.store.tables.expressions import OwnIndexOnly
from muster.store.tables.spelling import key, metadata, optional, partial_index, required

lane_nodes = sa.Table(
    "lane_nodes",
    metadata,
    key("tenant"),
    key("id"),
    required("level", Named(Level)),
    required("parent", Id),
    required("terms", AsJson(Terms, repeats=True)),
    required("parked_on", AsJson(Uses, repeats=True)),
    required("size", sa.Integer),
    required("rank", sa.BigInteger),
    required("turn", sa.BigInteger),
    optional("shut_by", Id),
    optional("overdue_at", Instant),
    # Derived.
    optional("line", Id),
)

_c = lane_nodes.c
TENANT_OF_NODE = OwnIndexOnly(_c.tenant)
partial_index("nodes_by_line", TENANT_OF_NODE, _c.line, _c.rank, _c.turn, _c.id, where="line IS NOT NULL")

turns = sa.Table(
    "turns",
    metadata,
    key("tenant"),
    key("id"),
    required("position", sa.BigInteger),
    required("flows", sa.Integer),
)

throttles = sa.Table(
    "throttles",
    metadata,
    key("tenant"),
    key("name"),
    optional("max_running", sa.Integer),
    optional("rate", AsJson(Rate, repeats=True)),
    required("running", sa.Integer),
    required("queued", sa.Integer),
    required("users", sa.Integer),
    required("is_deleted", sa.Boolean),
    optional("review_after", Id),
    partial_index("throttles_in_review", "tenant", where="review_after IS NOT NULL"),
)

buckets = sa.Table(
    "buckets",
    metadata,
    key("tenant"),
    key("id"),
    required("name", Id),
    optional("key"),
    required("running", sa.Integer),
    required("queued", sa.Integer),
    required("starts", AsJson(tuple[Starts, ...])),
    required("is_holding", sa.Boolean),
    optional("wake_at", Instant),
    # Derived.
    optional("started_at", Instant),
    partial_index("buckets_by_wake", "tenant", "wake_at", where="wake_at IS NOT NULL"),
    partial_index("holding_buckets", "tenant", "name", "id", where="is_holding"),
)
