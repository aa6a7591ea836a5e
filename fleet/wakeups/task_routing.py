"""A task is told to the poll of one matching worker, and passed on until one takes it or finds it gone."""

import heapq
from collections.abc import Collection, Iterable, Mapping

from muster.fleet.wakeups.idle_workers import IdleWorkers
from muster.fleet.wakeups.wakeup import Notice, WaitKey, Wakeup, polls_of
from muster.model.changes import TaskChanged, ThrottleChanged
from muster.model.cursors import Cursor
from muster.model.ids import digest


class TaskRouter:
    def __init__(
        self, queues: Mapping[WaitKey, Collection[Wakeup]], placed: Mapping[str, Wakeup], idle: IdleWorkers
    ) -> None:
        """`placed` holds the tasks for which a poll already has a place in a pool."""
        self._queues, self._placed, self._idle = queues, placed, idle
        self._told: dict[str, Wakeup] = {}
        """By notice."""
        self.newest_at = 0
        """The position of the last task that was offered."""

    def hear(self, newest: Collection[TaskChanged]) -> None:
        for change in newest:
            if change.task_id in self._told:
                self._untell(change.task_id)
        notices = [
            Notice(change.task_id, change.cursor.position, change.selector, change.reserved_for)
            for change in newest
            if change.selector
        ]
        for notice in notices:
            if notice.id in self._placed:
                self._leave_with(self._placed[notice.id], notice)
        self._announce([notice for notice in notices if notice.id not in self._placed])

    def hear_freed(self, freed: Iterable[ThrottleChanged]) -> None:
        """Nobody takes such a notice by its id, so it goes on from poll to poll until one finds nothing."""
        notices = {
            digest((change.entity_id, change.key, selector)): (change.cursor.position, selector)
            for change in freed
            for selector in change.selectors or ()
        }
        for notice_id in notices.keys() & self._told.keys():
            self._untell(notice_id)
        self._announce([Notice(each, *news, is_of_throttle=True) for each, news in notices.items()])

    def _announce(self, notices: list[Notice]) -> None:
        self.newest_at = max([self.newest_at, *(notice.position for notice in notices)])
        self._offer(notices)

    def took(self, wakeup: Wakeup, work_id: str) -> None:
        other = self._told.get(work_id)
        if other is None:
            return
        self._untell(work_id)
        # In a burst, polls take one another's tasks. A swap spares the search for a poll to pass one to.
        swappable = (
            each for each in wakeup.notices.values() if self._could_take(other.wait_key.entity_id, each)
        )
        if other is not wakeup and (own := next(swappable, None)):
            self._tell(other, self._untell(own.id))

    def looked(self, wakeup: Wakeup, barred: Collection[str], at: Cursor, *, awaits_machine: bool) -> None:
        """This poll got no task. Offers other polls the tasks that it cannot take, or has no place for.

        A poll that awaits a machine keeps the rest, so that another takes over the wait when it leaves.
        """
        worker_id = wakeup.wait_key.entity_id
        seen = [notice.id for notice in wakeup.notices.values() if notice.position <= at.position]
        notices = [
            notice.without(worker_id) if notice.may_concern(barred) else notice
            for notice in map(self._untell, seen)
        ]
        self._offer([notice for notice in notices if not self._could_take(worker_id, notice)])
        if wakeup.place:
            unplaced = [
                notice for notice in notices if notice.id not in self._placed and notice.id not in self._told
            ]
            self._offer(unplaced, placeless=True)
        for notice in notices if awaits_machine else ():
            if notice.id not in self._told and self._could_take(worker_id, notice):
                self._leave_with(wakeup, notice)

    def pass_on(self, wakeup: Wakeup) -> None:
        self._offer([self._untell(task_id) for task_id in list(wakeup.notices)])

    def _could_take(self, worker_id: str, notice: Notice) -> bool:
        return worker_id not in notice.barred_workers and self._idle.could_take(worker_id, notice)

    def _offer(self, notices: Iterable[Notice], *, placeless: bool = False) -> None:
        """A task for which no poll is left is dropped: each that may take it is about to look anyway."""
        groups: dict[object, list[Notice]] = {}
        for notice in notices:
            groups.setdefault((notice.selector, notice.reserved_for, notice.barred_workers), []).append(
                notice
            )
        for alike in groups.values():
            wakeups = [
                (wakeup.place is not None, self._idle.rank(worker_id, promised), number, wakeup)
                for worker_id in self._idle.able_to_take(alike[0])
                if worker_id not in alike[0].barred_workers
                for number, (promised, wakeup) in enumerate(self._sleeping_polls(worker_id))
                if not (placeless and wakeup.place)
            ]
            for notice, (*_, wakeup) in zip(alike, heapq.nsmallest(len(alike), wakeups), strict=False):
                self._tell(wakeup, notice)

    def _sleeping_polls(self, worker_id: str) -> Iterable[tuple[int, Wakeup]]:
        """Each with the number of the worker's polls that would be woken before it."""
        wakeups = self._queues[polls_of(worker_id)]
        idle = [wakeup for wakeup in wakeups if not wakeup.is_offered]
        return enumerate(idle, sum(bool(wakeup.notices) for wakeup in wakeups))

    def _tell(self, wakeup: Wakeup, notice: Notice) -> None:
        self._leave_with(wakeup, notice)
        wakeup.offer()

    def _leave_with(self, wakeup: Wakeup, notice: Notice) -> None:
        wakeup.notices[notice.id], self._told[notice.id] = notice, wakeup

    def _untell(self, task_id: str) -> Notice:
        return self._told.pop(task_id).notices.pop(task_id)
