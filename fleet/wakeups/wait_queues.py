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
        """Each in order of arrival."""
        self._blocked: dict[str, dict[str, int]] = {}
        """For each pool or machine, the workers whose work waits for it, with the arrival of that work."""
        self._freed_at: dict[str, int] = {}
        """For each pool or machine, the newest position at which it may have gained a slot."""
        self._barred: set[str] = set()
        """The workers that passed over work, which they may take once one of their runs ends."""
        self._claim_ended_at: dict[str, int] = {}
        """For each worker that polls, the newest position at which one of its claims ended."""
        self._placed: dict[str, Wakeup] = {}
        """By the id of a poll's place, and by that of the work that it stands for."""
        self._idle = IdleWorkers()
        self._router = TaskRouter(self._queues, self._placed, self._idle)
        self._heard_up_to = 0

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
        self._set_place(wakeup, None)
        if not self._queues[wait_key]:
            del self._queues[wait_key]
            if wait_key.topic is None:
                self._idle.forget(wait_key.entity_id)
                self._barred.discard(wait_key.entity_id)
                self._claim_ended_at.pop(wait_key.entity_id, None)
                self._unblock(wait_key.entity_id, self._blocked)
        elif wakeup.is_offered or wakeup.is_taken:
            self._offer_one(wait_key)
        self._router.pass_on(wakeup)

    def took(self, wakeup: Wakeup, work_id: str) -> None:
        self._router.took(wakeup, work_id)

    def found_nothing(
        self,
        wakeup: Wakeup,
        worker: Worker,
        full_pools: Mapping[str, int],
        barred: frozenset[str],
        place: Lease | None,
        at: Cursor,
    ) -> None:
        if worker.id not in self._idle and self._router.newest_at > at.position:
            wakeup.offer()  # A task was offered after it looked, but before its worker was a known taker.
        self._idle.note(worker, at)
        self._block(worker.id, full_pools, at)
        if barred:
            self._bar(wakeup, barred, at)
        has_new_place = place is not None and (wakeup.place is None or wakeup.place.id != place.id)
        self._set_place(wakeup, place)
        if has_new_place:
            if self._heard_up_to > at.position:
                wakeup.offer()  # It may have been granted already.
            self._offer_one(wakeup.wait_key, placeless=True)  # There may be more work than this.
        self._router.looked(wakeup, barred, at, awaits_machine=bool(full_pools or place))

    def _bar(self, wakeup: Wakeup, barred: frozenset[str], at: Cursor) -> None:
        worker_id = wakeup.wait_key.entity_id
        self._barred.add(worker_id)
        if self._claim_ended_at.get(worker_id, 0) > at.position:  # It has come free since it looked.
            wakeup.offer()
        if wakeup.place and wakeup.place.work_id in barred:
            self.recheck()  # No other poll was told of that work while this one had a place for it.

    def _unbar(self, change: ClaimChanged) -> None:
        wait_key = polls_of(change.worker_id or "")
        if change.claim_state is not ClaimState.ACTIVE and wait_key in self._queues:
            self._claim_ended_at[wait_key.entity_id] = change.cursor.position
            if wait_key.entity_id in self._barred:
                self._barred.remove(wait_key.entity_id)
                self._offer_one(wait_key)

    def _block(self, worker_id: str, since_by_pool: Mapping[str, int], at: Cursor) -> None:
        self._unblock(worker_id, self._blocked.keys() - since_by_pool.keys())
        for pool, since in since_by_pool.items():
            self._blocked.setdefault(pool, {})[worker_id] = since
            if self._freed_at.get(pool, 0) > at.position:  # A slot may have come free since it looked.
                self._offer_pool(pool)

    def hear(self, changes: Sequence[Change]) -> None:
        if self.is_empty:  # Whoever joins from now on looks after these changes.
            self._freed_at.clear()
            return
        # One command may log several changes of one thing, which are then one piece of news.
        workers_by_news: dict[str, str] = {}
        pools: dict[str, int] = {}
        tasks: dict[str, TaskChanged] = {}
        freed: list[ThrottleChanged] = []
        for change in changes:
            self._heard_up_to = change.cursor.position
            for wakeup in self._all_concerned_by(change):
                wakeup.offer()
            if placed := self._placed.get(change.entity_id):
                placed.offer()
            if isinstance(change, ClaimChanged):
                self._idle.hear(change)
                self._unbar(change)
            elif isinstance(change, TaskChanged):
                tasks[change.task_id] = change
            elif isinstance(change, ThrottleChanged) and change.throttle_action is ThrottleAction.FREED:
                freed.append(change)
            if worker_id := _worker_with_news(change):
                workers_by_news[change.entity_id] = worker_id
            pools |= dict.fromkeys(self._pools_with_news(change), change.cursor.position)
        for worker_id in workers_by_news.values():
            self._offer_one(polls_of(worker_id))
        self._router.hear(tasks.values())
        self._hear_freed(freed)
        self._hear_of_slots(pools, changes)

    def _hear_of_slots(self, freed_at: Mapping[str, int], changes: Iterable[Change]) -> None:
        self._freed_at.update(freed_at)
        for pool in freed_at:
            self._offer_pool(pool)
        for change in changes if freed_at else ():
            if isinstance(change, MachineChanged) and change.machine_state is MachineState.DESTROYED:
                self._freed_at.pop(change.entity_id, None)

    def _hear_freed(self, freed: list[ThrottleChanged]) -> None:
        self._router.hear_freed(freed)
        if not all(change.selectors for change in freed):
            self.recheck()

    def recheck(self) -> None:
        for wait_key in self._queues:
            self._offer_one(wait_key)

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

    def _set_place(self, wakeup: Wakeup, place: Lease | None) -> None:
        for entity_id in _entities_of(wakeup.place):
            if self._placed.get(entity_id) is wakeup:
                del self._placed[entity_id]
        wakeup.place = place
        self._placed |= dict.fromkeys(_entities_of(place), wakeup)

    def _offer_one(self, wait_key: WaitKey, *, placeless: bool = False) -> None:
        """A poll with no place goes first, since one that has a place can take no second."""
        idle = (wakeup for wakeup in self._queues.get(wait_key, ()) if not wakeup.is_offered)
        placed = None
        for wakeup in idle:
            if wakeup.place is None:
                wakeup.offer()
                return
            placed = placed or wakeup
        if placed and not placeless:
            placed.offer()

    def _offer_pool(self, pool: str) -> None:
        if since_by_worker := self._blocked.get(pool):
            self._offer_one(polls_of(min(since_by_worker, key=since_by_worker.__getitem__)))

    def _unblock(self, worker_id: str, pools: Iterable[str]) -> None:
        for pool in list(pools):
            if self._blocked[pool].pop(worker_id, None) is not None:
                self._offer_pool(pool)
            if not self._blocked[pool]:
                del self._blocked[pool]


def _entities_of(place: Lease | None) -> list[str]:
    return [place.id, place.work_id] if place and place.work_id else []


def _worker_with_news(change: Change) -> str | None:
    if isinstance(change, WorkerChanged):  # It may match other tasks now.
        return change.entity_id
    if isinstance(change, ReadinessChanged) and change.eligibility.can_bid:
        return change.worker_id
    if isinstance(change, DelegationChanged) and change.delegation_state is DelegationState.STARTING:
        return change.worker_id
    return None
