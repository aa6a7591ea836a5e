"""Types that a field leads to before they are declared: further down their module, or in an import cycle."""

from typing import TYPE_CHECKING, Annotated

import strawberry

if TYPE_CHECKING:
    from muster.schema.dispatch.types import Claim, Delegation, Run
    from muster.schema.pools.types import Pool
    from muster.schema.schedules.types import Schedule
    from muster.schema.tasks.types import Task, TaskConnection

LazyClaim = Annotated["Claim", strawberry.lazy("muster.schema.dispatch.types")]
LazyDelegation = Annotated["Delegation", strawberry.lazy("muster.schema.dispatch.types")]
LazyRun = Annotated["Run", strawberry.lazy("muster.schema.dispatch.types")]
LazyPool = Annotated["Pool", strawberry.lazy("muster.schema.pools.types")]
LazySchedule = Annotated["Schedule", strawberry.lazy("muster.schema.schedules.types")]
LazyTask = Annotated["Task", strawberry.lazy("muster.schema.tasks.types")]
LazyTaskConnection = Annotated["TaskConnection", strawberry.lazy("muster.schema.tasks.types")]
