"""Which polling worker is woken for a new task: the least loaded, then the longest unclaimed."""

from datetime import datetime

from muster.fleet.wakeups.wakeup import Notice
from muster.model.changes import ClaimChanged
from muster.model.claims import ClaimState
from muster.model.cursors import Cursor
from muster.model.records import replace
from muster.model.selectors import Selector, traits_of
from muster.model.workers import Worker


class IdleWorkers:
    """Each worker as its newest poll found it, updated by the claims that were logged since."""

    def __init__(self) -> None:
        self._workers: dict[str, Worker] = {}
        self._seen_at: dict[str, int] = {}
        self._with_trait: dict[str, set[str]] = {}

    def __contains__(self, worker_id: str) -> bool:
        return worker_id in self._workers

    def note(self, worker: Worker, at: Cursor) -> None:
        if at.position >= self._seen_at.get(worker.id, 0):
            self.forget(worker.id)
            self._workers[worker.id], self._seen_at[worker.id] = worker, at.position
            for trait in traits_of(worker):
                self._with_trait.setdefault(trait, set()).add(worker.id)

    def forget(self, worker_id: str) -> None:
        if worker := self._workers.pop(worker_id, None):
            del self._seen_at[worker_id]
            for trait in traits_of(worker):
                self._with_trait[trait].remove(worker_id)
                if not self._with_trait[trait]:
                    del self._with_trait[trait]

    def on_claim(self, change: ClaimChanged) -> None:
        worker = self._workers.get(change.worker_id or "")
        if worker and change.cursor.position > self._seen_at[worker.id]:
            is_won = change.claim_state is ClaimState.ACTIVE
            self._workers[worker.id] = replace(
                worker,
                open_claims=worker.open_claims + (1 if is_won else -1),
                last_claimed_at=change.at if is_won else worker.last_claimed_at,
            )

    def could_take(self, worker_id: str, notice: Notice) -> bool:
        worker = self._workers.get(worker_id)
        if worker is None or not worker.eligibility.can_bid:
            return False
        return worker_id == notice.reserved_for if notice.reserved_for else notice.selector.admits(worker)

    def able_to_take(self, notice: Notice) -> list[str]:
        near = [notice.reserved_for] if notice.reserved_for else self._candidates(notice.selector)
        return [worker_id for worker_id in near if self.could_take(worker_id, notice)]

    def rank(self, worker_id: str, promised: int) -> tuple[int, datetime, str]:
        return self._workers[worker_id].rank(promised)

    def _candidates(self, selector: Selector) -> set[str]:
        """The workers that meet the clause which the fewest of them meet."""
        meeting = ([self._with_trait.get(trait, set()) for trait in clause] for clause in selector.clauses)
        return set().union(*min(meeting, key=lambda groups: sum(map(len, groups))))
