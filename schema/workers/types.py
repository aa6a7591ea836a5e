"""Workers, as they are read."""

from collections.abc import Awaitable, Sequence
from datetime import datetime
from typing import Annotated

import strawberry

from muster.model import changes, paging
from muster.model import workers as model
from muster.model.cursors import Cursor
from muster.model.eligibility import WorkerStatus
from muster.schema.common import AfterId, Change, Connection, First, Node
from muster.schema.declarations import about, argument, resolved, shows
from muster.schema.labels import Label
from muster.schema.lazy import LazyClaim, LazyDelegation, LazyRun
from muster.schema.payloads import LoggedPayload, outcome
from muster.schema.relations import Info
from muster.schema.scalars import BigInt
from muster.schema.workers.eligibility import Eligibility, RefusalCount
from muster.schema.workers.subjects import DefinitionPin, Subject


@shows(model.Readiness, "Whether a worker says, or its recipient says, that it can take work.")
class Readiness:
    ready: bool = about("Whether it is ready.")
    reason: str | None = about(
        "The reporter's words, or one of Muster's: `never_reported`; `heartbeat_expired`, once the last "
        "report is older than its TTL; `enrichment_unavailable`, if the recipient directory is down, slow "
        "or answers nonsense; `recipient_missing`, if it no longer has the recipient. Null where none was "
        "given."
    )
    fence: BigInt | None = about("The fence of the report in force. Null where a recipient decides.")
    expires_at: datetime | None = about("When it lapses without another report. Null where it does not.")


@shows(model.Concurrency, "How much work a worker has, and may have.")
class Concurrency:
    max_concurrent: int | None = about("The ceiling. Null: none. 0 admits nothing.")
    current: int = about("Its open claims, plus its recipient's own load if it has a recipient.")


@shows(model.Capability, "Something that a worker can do.")
class Capability:
    ref: str = about("The capability's name, which filters use.")
    hash: str = about("Identifies the exact version that the worker has.")


@shows(model.Worker, "Something that can be given work. It stands for one subject, and is never deleted.")
class Worker(Node):
    kind: model.WorkerKind = about("What does the work.")
    subject: Subject = about("What it stands for upstream.")
    display_name: str | None = about("A name for people. Null where none was given.")
    definition: DefinitionPin | None = about("The definition that an AI_AGENT runs. Null where unpinned.")
    status: WorkerStatus = about("What an administrator allows.")
    status_note: str | None = about("The note given with the status. Null where there was none.")
    readiness: Readiness = about("Its readiness at this moment.")
    readiness_ttl_seconds: int | None = about("How long a ready report holds at most. Null: no bound.")
    concurrency: Concurrency = about("Its load and ceiling.")
    capabilities: list[Capability] = about("What it can do, sorted and without repeats.")
    capability_hash: str = about("`sha256:` and the digest of the compact JSON list of `[ref, hash]` pairs.")
    settlement_account_ref: str | None = about("The account that its work is settled to. Null: none.")
    owning_principal: str | None = about(
        "Who may change it and run as it. Null: any caller with WRITE. That is so for a QUEUE or GROUP "
        "that stands for a recipient. Writing to another's worker, or to a missing one, is "
        "PERMISSION_DENIED."
    )
    record_version: int = about(
        "Rises with each administrative change, never with readiness or claims. A write that changes "
        "nothing succeeds, and logs nothing."
    )
    eligibility: Eligibility = about("Whether it may bid at this moment.")
    created_at: datetime = about("When it was registered.")
    updated_at: datetime = about("When `recordVersion` last rose.")
    labels: list[Label] = about("Its labels, sorted by key.")
    last_seen_at: datetime | None = about("Its newest report. Null for a recipient, and before the first.")
    archived_at: datetime | None = about("When it was archived. Null where it is not.")
    archive_after_seconds: int | None = about("The silence after which it is archived. Null: none.")
    drain_deadline: datetime | None = about(
        "When a drain asks its runs to abort. What is left is revoked 10 s later. Null once it holds nothing."
    )

    @resolved(
        Eligibility | None,
        "As the change log had it. Null before registration or past retention.",
        reads=["id"],
    )
    @staticmethod
    def eligibility_at(
        root: model.Worker, info: Info, time: Annotated[datetime, argument("The instant to look back to.")]
    ) -> Awaitable[object]:
        return info.context.eligibility_at(root.id, time)

    @resolved(list[LazyClaim], "Its open claims, oldest first.", reads=["id"])
    @staticmethod
    def claims(root: model.Worker, info: Info, first: First = 50, after: AfterId = None) -> Awaitable[object]:
        return info.context.open_claims(root.id, first, after)

    @resolved(list[LazyRun], "Its open runs, oldest first.", reads=["id"])
    @staticmethod
    def runs(root: model.Worker, info: Info, first: First = 50) -> Awaitable[object]:
        return info.context.open_runs(root.id, first)

    @resolved(
        list[LazyDelegation],
        "Its delegations that wait for a run, the longest waiting first. No tasks.",
        reads=["id"],
    )
    @staticmethod
    def waiting_delegations(root: model.Worker, info: Info, first: First = 50) -> Awaitable[object]:
        return info.context.waiting_delegations(root.id, first)

    @resolved(list[Change], "Its administrative and readiness changes, newest first.", reads=["id"])
    @staticmethod
    def history(
        root: model.Worker,
        info: Info,
        first: First = 20,
        before: Annotated[Cursor | None, argument("Only changes older than this one.")] = None,
    ) -> Awaitable[Sequence[changes.Change]]:
        return info.context.worker_history(root.id, first, before)


@shows(paging.Edge, "A worker and its place in a list.")
class WorkerEdge:
    cursor: str = about("Give this as `after` to list the workers that follow.")
    node: Worker = about("The worker.")


@shows(paging.Page, "A page of workers.")
class WorkerConnection(Connection):
    edges: list[WorkerEdge] = about("The workers, each with its cursor.")
    nodes: list[Worker] = about("The workers.")


@shows(model.KindCount, "How many workers are of a kind.")
class KindCount:
    kind: model.WorkerKind = about("The kind.")
    count: int = about("The number of workers.")


@shows(model.WorkerStats, "Counts of workers. What a remote directory says may lag here by one poll.")
class WorkerStats:
    total: int = about("All that match.")
    can_bid: int = about("Those that may bid.")
    refusals: list[RefusalCount] = about("The rest, by first blocker. A reason with none is left out.")
    kinds: list[KindCount] = about("All that match, by kind. A kind with none is left out.")


@strawberry.type(description="The result of a write to a worker.")
class WorkerPayload(LoggedPayload):
    worker: model.Worker | None = outcome(Worker | None, "The worker after the write.")


@strawberry.type(description="The result of registering a worker.")
class RegisterWorkerPayload(WorkerPayload):
    created: bool | None = outcome(bool | None, "False where the request repeated an earlier registration.")
