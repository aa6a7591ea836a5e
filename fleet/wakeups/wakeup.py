"""What a waiter waits for, and the signal that wakes it."""

import asyncio
from collections.abc import Collection
from typing import NamedTuple

from muster.model.changes import Topic
from muster.model.pools import Lease
from muster.model.selectors import Selector


class WaitKey(NamedTuple):
    topic: Topic | None
    """The topic of the entity that is watched, or None for a worker's polls."""
    entity_id: str


def polls_of(worker_id: str) -> WaitKey:
    return WaitKey(None, worker_id)


class Notice(NamedTuple):
    """The news of a queued task, or of tasks that a throttle has freed, as it passes from poll to poll."""

    id: str
    """The task's id, or a digest of the throttle's key and the selector."""
    position: int
    selector: Selector
    reserved_for: str | None = None
    barred_workers: frozenset[str] = frozenset()
    """The workers that have searched, and may not take the task yet."""
    is_of_throttle: bool = False

    def may_concern(self, work_ids: Collection[str]) -> bool:
        """A throttle's news does not say which tasks it has freed."""
        return bool(work_ids) if self.is_of_throttle else self.id in work_ids

    def without(self, worker_id: str) -> "Notice":
        return self._replace(barred_workers=self.barred_workers | {worker_id})


class Wakeup:
    """One waiter's signal. It is pending from `wake` until `wait` returns, then active until `reset`."""

    def __init__(self, wait_key: WaitKey) -> None:
        self.wait_key = wait_key
        self.lease: Lease | None = None
        self.notices: dict[str, Notice] = {}
        """The notices that are assigned to this poll and to no other, by id."""
        self.is_pending = False
        self.is_active = False
        self._event = asyncio.Event()

    def wake(self) -> None:
        self.is_pending = True
        self._event.set()

    def interrupt(self) -> None:
        self._event.set()

    async def wait(self) -> None:
        await self._event.wait()
        self._event.clear()
        self.is_pending, self.is_active = False, self.is_pending

    def reset(self) -> None:
        self.is_active = False
