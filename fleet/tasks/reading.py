"""Reads tasks."""

from collections.abc import Awaitable
from functools import partial

from muster.fleet.delegations import reading as delegation_reading
from muster.fleet.fleet import Fleet
from muster.model import permissions
from muster.model.budgets import Usage
from muster.model.callers import Caller
from muster.model.changes import Change, History, Topic
from muster.model.cursors import Cursor
from muster.model.delegations import Run, Summary
from muster.model.errors import invalid
from muster.model.expiry import EVER
from muster.model.limits import check_at_least
from muster.model.paging import Page
from muster.model.pools import Lease
from muster.model.task_lists import Percentiles, QueueSummary, TaskOrder, TaskPlace, TaskStateCount
from muster.model.task_requests import TaskFilter
from muster.model.tasks import TASK_PREFIX, Task
from muster.store import log
from muster.store.queries import delegations, task_lists
from muster.store.queries.claims import CLAIMS
from muster.store.queries.delegations import DELEGATIONS
from muster.store.queries.tasks import TASKS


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


def task(fleet: Fleet, tenant: str, task_id: str) -> Awaitable[Task | None]:
    return fleet.store.get(tenant, TASKS, task_id)


async def tasks(
    fleet: Fleet,
    tenant: str,
    wanted: TaskFilter,
    order: TaskOrder,
    first: int,
    after: str | None,
    as_of: Cursor | None,
) -> Page[Task]:
    wanted.check(fleet.limits)
    fleet.limits.check_first(first)
    found = await stored_page(fleet, tenant, wanted, order, order.place_after(after), first + 1)
    count = partial(fleet.store.scan, tenant, task_lists.count, wanted)
    return Page(found[:first], len(found) > first, after is not None, as_of, count, order.cursor_of)


async def stored_page(
    fleet: Fleet, tenant: str, wanted: TaskFilter, order: TaskOrder, after: TaskPlace | None, limit: int
) -> list[Task]:
    page = (wanted, order, after, limit)
    found = await task_lists.quick_page(fleet.store.reader(tenant), *page)
    return await fleet.store.scan(tenant, task_lists.scanned_page, *page) if found is None else found


async def children(
    fleet: Fleet, tenant: str, task: Task, first: int, after: str | None, as_of: Cursor | None
) -> Page[Task]:
    fleet.limits.check_first(first)
    order, parent_id = TaskOrder.OLDEST, task.delegation_id or ""  # One that never ran has no children.
    place = order.place_after(after)
    found = await fleet.store.related(
        tenant, task_lists.children_of, parent_id, place[2] if place else "", first + 1, rows=first + 1
    )
    count = partial(fleet.store.scan, tenant, task_lists.count, TaskFilter(parent_id=parent_id))
    return Page(found[:first], len(found) > first, after is not None, as_of, count, order.cursor_of)


async def task_of_delegation(fleet: Fleet, tenant: str, delegation_id: str) -> Task | None:
    delegation = await fleet.store.get(tenant, DELEGATIONS, delegation_id)
    return await task(fleet, tenant, delegation.task_id) if delegation and delegation.task_id else None


async def usage(fleet: Fleet, tenant: str, task: Task) -> Usage:
    if task.delegation_id is None:
        return Usage()
    delegation = await fleet.store.get(tenant, DELEGATIONS, task.delegation_id)
    return delegation.usage if delegation else Usage()


def task_queues(fleet: Fleet, tenant: str, first: int, skip: int) -> Awaitable[list[QueueSummary]]:
    fleet.limits.check_first(first)
    check_at_least("skip", skip, 0)
    return fleet.store.census(tenant, task_lists.queues, first, skip)


async def runs(fleet: Fleet, tenant: str, task: Task, first: int, after: str | None) -> list[Run]:
    fleet.limits.check_first(first)
    last = None if after is None else await delegation_reading.run(fleet, tenant, after)
    if after is not None and last is None:
        raise invalid("after", "must be the id of a run")
    if task.delegation_id is None:
        return []
    place = (last.began_at, last.id) if last else (EVER, "")
    return await fleet.store.related(
        tenant, delegations.runs_of, task.delegation_id, first, *place, rows=first
    )


def history(
    fleet: Fleet, tenant: str, task_id: str, after: Cursor | None, first: int
) -> Awaitable[list[Change]]:
    fleet.limits.check_first(first)
    wanted = History((Topic.TASK,), first, newest_first=False, beyond=after)
    return fleet.store.related(tenant, log.histories, task_id, wanted, rows=first)


async def may_see_content(fleet: Fleet, caller: Caller, task: Task) -> bool:
    work = permissions.Work.of_task(task)
    return await delegation_reading.is_in_audience(fleet, caller, work, task.worker_id)


def long_body(fleet: Fleet, tenant: str, task: Task) -> Awaitable[str | None]:
    return fleet.store.long_text(tenant, TASKS.c.body, task.id)


async def task_of_lease(fleet: Fleet, tenant: str, lease: Lease) -> Task | None:
    if lease.work_id and lease.work_id.startswith(TASK_PREFIX):
        return await task(fleet, tenant, lease.work_id)
    delegation = await delegation_of_lease(fleet, tenant, lease)
    return await task(fleet, tenant, delegation.task_id) if delegation and delegation.task_id else None


async def delegation_of_lease(fleet: Fleet, tenant: str, lease: Lease) -> Summary | None:
    delegation_id = lease.work_id
    if lease.work_id and lease.work_id.startswith(TASK_PREFIX):
        waiting = await task(fleet, tenant, lease.work_id)
        delegation_id = waiting.delegation_id if waiting else None
    elif lease.claim_id:
        claim = await fleet.store.get(tenant, CLAIMS, lease.claim_id)
        run = await delegation_reading.run(fleet, tenant, claim.run_id) if claim and claim.run_id else None
        delegation_id = run.delegation_id if run else None
    return await delegation_reading.delegation(fleet, tenant, delegation_id) if delegation_id else None
