"""What callers ask of the registry, and the checks that need nothing but the request."""

from muster.model.eligibility import RefusalReason, WorkerStatus
from muster.model.limits import Limits, check_at_least
from muster.model.records import ABSENT, Absent, fingerprint, given, record
from muster.model.subjects import DefinitionPin, Subject, SubjectKind
from muster.model.workers import Capability, Worker, WorkerKind, hash_capabilities


@record
class WorkerFilter:
    """Conditions that must all hold. None asks nothing."""

    kinds: tuple[WorkerKind, ...] | None = None
    statuses: tuple[WorkerStatus, ...] | None = None
    subject_kinds: tuple[SubjectKind, ...] | None = None
    capabilities: tuple[str, ...] | None = None
    can_bid: bool | None = None
    reasons: tuple[RefusalReason, ...] | None = None
    search: str | None = None

    def check(self, limits: Limits) -> None:
        _check_capability_count(limits, len(self.capabilities or ()))
        limits.check_ids("capabilities", self.capabilities)
        limits.check_text("search", self.search)


@record
class Profile:
    """The part of a worker that its owner edits."""

    display_name: str | None = None
    max_concurrent: int | None = None
    readiness_ttl_seconds: int | None = None
    capabilities: tuple[Capability, ...] = ()
    settlement_account_ref: str | None = None

    @classmethod
    def of(cls, worker: Worker) -> "Profile":
        ceiling = None if worker.is_projected else worker.max_concurrent
        return cls(
            worker.display_name,
            ceiling,
            worker.readiness_ttl_seconds,
            worker.capabilities,
            worker.settlement_account_ref,
        )

    def check(self, limits: Limits) -> None:
        limits.check_text("displayName", self.display_name)
        check_at_least("maxConcurrent", self.max_concurrent, 0)
        check_at_least("readinessTtlSeconds", self.readiness_ttl_seconds, 1)
        limits.check_id("settlementAccountRef", self.settlement_account_ref)
        _check_capability_count(limits, len(self.capabilities))
        for capability in self.capabilities:
            limits.check_id("capabilities.ref", capability.ref)
            limits.check_text("capabilities.hash", capability.hash)


@record
class Registration:
    id: str | None
    kind: WorkerKind
    subject: Subject
    definition: DefinitionPin | None = None
    profile: Profile = Profile()

    def check(self, limits: Limits) -> None:
        limits.check_id("id", self.id)
        limits.check_id("subject.ref", self.subject.ref)
        if self.definition:
            check_pin(limits, self.definition)
        self.profile.check(limits)

    @property
    def fingerprint(self) -> str:
        profile = self.profile
        return fingerprint(
            self.kind,
            self.definition,
            profile.display_name,
            profile.max_concurrent,
            profile.readiness_ttl_seconds,
            hash_capabilities(profile.capabilities),
            profile.settlement_account_ref,
        )

    def repeats(self, worker: Worker) -> bool:
        """Whether this asks for the worker as it was first registered, or as it is now."""
        present = Registration(worker.id, worker.kind, worker.subject, worker.definition, Profile.of(worker))
        return self.id in (None, worker.id) and self.fingerprint in (worker.registration, present.fingerprint)


@record
class ProfileUpdate:
    display_name: str | Absent | None = ABSENT
    max_concurrent: int | Absent | None = ABSENT
    readiness_ttl_seconds: int | Absent | None = ABSENT
    capabilities: tuple[Capability, ...] | Absent = ABSENT
    settlement_account_ref: str | Absent | None = ABSENT

    def applied_to(self, profile: Profile) -> Profile:
        return Profile(
            given(self.display_name, profile.display_name),
            given(self.max_concurrent, profile.max_concurrent),
            given(self.readiness_ttl_seconds, profile.readiness_ttl_seconds),
            given(self.capabilities, profile.capabilities),
            given(self.settlement_account_ref, profile.settlement_account_ref),
        )


def check_pin(limits: Limits, pin: DefinitionPin) -> None:
    limits.check_id("definition.definitionId", pin.definition_id)
    limits.check_id("definition.version", pin.version)
    limits.check_text("definition.hash", pin.hash)


def _check_capability_count(limits: Limits, count: int) -> None:
    if count > limits.capabilities:
        raise limits.exceeded("capabilities", "The number of `capabilities`")
