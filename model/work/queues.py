"""Queues of tasks, and which work a worker takes: the highest priority, and then the longest waiting."""

import heapq
from bisect import insort
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar

from muster.model.records import record
from muster.model.selectors import Selector
from muster.model.work.records import Work

Bound = tuple[int, int]
"""A rank and a turn: the sort key of work."""
NO_OFFER: Bound = (2**62, 0)
"""A bound that comes after all work."""


@record
class TaskQueue:
    """The tasks that share a selector and a pool. The row stays for as long as any of them does."""

    id: str
    selector: Selector
    pool_name: str | None
    queued: int
    used_at: datetime
    anchors: tuple[str, ...]
    """The index keys of the queue. Every worker that the selector admits has one of them."""
    best_rank: int = NO_OFFER[0]
    best_turn: int = NO_OFFER[1]
    unkeyed_turn: int = 0
    """The position in the log at which work with no fairness key last went ahead of this queue's keys."""

    @property
    def bound(self) -> Bound:
        """No task in its line is better. Taking a task leaves this too low, until a poll raises it."""
        return self.best_rank, self.best_turn


@record
class BacklogSize:
    """A tenant's totals, kept in one row so that checking its limits needs no count."""

    id: str = "tasks"
    queued: int = 0
    queues: int = 0
    lanes: int = 0


class Offer(NamedTuple):
    """Work that a poll may take. The best sorts first."""

    rank: int
    """The priority negated."""
    arrival: int
    id: str
    pool_name: str | None

    @classmethod
    def of(cls, work: Work) -> "Offer":
        return cls(work.rank, work.turn, work.id, work.pool_name)

    @property
    def bound(self) -> Bound:
        return self.rank, self.arrival


Entry = TypeVar("Entry", bound=tuple[Any, ...])


class Front(Generic[Entry]):
    """The best entries of one line, in order and with none missing between them."""

    def __init__(self, entries: Iterable[Entry], *, is_whole: bool) -> None:
        self.entries = sorted(entries)
        self.is_whole = is_whole

    def lacks(self, depth: int) -> bool:
        return not self.is_whole and len(self.entries) < depth

    def add(self, entry: Entry) -> None:
        if self.is_whole or (self.entries and entry < self.entries[-1]):
            insort(self.entries, entry)

    def remove(self, entry: Entry) -> None:
        if entry in self.entries:
            self.entries.remove(entry)


class Fronts(dict[str, Front[Entry]]):
    """The fronts that one commit has read, by line. The commit's writes keep them current."""

    def lacking(self, lines: Iterable[str], depth: int) -> set[str]:
        """The lines that have yet to be read to this depth."""
        return {line for line in lines if line not in self or self[line].lacks(depth)}

    def keep(self, line: str, entries: Collection[Entry], depth: int) -> None:
        self[line] = Front(entries, is_whole=len(entries) < depth)

    def add(self, line: str | None, entry: Entry) -> None:
        if line and line in self:
            self[line].add(entry)

    def remove(self, line: str | None, entry: Entry) -> None:
        if line and line in self:
            self[line].remove(entry)


def in_order(fronts: Iterable[Front[Offer]]) -> Iterator[Offer]:
    return heapq.merge(*(front.entries for front in fronts))
