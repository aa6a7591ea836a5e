"""The root fields that every gateway has: the caller, lookup by id, and the change log."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Annotated

import strawberry

from muster.fleet.feed.feed import Watch
from muster.model import changes
from muster.model.callers import Caller, Scope
from muster.model.changes import Topic
from muster.model.cursors import Cursor
from muster.model.ids import Prefix
from muster.model.work.records import TASK_PREFIX
from muster.resolvers.context import (
    Context,
    Info,
    allowed,
    allowed_on_lease,
    allowed_on_worker,
    allowed_or_confined,
)
from muster.resolvers.fields import ResumeAfter, stream
from muster.schema.common import Change, ChangeBatch, ChangeFilter, First, Node, Viewer
from muster.schema.declarations import PERSONAL, argument, resolved

Filter = Annotated[ChangeFilter | None, argument("Only the changes that match.")]

_WITHOUT_REGISTRY = (Topic.POOL, Topic.MACHINE, Topic.LEASE)


def _wanted(context: Context, given: ChangeFilter | None) -> changes.ChangeFilter:
    wanted = given.to_model() if given else changes.ChangeFilter()
    # The log may hold changes whose types this gateway's schema lacks.
    served = tuple(Topic) if context.fleet.policy.worker_registry else _WITHOUT_REGISTRY
    asked = served if wanted.topics is None else wanted.topics
    return replace(wanted, topics=tuple(topic for topic in asked if topic in served))


@strawberry.type
class CoreQuery:
    @resolved(Viewer, "The caller.", metadata=PERSONAL)
    def viewer(self, info: Info) -> Caller:
        return allowed_or_confined(info, Scope.READ).caller

    @resolved(Node | None, "Any object, by its id. Null where the tenant has none with that id.")
    async def node(self, info: Info, id: Annotated[strawberry.ID, argument("The object's id.")]) -> object:
        caller = info.context.caller
        if caller.worker_id:
            return await allowed_on_worker(info, id, Scope.READ).worker(id)
        if caller.run_id == id:
            return await info.context.run(id)
        context = allowed_on_lease(info, id, Scope.READ)
        loaders: dict[Prefix, Callable[[str], Awaitable[object]]] = {
            Prefix.LEASE: context.lease,
            Prefix.MACHINE: context.machine,
        }
        if context.fleet.policy.worker_registry:
            loaders |= {
                Prefix.WORKER: context.worker,
                Prefix.CLAIM: context.claim,
                Prefix.DELEGATION: context.delegation,
                Prefix.MESSAGE: context.message,
                Prefix.RUN: context.run,
            }
            if id.startswith(TASK_PREFIX) and (task := await context.task(id)):
                return task
        load = loaders.get(Prefix.of(id))
        return await load(id) if load else None

    @resolved(Cursor, "The head of the change log, read before any other field of this query.")
    def cursor(self, info: Info) -> Cursor | None:
        return allowed(info, Scope.READ).head

    @resolved(ChangeBatch, "A page of the change log. It does not wait for changes.")
    async def changes(
        self,
        info: Info,
        after: Annotated[
            Cursor | None, argument("Start after this. By default, at the oldest retained.")
        ] = None,
        first: First = 100,
        filter: Filter = None,
    ) -> changes.Batch:
        context = allowed(info, Scope.READ)
        return await context.fleet.feed.page(context.tenant, after, _wanted(context, filter), first)

    @resolved(list[Change], "The change log backwards, newest first.")
    async def recent_changes(
        self,
        info: Info,
        up_to: Annotated[
            Cursor | None, argument("Start at this change, and include it. By default, at the head.")
        ] = None,
        first: First = 50,
        filter: Filter = None,
    ) -> Sequence[object]:
        context = allowed(info, Scope.READ)
        return await context.fleet.feed.recent(context.tenant, up_to, _wanted(context, filter), first)


@strawberry.type
class CoreSubscription:
    @stream(ChangeBatch, "Every change, in commit order.")
    async def changes(self, info: Info, after: ResumeAfter = None, filter: Filter = None) -> Watch:
        context = allowed(info, Scope.READ)
        return await context.fleet.feed.watch(context.tenant, after, _wanted(context, filter))
