"""What callers send to the registry."""

import strawberry

from muster.model import worker_requests as requests
from muster.model.eligibility import RefusalReason, WorkerStatus
from muster.model.profiles import EDITABLE, Profile
from muster.model.subjects import SubjectKind
from muster.model.workers import Capability, WorkerKind
from muster.schema.declarations import about, frozen
from muster.schema.labels import LabelInput, LabelMatchInput, matches_in
from muster.schema.scalars import BigInt
from muster.schema.workers.subjects import DefinitionPinInput, SubjectInput

_ARCHIVE_AFTER = (
    "Archives it this long after it last reported, was registered or was brought back, once it has no open "
    "work. Not for a recipient subject."
)


def profile_in(given: object) -> Profile:
    """The editable fields that an input gives. It must declare them all, under `Worker`'s names."""
    values = {name: getattr(given, name) for name in EDITABLE}
    return {name: _to_model(value) for name, value in values.items() if value is not None}


def _to_model(value: object) -> object:
    if isinstance(value, strawberry.Some):
        return _to_model(value.value)
    if isinstance(value, list):
        return tuple(map(_to_model, value))
    return value.to_model() if hasattr(value, "to_model") else value


@strawberry.input(description="Something that a worker can do.")
class CapabilityInput:
    ref: str = about("The capability's name, which filters use.")
    hash: str = about("Identifies the exact version that the worker has.")

    def to_model(self) -> Capability:
        return Capability(self.ref, self.hash)


@strawberry.input(
    description="Conditions on workers, which must all hold. An empty list matches nothing. Filters use "
    "the last logged state, so they can lag a remote directory by `poll_ms`, and an expired heartbeat by a "
    "quarter of a second."
)
class WorkerFilter:
    kinds: list[WorkerKind] | None = about("Any of these kinds.")
    statuses: list[WorkerStatus] | None = about("Any of these statuses.")
    subject_kinds: list[SubjectKind] | None = about("A subject of any of these kinds.")
    capabilities: list[str] | None = about("All of these capability refs. An empty list asks for none.")
    can_bid: bool | None = about("Only those that may bid, or only those that may not.")
    reasons: list[RefusalReason] | None = about("Any of these as the first blocker.")
    search: str | None = about("Text to find, literally and in any case, in the id, subject ref or name.")
    ids: list[strawberry.ID] | None = about("Any of these ids.")
    labels: list[LabelMatchInput] | None = about("All of these labels. An empty list asks for none.")
    owners: list[str] | None = about("Owned by any of these principals.")
    archived: bool | None = about("True gives the archived alone. Otherwise they are left out.")

    def to_model(self) -> requests.WorkerFilter:
        return requests.WorkerFilter(
            frozen(self.kinds),
            frozen(self.statuses),
            frozen(self.subject_kinds),
            frozen(self.capabilities),
            self.can_bid,
            frozen(self.reasons),
            self.search,
            frozen(self.ids),
            matches_in(self.labels),
            frozen(self.owners),
            bool(self.archived),
        )


@strawberry.input(
    description="A worker to register. Sending its original or its present values again is safe. Others are "
    "CONFLICT, unless it is archived."
)
class RegisterWorkerInput:
    id: strawberry.ID | None = about(
        "Its id. By default a recipient subject's ref, else a new `wkr_` id. It may not start with `clm_`, "
        "`lse_`, `mch_`, `dlg_`, `msg_` or `run_`."
    )
    kind: WorkerKind = about("What does the work.")
    subject: SubjectInput = about("What it stands for, for life. A recipient must exist by now.")
    display_name: str | None = about("A name for people.")
    definition: DefinitionPinInput | None = about("For an AI_AGENT. An AGENT_DEFINITION subject needs one.")
    max_concurrent: int | None = about("Its ceiling; by default none. Not for a recipient subject.")
    readiness_ttl_seconds: int | None = about("How long a ready report holds. Not for a recipient subject.")
    capabilities: list[CapabilityInput] | None = about("What it can do, in any order.")
    settlement_account_ref: str | None = about("The account that its work is settled to.")
    labels: list[LabelInput] | None = about("One value for each key, in any order.")
    archive_after_seconds: int | None = about(_ARCHIVE_AFTER)

    def to_model(self) -> requests.Registration:
        pin = self.definition.to_model() if self.definition else None
        return requests.Registration(self.id, self.kind, self.subject.to_model(), pin, profile_in(self))


@strawberry.input
class VersionedInput:
    id: strawberry.ID = about("The worker.")
    expected_version: int = about("The `recordVersion` that the caller last read.")


@strawberry.input
class ProfileEdits:
    display_name: strawberry.Maybe[str | None] = about("A name for people.")
    max_concurrent: strawberry.Maybe[int | None] = about("Its ceiling. Not for a recipient subject.")
    readiness_ttl_seconds: strawberry.Maybe[int | None] = about("How long a ready report holds.")
    capabilities: strawberry.Maybe[list[CapabilityInput] | None] = about("Replaces all its capabilities.")
    settlement_account_ref: strawberry.Maybe[str | None] = about("The account that its work is settled to.")
    labels: strawberry.Maybe[list[LabelInput] | None] = about("Replaces all its labels.")
    archive_after_seconds: strawberry.Maybe[int | None] = about(_ARCHIVE_AFTER)


@strawberry.input(
    description="Changes to a worker. A field that is left out keeps its value; null clears it."
)
class UpdateWorkerInput(ProfileEdits, VersionedInput):
    def to_model(self) -> Profile:
        return profile_in(self)


@strawberry.input(description="A new status for a worker.")
class SetWorkerStatusInput(VersionedInput):
    status: WorkerStatus = about("The status to set.")
    note: str | None = about("Why. It replaces the earlier note.")


@strawberry.input(description="A new pin for an AI_AGENT.")
class RePinWorkerDefinitionInput(VersionedInput):
    definition: DefinitionPinInput = about("The published version to run from now on.")


@strawberry.input(description="A worker's own word on whether it can take work.")
class ReportWorkerReadinessInput:
    id: strawberry.ID = about("The worker.")
    fence: BigInt = about(
        "Higher than in any earlier report, so that a late one cannot win. A lower one is STALE_FENCE, "
        "whose `currentFence` says where to go on."
    )
    ready: bool = about("Whether it can take work.")
    reason: str | None = about("Why or why not.")
    ttl_seconds: int | None = about("How long this report holds, unless the worker's own TTL is shorter.")
