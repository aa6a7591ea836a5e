"""Changes to all the workers that match a filter, a short commit at a time."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial

from muster.fleet.batches import Tally
from muster.fleet.fleet import Fleet
from muster.fleet.workers import read, registry
from muster.model import permissions
from muster.model.callers import Caller
from muster.model.changes import WorkerAction
from muster.model.eligibility import WorkerStatus
from muster.model.errors import Refusal, invalid
from muster.model.limits import check_at_least
from muster.model.records import replace
from muster.model.worker_orders import Ordering, SortKey
from muster.model.worker_requests import WorkerFilter
from muster.model.worker_statuses import archived, draining, with_status
from muster.model.workers import Worker
from muster.store.queries import tokens, workers
from muster.store.transaction import Transaction
from muster.store.writer import Committed

_PER_COMMIT = 200

_Change = Callable[[Transaction, Worker], Awaitable[bool]]
"""Changes one worker, and says whether it differs now. A refusal skips the worker."""


async def set_workers_status(
    fleet: Fleet, caller: Caller, wanted: WorkerFilter, status: WorkerStatus, note: str | None
) -> Committed[Tally]:
    fleet.limits.check_text("note", note)
    return await _set_each(fleet, caller, wanted, lambda worker, now: with_status(worker, status, note, now))


async def drain_workers(
    fleet: Fleet, caller: Caller, wanted: WorkerFilter, seconds: int, note: str | None
) -> Committed[Tally]:
    """`fleet.drains` does the rest, from the deadline on."""
    check_at_least("deadlineSeconds", seconds, 0)
    fleet.limits.check_text("note", note)
    return await _set_each(fleet, caller, wanted, lambda worker, now: draining(worker, seconds, note, now))


async def archive_workers(fleet: Fleet, caller: Caller, wanted: WorkerFilter) -> Committed[Tally]:
    return await _set_each(fleet, caller, wanted, archived)


async def adopt_workers(fleet: Fleet, caller: Caller, wanted: WorkerFilter) -> Committed[Tally]:
    async def adopt(tx: Transaction, worker: Worker) -> bool:
        registry.authorize(worker, caller, permissions.may_adopt)
        if worker.owning_principal == caller.principal:
            return False
        tokens.revoke_for_worker(tx, worker.id)
        adopted = replace(worker, owning_principal=caller.principal)
        await registry.amend(tx, WorkerAction.UPDATED, worker, adopted)
        return True

    return await _change_each(fleet, caller, wanted, adopt)


async def _set_each(
    fleet: Fleet, caller: Caller, wanted: WorkerFilter, edit: Callable[[Worker, datetime], Worker]
) -> Committed[Tally]:
    async def change(tx: Transaction, worker: Worker) -> bool:
        edited = edit(registry.authorize(worker, caller, permissions.may_set_status), tx.now)
        await registry.amend(tx, WorkerAction.STATUS_SET, worker, edited)
        return edited != worker

    return await _change_each(fleet, caller, wanted, change)


async def _change_each(
    fleet: Fleet, caller: Caller, wanted: WorkerFilter, change: _Change
) -> Committed[Tally]:
    """Finds the workers outside the tenant's lock, and in order of id, so that none is met twice."""
    wanted.check(fleet.limits)
    if not wanted.has_condition:
        raise invalid("filter", "must have a condition. For every worker, list all the `statuses`")
    tally, after = Tally(), None
    while True:
        page = await read.stored_page(fleet, caller.tenant, wanted, Ordering(), after, _PER_COMMIT)
        ids = [worker.id for worker in page]
        committed = await fleet.store.write(caller, partial(_change_some, wanted, ids, change))
        tally += committed.value
        if len(ids) < _PER_COMMIT:
            return Committed(tally, committed.cursor)
        after = SortKey(None, ids[-1])


async def _change_some(wanted: WorkerFilter, ids: list[str], change: _Change, tx: Transaction) -> Tally:
    changed = skipped = 0
    for worker in await workers.still_matching(tx, wanted, ids):
        try:
            changed += await change(tx, worker.as_of(tx.now))
        except Refusal:
            skipped += 1
    return Tally(changed, skipped)
