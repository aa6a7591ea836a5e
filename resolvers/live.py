"""The root field that keeps any query current."""

from typing import Annotated

import strawberry

from muster.fleet.feed.feed import LEAST_INTERVAL_MS, LiveWatch
from muster.model.callers import Scope
from muster.model.limits import check_at_least
from muster.resolvers.context import Info, allowed_or_confined
from muster.schema.declarations import argument, resolved

Interval = Annotated[int, argument(f"The least time between answers: {LEAST_INTERVAL_MS} or more.")]


def live_subscription(query: type) -> type:
    """`query` is the root type, whose fields depend on the settings."""

    @strawberry.type
    class LiveSubscription:
        @resolved(
            query, "Any query: answered at once, and again whenever its answer differs.", is_subscription=True
        )
        async def live(self, info: Info, interval_ms: Interval = 250) -> LiveWatch:
            context = allowed_or_confined(info, Scope.READ)
            check_at_least("intervalMs", interval_ms, LEAST_INTERVAL_MS)
            return LiveWatch(context.fleet.feed, context.tenant, interval_ms / 1000)

    return LiveSubscription
