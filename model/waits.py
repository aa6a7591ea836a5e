"""Why work is not running."""

from datetime import datetime
from enum import auto

from muster.model.eligibility import RefusalCount
from muster.model.pools import NoCapacityReason
from muster.model.records import Name, record
from muster.model.work.records import Work
from muster.model.work.throttles import ThrottleUse


class WaitReason(Name):
    """In order of precedence."""

    NOT_DUE = auto()
    THROTTLED = auto()
    NO_MATCHING_WORKER = auto()
    NO_ELIGIBLE_WORKER = auto()
    NO_MACHINE = auto()
    NOT_TAKEN = auto()


@record
class Wait:
    reason: WaitReason
    since: datetime
    until: datetime | None = None
    refusals: tuple[RefusalCount, ...] = ()
    no_capacity: NoCapacityReason | None = None
    worker_id: str | None = None
    """The only worker that may take it now."""
    reserved_until: datetime | None = None
    throttle: ThrottleUse | None = None
    throttle_paused: bool = False
    machine_id: str | None = None
    """Its workspace's machine, if that is full."""


@record
class ChildWait:
    count: int
    tasks: tuple[Work, ...]
    delegation_ids: tuple[str, ...]
