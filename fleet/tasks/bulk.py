"""Cancels all the tasks that match a filter, a short commit at a time."""

from collections.abc import AsyncIterator
from functools import partial

from muster.fleet.delegations import checks
from muster.fleet.delegations.loading import load_tasks
from muster.fleet.fleet import Fleet
from muster.fleet.tasks import reading, steering
from muster.model import permissions
from muster.model.callers import Caller
from muster.model.delegations import EndReason
from muster.model.errors import invalid
from muster.model.tallies import Tally
from muster.model.task_lists import TaskOrder, TaskPlace
from muster.model.task_requests import TaskFilter
from muster.model.tasks import Task, TaskState
from muster.store.queries import task_lists
from muster.store.queries.delegations import DELEGATIONS
from muster.store.queries.tasks import TASKS
from muster.store.transaction import Transaction
from muster.store.writer import Committed

_PER_SEARCH = 1_000
_PER_COMMIT = 100


async def cancel_tasks(fleet: Fleet, caller: Caller, wanted: TaskFilter, dry_run: bool) -> Committed[Tally]:
    wanted.check(fleet.limits)
    if not wanted.has_condition:
        raise invalid("filter", "must have a condition. For every open task, list the open `states`")
    tally, cursor = Tally(), await fleet.store.head(caller.tenant)
    async for ids in _batches(fleet, caller.tenant, wanted):
        committed = await fleet.store.write(caller, partial(_cancel_some, caller, wanted, ids, dry_run))
        tally, cursor = tally + committed.value, committed.cursor
    return Committed(tally, cursor)


async def _batches(fleet: Fleet, tenant: str, wanted: TaskFilter) -> AsyncIterator[list[str]]:
    """Oldest first, so that no parent is woken by its children's ends. Later submissions are left out."""
    newest = await reading.stored_page(fleet, tenant, wanted, TaskOrder.NEWEST, None, 1)
    after: TaskPlace | None = None
    while newest:
        page = await reading.stored_page(fleet, tenant, wanted, TaskOrder.OLDEST, after, _PER_SEARCH)
        ids = [task.id for task in page if task.id <= newest[0].id]
        for start in range(0, len(ids), _PER_COMMIT):
            yield ids[start : start + _PER_COMMIT]
        if len(ids) < _PER_SEARCH:
            return
        after = (0, 0, ids[-1])


async def _cancel_some(
    caller: Caller, wanted: TaskFilter, ids: list[str], dry_run: bool, tx: Transaction
) -> Tally:
    tasks = await task_lists.still_matching(tx, wanted, ids)
    await load_tasks(tx, [task.id for task in tasks if task.is_open])
    changed = skipped = 0
    for task in tasks:
        if await _is_cancelled_or_stopping(tx, task):
            continue
        if task.is_open and permissions.may_manage(
            caller, task.submitter, await checks.parent(tx, task.parent_id)
        ):
            changed += 1
            if not dry_run:
                await steering.stop(tx, await tx.require(TASKS, task.id), EndReason.CANCELLED)
        else:
            skipped += 1
    return Tally(changed, skipped)


async def _is_cancelled_or_stopping(tx: Transaction, task: Task) -> bool:
    if task.is_open and task.delegation_id:
        return (await tx.require(DELEGATIONS, task.delegation_id)).stop_requested
    return task.state is TaskState.CANCELLED
