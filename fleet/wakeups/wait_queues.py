"""Which of one tenant's waiters looks next. The cost of a change does not grow with their number.

Polls for work queue by worker. Each piece of work or freed slot wakes one of them, and one that leaves after
being woken wakes the next, since there may be more to take. Workers whose work waits for a pool queue for
that pool in the same way, or for one machine if the work has a workspace there. A worker that is barred from
some work is woken when one of its runs ends. Any other waiter watches one entity, and hears of all its
changes.
"""

from collections.abc import Iterable, Mapping, Sequence

from muster.fleet.wakeups.idle_workers import IdleWorkers
from muster.fleet.wakeups.task_routing import TaskRouter
from muster.fleet.wakeups.wakeup import WaitKey, Wakeup, polls_of
from muster.model.changes import (
    Change,
    ClaimChanged,
    DelegationChanged,
    LeaseChanged,
    MachineChanged,
    PoolChanged,
    ReadinessChanged,
    TaskChanged,
    ThrottleAction,
    ThrottleChanged,
    WorkerChanged,
)
from muster.model.claims import ClaimState
from muster.model.cursors import Cursor
from muster.model.pools import Lease, LeaseState, MachineState
from muster.model.work.states import DelegationState
from muster.model.workers import Worker

_TAKING_A_SLOT = (LeaseState.WAITING, LeaseState.ACTIVE, MachineState.PROVISIONING, MachineState.LEASED)


