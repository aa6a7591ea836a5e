"""The Python client. The names here are public, and the modules behind them are not."""

from muster.client.claims import Claim
from muster.client.client import Client, connect
from muster.client.delegations import Delegation
from muster.client.errors import (
    Failure,
    HoldLost,
    NotCompleted,
    Outage,
    PayloadError,
    RequestError,
    UnfitValue,
)
from muster.client.functions.runs import Run
from muster.client.inputs import Amounts, Escalation, Grant, Json, Selector, ThrottleUse
from muster.client.leases import Lease
from muster.client.schedules import Schedule
from muster.client.sync.client import SyncClient, connect_sync
from muster.client.sync.resources import SyncDelegation, SyncTask
from muster.client.sync.runs import SyncRun
from muster.client.task_inputs import TaskFilter, TaskOptions, TemplateOptions
from muster.client.tasks import BulkResult, Task, Wait
from muster.client.throttles import Rate, Throttle, ThrottleLimits
from muster.client.usage import DefinitionPin, UsageReport, UsageRow
from muster.client.webhooks import Webhook
from muster.client.worker.runs import Message
from muster.client.workers import Impact, StrandedQueue, Worker
from muster.model.errors import MusterError, SetupError

__all__ = [
    "Amounts",
    "BulkResult",
    "Claim",
    "Client",
    "DefinitionPin",
    "Delegation",
    "Escalation",
    "Failure",
    "Grant",
    "HoldLost",
    "Impact",
    "Json",
    "Lease",
    "Message",
    "MusterError",
    "NotCompleted",
    "Outage",
    "PayloadError",
    "Rate",
    "RequestError",
    "Run",
    "Schedule",
    "Selector",
    "SetupError",
    "StrandedQueue",
    "SyncClient",
    "SyncDelegation",
    "SyncRun",
    "SyncTask",
    "Task",
    "TaskFilter",
    "TaskOptions",
    "TemplateOptions",
    "Throttle",
    "ThrottleLimits",
    "ThrottleUse",
    "UnfitValue",
    "UsageReport",
    "UsageRow",
    "Wait",
    "Webhook",
    "Worker",
    "connect",
    "connect_sync",
]
