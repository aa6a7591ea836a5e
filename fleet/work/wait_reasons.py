"""Works out, when it is asked, why a task or a delegation is not running."""

import asyncio
from collections import Counter
from collections.abc import Awaitable

from muster.fleet.fleet import Fleet
from muster.fleet.pools import read as pool_reading
from muster.fleet.work import throttles
from muster.fleet.workers import read as worker_reading
from muster.model.eligibility import RefusalCount, RefusalReason
from muster.model.records import replace
from muster.model.selectors import Selector
from muster.model.waits import ChildWait, Wait, WaitReason
from muster.model.work import crash_loops
from muster.model.work.records import Work
from muster.model.work.states import WorkState
from muster.model.work.throttles import ThrottleHold, ThrottleUse, hold_of, longest
from muster.model.workers import Worker
from muster.store.queries.throttles import THROTTLES
from muster.store.queries.work import awaited_children, suspects


def reason(fleet: Fleet, tenant: str, work: Work) -> Awaitable[Wait] | None:
    return _reason(fleet, tenant, work) if work.state is WorkState.QUEUED else None


async def _reason(fleet: Fleet, tenant: str, work: Work) -> Wait:
    assert work.queued_at is not None
    assert work.due_at is not None
    if work.arrival is None and work.due_at > fleet.store.clock.now():
        return Wait(WaitReason.NOT_DUE, work.queued_at, until=work.due_at)
    if hold := await _longest_hold(fleet, tenant, work.throttles):
        return Wait(
            WaitReason.THROTTLED,
            work.due_at,
            until=hold.until,
            throttle=hold.use,
            throttle_paused=hold.is_pause,
        )
    worker = await _only_taker(fleet, tenant, work)
    wait = await _why_not_taken(fleet, tenant, work, worker)
    return replace(wait, worker_id=worker.id, reserved_until=work.reserved_until) if worker else wait


async def children(fleet: Fleet, tenant: str, work: Work, first: int) -> ChildWait | None:
    fleet.limits.check_first(first)
    if work.state is not WorkState.SUSPENDED or not work.awaited:
        return None
    found = await fleet.store.scan(tenant, awaited_children, work.id, work.run_id, first)
    tasks = tuple(each for each in found if each.is_task)
    return ChildWait(work.awaited, tasks, tuple(each.id for each in found if not each.is_task))


async def _longest_hold(fleet: Fleet, tenant: str, uses: tuple[ThrottleUse, ...]) -> ThrottleHold | None:
    async def hold_on(use: ThrottleUse) -> ThrottleHold | None:
        throttle, bucket = await asyncio.gather(
            fleet.store.get(tenant, THROTTLES, use.name), throttles.bucket(fleet, tenant, use)
        )
        return hold_of(throttle, bucket, fleet.store.clock.now()) if throttle else None

    return longest(list(filter(None, await asyncio.gather(*map(hold_on, uses))))) if uses else None


async def _why_not_taken(fleet: Fleet, tenant: str, work: Work, worker: Worker | None) -> Wait:
    """If `worker` is given, no other may take the work."""
    assert work.due_at is not None
    # A worker that is running one suspect has no room for another.
    is_suspect = crash_loops.is_suspect(work)
    barred = crash_loops.workers_running(await fleet.store.scan(tenant, suspects) if is_suspect else [])
    refusals: tuple[RefusalCount, ...] = ()
    if worker:
        if refused := worker.eligibility.reason or (
            RefusalReason.AT_CAPACITY if worker.id in barred else None
        ):
            return Wait(WaitReason.NO_ELIGIBLE_WORKER, work.due_at, refusals=(RefusalCount(refused, 1),))
    else:
        workers = await worker_reading.stats_of_selector(fleet, tenant, work.selector)
        barred_bidders = await _count_bidders(fleet, tenant, barred, work.selector)
        refusals = _with_more_at_capacity(workers.refusals, barred_bidders)
        if workers.can_bid <= barred_bidders:
            lack = WaitReason.NO_ELIGIBLE_WORKER if workers.total else WaitReason.NO_MATCHING_WORKER
            return Wait(lack, work.due_at, refusals=refusals)
    shortage = await pool_reading.shortage(fleet, tenant, work)
    if shortage is None:
        return Wait(WaitReason.NOT_TAKEN, work.due_at, refusals=refusals)
    wait = Wait(WaitReason.NO_MACHINE, work.due_at, refusals=refusals)
    return replace(wait, no_capacity=shortage.reason, machine_id=shortage.machine_id)


async def _only_taker(fleet: Fleet, tenant: str, work: Work) -> Worker | None:
    is_reserved = work.reserved_until is not None and work.reserved_until > fleet.store.clock.now()
    if work.worker_id is None or (work.is_task and not is_reserved):
        return None
    worker = await worker_reading.worker(fleet, tenant, work.worker_id)
    return worker if worker and work.selector.admits(worker) else None


async def _count_bidders(fleet: Fleet, tenant: str, worker_ids: set[str], selector: Selector) -> int:
    found = await asyncio.gather(*(worker_reading.worker(fleet, tenant, each) for each in worker_ids))
    return sum(worker.eligibility.can_bid and selector.admits(worker) for worker in found if worker)


def _with_more_at_capacity(refusals: tuple[RefusalCount, ...], more: int) -> tuple[RefusalCount, ...]:
    counts = Counter({each.reason: each.count for each in refusals})
    counts[RefusalReason.AT_CAPACITY] += more
    return tuple(RefusalCount(reason, count) for reason, count in counts.items() if count)
