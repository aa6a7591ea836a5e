"""The root fields for pools and leases."""

from typing import Annotated

import strawberry

from muster.fleet import holds
from muster.fleet.feed.feed import Watch
from muster.fleet.pools import acquire, admin, read
from muster.model import permissions
from muster.model import pools as model
from muster.model.callers import Scope
from muster.model.changes import ChangeFilter, Topic
from muster.resolvers.context import Context, Info, allowed, allowed_on_lease
from muster.resolvers.fields import ResumeAfter, refusable, stream
from muster.schema.declarations import argument, resolved
from muster.schema.pools.changes import LeaseBatch
from muster.schema.pools.inputs import (
    AcquireLeaseInput,
    LeasePayload,
    PoolInput,
    PoolPayload,
    ReleaseLeaseInput,
    RenewInput,
)
from muster.schema.pools.types import Lease, Pool

NamedPool = Annotated[PoolInput, argument("The pool.")]


async def _allowed_on(info: Info, lease_id: str, *any_of: Scope) -> Context:
    """The token of a run, or of its worker, will also do for the run's lease."""
    context = info.context
    lease = await context.lease(lease_id) if context.caller.worker_id or context.caller.run_id else None
    if lease and lease.claim_id and permissions.runs_on(context.caller, await context.claim(lease.claim_id)):
        return context
    return allowed_on_lease(info, lease_id, *any_of)


@strawberry.type
class PoolQuery:
    @resolved(Pool | None, "A pool by its name. Null where the tenant has none of that name.")
    async def pool(
        self, info: Info, name: Annotated[str, argument("The pool's name.")] = model.DEFAULT_POOL
    ) -> model.Pool | None:
        return await allowed(info, Scope.READ).pool(name)

    @resolved(list[Pool], "The tenant's pools, by name.")
    async def pools(self, info: Info) -> list[model.Pool]:
        context = allowed(info, Scope.READ)
        return await read.pools(context.fleet, context.tenant)

    @resolved(Lease | None, "A lease by its id. Null where there is none. A lease's own token may ask.")
    async def lease(
        self, info: Info, id: Annotated[strawberry.ID, argument("The lease's id.")]
    ) -> model.Lease | None:
        return await (await _allowed_on(info, id, Scope.READ)).lease(id)


@strawberry.type
class PoolMutation:
    @refusable(LeasePayload, "Leases a slot on a machine, queueing for one if need be. Needs DISPATCH.")
    async def acquire_lease(
        self, info: Info, input: Annotated[AcquireLeaseInput, argument("What to lease.")]
    ) -> LeasePayload:
        context = allowed(info, Scope.DISPATCH)
        acquired = await acquire.acquire_lease(
            context.fleet,
            context.caller,
            input.key,
            input.to_model(),
            input.timeout_ms,
            context.parking,
            wait=input.wait,
        )
        return LeasePayload(lease=acquired.lease, token=acquired.token, cursor=acquired.cursor)

    @refusable(LeasePayload, "Keeps a lease for longer. Needs its holder with DISPATCH, or its own token.")
    async def renew_lease(
        self, info: Info, input: Annotated[RenewInput, argument("The lease.")]
    ) -> LeasePayload:
        context = allowed_on_lease(info, input.id, Scope.DISPATCH)
        committed = await holds.renew_lease(context.fleet, context.caller, input.id, input.ttl_seconds)
        return LeasePayload(lease=committed.value, cursor=committed.cursor)

    @refusable(
        LeasePayload, "Ends a lease. Needs its holder with DISPATCH, its own token, or MODERATE to revoke."
    )
    async def release_lease(
        self, info: Info, input: Annotated[ReleaseLeaseInput, argument("The lease.")]
    ) -> LeasePayload:
        context = await _allowed_on(info, input.id, Scope.DISPATCH, Scope.MODERATE)
        committed = await holds.release_lease(
            context.fleet, context.caller, input.id, input.health, input.reason
        )
        return LeasePayload(lease=committed.value, cursor=committed.cursor)

    @refusable(PoolPayload, "Starts to empty a pool, which grants nothing until it is resumed. Needs ADMIN.")
    async def drain_pool(self, info: Info, input: NamedPool) -> PoolPayload:
        context = allowed(info, Scope.ADMIN)
        committed = await admin.drain_pool(context.fleet, context.caller, input.name)
        return PoolPayload(pool=committed.value, cursor=committed.cursor)

    @refusable(PoolPayload, "Puts a draining or drained pool back to work. Needs ADMIN.")
    async def resume_pool(self, info: Info, input: NamedPool) -> PoolPayload:
        context = allowed(info, Scope.ADMIN)
        committed = await admin.resume_pool(context.fleet, context.caller, input.name)
        return PoolPayload(pool=committed.value, cursor=committed.cursor)


@strawberry.type
class PoolSubscription:
    @stream(LeaseBatch, "Every change of a lease's state, refusals included, in commit order.")
    async def lease_changes(
        self,
        info: Info,
        after: ResumeAfter = None,
        pool: Annotated[str | None, argument("Only this pool's leases.")] = None,
    ) -> Watch:
        context = allowed(info, Scope.READ)
        return await context.fleet.feed.watch(context.tenant, after, ChangeFilter((Topic.LEASE,), pool=pool))
