"""The root fields for schedules."""

from typing import Annotated

import strawberry

from muster.fleet.schedules import edit
from muster.model.callers import Scope
from muster.model.paging import Page
from muster.model.schedules import Schedule
from muster.resolvers.context import Info, allowed
from muster.resolvers.fields import refusable
from muster.schema.common import After, First, NameInput
from muster.schema.declarations import argument, resolved
from muster.schema.schedules import types
from muster.schema.schedules.inputs import PutScheduleInput, SchedulePayload, TriggerScheduleInput
from muster.schema.tasks.inputs import TaskPayload

_WHO = "Needs its owner, with DISPATCH. Or MODERATE."


@strawberry.type
class ScheduleQuery:
    @resolved(types.Schedule | None, "A schedule by its name. Null where there is none.")
    async def schedule(self, info: Info, name: Annotated[str, argument("Its name.")]) -> Schedule | None:
        return await allowed(info, Scope.READ).schedule(name)

    @resolved(types.ScheduleConnection, "A page of schedules, by name.")
    async def schedules(self, info: Info, first: First = 50, after: After = None) -> Page[Schedule]:
        return await allowed(info, Scope.READ).schedules(first, after)


@strawberry.type
class ScheduleMutation:
    @refusable(
        SchedulePayload,
        "Makes a schedule, or changes the caller's own. Needs DISPATCH. MODERATE may pause or resume any.",
    )
    async def put_schedule(
        self, info: Info, input: Annotated[PutScheduleInput, argument("The schedule.")]
    ) -> SchedulePayload:
        context = allowed(info, Scope.DISPATCH, Scope.MODERATE)
        done = await edit.put_schedule(context.fleet, context.caller, input.to_model())
        return SchedulePayload(schedule=done.value, cursor=done.cursor)

    @refusable(SchedulePayload, f"Deletes a schedule. Its open tasks go on. {_WHO}")
    async def delete_schedule(
        self, info: Info, input: Annotated[NameInput, argument("The schedule.")]
    ) -> SchedulePayload:
        context = allowed(info, Scope.DISPATCH, Scope.MODERATE)
        done = await edit.delete_schedule(context.fleet, context.caller, input.name)
        return SchedulePayload(schedule=done.value, cursor=done.cursor)

    @refusable(TaskPayload, f"Submits a schedule's task now, even if it is paused. `overlap` holds. {_WHO}")
    async def trigger_schedule(
        self, info: Info, input: Annotated[TriggerScheduleInput, argument("The schedule.")]
    ) -> TaskPayload:
        context = allowed(info, Scope.DISPATCH, Scope.MODERATE)
        done = await edit.trigger_schedule(context.fleet, context.caller, input.key, input.name)
        return TaskPayload(task=done.value, cursor=done.cursor)
