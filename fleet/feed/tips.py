"""A task is told to the poll of one matching worker, and passed on until one takes it or finds it gone."""

import heapq
from collections.abc import Collection, Container, Iterable, Mapping

from muster.fleet.feed.takers import Takers
from muster.fleet.feed.turns import Line, Tip, Turn, polls_of
from muster.model.changes import TaskChanged
from muster.model.cursors import Cursor


class Tips:
    def __init__(
        self, lines: Mapping[Line, Collection[Turn]], placed: Container[str], takers: Takers
    ) -> None:
        """`placed` holds the tasks for which a poll already has a place in a pool."""
        self._lines, self._placed, self._takers = lines, placed, takers
        self._told: dict[str, Turn] = {}
        """By task."""
        self.newest_at = 0
        """The position of the last task that was offered."""

    def hear(self, newest: Collection[TaskChanged]) -> None:
        for change in newest:
            if change.task_id in self._told:
                self._untell(change.task_id)
        offered = [change for change in newest if change.selector and change.task_id not in self._placed]
        self.newest_at = max([self.newest_at, *(change.cursor.position for change in offered)])
        self._offer(map(Tip, offered))

    def took(self, turn: Turn, work_id: str) -> None:
        other = self._told.get(work_id)
        if other is None:
            return
        self._untell(work_id)
        # In a burst, polls take one another's tasks. A swap spares the search for a poll to pass one to.
        swappable = (each for each in turn.tips.values() if self._could_take(other.line.entity_id, each))
        if other is not turn and (own := next(swappable, None)):
            self._tell(other, self._untell(own.task_id))

    def looked(self, turn: Turn, barred: Container[str], at: Cursor) -> None:
        """This poll got no task. What it cannot take, or has no place for, goes to another poll."""
        worker_id = turn.line.entity_id
        seen = [tip.task_id for tip in turn.tips.values() if tip.news.cursor.position <= at.position]
        tips = [tip.without(worker_id) if tip.task_id in barred else tip for tip in map(self._untell, seen)]
        self._offer([tip for tip in tips if not self._could_take(worker_id, tip)])
        if turn.place:
            unplaced = [
                tip for tip in tips if tip.task_id not in self._placed and tip.task_id not in self._told
            ]
            self._offer(unplaced, placeless=True)

    def pass_on(self, turn: Turn) -> None:
        self._offer([self._untell(task_id) for task_id in list(turn.tips)])

    def _could_take(self, worker_id: str, tip: Tip) -> bool:
        return worker_id not in tip.barred_workers and self._takers.could_take(worker_id, tip.news)

    def _offer(self, tips: Iterable[Tip], *, placeless: bool = False) -> None:
        """A task for which no poll is left is dropped: each that may take it is about to look anyway."""
        groups: dict[object, list[Tip]] = {}
        for tip in tips:
            groups.setdefault((tip.news.selector, tip.news.reserved_for, tip.barred_workers), []).append(tip)
        for alike in groups.values():
            turns = [
                (turn.place is not None, self._takers.rank(worker_id, promised), number, turn)
                for worker_id in self._takers.able_to_take(alike[0].news)
                if worker_id not in alike[0].barred_workers
                for number, (promised, turn) in enumerate(self._idle_turns(worker_id))
                if not (placeless and turn.place)
            ]
            for tip, (*_, turn) in zip(alike, heapq.nsmallest(len(alike), turns), strict=False):
                self._tell(turn, tip)

    def _idle_turns(self, worker_id: str) -> Iterable[tuple[int, Turn]]:
        """Each with the number of the worker's polls that would be woken before it."""
        turns = self._lines[polls_of(worker_id)]
        idle = [turn for turn in turns if not turn.is_offered]
        return enumerate(idle, sum(bool(turn.tips) for turn in turns))

    def _tell(self, turn: Turn, tip: Tip) -> None:
        turn.tips[tip.task_id], self._told[tip.task_id] = tip, turn
        turn.offer()

    def _untell(self, task_id: str) -> Tip:
        return self._told.pop(task_id).tips.pop(task_id)
