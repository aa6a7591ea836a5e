"""Whether a worker may bid: the one rule that every read, filter, claim and stream answers from."""

from enum import auto
from functools import cache, lru_cache
from itertools import compress

from muster.model.errors import Error
from muster.model.records import Name, record


class WorkerStatus(Name):
    ACTIVE = auto()
    PAUSED = auto()
    DISABLED = auto()

    def can_become(self, other: "WorkerStatus") -> bool:
        return not (self is WorkerStatus.DISABLED and other is WorkerStatus.PAUSED)


class RefusalReason(Name):
    """In order of precedence."""

    DISABLED = auto()
    PAUSED = auto()
    UNPINNED_DEFINITION = auto()
    NOT_READY = auto()
    AT_CAPACITY = auto()


@record
class Eligibility:
    can_bid: bool
    reason: RefusalReason | None
    detail: str | None
    blockers: tuple[RefusalReason, ...]


@record
class RefusalCount:
    reason: RefusalReason
    count: int


@record
class Refused(Error):
    refusals: tuple[RefusalCount, ...]
    eligibility: Eligibility | None


# A fleet has few distinct answers, so they are shared and not built once per worker.
@lru_cache(maxsize=1024)
def judge(
    status: WorkerStatus, unpinned: bool, ready: bool, full: bool, readiness_reason: str | None
) -> Eligibility:
    blockers = _blockers(status, unpinned, ready, full)
    first = blockers[0] if blockers else None
    detail = readiness_reason if first is RefusalReason.NOT_READY else None
    return Eligibility(not blockers, first, detail, blockers)


# Workers may give ever new reasons, but have only these few states.
@cache
def _blockers(status: WorkerStatus, unpinned: bool, ready: bool, full: bool) -> tuple[RefusalReason, ...]:
    applies = {
        RefusalReason.DISABLED: status is WorkerStatus.DISABLED,
        RefusalReason.PAUSED: status is WorkerStatus.PAUSED,
        RefusalReason.UNPINNED_DEFINITION: unpinned,
        RefusalReason.NOT_READY: not ready,
        RefusalReason.AT_CAPACITY: full,
    }
    return tuple(compress(applies, applies.values()))
