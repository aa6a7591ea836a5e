"""The root field for usage."""

from datetime import datetime
from typing import Annotated

import strawberry

from muster.fleet.work import usage
from muster.model.callers import Scope
from muster.model.usage import MOST_GROUPS, Grouping, UsageGroup, UsageReport
from muster.resolvers.context import Info, allowed
from muster.schema.declarations import PERSONAL, SCAN, argument, resolved
from muster.schema.tasks import usage as types

_USAGE = (
    "Totals the runs that ended in a period. Without MODERATE, only those that the caller held, and "
    "those of the work that it submitted and of that work's descendants. A report of over "
    "`limits.usage_rows` rows is refused. It reads every run of its period, but holds up no other "
    "request."
)


@strawberry.type
class UsageQuery:
    @resolved(types.UsageReport, _USAGE, metadata=PERSONAL | SCAN)
    async def usage(
        self,
        info: Info,
        start: Annotated[
            datetime, strawberry.argument(name="from", description="The period's first instant.")
        ],
        to: Annotated[datetime, argument("The first instant after the period.")],
        group_by: Annotated[list[UsageGroup], argument(f"With `labelKeys`, at most {MOST_GROUPS}.")] = [],  # noqa: B006
        label_keys: Annotated[list[str], argument("Keys of the tasks' labels to group by.")] = [],  # noqa: B006
    ) -> UsageReport:
        context = allowed(info, Scope.READ)
        grouping = Grouping(tuple(group_by), tuple(label_keys))
        return await usage.usage(context.fleet, context.caller, start, to, grouping)
