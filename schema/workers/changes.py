"""The changes that the registry logs."""

from collections.abc import Awaitable

import strawberry

from muster.model import changes as model
from muster.model.cursors import Cursor
from muster.model.workers import WorkerKind
from muster.schema.common import Change
from muster.schema.declarations import about, as_set, frozen, resolved, shows
from muster.schema.relations import Info
from muster.schema.scalars import JSON
from muster.schema.workers.eligibility import Eligibility
from muster.schema.workers.types import Readiness, Worker


@shows(model.FieldChange, "One field's value before and after a change.")
class FieldChange:
    field: str = about("The field's name, as the mutation's input or `Worker` has it.")
    before: JSON | None = about("Null where it had no value.")
    after: JSON | None = about("Null where it was cleared.")


@strawberry.type
class AboutWorker:
    @resolved(Worker, "The worker as it is now.")
    @staticmethod
    def worker(root: model.Change, info: Info) -> Awaitable[object]:
        return info.context.worker(root.entity_id)


@shows(model.WorkerChanged, "A worker was registered, or an administrator changed it.")
class WorkerChanged(Change, AboutWorker):
    worker_action: model.WorkerAction = about("What was done.")
    fields: list[FieldChange] = about("The fields that differ.")


@shows(
    model.ReadinessChanged,
    "A worker is new, or its readiness, eligibility or capability refs changed. A report that only "
    "advances the fence logs none.",
)
class ReadinessChanged(Change, AboutWorker):
    worker_id: strawberry.ID = about("The worker's id, which costs no lookup.")
    readiness: Readiness = about("Its readiness after the change.")
    eligibility: Eligibility = about("Its eligibility after the change.")
    previous_eligibility: Eligibility | None = about("Its eligibility before. Null at registration.")
    capability_refs: list[str] = about("Its capability refs after the change, which may have left a filter.")


@shows(model.Batch, "Readiness changes in commit order, with none left out.")
class ReadinessBatch:
    cursor: Cursor = about("Give this as `after` to resume. It advances even in an empty batch.")
    changes: list[ReadinessChanged] = about("The matching changes up to `cursor`.")


@strawberry.input(description="Conditions on the worker at the time of the change, which must all hold.")
class ReadinessFilter:
    worker_ids: list[strawberry.ID] | None = about("Any of these workers. An empty list matches nothing.")
    kinds: list[WorkerKind] | None = about("Any of these kinds. An empty list matches nothing.")
    capabilities: list[str] | None = about("All of these capability refs, before the change or after it.")

    def to_model(self) -> model.ChangeFilter:
        return model.ChangeFilter(
            (model.Topic.READINESS,), as_set(self.worker_ids), frozen(self.kinds), as_set(self.capabilities)
        )
