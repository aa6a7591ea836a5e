"""The tables as they stand after the newest migration. A test holds the two equal."""

from muster.store.tables.base import metadata
from muster.store.tables.core import changes, duties, tenants, tokens, used_keys
from muster.store.tables.pools import leases, machines, pools, workspaces
from muster.store.tables.queues import (
    backlog_sizes,
    buckets,
    lane_nodes,
    queue_anchors,
    task_queues,
    throttles,
    turns,
)
from muster.store.tables.schedules import schedule_counts, schedules
from muster.store.tables.webhooks import webhooks
from muster.store.tables.work import messages, runs, steps, task_labels, updates, work
from muster.store.tables.workers import (
    claims,
    definitions,
    recipients,
    worker_capabilities,
    worker_labels,
    workers,
)

__all__ = [
    "backlog_sizes",
    "buckets",
    "changes",
    "claims",
    "definitions",
    "duties",
    "lane_nodes",
    "leases",
    "machines",
    "messages",
    "metadata",
    "pools",
    "queue_anchors",
    "recipients",
    "runs",
    "schedule_counts",
    "schedules",
    "steps",
    "task_labels",
    "task_queues",
    "tenants",
    "throttles",
    "tokens",
    "turns",
    "updates",
    "used_keys",
    "webhooks",
    "work",
    "worker_capabilities",
    "worker_labels",
    "workers",
    "workspaces",
]
