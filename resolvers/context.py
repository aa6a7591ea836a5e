"""What one execution knows: who is asking, and how to follow relations for them."""

from collections.abc import Awaitable, Sequence
from datetime import datetime

import strawberry

from muster.fleet.fleet import Fleet
from muster.model.callers import Caller, Scope
from muster.model.changes import Change
from muster.model.cursors import Cursor
from muster.model.eligibility import Eligibility
from muster.model.workers import Worker
from muster.schema.loaders import Loaders


class Context(Loaders):
    """Its loads are batched by the store and never cached, so nothing here can go stale."""

    def __init__(self, fleet: Fleet, caller: Caller) -> None:
        self.fleet = fleet
        self.caller = caller
        self.tenant = caller.tenant
        self.head: Cursor | None = None
        """Read before execution starts, where the query selects `cursor`."""

    def worker(self, worker_id: str) -> Awaitable[Worker | None]:
        return self.fleet.roster.get(self.tenant, worker_id)

    def worker_history(
        self, worker_id: str, first: int, before: Cursor | None
    ) -> Awaitable[Sequence[Change]]:
        return self.fleet.roster.history(self.tenant, worker_id, first, before)

    def eligibility_at(self, worker_id: str, time: datetime) -> Awaitable[Eligibility | None]:
        return self.fleet.roster.eligibility_at(self.tenant, worker_id, time)


Info = strawberry.Info[Context, None]


def allowed(info: Info, *any_of: Scope) -> Context:
    """The context, if its caller has one of these scopes."""
    context = info.context
    context.caller.require(*any_of)
    return context
