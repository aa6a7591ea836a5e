"""The queues of tasks, their throttles, and the lanes of tasks with a fairness key, throttle or workspace."""

import sqlalchemy as sa

from muster.model.selectors import Selector
from muster.model.work.lanes import Level, Uses
from muster.model.work.lines import LaneTerms
from muster.model.work.throttles import Rate, Starts
from muster.store.sql.column_types import AsJson, Id, Instant, Named
from muster.store.sql.lookups import OwnIndexOnly
from muster.store.tables.base import defaulted, key, metadata, optional, partial_index, required

task_queues = sa.Table(
    "task_queues",
    metadata,
    key("tenant"),
    key("id"),
    required("selector", AsJson(Selector, repeats=True)),
    optional("pool_name", Id),
    required("queued", sa.Integer),
    required("used_at", Instant),
    required("anchors", AsJson(tuple[str, ...], repeats=True)),
    required("best_rank", sa.BigInteger),
    required("best_turn", sa.BigInteger),
    defaulted("unkeyed_turn", sa.BigInteger, "0"),
    # Derived. `has_work` changes far less often than `queued`, which no index holds.
    required("has_work", sa.Boolean),
    sa.Index("queues_by_work", "tenant", "has_work"),
)

# An inverted index from a worker's traits to queues. An anchor is the digest of one trait that a queue's
# selector asks for. Each row has a copy of its queue's bound.
# The two indexes begin differently, so that no planner takes one for the other's statements.
queue_anchors = sa.Table(
    "queue_anchors",
    metadata,
    key("queue_id"),
    key("tenant"),
    key("anchor"),
    required("best_rank", sa.BigInteger),
    required("best_turn", sa.BigInteger),
    # The condition is always true. It keeps PostgreSQL from finding a queue's rows by this index.
    partial_index("queues_by_anchor", "anchor", "tenant", "best_rank", "best_turn", where="anchor <> ''"),
)

backlog_sizes = sa.Table(
    "backlog_sizes",
    metadata,
    key("tenant"),
    key("id"),
    required("queued", sa.Integer),
    required("queues", sa.Integer),
    defaulted("lanes", sa.Integer, "0"),
)


lane_nodes = sa.Table(
    "lane_nodes",
    metadata,
    key("tenant"),
    key("id"),
    required("level", Named(Level)),
    required("parent", Id),
    required("terms", AsJson(LaneTerms, repeats=True)),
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
