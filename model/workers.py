"""The worker record, the facts that follow from it, and the mark on the fields that its owner edits."""

from collections.abc import Callable, Iterable
from dataclasses import field, fields
from datetime import datetime, timedelta
from enum import auto
from functools import lru_cache
from typing import Any

import orjson

from muster.model.durations import EPOCH
from muster.model.eligibility import Eligibility, RefusalCount, RefusalReason, WorkerStatus, judge
from muster.model.labels import Label, check_labels, distinct_labels
from muster.model.limits import Limits, check_at_least
from muster.model.records import Name, record, replace, sha256
from muster.model.selections import reads
from muster.model.subjects import DefinitionPin, Observation, Recipient, Subject, SubjectKind

NEVER_REPORTED = "never_reported"
HEARTBEAT_EXPIRED = "heartbeat_expired"
ENRICHMENT_UNAVAILABLE = "enrichment_unavailable"
RECIPIENT_MISSING = "recipient_missing"
TIME_TO_ABORT = timedelta(seconds=10)
Check = Callable[[Limits, str, Any], None]
"""Refuses a bad value. It is given the field's name in the API."""


@record
class Editable:
    default: object
    check: Check
    recipient_decides: str | None
    """Set if a recipient decides this field in the owner's place: the field's name in the refusal."""
    tidy: Callable[[Any], object] | None
    """Normalises a value, so that equal values compare equal."""


def editable(
    default: object,
    check: Check,
    *,
    recipient_decides: str | None = None,
    tidy: Callable[[Any], object] | None = None,
) -> Any:
    """Marks a field that the worker's owner sets. `model.profiles` derives the rest from the mark."""
    return field(default=default, metadata={Editable: Editable(default, check, recipient_decides, tidy)})


def editable_fields(record_type: type) -> dict[str, Editable]:
    return {each.name: each.metadata[Editable] for each in fields(record_type) if Editable in each.metadata}


def at_least(least: int) -> Check:
    return lambda _limits, name, value: check_at_least(name, value, least)


class WorkerKind(Name):
    HUMAN = auto()
    GROUP = auto()
    QUEUE = auto()
    AI_AGENT = auto()
    SERVICE_ACCOUNT = auto()
    EXTERNAL_WORK_SYSTEM = auto()


# Python 3.11 is slow to look up an enum's member, and a page does so several times for each worker.
_RECIPIENT, _AI_AGENT = SubjectKind.RECIPIENT, WorkerKind.AI_AGENT


@lru_cache(maxsize=256)
def _seconds(seconds: int) -> timedelta:
    """Cached, since building a timedelta is slow and a fleet uses few distinct ones."""
    return timedelta(seconds=seconds)


@record
class Capability:
    ref: str
    hash: str


def distinct_capabilities(capabilities: Iterable[Capability]) -> tuple[Capability, ...]:
    return tuple(sorted(set(capabilities), key=lambda capability: (capability.ref, capability.hash)))


def hash_capabilities(capabilities: Iterable[Capability]) -> str:
    return sha256(orjson.dumps([[each.ref, each.hash] for each in distinct_capabilities(capabilities)]))


def _check_capabilities(limits: Limits, field: str, capabilities: tuple[Capability, ...]) -> None:
    limits.check_count("capabilities", field, len(capabilities))
    for capability in capabilities:
        limits.check_id(f"{field}.ref", capability.ref)
        limits.check_text(f"{field}.hash", capability.hash)
    if sum(len((each.ref + each.hash).encode()) for each in capabilities) > limits.capability_bytes:
        raise limits.exceeded("capability_bytes", f"The size of `{field}`")


@record
class Readiness:
    ready: bool
    reason: str | None
    fence: int | None
    expires_at: datetime | None


@record
class Concurrency:
    max_concurrent: int | None
    current: int


