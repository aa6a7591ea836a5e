"""A task is told to the poll of one matching worker, and passed on until one takes it or finds it gone."""

import heapq
from collections.abc import Collection, Container, Iterable, Mapping

from muster.fleet.wakeups.idle_workers import IdleWorkers
from muster.fleet.wakeups.wakeup import Notice, WaitKey, Wakeup, polls_of
from muster.model.changes import TaskChanged
from muster.model.cursors import Cursor


class TaskRouter:
    def __init__(
        self, queues: Mapping[WaitKey, Collection[Wakeup]], placed: Container[str], idle: IdleWorkers
    ) -> None:
        """`placed` holds the tasks for which a poll already has a place in a pool."""
        self._queues, self._placed, self._idle = queues, placed, idle
        self._told: dict[str, Wakeup] = {}
        """By task."""
        self.newest_at = 0
        """The position of the last task that was offered."""

    def hear(self, newest: Collection[TaskChanged]) -> None:
        for change in newest:
            if change.task_id in self._told:
                self._untell(change.task_id)
        offered = [change for change in newest if change.selector and change.task_id not in self._placed]
        self.newest_at = max([self.newest_at, *(change.cursor.position for change in offered)])
        self._offer(map(Notice, offered))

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
            self._tell(other, self._untell(own.task_id))

    def looked(self, wakeup: Wakeup, barred: Container[str], at: Cursor) -> None:
        """This poll got no task. Offers other polls the tasks that it cannot take, or has no place for."""
        worker_id = wakeup.wait_key.entity_id
        seen = [
            notice.task_id for notice in wakeup.notices.values() if notice.news.cursor.position <= at.position
        ]
        notices = [
            notice.without(worker_id) if notice.task_id in barred else notice
            for notice in map(self._untell, seen)
        ]
        self._offer([notice for notice in notices if not self._could_take(worker_id, notice)])
        if wakeup.place:
            unplaced = [
                notice
                for notice in notices
                if notice.task_id not in self._placed and notice.task_id not in self._told
            ]
            self._offer(unplaced, placeless=True)

    def pass_on(self, wakeup: Wakeup) -> None:
        self._offer([self._untell(task_id) for task_id in list(wakeup.notices)])

    def _could_take(self, worker_id: str, notice: Notice) -> bool:
        return worker_id not in notice.barred_workers and self._idle.could_take(worker_id, notice.news)

    def _offer(self, notices: Iterable[Notice], *, placeless: bool = False) -> None:
        """A task for which no poll is left is dropped: each that may take it is about to look anyway."""
        groups: dict[object, list[Notice]] = {}
        for notice in notices:
            groups.setdefault(
                (notice.news.selector, notice.news.reserved_for, notice.barred_workers), []
            ).append(notice)
        for alike in groups.values():
            wakeups = [
                (wakeup.place is not None, self._idle.rank(worker_id, promised), number, wakeup)
                for worker_id in self._idle.able_to_take(alike[0].news)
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
        wakeup.notices[notice.task_id], self._told[notice.task_id] = notice, wakeup
        wakeup.offer()

    def _untell(self, task_id: str) -> Notice:
        return self._told.pop(task_id).notices.pop(task_id)
