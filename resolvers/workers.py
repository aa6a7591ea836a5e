"""The root fields of the worker registry."""

from collections.abc import Awaitable
from typing import Annotated

import strawberry

from muster.fleet.feed.feed import Watch
from muster.fleet.workers import edit, read, register
from muster.fleet.workers.register import Registered
from muster.model import worker_requests as requests
from muster.model import workers as model
from muster.model.callers import Scope
from muster.model.changes import ChangeFilter, Topic
from muster.model.errors import Refusal
from muster.model.paging import Page
from muster.model.worker_orders import Ordering, WorkerOrder
from muster.resolvers.context import Context, Info, allowed, allowed_on_worker
from muster.resolvers.fields import ResumeAfter, refusable, stream
from muster.schema.common import After, First
from muster.schema.declarations import PERSONAL, SCAN, argument, resolved
from muster.schema.workers import inputs
from muster.schema.workers.changes import ReadinessBatch, ReadinessFilter
from muster.schema.workers.eligibility import BidAuthorization, Eligibility
from muster.schema.workers.subjects import SubjectInput
from muster.schema.workers.types import (
    RegisterWorkerPayload,
    Worker,
    WorkerConnection,
    WorkerPayload,
    WorkerStats,
)
from muster.store.writer import Committed

WorkerId = Annotated[strawberry.ID, argument("The worker's id.")]
Filter = Annotated[inputs.WorkerFilter | None, argument("Only the workers that match.")]


def _wanted(given: inputs.WorkerFilter | None) -> requests.WorkerFilter:
    return given.to_model() if given else requests.WorkerFilter()


def _registered(context: Context, outcome: Registered | Refusal) -> RegisterWorkerPayload:
    if isinstance(outcome, Refusal):
        return RegisterWorkerPayload(error=context.refused(outcome))
    return RegisterWorkerPayload(worker=outcome.worker, created=outcome.before is None, cursor=outcome.cursor)


async def _written(context: Context, committed: Committed[model.Worker]) -> WorkerPayload:
    worker = await read.up_to_date(context.fleet, context.tenant, committed.value)
    return WorkerPayload(worker=worker, cursor=committed.cursor)


@strawberry.type
class WorkerQuery:
    @resolved(Worker | None, "A worker by its id. Null where there is none.")
    def worker(self, info: Info, id: WorkerId) -> Awaitable[model.Worker | None]:
        context = allowed_on_worker(info, id, Scope.READ)
        return read.worker(context.fleet, context.tenant, id, context.selection)

    @resolved(Worker | None, "The worker that stands for a subject. Null where there is none.")
    async def worker_by_subject(
        self, info: Info, subject: Annotated[SubjectInput, argument("The upstream thing.")]
    ) -> model.Worker | None:
        context = allowed(info, Scope.READ)
        return await read.worker_by_subject(context.fleet, context.tenant, subject.to_model())

    @resolved(WorkerConnection, "A page of workers, by default in byte order of id.")
    async def workers(
        self,
        info: Info,
        filter: Filter = None,
        first: First = 50,
        after: After = None,
        order_by: Annotated[WorkerOrder, argument("A cursor is good for one order alone.")] = WorkerOrder.ID,
        descending: Annotated[bool, argument("Reverses the order, but for nulls.")] = False,
    ) -> Page[model.Worker]:
        context, ordering = allowed(info, Scope.READ), Ordering(order_by, descending)
        return await read.workers(
            context.fleet,
            context.tenant,
            _wanted(filter),
            ordering,
            first,
            after,
            context.head,
            context.selection,
        )

    @resolved(WorkerStats, "Workers counted by kind and by what keeps them from bidding.", metadata=SCAN)
    async def worker_stats(self, info: Info, filter: Filter = None) -> model.WorkerStats:
        context = allowed(info, Scope.READ)
        return await read.worker_stats(context.fleet, context.tenant, _wanted(filter))

    @resolved(Eligibility | None, "Whether a worker may bid now. Null where there is no such worker.")
    async def bid_eligibility(self, info: Info, worker_id: WorkerId) -> object:
        worker = await allowed_on_worker(info, worker_id, Scope.READ).worker(worker_id)
        return worker and worker.eligibility

    @refusable(
        BidAuthorization,
        "Checks that the caller may run as the worker, then says whether it may bid.",
        metadata=PERSONAL,
    )
    async def authorize_bid(self, info: Info, worker_id: WorkerId) -> BidAuthorization:
        context = allowed_on_worker(info, worker_id, Scope.READ)
        worker = await read.authorize_bid(context.fleet, context.caller, worker_id)
        return BidAuthorization(
            eligibility=worker.eligibility,
            definition=worker.definition,
            capability_hash=worker.capability_hash,
        )


