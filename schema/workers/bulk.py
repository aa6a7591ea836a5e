"""The inputs and payloads of changes to many workers."""

from collections.abc import Sequence

import strawberry

from muster.model import changes
from muster.model import worker_requests as requests
from muster.model.eligibility import WorkerStatus
from muster.model.workers import WorkerKind
from muster.schema.declarations import about
from muster.schema.payloads import LoggedPayload, outcome
from muster.schema.workers.changes import FieldChange
from muster.schema.workers.inputs import ProfileEdits, WorkerFilter, profile_in
from muster.schema.workers.subjects import DefinitionPinInput, SubjectInput
from muster.schema.workers.types import WorkerPayload


@strawberry.input(
    description="A worker as it should be. A field that is left out keeps its value; null clears it."
)
class ApplyWorkerInput(ProfileEdits):
    id: strawberry.ID | None = about("Its id, which never changes. By default, as `registerWorker` chooses.")
    kind: WorkerKind = about("What does the work. It never changes.")
    subject: SubjectInput = about("What it stands for, and is found by.")
    definition: strawberry.Maybe[DefinitionPinInput | None] = about("The pin of an AI_AGENT.")

    def to_model(self) -> requests.Registration:
        given = self.definition.value if self.definition else None
        pin = given.to_model() if given else None
        return requests.Registration(
            self.id, self.kind, self.subject.to_model(), pin, profile_in(self), self.definition is None
        )


@strawberry.type(description="The result of applying a worker or, in a dry run, what it would be.")
class ApplyWorkerPayload(WorkerPayload):
    fields: Sequence[changes.FieldChange] | None = outcome(
        list[FieldChange] | None, "The fields that differed."
    )
    outcome: requests.ApplyOutcome | None = outcome(requests.ApplyOutcome | None, "What was done.")


@strawberry.input(description="Some workers.")
class WorkersInput:
    filter: WorkerFilter = about(
        "It must have a condition, or a forgotten variable would select the whole fleet. Empty "
        "`capabilities` or `labels`, a blank `search` and `archived: false` are not conditions."
    )


@strawberry.input(description="A new status for some workers.")
class SetWorkersStatusInput(WorkersInput):
    status: WorkerStatus = about("The status to set.")
    note: str | None = about("Why. It replaces the earlier note.")


@strawberry.input(description="Some workers to drain.")
class DrainWorkersInput(WorkersInput):
    deadline_seconds: int = about(
        "How long their open runs may go on. If they are already draining, the earlier deadline holds."
    )
    note: str | None = about("Why. Without one, a worker that is already paused keeps its note.")


@strawberry.type(
    description="The result of a change to many workers. One that was already so is not counted."
)
class WorkersPayload(LoggedPayload):
    changed: int | None = outcome(int | None, "How many were changed.")
    skipped: int | None = outcome(
        int | None, "How many matched, but are not the caller's to change or cannot make that transition."
    )
