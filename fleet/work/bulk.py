"""Cancels or retries all the tasks that match a filter, a short commit at a time."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from muster.fleet.batches import Tally
from muster.fleet.fleet import Fleet
from muster.fleet.work import checks, load, queues, save
from muster.fleet.work.read import stored_page
from muster.model.callers import Caller
from muster.model.errors import RecordedRefusal, Refusal, invalid
from muster.model.records import replace
from muster.model.work import events, family
from muster.model.work.lists import TaskFilter, TaskOrder, TaskSortKey
from muster.model.work.records import Work
from muster.model.work.states import WorkState
from muster.store.queries import task_lists
from muster.store.queries.work import CHILDREN_TO_BRING_BACK, WORK
from muster.store.transaction import Transaction
from muster.store.writer import Committed

TASKS_PER_SEARCH = 1_000
_PER_COMMIT = 100
MAX_FAMILY_SECONDS = 0.05
_CHANGED, _SKIPPED, _ALREADY_SO = Tally(changed=1), Tally(skipped=1), Tally()

_Change = Callable[[Transaction, Work], Awaitable[Tally]]


async def cancel_tasks(fleet: Fleet, caller: Caller, wanted: TaskFilter, dry_run: bool) -> Committed[Tally]:
    async def cancel(tx: Transaction, task: Work) -> Tally:
        if task.state is WorkState.CANCELLED or (task.is_open and task.stop_reason):
            return _ALREADY_SO
        if not task.is_open or not await checks.may_manage(tx, task, caller):
            return _SKIPPED
        if not dry_run:
            await save.apply(tx, task.id, events.Stop())
        return _CHANGED

    return await _change_each(fleet, caller, wanted, cancel)


async def retry_tasks(fleet: Fleet, caller: Caller, wanted: TaskFilter, dry_run: bool) -> Committed[Tally]:
    retried_parents: set[str] = set()
    left_to_cascade: set[str] = set()

    def is_wanted_by(parent: Work, task: Work) -> bool:
        if task.ends_with_parent or task.is_open:
            return parent.id in retried_parents or not parent.ends_its_child(task)
        return task.is_unheard and (task.detached or parent.state is WorkState.COMPLETED)

    async def retry(tx: Transaction, task: Work) -> Tally:
        if task.accepts_messages or task.id in left_to_cascade:
            return _ALREADY_SO
        parent = await tx.require(WORK, task.parent_id) if task.parent_id else None
        if parent and parent.id not in retried_parents and _is_on_its_way_back(parent, task):
            return _ALREADY_SO
        # Past retention, pruning may have begun on the task's runs and children.
        is_retained = (task.ended_at or tx.now) > tx.now - fleet.policy.retention
        if task.state is WorkState.COMPLETED or task.has_spent_budget or not is_retained:
            return _SKIPPED
        if (parent and not is_wanted_by(parent, task)) or not await checks.may_manage(tx, task, caller):
            return _SKIPPED
        followers: list[str] = []
        if task.has_children:
            retried_parents.add(task.id)
            # These are counted now, since the cascade may retry them before this call comes to them.
            followers = await _matching(tx, wanted, await _blamed_descendants(tx, task))
            left_to_cascade.update(followers)
        if not dry_run:
            await queues.check_room(fleet.limits, tx, task, is_new=True)
            await save.apply(tx, task.id, events.Retry())
        return Tally(changed=1 + len(followers))

    return await _change_each(fleet, caller, wanted, retry)


def _is_on_its_way_back(parent: Work, child: Work) -> bool:
    """Whether the parent has been retried, and the cascade has yet to retry this blamed child."""
    is_cascading = parent.accepts_messages and parent.cascade_after is not None
    return is_cascading and family.retries_blamed(parent, child)


async def _blamed_descendants(tx: Transaction, parent: Work, *, is_blamed: bool = False) -> list[str]:
    """The blamed children that retrying `parent` brings back, and all the tasks that come back with those."""
    rows = await tx.rows(CHILDREN_TO_BRING_BACK, parent_id=parent.id, parent_run_id=parent.run_id, after="")
    ids = [row[0] for row in rows]
    children, found = await tx.get_many(WORK, ids), list[str]()
    for child in (children[each] for each in ids):
        if family.retries_blamed(parent, child) or (is_blamed and child.ends_with_parent):
            parent = replace(parent, held_by_children=parent.held_by_children + family.budget_to_retry(child))
            found += [child.id] if child.is_task else []
            if child.has_children:
                found += await _blamed_descendants(tx, child, is_blamed=True)
    return found


async def _matching(tx: Transaction, wanted: TaskFilter, ids: list[str]) -> list[str]:
    return [task.id for task in await task_lists.still_matching(tx, wanted, ids)] if ids else []


async def _change_each(fleet: Fleet, caller: Caller, wanted: TaskFilter, change: _Change) -> Committed[Tally]:
    wanted.check(fleet.limits)
    if not wanted.has_condition:
        raise invalid("filter", "must have a condition. For every task, list the `states`")
    tally, cursor = Tally(), await fleet.store.head(caller.tenant)
    async for ids in _batches(fleet, caller.tenant, wanted):
        left = ids
        while left:
            committed = await fleet.store.write(caller, partial(_change_some, wanted, left, change))
            done, left = committed.value
            tally, cursor = tally + done, committed.cursor
    return Committed(tally, cursor)


async def _batches(fleet: Fleet, tenant: str, wanted: TaskFilter) -> AsyncIterator[list[str]]:
    """Oldest first, so none is met twice and parents come before their children. Later tasks are left out."""
    newest = await stored_page(fleet, tenant, wanted, TaskOrder.NEWEST, None, 1)
    after: TaskSortKey | None = None
    while newest:
        page = await stored_page(fleet, tenant, wanted, TaskOrder.OLDEST, after, TASKS_PER_SEARCH)
        ids = [task.id for task in page if task.id <= newest[0].id]
        for start in range(0, len(ids), _PER_COMMIT):
            yield ids[start : start + _PER_COMMIT]
        if len(ids) < TASKS_PER_SEARCH:
            return
        after = (0, 0, ids[-1])  # This order uses only the id.


async def _change_some(
    wanted: TaskFilter, ids: list[str], change: _Change, tx: Transaction
) -> tuple[Tally, list[str]]:
    """Also returns the ids that are left for the next commit, once large families have filled this one."""
    matching = await _matching(tx, wanted, ids)
    await load.work(tx, matching)
    tally, began = Tally(), time.monotonic()
    try:
        for done, task_id in enumerate(matching, 1):
            task = await tx.require(WORK, task_id)
            tally += await change(tx, task)
            # Retrying a parent reads its descendants, whether or not they match.
            if task.has_children and time.monotonic() - began >= MAX_FAMILY_SECONDS:
                return tally, matching[done:]
    except Refusal as refused:  # The queues are full. What was done so far stands.
        raise RecordedRefusal(refused.error) from None
    return tally, []
