"""Holds one tenant's live queries to a share of the gateway's time, by slowing the costly ones."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

SHARE = 0.25
_REPLAN_SECONDS = 0.25


def fair_share(demands: Iterable[float], total: float) -> float:
    """Max-min fairness: the cap on each demand at which they add up to `total`."""
    ascending = sorted(demands)
    for served, demand in enumerate(ascending):
        equal_part = total / (len(ascending) - served)
        if demand > equal_part:
            return equal_part
        total -= demand
    return math.inf


class Pace:
    """One live query's interval, and the seconds that an execution of it costs."""

    def __init__(self, interval: float) -> None:
        self.interval = interval
        self.cost = 0.0
        """The lesser of its last two costs, so that one stall of the database is not held against it."""
        self._newest_cost = 0.0

    @property
    def demand(self) -> float:
        return self.cost / (self.cost + self.interval)

    def note(self, cost: float) -> None:
        self.cost, self._newest_cost = min(cost, self._newest_cost), cost


class Pacer:
    """Times one tenant's live queries. Queries that execute at once share that time equally."""

    def __init__(self, now: Callable[[], float] = time.perf_counter) -> None:
        self.paces: set[Pace] = set()
        self._now = now
        self._executing = 0
        self._spent_by_each = 0.0
        self._counted_at = 0.0
        self._share = math.inf
        self._planned_at = -math.inf

    @contextmanager
    def executing(self, pace: Pace) -> Iterator[None]:
        began = self._count(+1)
        try:
            yield
        finally:
            pace.note(self._count(-1) - began)

    @contextmanager
    def idle(self, pace: Pace) -> Iterator[None]:
        """A query that waits for a rare change leaves its share to the others meanwhile."""
        self.paces.discard(pace)
        yield
        self.paces.add(pace)  # Not after a cancellation, which ends the query.

    def rest(self, pace: Pace) -> float:
        """The seconds from the end of one execution to the start of the next, as things stand."""
        if self._now() - self._planned_at > _REPLAN_SECONDS:
            self._share = fair_share((each.demand for each in self.paces), SHARE)
            self._planned_at = self._now()
        return max(pace.interval, pace.cost / min(self._share, SHARE) - pace.cost)

    def _count(self, change: int) -> float:
        now = self._now()
        if self._executing:
            self._spent_by_each += (now - self._counted_at) / self._executing
        self._executing, self._counted_at = self._executing + change, now
        return self._spent_by_each