@record
class Worker:
    """A worker as last logged. `as_of` and `observing` bring it up to the present."""

    id: str
    kind: WorkerKind
    subject_kind: SubjectKind
    subject_ref: str
    owning_principal: str | None
    registration: str
    """The fingerprint of the request that registered it."""
    created_at: datetime
    updated_at: datetime
    definition: DefinitionPin | None = None
    status: WorkerStatus = WorkerStatus.ACTIVE
    status_note: str | None = None
    record_version: int = 1
    capability_hash: str = hash_capabilities(())

    display_name: str | None = editable(None, Limits.check_text)
    max_concurrent: int | None = editable(None, at_least(0), recipient_decides="capacity")
    readiness_ttl_seconds: int | None = editable(None, at_least(1), recipient_decides="readiness")
    capabilities: tuple[Capability, ...] = editable((), _check_capabilities, tidy=distinct_capabilities)
    settlement_account_ref: str | None = editable(None, Limits.check_id)
    labels: tuple[Label, ...] = editable((), check_labels, tidy=distinct_labels)
    archive_after_seconds: int | None = editable(None, at_least(1), recipient_decides="presence")

    archived_at: datetime | None = None
    status_on_return: WorkerStatus | None = None
    """The status that an archived worker comes back with. None, in an older row, stands for ACTIVE."""
    returned_at: datetime | None = None
    """When it was last brought back from the archive."""

    # Set only while it is being drained and still holds something.
    drain_began_at: datetime | None = None
    drain_seconds: int | None = None
    drain_aborted_at: datetime | None = None
    """When the last of its runs was asked to abort."""

    # These come from reports or, for a recipient subject, from an observation.
    ready: bool = False
    readiness_reason: str | None = NEVER_REPORTED
    fence: int = 0
    heard_at: datetime | None = None
    report_ttl_seconds: int | None = None
    """The bound that the newest report set on itself."""
    recipient_load: int = 0

    # Moved by one in each commit that opens or ends a claim.
    open_claims: int = 0
    last_claimed_at: datetime | None = None

    @property
    @reads("subject_kind", "subject_ref")
    def subject(self) -> Subject:
        return Subject(self.subject_kind, self.subject_ref)

    @property
    @reads("subject_kind")
    def has_recipient(self) -> bool:
        """Whether a recipient, and not the worker's own reports, decides readiness and capacity."""
        return self.subject_kind is _RECIPIENT

    @property
    @reads("readiness_ttl_seconds", "report_ttl_seconds", "ready", "heard_at")
    def ready_until(self) -> datetime | None:
        own, reported = self.readiness_ttl_seconds, self.report_ttl_seconds
        seconds = min(own, reported) if own and reported else own or reported
        if seconds is None or not self.ready or self.heard_at is None:
            return None
        return self.heard_at + _seconds(seconds)

    @property
    @reads("has_recipient", "heard_at")
    def last_seen_at(self) -> datetime | None:
        return None if self.has_recipient else self.heard_at

    @property
    def archive_at(self) -> datetime | None:
        """When the worker is archived, if it stays silent."""
        if self.archive_after_seconds is None or self.archived_at or self.open_claims:
            return None
        arrived_at = self.returned_at or self.created_at
        return max(arrived_at, self.heard_at or arrived_at) + timedelta(seconds=self.archive_after_seconds)

    @property
    @reads("drain_began_at", "drain_seconds")
    def drain_deadline(self) -> datetime | None:
        return self.drain_began_at and self.drain_began_at + timedelta(seconds=self.drain_seconds or 0)

    @property
    def drain_due_at(self) -> datetime | None:
        """When the drain's next step is due. Runs get their full `TIME_TO_ABORT`, even after a late abort."""
        return self.drain_aborted_at + TIME_TO_ABORT if self.drain_aborted_at else self.drain_deadline

    @property
    @reads("has_recipient", "fence", "ready", "readiness_reason", "ready_until")
    def readiness(self) -> Readiness:
        fence = None if self.has_recipient else self.fence
        return Readiness(self.ready, self.readiness_reason, fence, self.ready_until)

    @property
    @reads("recipient_load", "open_claims")
    def load(self) -> int:
        return self.recipient_load + self.open_claims

    @property
    def claim_turn(self) -> datetime:
        return self.last_claimed_at or EPOCH

    def rank(self, promised: int = 0) -> tuple[int, datetime, str]:
        """The worker with the lowest rank gets work first. `promised` is work that is not yet in its load."""
        return self.load + promised, self.claim_turn, self.id

    @property
    @reads("max_concurrent", "load", repeats=True)
    def concurrency(self) -> Concurrency:
        return Concurrency(self.max_concurrent, self.load)

    @property
    @reads(
        "definition", "kind", "max_concurrent", "load", "status", "ready", "readiness_reason", repeats=True
    )
    def eligibility(self) -> Eligibility:
        unpinned = self.definition is None and self.kind is _AI_AGENT
        full = self.max_concurrent is not None and self.load >= self.max_concurrent
        return judge(self.status, unpinned, self.ready, full, self.readiness_reason)

    @reads("ready_until")
    def has_lapsed(self, now: datetime) -> bool:
        """Whether the worker is stored as ready, on a report that has expired."""
        until = self.ready_until
        return until is not None and until <= now

    @reads("has_lapsed")
    def as_of(self, now: datetime) -> "Worker":
        if not self.has_lapsed(now):
            return self
        return replace(self, ready=False, readiness_reason=HEARTBEAT_EXPIRED)

    @reads("subject_ref", "ready", "readiness_reason", "max_concurrent", "recipient_load")
    def observing(self, observation: Observation) -> "Worker":
        """This worker with its recipient's state; itself, if that is no different."""
        recipient = observation.recipient or Recipient(
            self.subject_ref,
            available=False,
            reason=RECIPIENT_MISSING if observation.answered else ENRICHMENT_UNAVAILABLE,
        )
        known = (self.ready, self.readiness_reason, self.max_concurrent, self.recipient_load)
        if known == (recipient.available, recipient.reason, recipient.max_concurrent, recipient.current):
            return self
        return replace(
            self,
            ready=recipient.available,
            readiness_reason=recipient.reason,
            max_concurrent=recipient.max_concurrent,
            recipient_load=recipient.current,
        )


@record
class KindCount:
    kind: WorkerKind
    count: int


@record
class WorkerStats:
    total: int
    can_bid: int
    refusals: tuple[RefusalCount, ...]
    kinds: tuple[KindCount, ...]

    @classmethod
    def tally(cls, groups: list[tuple[WorkerKind, RefusalReason | None, int]]) -> "WorkerStats":
        by_reason = dict.fromkeys([None, *RefusalReason], 0)
        by_kind = dict.fromkeys(WorkerKind, 0)
        for kind, reason, count in groups:
            by_reason[reason] += count
            by_kind[kind] += count
        return cls(
            total=sum(by_kind.values()),
            can_bid=by_reason[None],
            refusals=tuple(RefusalCount(reason, n) for reason, n in by_reason.items() if reason and n),
            kinds=tuple(KindCount(kind, n) for kind, n in by_kind.items() if n),
        )
