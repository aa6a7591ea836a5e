"""Assigns a new task's notice to one matching poll, and passes it on until a poll takes the task."""

import heapq
from collections.abc import Collection, Iterable, Mapping

from muster.fleet.wakeups.idle_workers import IdleWorkers
from muster.fleet.wakeups.wakeup import Notice, WaitKey, Wakeup, polls_of
from muster.model.changes import TaskChanged, ThrottleChanged
from muster.model.cursors import Cursor
from muster.model.ids import digest


class TaskRouter:
    def __init__(
        self, queues: Mapping[WaitKey, Collection[Wakeup]], by_lease: Mapping[str, Wakeup], idle: IdleWorkers
    ) -> None:
        """`by_lease` holds the tasks for which a poll already has a lease in a pool's queue."""
        self._queues, self._by_lease, self._idle = queues, by_lease, idle
        self._assigned: dict[str, Wakeup] = {}
        """The poll that has each notice, by the notice's id."""
        self.newest_at = 0
        """The position of the last task that was offered."""

    def on_changes(self, newest: Collection[TaskChanged]) -> None:
        for change in newest:
            if change.task_id in self._assigned:
                self._unassign(change.task_id)
        notices = [
            Notice(change.task_id, change.cursor.position, change.selector, change.reserved_for)
            for change in newest
            if change.selector
        ]
        for notice in notices:
            if notice.id in self._by_lease:
                self._assign(self._by_lease[notice.id], notice)
        self._announce([notice for notice in notices if notice.id not in self._by_lease])

    def on_freed(self, freed: Iterable[ThrottleChanged]) -> None:
        """A throttle's notice names no task, so it goes from poll to poll until one finds nothing."""
        notices = {
            digest((change.entity_id, change.key, selector)): (change.cursor.position, selector)
            for change in freed
            for selector in change.selectors or ()
        }
        for notice_id in notices.keys() & self._assigned.keys():
            self._unassign(notice_id)
        self._announce([Notice(each, *notice, is_of_throttle=True) for each, notice in notices.items()])

    def _announce(self, notices: list[Notice]) -> None:
        self.newest_at = max([self.newest_at, *(notice.position for notice in notices)])
        self._offer(notices)

    def took(self, wakeup: Wakeup, work_id: str) -> None:
        other = self._assigned.get(work_id)
        if other is None:
            return
        self._unassign(work_id)
        # In a burst, polls take one another's tasks. A swap spares the search for a poll to pass one to.
        swappable = (
            each for each in wakeup.notices.values() if self._could_take(other.wait_key.entity_id, each)
        )
        if other is not wakeup and (own := next(swappable, None)):
            self._assign_and_wake(other, self._unassign(own.id))

    def found_nothing(
        self, wakeup: Wakeup, barred: Collection[str], at: Cursor, *, awaits_machine: bool
    ) -> None:
        """This poll got no task. Offers other polls the tasks that it cannot take, or has no lease for.

        A poll that awaits a machine keeps the rest, so that another takes over the wait when it leaves.
        """
        worker_id = wakeup.wait_key.entity_id
        seen = [notice.id for notice in wakeup.notices.values() if notice.position <= at.position]
        notices = [
            notice.without(worker_id) if notice.may_concern(barred) else notice
            for notice in map(self._unassign, seen)
        ]
        self._offer([notice for notice in notices if not self._could_take(worker_id, notice)])
        if wakeup.lease:
            unleased = [
                notice
                for notice in notices
                if notice.id not in self._by_lease and notice.id not in self._assigned
            ]
            self._offer(unleased, without_lease=True)
        for notice in notices if awaits_machine else ():
            if notice.id not in self._assigned and self._could_take(worker_id, notice):
                self._assign(wakeup, notice)

    def pass_on(self, wakeup: Wakeup) -> None:
        self._offer([self._unassign(task_id) for task_id in list(wakeup.notices)])

    def _could_take(self, worker_id: str, notice: Notice) -> bool:
        return worker_id not in notice.barred_workers and self._idle.could_take(worker_id, notice)

    def _offer(self, notices: Iterable[Notice], *, without_lease: bool = False) -> None:
        """Drops a notice for which no poll is asleep: any that may take it is about to search."""
        groups: dict[object, list[Notice]] = {}
        for notice in notices:
            groups.setdefault((notice.selector, notice.reserved_for, notice.barred_workers), []).append(
                notice
            )
        for alike in groups.values():
            wakeups = [
                (wakeup.lease is not None, self._idle.rank(worker_id, promised), number, wakeup)
                for worker_id in self._idle.able_to_take(alike[0])
                if worker_id not in alike[0].barred_workers
                for number, (promised, wakeup) in enumerate(self._sleeping_polls(worker_id))
                if not (without_lease and wakeup.lease)
            ]
            for notice, (*_, wakeup) in zip(alike, heapq.nsmallest(len(alike), wakeups), strict=False):
                self._assign_and_wake(wakeup, notice)

    def _sleeping_polls(self, worker_id: str) -> Iterable[tuple[int, Wakeup]]:
        """The worker's sleeping polls, each with the number of its polls that would be woken first."""
        wakeups = self._queues[polls_of(worker_id)]
        idle = [wakeup for wakeup in wakeups if not wakeup.is_pending]
        return enumerate(idle, sum(bool(wakeup.notices) for wakeup in wakeups))

    def _assign_and_wake(self, wakeup: Wakeup, notice: Notice) -> None:
        self._assign(wakeup, notice)
        wakeup.wake()

    def _assign(self, wakeup: Wakeup, notice: Notice) -> None:
        wakeup.notices[notice.id], self._assigned[notice.id] = notice, wakeup

    def _unassign(self, task_id: str) -> Notice:
        return self._assigned.pop(task_id).notices.pop(task_id)