class WaitQueues:
    def __init__(self) -> None:
        self._queues: dict[WaitKey, dict[Wakeup, None]] = {}
        """The waiters for each key, in order of arrival."""
        self._blocked: dict[str, dict[str, int]] = {}
        """For each pool or machine, the workers whose work waits for it, with the arrival of that work."""
        self._freed_at: dict[str, int] = {}
        """For each pool or machine, the newest position at which it may have gained a slot."""
        self._barred: set[str] = set()
        """The workers that passed over work, which they may take once one of their runs ends."""
        self._claim_ended_at: dict[str, int] = {}
        """For each worker that polls, the newest position at which one of its claims ended."""
        self._by_lease: dict[str, Wakeup] = {}
        """The polls that have a lease, by the lease's id and by the id of the work that it is for."""
        self._idle = IdleWorkers()
        self._router = TaskRouter(self._queues, self._by_lease, self._idle)
        self._position = 0

    @property
    def is_empty(self) -> bool:
        return not self._queues

    def join(self, wait_key: WaitKey) -> Wakeup:
        wakeup = Wakeup(wait_key)
        self._queues.setdefault(wait_key, {})[wakeup] = None
        return wakeup

    def leave(self, wakeup: Wakeup) -> None:
        wait_key = wakeup.wait_key
        del self._queues[wait_key][wakeup]
        self._set_lease(wakeup, None)
        if not self._queues[wait_key]:
            del self._queues[wait_key]
            if wait_key.topic is None:
                self._idle.forget(wait_key.entity_id)
                self._barred.discard(wait_key.entity_id)
                self._claim_ended_at.pop(wait_key.entity_id, None)
                self._unblock(wait_key.entity_id, self._blocked)
        elif wakeup.is_pending or wakeup.is_active:
            self._wake_one(wait_key)
        self._router.pass_on(wakeup)

    def took(self, wakeup: Wakeup, work_id: str) -> None:
        self._router.took(wakeup, work_id)

    def found_nothing(
        self,
        wakeup: Wakeup,
        worker: Worker,
        full_pools: Mapping[str, int],
        barred: frozenset[str],
        lease: Lease | None,
        at: Cursor,
    ) -> None:
        if worker.id not in self._idle and self._router.newest_at > at.position:
            wakeup.wake()  # A task was offered after the search, but before the worker was known to be idle.
        self._idle.note(worker, at)
        self._block(worker.id, full_pools, at)
        if barred:
            self._bar(wakeup, barred, at)
        has_new_lease = lease is not None and (wakeup.lease is None or wakeup.lease.id != lease.id)
        self._set_lease(wakeup, lease)
        if has_new_lease:
            if self._position > at.position:
                wakeup.wake()  # The lease may have been granted already.
            self._wake_one(wakeup.wait_key, without_lease=True)  # There may be more work than this.
        self._router.found_nothing(wakeup, barred, at, awaits_machine=bool(full_pools or lease))

    def _bar(self, wakeup: Wakeup, barred: frozenset[str], at: Cursor) -> None:
        worker_id = wakeup.wait_key.entity_id
        self._barred.add(worker_id)
        if self._claim_ended_at.get(worker_id, 0) > at.position:  # A run has ended since the search.
            wakeup.wake()
        if wakeup.lease and wakeup.lease.work_id in barred:
            self.recheck()  # No other poll was told of that work while this one had a lease for it.

    def _unbar(self, change: ClaimChanged) -> None:
        wait_key = polls_of(change.worker_id or "")
        if change.claim_state is not ClaimState.ACTIVE and wait_key in self._queues:
            self._claim_ended_at[wait_key.entity_id] = change.cursor.position
            if wait_key.entity_id in self._barred:
                self._barred.remove(wait_key.entity_id)
                self._wake_one(wait_key)

    def _block(self, worker_id: str, since_by_pool: Mapping[str, int], at: Cursor) -> None:
        self._unblock(worker_id, self._blocked.keys() - since_by_pool.keys())
        for pool, since in since_by_pool.items():
            self._blocked.setdefault(pool, {})[worker_id] = since
            if self._freed_at.get(pool, 0) > at.position:  # A slot may have come free since the search.
                self._wake_for_pool(pool)

    def on_changes(self, changes: Sequence[Change]) -> None:
        if self.is_empty:  # A later waiter sees these changes when it first looks.
            self._freed_at.clear()
            return
        # One command may log several changes of one thing, which are then one piece of news.
        workers_by_news: dict[str, str] = {}
        pools: dict[str, int] = {}
        tasks: dict[str, TaskChanged] = {}
        freed: list[ThrottleChanged] = []
        for change in changes:
            self._position = change.cursor.position
            for wakeup in self._all_concerned_by(change):
                wakeup.wake()
            if with_lease := self._by_lease.get(change.entity_id):
                with_lease.wake()
            if isinstance(change, ClaimChanged):
                self._idle.on_claim(change)
                self._unbar(change)
            elif isinstance(change, TaskChanged):
                tasks[change.task_id] = change
            elif isinstance(change, ThrottleChanged) and change.throttle_action is ThrottleAction.FREED:
                freed.append(change)
            if worker_id := _worker_with_news(change):
                workers_by_news[change.entity_id] = worker_id
            pools |= dict.fromkeys(self._pools_with_news(change), change.cursor.position)
        for worker_id in workers_by_news.values():
            self._wake_one(polls_of(worker_id))
        self._router.on_changes(tasks.values())
        self._on_freed(freed)
        self._on_free_slots(pools, changes)

    def _on_free_slots(self, freed_at: Mapping[str, int], changes: Iterable[Change]) -> None:
        self._freed_at.update(freed_at)
        for pool in freed_at:
            self._wake_for_pool(pool)
        for change in changes if freed_at else ():
            if isinstance(change, MachineChanged) and change.machine_state is MachineState.DESTROYED:
                self._freed_at.pop(change.entity_id, None)

    def _on_freed(self, freed: list[ThrottleChanged]) -> None:
        self._router.on_freed(freed)
        if not all(change.selectors for change in freed):
            self.recheck()

    def recheck(self) -> None:
        for wait_key in self._queues:
            self._wake_one(wait_key)

    def _all_concerned_by(self, change: Change) -> Iterable[Wakeup]:
        yield from self._queues.get(WaitKey(change.topic, change.entity_id), ())
        if isinstance(change, WorkerChanged) and change.moves_the_pin:
            # Each poll that serves the old pin is to be refused.
            yield from self._queues.get(polls_of(change.entity_id), ())

    def _pools_with_news(self, change: Change) -> Iterable[str]:
        if isinstance(change, PoolChanged):
            return [change.entity_id, *self._blocked]  # Its machines may have gained slots too.
        if isinstance(change, LeaseChanged) and change.lease_state not in _TAKING_A_SLOT:
            return [change.pool_name, change.machine_id] if change.machine_id else [change.pool_name]
        if isinstance(change, MachineChanged) and change.machine_state not in _TAKING_A_SLOT:
            return [change.pool_name, change.entity_id] if change.pool_name else self._blocked
        return []

    def _set_lease(self, wakeup: Wakeup, lease: Lease | None) -> None:
        for entity_id in _entities_of(wakeup.lease):
            if self._by_lease.get(entity_id) is wakeup:
                del self._by_lease[entity_id]
        wakeup.lease = lease
        self._by_lease |= dict.fromkeys(_entities_of(lease), wakeup)

    def _wake_one(self, wait_key: WaitKey, *, without_lease: bool = False) -> None:
        """Wakes one waiter. A poll with no lease goes first, since a poll can hold only one."""
        idle = (wakeup for wakeup in self._queues.get(wait_key, ()) if not wakeup.is_pending)
        with_lease = None
        for wakeup in idle:
            if wakeup.lease is None:
                wakeup.wake()
                return
            with_lease = with_lease or wakeup
        if with_lease and not without_lease:
            with_lease.wake()

    def _wake_for_pool(self, pool: str) -> None:
        if since_by_worker := self._blocked.get(pool):
            self._wake_one(polls_of(min(since_by_worker, key=since_by_worker.__getitem__)))

    def _unblock(self, worker_id: str, pools: Iterable[str]) -> None:
        for pool in list(pools):
            if self._blocked[pool].pop(worker_id, None) is not None:
                self._wake_for_pool(pool)
            if not self._blocked[pool]:
                del self._blocked[pool]


def _entities_of(lease: Lease | None) -> list[str]:
    return [lease.id, lease.work_id] if lease and lease.work_id else []


def _worker_with_news(change: Change) -> str | None:
    if isinstance(change, WorkerChanged):  # The worker may match other tasks now.
        return change.entity_id
    if isinstance(change, ReadinessChanged) and change.eligibility.can_bid:
        return change.worker_id
    if isinstance(change, DelegationChanged) and change.delegation_state is DelegationState.STARTING:
        return change.worker_id
    return None
