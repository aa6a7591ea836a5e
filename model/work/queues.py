"""Queues of tasks, and which work a worker takes: the highest priority, and then the longest waiting."""

import heapq
from bisect import insort
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from muster.model.records import record
from muster.model.selectors import Selector
from muster.model.work.records import Work

Bound = tuple[int, int]
"""A rank and a turn, as work is ordered by."""
NO_OFFER: Bound = (2**62, 0)
"""Comes after all work."""


@record
class TaskQueue:
    """The tasks that share a selector and a pool. The row stays for as long as any of them does."""

    id: str
    selector: Selector
    pool_name: str | None
    queued: int
    used_at: datetime
    anchors: tuple[str, ...]
    """Every worker that the selector admits has one of them."""
    best_rank: int = NO_OFFER[0]
    best_turn: int = NO_OFFER[1]

    @property
    def bound(self) -> Bound:
        """No task in its line is better. Taking a task leaves the bound behind, until a poll tightens it."""
        return self.best_rank, self.best_turn


@record
class BacklogSize:
    """A tenant's one row, so that its limits cost no count."""

    id: str = "tasks"
    queued: int = 0
    queues: int = 0


class Offer(NamedTuple):
    """Work that stands in a line. The best sorts first."""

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


class Front:
    """The best offers of one line, in order and with none missing between them."""

    def __init__(self, offers: Iterable[Offer], *, is_whole: bool) -> None:
        self.offers = sorted(offers)
        self.is_whole = is_whole

    def add(self, offer: Offer) -> None:
        if self.is_whole or (self.offers and offer < self.offers[-1]):
            insort(self.offers, offer)

    def remove(self, offer: Offer) -> None:
        if offer in self.offers:
            self.offers.remove(offer)


def in_order(fronts: Iterable[Front]) -> Iterator[Offer]:
    return heapq.merge(*(front.offers for front in fronts))
