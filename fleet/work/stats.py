"""Counts and times of the tasks that match a filter."""

from collections.abc import Awaitable
from functools import partial

from muster.fleet.fleet import Fleet
from muster.model.work.lists import Percentiles, TaskFilter, TaskStateCount
from muster.store.queries import task_lists


class TaskStats:
    """Each part is read only if it is asked for."""

    def __init__(self, fleet: Fleet, tenant: str, wanted: TaskFilter) -> None:
        wanted.check(fleet.limits)
        self._read = partial(fleet.store.statistics, tenant)
        self._wanted = wanted

    async def total(self) -> int:
        return sum(each.count for each in await self.states())

    def states(self) -> Awaitable[tuple[TaskStateCount, ...]]:
        return self._read(task_lists.states, self._wanted)

    def wait_seconds(self) -> Awaitable[Percentiles | None]:
        return self._read(task_lists.wait_seconds, self._wanted)

    def run_seconds(self) -> Awaitable[Percentiles | None]:
        return self._read(task_lists.run_seconds, self._wanted)
