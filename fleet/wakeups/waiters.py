"""The calls that wait on this gateway, woken from the log one at a time.

A waiter joins its queue before it looks, so that no change can fall between its look and its sleep. Waking is
only a hint to look again. A slow re-check stands behind it, so a lost hint costs a delay and strands nothing.
"""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import TypeVar

from muster.fleet.background.loops import Background, surviving
from muster.fleet.feed.feed import POLL_SECONDS, Feed
from muster.fleet.wakeups.wait_queues import WaitQueues
from muster.fleet.wakeups.wakeup import WaitKey
from muster.model.changes import ChangeFilter
from muster.model.cursors import Cursor
from muster.model.errors import Fault
from muster.model.pools import Lease
from muster.model.workers import Worker
from muster.store.store import Store

T = TypeVar("T")

Parking = Callable[[Callable[[Fault], None]], contextlib.AbstractContextManager[object]]
"""A context manager around a call's wait. It gets a function that ends the wait if the caller leaves."""

RECHECK_SECONDS = 30
_LINGER_SECONDS = 5
_EVERYTHING = ChangeFilter()


def unattended(_end: Callable[[Fault], None]) -> contextlib.AbstractContextManager[object]:
    """The parking of a wait that no connection depends on."""
    return contextlib.nullcontext()


class Waiter:
    def __init__(self, queues: WaitQueues, wait_key: WaitKey, seconds: float, parking: Parking) -> None:
        self._queues = queues
        self._wait_key = wait_key
        self._deadline = asyncio.get_running_loop().time() + seconds
        self._parking: Parking | None = parking
        self._parked = contextlib.ExitStack()
        self._fault: Fault | None = None
        self._wakeup = queues.join(wait_key)

    @property
    def is_over(self) -> bool:
        return asyncio.get_running_loop().time() >= self._deadline

    def took(self, work_id: str) -> None:
        self._queues.took(self._wakeup, work_id)

    def found_nothing(
        self,
        worker: Worker,
        full_pools: Mapping[str, int],
        barred: frozenset[str],
        lease: Lease | None,
        at: Cursor,
    ) -> None:
        """Records an empty poll. `full_pools` are those that its work waits for, with that work's arrival.

        `barred` is the work that the worker may not take until one of its runs ends.
        """
        if self._wait_key.topic is None:
            self._queues.found_nothing(self._wakeup, worker, full_pools, barred, lease, at)

    async def sleep(self, longest: float = math.inf) -> bool:
        """Returns True when it is time to look again, for the last time at the deadline. Then False."""
        self._wakeup.reset()
        if self.is_over:
            return False
        until = min(self._deadline, asyncio.get_running_loop().time() + longest)
        if self._parking:
            self._parked.enter_context(self._parking(self._end))
            self._parking = None
        try:
            async with asyncio.timeout_at(until):
                await self._wakeup.wait()
        except TimeoutError:
            if until == self._deadline:
                self._deadline = 0  # A timer may fire a little early.
        if self._fault:
            raise self._fault
        return True

    def leave(self) -> None:
        self._parked.close()
        self._queues.leave(self._wakeup)

    def _end(self, fault: Fault) -> None:
        self._fault = fault
        self._wakeup.interrupt()


class Waiters:
    def __init__(self, store: Store, feed: Feed) -> None:
        self._store = store
        self._feed = feed
        self._tenants: dict[str, WaitQueues] = {}
        self._background = Background()

    async def close(self) -> None:
        await self._background.close()

    @contextlib.asynccontextmanager
    async def join(
        self, tenant: str, wait_key: WaitKey, seconds: float, parking: Parking
    ) -> AsyncIterator[Waiter]:
        queues = self._tenants.get(tenant) or await self._start_following(tenant)
        waiter = Waiter(queues, wait_key, seconds, parking)
        try:
            yield waiter
        finally:
            waiter.leave()

    async def until(
        self,
        tenant: str,
        wait_key: WaitKey,
        seconds: float,
        parking: Parking,
        look: Callable[[], Awaitable[T | None]],
    ) -> T | None:
        """Looks again after each change of one entity, until `look` finds something or time runs out."""
        async with self.join(tenant, wait_key, seconds, parking) as waiter:
            found = await look()
            while found is None and await waiter.sleep():
                found = await look()
            return found

    async def _start_following(self, tenant: str) -> WaitQueues:
        head = await self._store.head(tenant)
        if tenant not in self._tenants:
            self._tenants[tenant] = WaitQueues()
            self._background.start(self._follow(tenant, head))
        return self._tenants[tenant]

    async def _follow(self, tenant: str, cursor: Cursor) -> None:
        queues, now = self._tenants[tenant], asyncio.get_running_loop().time
        rechecked_at = waited_in_at = now()
        while not queues.is_empty or now() - waited_in_at < _LINGER_SECONDS:
            try:
                batch = await self._feed.next(
                    tenant, cursor, _EVERYTHING, min(_LINGER_SECONDS, RECHECK_SECONDS)
                )
            except Fault:  # Pruning or a restore has made the cursor invalid.
                await asyncio.sleep(POLL_SECONDS)
                with surviving("Finding the head of the log"):
                    cursor = await self._store.head(tenant)
                queues.recheck()
                continue
            cursor = batch.cursor
            queues.on_changes(batch.changes)
            if not queues.is_empty:
                waited_in_at = now()
            if now() - rechecked_at >= RECHECK_SECONDS:
                rechecked_at = now()
                queues.recheck()
        del self._tenants[tenant]
