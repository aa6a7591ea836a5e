"""Shares the event loop between tenants, in time slices.

A slice is counted in steps, of about a field each, so a request is batched alike on any machine.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from muster.fleet.wakeups.waiters import Parking, unattended
from muster.model.errors import Fault

STEPS_PER_SLICE = 2_000
BYTES_PER_STEP = 200
"""The bytes of arguments, or of plain values in an answer, that count as one step."""
_LARGE_ANSWERS_AT_ONCE = 4
_CONTENDED_SECONDS = 2
_SHORTEST_REST_SECONDS = 0.005
_LONGEST_REST_SECONDS = 0.25
_REST_PER_SECOND_OF_WORK = 2


class TenantScheduler:
    """Holds a `TimeSlice` for each tenant that has an operation open."""

    def __init__(self) -> None:
        self.large_answers = asyncio.Semaphore(_LARGE_ANSWERS_AT_ONCE)
        self._slices: WeakValueDictionary[str, TimeSlice] = WeakValueDictionary()
        self._last_tenant: str | None = None
        self._switched_at = -math.inf

    @property
    def is_contended(self) -> bool:
        return time.monotonic() - self._switched_at < _CONTENDED_SECONDS

    def slice_of(self, tenant: str) -> "TimeSlice":
        time_slice = self._slices.get(tenant)
        if time_slice is None:
            time_slice = self._slices[tenant] = TimeSlice(self, tenant)
        return time_slice

    def note_running(self, tenant: str) -> None:
        if self._last_tenant not in (None, tenant):
            self._switched_at = time.monotonic()
        self._last_tenant = tenant


class TimeSlice:
    """One tenant's allowance of steps. Once they are spent, its work waits for a rest and a new slice."""

    def __init__(self, scheduler: TenantScheduler, tenant: str) -> None:
        self.steps = 0
        self.scheduler = scheduler
        self._tenant = tenant
        self._parsing = asyncio.Lock()
        self.large_answer = asyncio.Lock()
        self._has_begun = False
        self._deferred: dict[object, list[Callable[[], None]]] = {}

    @property
    def is_over(self) -> bool:
        return self.steps >= STEPS_PER_SLICE

    def spend(self, steps: int) -> None:
        self.steps += steps
        if not self._has_begun:
            self._has_begun = True
            self.scheduler.note_running(self._tenant)
            # Two trips round the loop, so that the tasks which this slice wakes are timed with it.
            loop = asyncio.get_running_loop()
            loop.call_soon(loop.call_soon, self._rest, time.perf_counter())

    def defer(self, operation: object, work: Callable[[], None]) -> None:
        """Operations run round-robin. Within each, the newest work is first, so little stays half built."""
        self._deferred.setdefault(operation, []).append(work)
        self.spend(0)

    async def take(self, steps: int) -> None:
        """Waits for a slice with steps left, and spends from it."""
        if not self.is_over:
            self.spend(steps)
            return
        taken = asyncio.Event()

        def spend() -> None:
            self.spend(steps)
            taken.set()

        self.defer(taken, spend)
        await taken.wait()

    @asynccontextmanager
    async def parsing(self, watch_caller: Parking = unattended) -> AsyncIterator[None]:
        """Surrounds work in a thread. A thread competes for the GIL, so a rest follows it too."""
        faults: list[Fault] = []
        with watch_caller(faults.append):
            await self._parsing.acquire()
        if faults:  # The caller left while it waited.
            self._parsing.release()
            raise faults[0]
        began = time.perf_counter()
        try:
            yield
        finally:
            self.scheduler.note_running(self._tenant)
            rest = (
                _REST_PER_SECOND_OF_WORK * (time.perf_counter() - began) if self.scheduler.is_contended else 0
            )
            asyncio.get_running_loop().call_later(rest, self._end_parsing)

    def _end_parsing(self) -> None:
        """A method, so that the timer keeps this object alive through the rest."""
        self._parsing.release()

    def _rest(self, began: float) -> None:
        rest = _SHORTEST_REST_SECONDS
        if self.is_over and self.scheduler.is_contended:
            rest += min(_REST_PER_SECOND_OF_WORK * (time.perf_counter() - began), _LONGEST_REST_SECONDS)
        asyncio.get_running_loop().call_later(rest, self._renew)

    def _renew(self) -> None:
        # Steps that overran the last slice are taken from this one.
        self.steps, self._has_begun = max(self.steps - STEPS_PER_SLICE, 0), False
        while self._deferred and not self.is_over:
            operation = next(iter(self._deferred))
            waiting = self._deferred.pop(operation)
            work = waiting.pop()
            if waiting:
                self._deferred[operation] = waiting
            work()
        if self.steps:
            self.spend(0)
