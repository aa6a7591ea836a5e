"""Requests to the worker registry, and the checks of them that need no database."""

from enum import auto

from muster.model.eligibility import RefusalReason, WorkerStatus
from muster.model.errors import ErrorCode, refusal
from muster.model.labels import LabelMatch, check_label_matches
from muster.model.limits import Limits
from muster.model.profiles import Profile, check_profile
from muster.model.records import Name, record, replace
from muster.model.subjects import DefinitionPin, Subject, SubjectKind
from muster.model.workers import Worker, WorkerKind


@record
class WorkerFilter:
    """Conditions that must all hold. None sets no condition."""

    kinds: tuple[WorkerKind, ...] | None = None
    statuses: tuple[WorkerStatus, ...] | None = None
    subject_kinds: tuple[SubjectKind, ...] | None = None
    capabilities: tuple[str, ...] | None = None
    can_bid: bool | None = None
    reasons: tuple[RefusalReason, ...] | None = None
    search: str | None = None
    ids: tuple[str, ...] | None = None
    labels: tuple[LabelMatch, ...] | None = None
    owners: tuple[str, ...] | None = None
    archived: bool = False
    """True selects only archived workers, and False only the others."""

    @property
    def has_condition(self) -> bool:
        # Where these are empty or blank they let every worker through. The other lists then match none.
        if self.capabilities or self.labels or (self.search or "").strip():
            return True
        return replace(self, capabilities=None, labels=None, search=None) != WorkerFilter()

    def check(self, limits: Limits) -> None:
        limits.check_count("capabilities", "capabilities", len(self.capabilities or ()))
        limits.check_ids("capabilities", self.capabilities)
        for choices in filter(None, (self.kinds, self.statuses, self.subject_kinds, self.reasons)):
            limits.check_count("bulk_size", "filter", len(choices))
        limits.check_text("search", self.search)
        limits.check_ids("ids", self.ids)
        limits.check_ids("owners", self.owners)
        if self.labels:
            check_label_matches(limits, "labels", self.labels)


class ApplyOutcome(Name):
    CREATED = auto()
    UPDATED = auto()
    UNCHANGED = auto()


@record
class Registration:
    id: str | None
    kind: WorkerKind
    subject: Subject
    definition: DefinitionPin | None
    profile: Profile
    keeps_pin: bool = False
    """Whether `definition` was left out, so that an existing worker keeps its pin."""

    def check(self, limits: Limits) -> None:
        limits.check_id("id", self.id)
        limits.check_id("subject.ref", self.subject.ref)
        if self.definition:
            check_pin(limits, self.definition)
        check_profile(limits, self.subject, self.profile)


def check_pin(limits: Limits, pin: DefinitionPin) -> None:
    limits.check_id("definition.definitionId", pin.definition_id)
    limits.check_id("definition.version", pin.version)
    limits.check_text("definition.hash", pin.hash)


def check_serves_current_pin(worker: Worker, serving: DefinitionPin | None) -> None:
    """Refuses a poll that says it runs another definition, so that no run is credited to the wrong one."""
    if serving is None or serving == worker.definition:
        return
    pinned = f"is pinned to {_described(worker.definition)}" if worker.definition else "has no pin"
    raise refusal(
        ErrorCode.DEFINITION_MISMATCH,
        f"The worker {worker.id!r} {pinned}, but this poll serves {_described(serving)}.",
    )


def _described(pin: DefinitionPin) -> str:
    return f"version {pin.version!r} of {pin.definition_id!r} ({pin.hash})"
