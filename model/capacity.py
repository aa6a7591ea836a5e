"""Whether a pool has a slot to give, and why not. Each answer is a dry run of placement."""

from datetime import timedelta

from muster.model.durations import milliseconds
from muster.model.errors import ErrorCode
from muster.model.placement import Assign, Grow, PoolSnapshot, Refuse, place
from muster.model.pools import (
    Lease,
    Machine,
    NoCapacity,
    NoCapacityReason,
    PoolState,
)
from muster.model.reconciliation import unusable
from muster.model.records import replace
from muster.model.spend import midnight_after

_SHORT_WAIT = timedelta(seconds=1)
_NEWCOMER = "newcomer"


def refusing(snapshot: PoolSnapshot) -> NoCapacityReason | None:
    """Why a lease with the default inputs would be refused at once: a dry run of `Ledger.enqueue`."""
    timeout = milliseconds(snapshot.pool.settings.acquire_timeout_ms)
    decision = _decision_on_a_newcomer(_plan_with_a_newcomer(snapshot, timeout))
    return decision.reason if isinstance(decision, Refuse) else None


def shortage(snapshot: PoolSnapshot, workspace_id: str | None = None) -> NoCapacityReason | None:
    """Why a run could get no slot now. None too where the pool would grow, and has not been asked to."""
    plan = _plan_with_a_newcomer(snapshot, _SHORT_WAIT, workspace_id)
    if decision := _decision_on_a_newcomer(plan):
        return decision.reason if isinstance(decision, Refuse) else None
    would_grow = any(isinstance(each, Grow) for each in plan) and not is_bound(snapshot, workspace_id)
    return None if would_grow and not snapshot.queue else NoCapacityReason.ACQUIRE_TIMEOUT


def is_bound(snapshot: PoolSnapshot, workspace_id: str | None) -> bool:
    """Whether the workspace has a machine, and so may go to no other."""
    key = snapshot.machine_keys.get(workspace_id or "")
    return key is not None and key in snapshot.machines_by_key()


def full_machines(snapshot: PoolSnapshot) -> dict[str, Machine]:
    """By key, the machines whose workspaces wait only for a lease there to end."""
    if snapshot.pool.state is not PoolState.RUNNING or snapshot.spend.is_spent:
        return {}
    machines, slots = snapshot.machines_by_key(), snapshot.pool.settings.slots
    return {key: each for key, each in machines.items() if each and each.active_leases >= slots}


def has_room(snapshot: PoolSnapshot, *, by_growing: bool) -> bool:
    """Whether a run with no workspace would get a slot now or, with `by_growing`, set off growth."""
    plan = _plan_with_a_newcomer(snapshot, _SHORT_WAIT)
    would_grow = by_growing and any(isinstance(each, Grow) for each in plan)
    return would_grow or isinstance(_decision_on_a_newcomer(plan), Assign)


def _plan_with_a_newcomer(
    snapshot: PoolSnapshot, timeout: timedelta, workspace_id: str | None = None
) -> list[Assign | Refuse | Grow]:
    pool, now = snapshot.pool, snapshot.now
    newcomer = Lease(
        id=_NEWCOMER,
        pool_name=pool.name,
        holder="",
        ttl_ms=pool.settings.lease_ttl_ms,
        arrival=1 + max((lease.arrival for lease in snapshot.leases), default=0),
        wait_until=now + timeout,
        workspace_id=workspace_id,
    )
    machines = {machine.id: machine for machine in snapshot.machines}
    for each in unusable(snapshot):
        machines[each.machine_id] = machines[each.machine_id].retired(each.reason, now)
    return place(replace(snapshot, machines=[*machines.values()], leases=[*snapshot.leases, newcomer]))


def _decision_on_a_newcomer(plan: list[Assign | Refuse | Grow]) -> Assign | Refuse | None:
    return next((each for each in plan if not isinstance(each, Grow) and each.lease_id == _NEWCOMER), None)


def no_capacity(snapshot: PoolSnapshot, reason: NoCapacityReason) -> NoCapacity:
    """The refusal, with the time after which asking again may help."""
    pool, spend, now = snapshot.pool, snapshot.spend, snapshot.now
    wait: timedelta | None = _SHORT_WAIT
    match reason:
        case NoCapacityReason.POOL_DISABLED if not pool.is_declared:
            cause, wait = "has left the gateway's settings", None
        case NoCapacityReason.POOL_DISABLED:
            cause, wait = "is drained or draining, until `resumePool`", None
        case NoCapacityReason.SPEND_CAP if spend.is_spent_for_good:
            cause, wait = "has spent its `max_worker_seconds`", None
        case NoCapacityReason.SPEND_CAP if spend.is_spent_today:
            cause, wait = "has spent today's `daily_worker_seconds`", midnight_after(now) - now
        case NoCapacityReason.SPEND_CAP:
            cause = "may not grow past `max_concurrent_workers`"
        case NoCapacityReason.DRIVER_ERROR:
            cause = "could not bring up a machine; its `driverError` says why"
            wait = max((pool.retry_at or now) - now, timedelta())
        case NoCapacityReason.ACQUIRE_TIMEOUT:
            cause = "had no free slot in time"
    retry_after_ms = None if wait is None else wait // milliseconds(1)
    return NoCapacity(ErrorCode.NO_CAPACITY, f"The pool {pool.name!r} {cause}.", reason, retry_after_ms)
