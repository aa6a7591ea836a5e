"""The root fields for delegations and runs."""

from typing import Annotated

import strawberry

from muster.fleet.work import poll, runs, steer, submit
from muster.fleet.work.steer import Receipt
from muster.model import permissions
from muster.model.callers import Scope
from muster.model.errors import Refusal
from muster.model.paging import Page
from muster.model.work.delegations import Delegation as DelegationView
from muster.model.work.lists import DelegationFilter
from muster.resolvers.context import Info, allowed, allowed_on_worker, allowed_or_confined
from muster.resolvers.fields import refusable
from muster.schema.common import After, First
from muster.schema.declarations import argument, resolved
from muster.schema.dispatch import inputs
from muster.schema.dispatch.inputs import DelegationPayload, RunPayload, StepPayload
from muster.schema.dispatch.types import Delegation, DelegationConnection
from muster.store.writer import Committed

_STEERING = "Needs its starter, with DISPATCH for a root or WRITE for a child."


def _payload(committed: Committed[Receipt]) -> DelegationPayload:
    receipt = committed.value
    return DelegationPayload(delegation=receipt.delegation, message=receipt.message, cursor=committed.cursor)


@strawberry.type
class DelegationQuery:
    @resolved(Delegation | None, "A delegation by its id. Null where there is none.")
    async def delegation(
        self, info: Info, id: Annotated[strawberry.ID, argument("The delegation's id.")]
    ) -> DelegationView | None:
        context = allowed_or_confined(info, Scope.READ)
        delegation = await context.delegation(id)
        if not (delegation and permissions.reaches_delegation(context.caller, delegation.work)):
            context.caller.require(Scope.READ)
        return delegation

    @resolved(DelegationConnection, "A page of delegations, oldest first.")
    async def delegations(
        self,
        info: Info,
        filter: Annotated[
            inputs.DelegationFilter | None, argument("Only the delegations that match.")
        ] = None,
        first: First = 50,
        after: After = None,
        descending: Annotated[bool, argument("The newest first.")] = False,
    ) -> Page[DelegationView]:
        context = allowed(info, Scope.READ)
        wanted = filter.to_model() if filter else DelegationFilter()
        return await context.delegations(wanted, first, after, descending=descending)


