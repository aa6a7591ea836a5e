"""Which piece of work a worker takes: the highest priority, and then the longest waiting."""

import heapq
from bisect import insort
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from muster.model.task_lists import rank_of
from muster.model.tasks import Bound, Task


class Offer(NamedTuple):
    """A task, or a delegation with a message queued. The best sorts first."""

    rank: int
    """The priority negated."""
    arrival: int
    id: str
    pool_name: str | None
    is_task: bool = True

    @classmethod
    def of(cls, task: Task) -> "Offer":
        return cls(*rank_of(task), task.id, task.pool_name)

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
