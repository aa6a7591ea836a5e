"""Claims."""

from collections.abc import Awaitable
from datetime import datetime

import strawberry

from muster.model import changes
from muster.model import claims as model
from muster.schema.common import Change, Node
from muster.schema.declaring import about, defaulting, resolved, shows
from muster.schema.loaders import Info
from muster.schema.payloads import LoggedPayload, outcome
from muster.schema.pools import Lease
from muster.schema.subjects import DefinitionPin
from muster.schema.worker_inputs import WorkerFilter
from muster.schema.workers import Worker


@shows(model.Claim, "One of a worker's slots, held for a time.")
class Claim(Node):
    state: model.ClaimState = about("Whether it is held, or how it ended.")
    holder: str = about("The principal that won it.")
    definition: DefinitionPin | None = about("The pin that it was won under. Null where there was none.")
    capability_hash: str = about("The worker's capability hash when it was won.")
    settlement_account_ref: str | None = about("The worker's account when it was won. Null: none.")
    acquired_at: datetime = about("When it was won.")
    expires_at: datetime = about("When it may be expired unless renewed.")
    ended_at: datetime | None = about("When it ended. Null while ACTIVE.")

    @resolved(Worker, "The worker, as it is now.")
    @staticmethod
    def worker(root: model.Claim, info: Info) -> Awaitable[object]:
        return info.context.worker(root.worker_id)

    @resolved(Lease | None, "The lease that was taken with it. Null where no pool was named.")
    @staticmethod
    def lease(root: model.Claim, info: Info) -> Awaitable[object] | None:
        return info.context.lease(root.lease_id) if root.lease_id else None


@shows(changes.ClaimChanged, "A claim was won or ended. A renewal is not a change.")
class ClaimChanged(Change):
    claim_state: model.ClaimState = about("Its state after the change.")

    @resolved(Claim, "The claim as it is now.")
    @staticmethod
    def claim(root: changes.Change, info: Info) -> Awaitable[object]:
        return info.context.claim(root.entity_id)


@strawberry.input(description="A worker to claim. Give either `workerId` or `filter`.")
class ClaimWorkerInput:
    key: str = about("An idempotency key. Repeating it returns the same claim.")
    worker_id: strawberry.ID | None = about("This very worker.")
    filter: WorkerFilter | None = about(
        "Of those that match and can bid, the least loaded, then the longest unclaimed."
    )
    pool: str | None = about("Also lease a machine from this pool, in the same commit, or take nothing.")
    ttl_seconds: int = defaulting(300, "How long it lasts without renewal.")

    def to_model(self) -> model.ClaimRequest:
        wanted = self.filter.to_model() if self.filter else None
        return model.ClaimRequest(self.worker_id, wanted, self.pool, self.ttl_seconds)


@strawberry.input(description="A claim to give back.")
class ReleaseClaimInput:
    id: strawberry.ID = about("The claim.")


@strawberry.type(description="The result of a write to a claim.")
class ClaimPayload(LoggedPayload):
    claim: model.Claim | None = outcome(Claim | None, "The claim after the write.")
