"""Works out, when it is asked, why a task or a delegation is not running."""

import asyncio
from collections import Counter
from datetime import datetime

from muster.fleet.fleet import Fleet
from muster.fleet.pools import reading as pool_reading
from muster.fleet.tasks import reading
from muster.fleet.workers import reading as worker_reading
from muster.model import crash_loops
from muster.model.delegations import Delegation, DelegationState
from muster.model.eligibility import RefusalCount, RefusalReason
from muster.model.ids import time_in
from muster.model.records import replace
from muster.model.selectors import Selector
from muster.model.tasks import Task, TaskState
from muster.model.waits import Wait, WaitReason
from muster.store.queries.crash_loops import suspects
from muster.store.queries.delegations import DELEGATIONS


async def of_task(fleet: Fleet, tenant: str, task: Task) -> Wait | None:
    if task.state is not TaskState.QUEUED:
        return None
    assert task.queued_at is not None
    assert task.due_at is not None
    now = fleet.store.clock.now()
    if task.arrival is None and task.due_at > now:
        return Wait(WaitReason.NOT_DUE, task.queued_at, until=task.due_at)
    delegation = (
        await fleet.store.get(tenant, DELEGATIONS, task.delegation_id) if task.delegation_id else None
    )
    barred = await _barred_workers(fleet, tenant, delegation)
    if task.worker_id and task.reserved_until and task.reserved_until > now:
        keeper = await worker_reading.worker(fleet, tenant, task.worker_id)
        if keeper and task.selector.admits(keeper):
            return await _for_one_worker(
                fleet, tenant, task.id, keeper.id, task.pool_name, task.due_at, barred
            )
    workers = await worker_reading.stats_of_selector(fleet, tenant, task.selector)
    barred_bidders = await _count_bidders(fleet, tenant, barred, task.selector)
    refusals = _with_more_at_capacity(workers.refusals, barred_bidders)
    if workers.can_bid <= barred_bidders:
        reason = WaitReason.NO_ELIGIBLE_WORKER if workers.total else WaitReason.NO_MATCHING_WORKER
        return Wait(reason, task.due_at, refusals=refusals)
    wait = await _beside_an_eligible_worker(fleet, tenant, task.id, task.pool_name, task.due_at)
    return replace(wait, refusals=refusals)


async def of_delegation(fleet: Fleet, tenant: str, delegation: Delegation) -> Wait | None:
    if delegation.state is not DelegationState.STARTING:
        return None
    if delegation.task_id:
        task = await reading.task(fleet, tenant, delegation.task_id)
        return await of_task(fleet, tenant, task) if task else None
    since = delegation.waiting_since or time_in(delegation.queue[0])
    barred = await _barred_workers(fleet, tenant, delegation)
    return await _for_one_worker(
        fleet, tenant, delegation.id, delegation.worker_id, delegation.pool_name, since, barred
    )


async def _barred_workers(fleet: Fleet, tenant: str, delegation: Delegation | None) -> set[str]:
    """The workers that have no room for this work, because it is a suspect and they are running another."""
    if delegation is None or not crash_loops.is_suspect(delegation):
        return set()
    return crash_loops.workers_running(await fleet.store.scan(tenant, suspects))


async def _count_bidders(fleet: Fleet, tenant: str, worker_ids: set[str], selector: Selector) -> int:
    found = await asyncio.gather(*(worker_reading.worker(fleet, tenant, each) for each in worker_ids))
    return sum(worker.eligibility.can_bid and selector.admits(worker) for worker in found if worker)


def _with_more_at_capacity(refusals: tuple[RefusalCount, ...], more: int) -> tuple[RefusalCount, ...]:
    counts = Counter({each.reason: each.count for each in refusals})
    counts[RefusalReason.AT_CAPACITY] += more
    return tuple(RefusalCount(reason, count) for reason, count in counts.items() if count)


async def _for_one_worker(
    fleet: Fleet,
    tenant: str,
    work_id: str,
    worker_id: str,
    pool: str | None,
    since: datetime,
    barred: set[str],
) -> Wait:
    worker = await worker_reading.worker(fleet, tenant, worker_id)
    assert worker is not None
    if reason := worker.eligibility.reason or (RefusalReason.AT_CAPACITY if worker_id in barred else None):
        return Wait(WaitReason.NO_ELIGIBLE_WORKER, since, refusals=(RefusalCount(reason, 1),))
    return await _beside_an_eligible_worker(fleet, tenant, work_id, pool, since)


async def _beside_an_eligible_worker(
    fleet: Fleet, tenant: str, work_id: str, pool: str | None, since: datetime
) -> Wait:
    shortage = await pool_reading.shortage(fleet, tenant, pool, work_id) if pool else None
    return (
        Wait(WaitReason.NO_MACHINE, since, no_capacity=shortage)
        if shortage
        else Wait(WaitReason.NOT_TAKEN, since)
    )
