"""Counts of a tenant's workers, pools and queued work, for monitoring."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from muster.model.eligibility import RefusalReason
from muster.model.pools import MachineState, Pool
from muster.model.records import record
from muster.model.spend import Spend

MOST_CAPABILITIES = 100
"""How many of a tenant's capabilities are counted. Callers name them, so there may be any number."""

Headcount = Mapping[RefusalReason | None, int]
"""Numbers of workers, by why they cannot bid. None counts the workers that can."""


@record
class CapabilityCount:
    ref: str
    workers: int
    bidders: int


@record
class CapabilityCounts:
    kept: Sequence[CapabilityCount]
    omitted: int


@record
class PoolCounts:
    pool: Pool
    machines: Mapping[MachineState, int]
    waiting: int
    spend: Spend


@record
class WebhookCounts:
    total: int = 0
    failing: int = 0


@record
class Waiting:
    count: int = 0
    since: datetime | None = None
    """When the oldest began to wait."""

    def age_at(self, now: datetime) -> float:
        """In seconds. 0 where nothing waits."""
        return max((now - (self.since or now)).total_seconds(), 0)


@record
class QueuedWork:
    tasks: Waiting
    delegations: Waiting
    at: datetime
