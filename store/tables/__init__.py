"""The tables as they stand after the newest migration. A test holds the two equal."""

from muster.store.tables.backlog import backlog_sizes, queue_anchors, task_labels, task_queues, tasks
from muster.store.tables.core import changes, duties, tenants, tokens, used_keys
from muster.store.tables.dispatch import claims, delegations, messages, runs, steps, updates
from muster.store.tables.leasing import leases, machines, pools
from muster.store.tables.registry import definitions, recipients, worker_capabilities, worker_labels, workers
from muster.store.tables.spelling import metadata

__all__ = [
    "backlog_sizes",
    "changes",
    "claims",
    "definitions",
    "delegations",
    "duties",
    "leases",
    "machines",
    "messages",
    "metadata",
    "pools",
    "queue_anchors",
    "recipients",
    "runs",
    "steps",
    "task_labels",
    "task_queues",
    "tasks",
    "tenants",
    "tokens",
    "updates",
    "used_keys",
    "worker_capabilities",
    "worker_labels",
    "workers",
]
