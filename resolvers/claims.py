"""The root fields for claims."""

from typing import Annotated

import strawberry

from muster.fleet import holds
from muster.fleet.claims import claim
from muster.model import claims as model
from muster.model.callers import Scope
from muster.resolvers.context import Info, allowed
from muster.resolvers.fields import refusable
from muster.schema.declarations import argument, resolved
from muster.schema.dispatch.inputs import ClaimPayload, ClaimWorkerInput, ReleaseClaimInput
from muster.schema.dispatch.types import Claim
from muster.schema.pools.inputs import RenewInput


@strawberry.type
class ClaimQuery:
    @resolved(Claim | None, "A claim by its id. Null where there is none.")
    async def claim(
        self, info: Info, id: Annotated[strawberry.ID, argument("The claim's id.")]
    ) -> model.Claim | None:
        return await allowed(info, Scope.READ).claim(id)


@strawberry.type
class ClaimMutation:
    @refusable(ClaimPayload, "Checks that a worker can bid and takes a slot, in one commit. Needs DISPATCH.")
    async def claim_worker(
        self, info: Info, input: Annotated[ClaimWorkerInput, argument("Whom to claim.")]
    ) -> ClaimPayload:
        context = allowed(info, Scope.DISPATCH)
        committed = await claim.claim_worker(context.fleet, context.caller, input.key, input.to_model())
        return ClaimPayload(claim=committed.value, cursor=committed.cursor)

    @refusable(
        ClaimPayload,
        "Keeps a claim, and its lease, for longer. Needs its holder with DISPATCH. An ended claim is ENDED.",
    )
    async def renew_claim(
        self, info: Info, input: Annotated[RenewInput, argument("The claim.")]
    ) -> ClaimPayload:
        context = allowed(info, Scope.DISPATCH)
        committed = await holds.renew_claim(context.fleet, context.caller, input.id, input.ttl_seconds)
        return ClaimPayload(claim=committed.value, cursor=committed.cursor)

    @refusable(
        ClaimPayload, "Ends a claim, with its lease and run. Needs its holder with DISPATCH, or MODERATE."
    )
    async def release_claim(
        self, info: Info, input: Annotated[ReleaseClaimInput, argument("The claim.")]
    ) -> ClaimPayload:
        context = allowed(info, Scope.DISPATCH, Scope.MODERATE)
        committed = await holds.release_claim(context.fleet, context.caller, input.id)
        return ClaimPayload(claim=committed.value, cursor=committed.cursor)
