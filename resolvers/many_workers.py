"""The root fields that change many workers at once."""

from typing import Annotated

import strawberry

from muster.fleet.batches import Tally
from muster.fleet.workers import bulk, register
from muster.fleet.workers.register import Registered
from muster.model.callers import Scope
from muster.model.errors import Refusal
from muster.resolvers.context import Context, Info, allowed
from muster.resolvers.fields import refusable
from muster.schema.declarations import argument, resolved
from muster.schema.workers import bulk as types
from muster.schema.workers.bulk import ApplyWorkerPayload, WorkersPayload
from muster.store.writer import Committed

_WHOSE = "Needs WRITE for the caller's own, or MODERATE for any."

Matching = Annotated[types.WorkersInput, argument("The workers.")]


def _applied(context: Context, outcome: Registered | Refusal) -> ApplyWorkerPayload:
    if isinstance(outcome, Refusal):
        return ApplyWorkerPayload(error=context.refused(outcome))
    return ApplyWorkerPayload(
        outcome=outcome.outcome, worker=outcome.worker, fields=outcome.fields, cursor=outcome.cursor
    )


def _tallied(committed: Committed[Tally]) -> WorkersPayload:
    tally = committed.value
    return WorkersPayload(changed=tally.changed, skipped=tally.skipped, cursor=committed.cursor)


@strawberry.type
class ManyWorkersMutation:
    @resolved(
        list[ApplyWorkerPayload],
        "Registers, updates or re-pins each worker to match its input, whatever its version. A worker keeps "
        "its status, but comes back if it was archived. It is a CONFLICT if the subject's worker has another "
        "owner, id or kind. Each passes or fails alone. Needs WRITE.",
    )
    async def apply_workers(
        self,
        info: Info,
        inputs: Annotated[list[types.ApplyWorkerInput], argument("Up to 1,000 workers.")],
        dry_run: Annotated[
            bool, argument("Says what would happen, and writes nothing. READ will do.")
        ] = False,
    ) -> list[ApplyWorkerPayload]:
        context = allowed(info, Scope.READ if dry_run else Scope.WRITE)
        context.fleet.limits.check_count("bulk_size", "inputs", len(inputs))
        outcomes = await register.apply_workers(
            context.fleet, context.caller, [each.to_model() for each in inputs], dry_run=dry_run
        )
        return [_applied(context, outcome) for outcome in outcomes]

    @refusable(WorkersPayload, f"Activates, pauses or disables the workers that match. {_WHOSE}")
    async def set_workers_status(
        self, info: Info, input: Annotated[types.SetWorkersStatusInput, argument("The workers and status.")]
    ) -> WorkersPayload:
        context, wanted = allowed(info, Scope.WRITE, Scope.MODERATE), input.filter.to_model()
        return _tallied(
            await bulk.set_workers_status(context.fleet, context.caller, wanted, input.status, input.note)
        )

    @refusable(WorkersPayload, f"Pauses the workers that match, and empties them by a deadline. {_WHOSE}")
    async def drain_workers(
        self, info: Info, input: Annotated[types.DrainWorkersInput, argument("The workers and deadline.")]
    ) -> WorkersPayload:
        context, wanted = allowed(info, Scope.WRITE, Scope.MODERATE), input.filter.to_model()
        return _tallied(
            await bulk.drain_workers(
                context.fleet, context.caller, wanted, input.deadline_seconds, input.note
            )
        )

    @refusable(WorkersPayload, f"Disables the workers that match, and hides them from lists. {_WHOSE}")
    async def archive_workers(self, info: Info, input: Matching) -> WorkersPayload:
        context = allowed(info, Scope.WRITE, Scope.MODERATE)
        return _tallied(await bulk.archive_workers(context.fleet, context.caller, input.filter.to_model()))

    @refusable(
        WorkersPayload,
        "Takes over the workers that match, and ends their tokens. Needs WRITE and MANAGE_ACCESS.",
    )
    async def adopt_workers(self, info: Info, input: Matching) -> WorkersPayload:
        context = allowed(info, Scope.WRITE)
        context.caller.require(Scope.MANAGE_ACCESS)
        return _tallied(await bulk.adopt_workers(context.fleet, context.caller, input.filter.to_model()))
