"""What a waiter waits for, and the signal that wakes it."""

import asyncio
from collections.abc import Collection
from typing import NamedTuple

from muster.model.changes import Topic
from muster.model.pools import Lease
from muster.model.selectors import Selector


class WaitKey(NamedTuple):
    topic: Topic | None
    """That of the entity which is watched, or None for a worker's polls."""
    entity_id: str


def polls_of(worker_id: str) -> WaitKey:
    return WaitKey(None, worker_id)


class Notice(NamedTuple):
    """The news of a queued task, or of tasks that a throttle has freed, as it passes from poll to poll."""

    id: str
    """The task's, or one for the throttle's key and the selector."""
    position: int
    selector: Selector
    reserved_for: str | None = None
    barred_workers: frozenset[str] = frozenset()
    """Those that have looked, and may not take the task yet."""
    is_of_throttle: bool = False

    def may_concern(self, work_ids: Collection[str]) -> bool:
        """A throttle's news does not say which tasks it has freed."""
        return bool(work_ids) if self.is_of_throttle else self.id in work_ids

    def without(self, worker_id: str) -> "Notice":
        return self._replace(barred_workers=self.barred_workers | {worker_id})


class Wakeup:
    """One waiter's signal to look: offered to it, then taken, then declined if it found nothing."""

    def __init__(self, wait_key: WaitKey) -> None:
        self.wait_key = wait_key
        self.place: Lease | None = None
        self.notices: dict[str, Notice] = {}
        """By id, the tasks that it has been told of, and no other poll has."""
        self.is_offered = False
        self.is_taken = False
        self._wake = asyncio.Event()

    def offer(self) -> None:
        self.is_offered = True
        self._wake.set()

    def interrupt(self) -> None:
        self._wake.set()

    async def take(self) -> None:
        await self._wake.wait()
        self._wake.clear()
        self.is_offered, self.is_taken = False, self.is_offered

    def decline(self) -> None:
        self.is_taken = False
