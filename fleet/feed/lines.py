"""Whose turn it is to look, among one tenant's waiters. The cost of a change does not grow with their number.

Polls for work line up by worker. Each piece of work or freed slot gives one of them a turn, and one that
leaves with a turn passes it on, since there may be more to take. Workers whose work waits for a pool line up
for that pool in the same way. A worker that is barred from some work gets a turn when one of its runs ends.
Any other waiter watches one entity, and hears of all its changes.
"""

from collections.abc import Iterable, Mapping

from muster.fleet.feed.takers import Takers
from muster.fleet.feed.tips import Tips
from muster.fleet.feed.turns import Line, Turn, polls_of
from muster.model.changes import (
    Change,
    ClaimChanged,
    DelegationChanged,
    LeaseChanged,
    MachineChanged,
    PoolChanged,
    ReadinessChanged,
    TaskChanged,
    WorkerChanged,
)
from muster.model.claims import ClaimState
from muster.model.cursors import Cursor
from muster.model.delegations import DelegationState
from muster.model.pools import Lease, LeaseState, MachineState
from muster.model.workers import Worker

_TAKING_A_SLOT = (LeaseState.WAITING, LeaseState.ACTIVE, MachineState.PROVISIONING, MachineState.LEASED)


class Lines:
    def __init__(self) -> None:
        self._lines: dict[Line, dict[Turn, None]] = {}
        """Each in order of arrival."""
        self._blocked: dict[str, dict[str, int]] = {}
        """For each pool, the workers whose work waits for it, with the arrival of that work."""
        self._freed_at: dict[str, int] = {}
        """For each pool, the newest position at which it may have gained a slot."""
        self._barred: set[str] = set()
        """The workers that passed over work, which they may take once one of their runs ends."""
        self._claim_ended_at: dict[str, int] = {}
        """For each worker that polls, the newest position at which one of its claims ended."""
        self._placed: dict[str, Turn] = {}
        """By the id of a poll's place, and by that of the work that it stands for."""
        self._takers = Takers()
        self._tips = Tips(self._lines, self._placed, self._takers)
        self._heard_up_to = 0

    @property
    def is_empty(self) -> bool:
        return not self._lines

    def join(self, line: Line) -> Turn:
        turn = Turn(line)
        self._lines.setdefault(line, {})[turn] = None
        return turn

    def leave(self, turn: Turn) -> None:
        line = turn.line
        del self._lines[line][turn]
        self._set_place(turn, None)
        if not self._lines[line]:
            del self._lines[line]
            if line.topic is None:
                self._takers.forget(line.entity_id)
                self._barred.discard(line.entity_id)
                self._claim_ended_at.pop(line.entity_id, None)
                self._unblock(line.entity_id, self._blocked)
        elif turn.is_offered or turn.is_taken:
            self._offer_one(line)
        self._tips.pass_on(turn)

    def took(self, turn: Turn, work_id: str) -> None:
        self._tips.took(turn, work_id)

    def found_nothing(
        self,
        turn: Turn,
        worker: Worker,
        full_pools: Mapping[str, int],
        barred: frozenset[str],
        place: Lease | None,
        at: Cursor,
    ) -> None:
        if worker.id not in self._takers and self._tips.newest_at > at.position:
            turn.offer()  # A task was offered after it looked, but before its worker was a known taker.
        self._takers.note(worker, at)
        self._block(worker.id, full_pools, at)
        if barred:
            self._bar(turn, barred, at)
        has_new_place = place is not None and (turn.place is None or turn.place.id != place.id)
        self._set_place(turn, place)
        if has_new_place:
            if self._heard_up_to > at.position:
                turn.offer()  # It may have been granted already.
            self._offer_one(turn.line, placeless=True)  # There may be more work than this.
        self._tips.looked(turn, barred, at)

    def _bar(self, turn: Turn, barred: frozenset[str], at: Cursor) -> None:
        worker_id = turn.line.entity_id
        self._barred.add(worker_id)
        if self._claim_ended_at.get(worker_id, 0) > at.position:  # It has come free since it looked.
            turn.offer()
        if turn.place and turn.place.work_id in barred:
            self.recheck()  # No other poll was told of that work while this one had a place for it.

    def _unbar(self, change: ClaimChanged) -> None:
        line = polls_of(change.worker_id or "")
        if change.claim_state is not ClaimState.ACTIVE and line in self._lines:
            self._claim_ended_at[line.entity_id] = change.cursor.position
            if line.entity_id in self._barred:
                self._barred.remove(line.entity_id)
                self._offer_one(line)

    def _block(self, worker_id: str, since_by_pool: Mapping[str, int], at: Cursor) -> None:
        self._unblock(worker_id, self._blocked.keys() - since_by_pool.keys())
        for pool, since in since_by_pool.items():
            self._blocked.setdefault(pool, {})[worker_id] = since
            if self._freed_at.get(pool, 0) > at.position:  # A slot may have come free since it looked.
                self._offer_pool(pool)

    def hear(self, changes: Iterable[Change]) -> None:
        # One command may log several changes of one thing, which are then one piece of news.
        workers_by_news: dict[str, str] = {}
        pools: dict[str, int] = {}
        tasks: dict[str, TaskChanged] = {}
        for change in changes:
            self._heard_up_to = change.cursor.position
            for turn in self._all_concerned_by(change):
                turn.offer()
            if placed := self._placed.get(change.entity_id):
                placed.offer()
            if isinstance(change, ClaimChanged):
                self._takers.hear(change)
                self._unbar(change)
            elif isinstance(change, TaskChanged):
                tasks[change.task_id] = change
            if worker_id := _worker_with_news(change):
                workers_by_news[change.entity_id] = worker_id
            pools |= dict.fromkeys(self._pools_with_news(change), change.cursor.position)
        for worker_id in workers_by_news.values():
            self._offer_one(polls_of(worker_id))
        self._tips.hear(tasks.values())
        self._freed_at |= pools
        for pool in pools:
            self._offer_pool(pool)

    def recheck(self) -> None:
        for line in self._lines:
            self._offer_one(line)

    def _all_concerned_by(self, change: Change) -> Iterable[Turn]:
        yield from self._lines.get(Line(change.topic, change.entity_id), ())
        if isinstance(change, WorkerChanged) and change.moves_the_pin:
            # Each poll that serves the old pin is to be refused.
            yield from self._lines.get(polls_of(change.entity_id), ())

    def _pools_with_news(self, change: Change) -> Iterable[str]:
        if isinstance(change, PoolChanged):
            return [change.entity_id]
        if isinstance(change, LeaseChanged) and change.lease_state not in _TAKING_A_SLOT:
            return [change.pool_name]
        if isinstance(change, MachineChanged) and change.machine_state not in _TAKING_A_SLOT:
            return [change.pool_name] if change.pool_name else self._blocked
        return []

    def _set_place(self, turn: Turn, place: Lease | None) -> None:
        for entity_id in _entities_of(turn.place):
            if self._placed.get(entity_id) is turn:
                del self._placed[entity_id]
        turn.place = place
        self._placed |= dict.fromkeys(_entities_of(place), turn)

    def _offer_one(self, line: Line, *, placeless: bool = False) -> None:
        """A poll with no place goes first, since one that has a place can take no second."""
        idle = (turn for turn in self._lines.get(line, ()) if not turn.is_offered)
        placed = None
        for turn in idle:
            if turn.place is None:
                turn.offer()
                return
            placed = placed or turn
        if placed and not placeless:
            placed.offer()

    def _offer_pool(self, pool: str) -> None:
        if since_by_worker := self._blocked.get(pool):
            self._offer_one(polls_of(min(since_by_worker, key=since_by_worker.__getitem__)))

    def _unblock(self, worker_id: str, pools: Iterable[str]) -> None:
        for pool in pools:
            if self._blocked[pool].pop(worker_id, None) is not None:
                self._offer_pool(pool)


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
