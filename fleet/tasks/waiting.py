"""Works out, when it is asked, why a task or a delegation is not running."""

from datetime import datetime

from muster.fleet.fleet import Fleet
from muster.fleet.pools import reading as pool_reading
from muster.fleet.tasks import reading
from muster.fleet.workers import reading as worker_reading
from muster.model.delegations import Delegation, DelegationState
from muster.model.eligibility import RefusalCount
from muster.model.ids import time_in
from muster.model.records import replace
from muster.model.tasks import Task, TaskState
from muster.model.waits import Wait, WaitReason


async def of_task(fleet: Fleet, tenant: str, task: Task) -> Wait | None:
    if task.state is not TaskState.QUEUED:
        return None
    assert task.queued_at is not None
    assert task.due_at is not None
    now = fleet.store.clock.now()
    if task.arrival is None and task.due_at > now:
        return Wait(WaitReason.NOT_DUE, task.queued_at, until=task.due_at)
    if task.worker_id and task.reserved_until and task.reserved_until > now:
        keeper = await worker_reading.worker(fleet, tenant, task.worker_id)
        if keeper and task.selector.admits(keeper):
            return await _for_one_worker(fleet, tenant, task.id, keeper.id, task.pool_name, task.due_at)
    workers = await worker_reading.stats_of_selector(fleet, tenant, task.selector)
    if not workers.can_bid:
        reason = WaitReason.NO_ELIGIBLE_WORKER if workers.total else WaitReason.NO_MATCHING_WORKER
        return Wait(reason, task.due_at, refusals=workers.refusals)
    wait = await _beside_an_eligible_worker(fleet, tenant, task.id, task.pool_name, task.due_at)
    return replace(wait, refusals=workers.refusals)


async def of_delegation(fleet: Fleet, tenant: str, delegation: Delegation) -> Wait | None:
    if delegation.state is not DelegationState.STARTING:
        return None
    if delegation.task_id:
        task = await reading.task(fleet, tenant, delegation.task_id)
        return await of_task(fleet, tenant, task) if task else None
    since = delegation.waiting_since or time_in(delegation.queue[0])
    return await _for_one_worker(
        fleet, tenant, delegation.id, delegation.worker_id, delegation.pool_name, since
    )


async def _for_one_worker(
    fleet: Fleet, tenant: str, work_id: str, worker_id: str, pool: str | None, since: datetime
) -> Wait:
    worker = await worker_reading.worker(fleet, tenant, worker_id)
    assert worker is not None
    if reason := worker.eligibility.reason:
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