@strawberry.type
class WorkerMutation:
    @resolved(RegisterWorkerPayload, "Registers a worker, which the caller then owns. Needs WRITE.")
    async def register_worker(
        self, info: Info, input: Annotated[inputs.RegisterWorkerInput, argument("The worker.")]
    ) -> RegisterWorkerPayload:
        context = allowed(info, Scope.WRITE)
        (outcome,) = await register.register_workers(context.fleet, context.caller, [input.to_model()])
        return _registered(context, outcome)

    @resolved(
        list[RegisterWorkerPayload], "Registers workers in order, each passing or failing alone. Needs WRITE."
    )
    async def register_workers(
        self,
        info: Info,
        inputs: Annotated[list[inputs.RegisterWorkerInput], argument("Up to 1,000 workers.")],
    ) -> list[RegisterWorkerPayload]:
        context = allowed(info, Scope.WRITE)
        context.fleet.limits.check_count("bulk_size", "inputs", len(inputs))
        outcomes = await register.register_workers(
            context.fleet, context.caller, [each.to_model() for each in inputs]
        )
        return [_registered(context, outcome) for outcome in outcomes]

    @refusable(WorkerPayload, "Changes a worker's name, labels, capabilities and the like. Needs WRITE.")
    async def update_worker(
        self, info: Info, input: Annotated[inputs.UpdateWorkerInput, argument("What to change.")]
    ) -> WorkerPayload:
        context = allowed(info, Scope.WRITE)
        update = edit.update_worker(
            context.fleet, context.caller, input.id, input.expected_version, input.to_model()
        )
        return await _written(context, await update)

    @refusable(
        WorkerPayload, "Activates, pauses or disables a worker. Needs WRITE, or MODERATE for any worker."
    )
    async def set_worker_status(
        self, info: Info, input: Annotated[inputs.SetWorkerStatusInput, argument("The new status.")]
    ) -> WorkerPayload:
        context = allowed(info, Scope.WRITE, Scope.MODERATE)
        committed = await edit.set_worker_status(
            context.fleet, context.caller, input.id, input.expected_version, input.status, input.note
        )
        return await _written(context, committed)

    @refusable(WorkerPayload, "Pins an agent to another version. Open work keeps the old pin. Needs WRITE.")
    async def re_pin_worker_definition(
        self, info: Info, input: Annotated[inputs.RePinWorkerDefinitionInput, argument("The new pin.")]
    ) -> WorkerPayload:
        context = allowed(info, Scope.WRITE)
        committed = await edit.re_pin_worker_definition(
            context.fleet, context.caller, input.id, input.expected_version, input.definition.to_model()
        )
        return await _written(context, committed)

    @refusable(
        WorkerPayload, "Reports whether a worker can take work, and serves as its heartbeat. Needs WRITE."
    )
    async def report_worker_readiness(
        self, info: Info, input: Annotated[inputs.ReportWorkerReadinessInput, argument("The report.")]
    ) -> WorkerPayload:
        context = allowed_on_worker(info, input.id, Scope.WRITE)
        committed = await edit.report_worker_readiness(
            context.fleet,
            context.caller,
            input.id,
            input.fence,
            ready=input.ready,
            reason=input.reason,
            ttl_seconds=input.ttl_seconds,
        )
        return WorkerPayload(worker=committed.value, cursor=committed.cursor)


@strawberry.type
class WorkerSubscription:
    @stream(ReadinessBatch, "Every difference in a worker's readiness or eligibility, in commit order.")
    async def readiness_changes(
        self,
        info: Info,
        after: ResumeAfter = None,
        filter: Annotated[ReadinessFilter | None, argument("Only changes of the workers that match.")] = None,
    ) -> Watch:
        context = allowed(info, Scope.READ)
        wanted = filter.to_model() if filter else ChangeFilter(topics=(Topic.READINESS,))
        return await context.fleet.feed.watch(context.tenant, after, wanted)