@strawberry.type
class DelegationMutation:
    @refusable(
        DelegationPayload, "Starts a conversation with a worker. A root needs DISPATCH, a child WRITE."
    )
    async def start_delegation(
        self, info: Info, input: Annotated[inputs.StartDelegationInput, argument("The delegation.")]
    ) -> DelegationPayload:
        context = info.context
        permissions.require_to_start(context.caller, input.parent_run_id, input.budget_scope)
        return _payload(
            await submit.start_delegation(
                context.fleet, context.caller, input.key, input.to_model(), input.parent_run_id
            )
        )

    @refusable(DelegationPayload, f"Queues another message. {_STEERING} Or MODERATE.")
    async def follow_up_delegation(
        self, info: Info, input: Annotated[inputs.FollowUpDelegationInput, argument("The message.")]
    ) -> DelegationPayload:
        context = allowed_or_confined(info, Scope.DISPATCH, Scope.WRITE, Scope.MODERATE)
        return _payload(
            await steer.follow_up_delegation(context.fleet, context.caller, input.key, input.id, input.body)
        )

    @refusable(
        DelegationPayload, f"Withdraws a queued message, or asks the run that has it to abort. {_STEERING}"
    )
    async def cancel_message(
        self, info: Info, input: Annotated[inputs.CancelMessageInput, argument("The message.")]
    ) -> DelegationPayload:
        context = allowed_or_confined(info, Scope.DISPATCH, Scope.WRITE)
        return _payload(await steer.cancel_message(context.fleet, context.caller, input.id))

    @refusable(
        DelegationPayload, f"Seals the inbox, asks the run to abort, and waits. {_STEERING} Or MODERATE."
    )
    async def stop_delegation(
        self, info: Info, input: Annotated[inputs.StopDelegationInput, argument("The delegation.")]
    ) -> DelegationPayload:
        context = allowed_or_confined(info, Scope.DISPATCH, Scope.WRITE, Scope.MODERATE)
        return _payload(
            await steer.stop_delegation(
                context.fleet, context.caller, input.key, input.id, input.wait_ms, context.parking
            )
        )

    @refusable(
        RunPayload, "Takes a claim, and the best of the worker's delegations and matching tasks. Needs WRITE."
    )
    async def begin_run(
        self, info: Info, input: Annotated[inputs.BeginRunInput, argument("The worker.")]
    ) -> RunPayload:
        context = allowed_on_worker(info, input.worker_id, Scope.WRITE)
        committed = await poll.begin_run(
            context.fleet,
            context.caller,
            input.key,
            input.worker_id,
            input.ttl_seconds,
            input.wait_ms,
            context.parking,
            input.task_id,
            definition=input.definition.to_model() if input.definition else None,
            max_messages=input.max_messages,
            one_input=input.one_input,
            delegation_id=input.delegation_id,
        )
        if begun := committed.value:
            context.prime(begun.records)
            return RunPayload(run=begun.run, token=begun.token, cursor=committed.cursor)
        return RunPayload(cursor=committed.cursor)

    @resolved(
        list[RunPayload],
        "Like `beginRun`, for up to `count` runs. Empty with no work. A refusal is its only payload.",
    )
    async def begin_runs(
        self, info: Info, input: Annotated[inputs.BeginRunsInput, argument("The worker, and how many.")]
    ) -> list[RunPayload]:
        context = allowed_on_worker(info, input.worker_id, Scope.WRITE)
        context.prime(())
        try:
            committed = await poll.begin_runs(
                context.fleet,
                context.caller,
                input.key,
                input.worker_id,
                input.count,
                input.ttl_seconds,
                input.wait_ms,
                context.parking,
                definition=input.definition.to_model() if input.definition else None,
                max_messages=input.max_messages,
                one_input=input.one_input,
            )
        except Refusal as refusal:
            return [RunPayload(error=context.refused(refusal))]
        context.prime(each for begun in committed.value for each in begun.records)
        return [
            RunPayload(run=each.run, token=each.token, cursor=committed.cursor) for each in committed.value
        ]

    @refusable(RunPayload, "Renews a run, records its progress and joins newer messages to it. Needs WRITE.")
    async def continue_run(
        self, info: Info, input: Annotated[inputs.ContinueRunInput, argument("The progress.")]
    ) -> RunPayload:
        context = allowed_or_confined(info, Scope.WRITE)
        committed = await runs.continue_run(
            context.fleet,
            context.caller,
            input.key,
            input.id,
            input.to_model(),
            input.wait_ms,
            context.parking,
        )
        return RunPayload(run=committed.value, cursor=committed.cursor)

    @refusable(StepPayload, "Keeps a named value for all later runs of the same work. Needs WRITE.")
    async def save_step(
        self, info: Info, input: Annotated[inputs.SaveStepInput, argument("The step.")]
    ) -> StepPayload:
        context = allowed_or_confined(info, Scope.WRITE)
        saved = await runs.save_step(context.fleet, context.caller, input.run_id, input.name, input.value)
        return StepPayload(step=saved.value, cursor=saved.cursor)

    @refusable(RunPayload, "Ends a run, with its claim and lease. Needs WRITE.")
    async def settle_run(
        self, info: Info, input: Annotated[inputs.SettleRunInput, argument("How it ended.")]
    ) -> RunPayload:
        context = allowed_or_confined(info, Scope.WRITE)
        committed = await runs.settle_run(context.fleet, context.caller, input.id, input.to_model())
        context.prime(committed.value.records)
        return RunPayload(run=committed.value.run, cursor=committed.cursor)

    @resolved(
        list[RunPayload],
        "Settles runs in order, each passing or failing alone. Needs WRITE. An input that does not fit the "
        "schema fails them all. What a payload selects counts toward `limits.objects` once for each input.",
    )
    async def settle_runs(
        self, info: Info, inputs: Annotated[list[inputs.SettleRunInput], argument("Up to 1,000 endings.")]
    ) -> list[RunPayload]:
        context = allowed_or_confined(info, Scope.WRITE)
        context.prime(())
        settlements = [(each.id, each.to_model()) for each in inputs]
        outcomes = await runs.settle_runs(context.fleet, context.caller, settlements)
        context.prime(row for each in outcomes if not isinstance(each, Refusal) for row in each.value.records)
        return [
            RunPayload(error=context.refused(each))
            if isinstance(each, Refusal)
            else RunPayload(run=each.value.run, cursor=each.cursor)
            for each in outcomes
        ]
