"""The queues of tasks."""

import sqlalchemy as sa

from muster.model.selectors import Selector
from muster.store.tables.columns import AsJson, Id, Instant
from muster.store.tables.spelling import defaulted, key, metadata, optional, partial_index, required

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
