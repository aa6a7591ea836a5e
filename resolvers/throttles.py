"""The root fields for throttles."""

from typing import Annotated

import strawberry

from muster.fleet.work import throttles
from muster.model.callers import Scope
from muster.model.work.throttles import Throttle
from muster.resolvers.context import Info, allowed
from muster.resolvers.fields import refusable
from muster.schema.common import NameInput
from muster.schema.declarations import SCAN, argument, resolved
from muster.schema.tasks import throttles as types
from muster.schema.tasks.throttles import ThrottlePayload


@strawberry.type
class ThrottleQuery:
    @resolved(list[types.Throttle], "All throttles, by name.", metadata=SCAN)
    async def throttles(self, info: Info) -> list[Throttle]:
        context = allowed(info, Scope.READ)
        return await throttles.list_throttles(context.fleet, context.tenant)


@strawberry.type
class ThrottleMutation:
    @refusable(
        ThrottlePayload, "Makes or changes a throttle. It applies to queued tasks too. Needs MODERATE."
    )
    async def put_throttle(
        self, info: Info, input: Annotated[types.PutThrottleInput, argument("The throttle.")]
    ) -> ThrottlePayload:
        context = allowed(info, Scope.MODERATE)
        put = await throttles.put_throttle(context.fleet, context.caller, input.name, input.to_model())
        return ThrottlePayload(throttle=put.value, cursor=put.cursor)

    @refusable(
        ThrottlePayload,
        "Deletes a throttle. CONFLICT while an open task or a schedule names it. Retrying a task that "
        "named it brings it back. Needs MODERATE.",
    )
    async def delete_throttle(
        self, info: Info, input: Annotated[NameInput, argument("The throttle.")]
    ) -> ThrottlePayload:
        context = allowed(info, Scope.MODERATE)
        deleted = await throttles.delete_throttle(context.fleet, context.caller, input.name)
        return ThrottlePayload(throttle=deleted.value, cursor=deleted.cursor)
