"""A claim holds one of a worker's slots."""

from datetime import datetime
from enum import auto

from muster.model.errors import invalid
from muster.model.limits import Limits, check_at_least
from muster.model.records import Name, record
from muster.model.subjects import DefinitionPin
from muster.model.worker_requests import WorkerFilter


class ClaimState(Name):
    ACTIVE = auto()
    RELEASED = auto()
    EXPIRED = auto()
    REVOKED = auto()


@record
class Claim:
    id: str
    worker_id: str
    holder: str
    definition: DefinitionPin | None
    capability_hash: str
    settlement_account_ref: str | None
    ttl_ms: int
    acquired_at: datetime
    expires_at: datetime
    lease_id: str | None
    run_id: str | None
    state: ClaimState = ClaimState.ACTIVE
    ended_at: datetime | None = None

    @property
    def is_open(self) -> bool:
        return self.ended_at is None


@record
class ClaimRequest:
    worker_id: str | None
    filter: WorkerFilter | None
    pool: str | None
    ttl_seconds: int

    def check(self, limits: Limits) -> None:
        if (self.worker_id is None) == (self.filter is None):
            raise invalid("workerId", "or `filter` must be given, but not both")
        limits.check_id("workerId", self.worker_id)
        if self.filter:
            self.filter.check(limits)
        limits.check_id("pool", self.pool)
        check_at_least("ttlSeconds", self.ttl_seconds, 1)
