"""Tenants take turns at the event loop, and at building large answers.

A turn is counted in steps, of about a field each, so a request is batched alike on any machine.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from muster.fleet.wakeups.waiters import Parking, unattended
from muster.model.errors import Fault

STEPS_PER_TURN = 2_000
BYTES_PER_STEP = 200
"""Of arguments converted, or of plain values shown."""
_LARGE_ANSWERS_AT_ONCE = 4
_CONTENDED_SECONDS = 2
_SHORTEST_REST_SECONDS = 0.005
_LONGEST_REST_SECONDS = 0.25
_REST_PER_SECOND_OF_WORK = 2


class Rota:
    """Every tenant's turns. They last as long as it has an operation open."""

    def __init__(self) -> None:
        self.large_answers = asyncio.Semaphore(_LARGE_ANSWERS_AT_ONCE)
        self._turns: WeakValueDictionary[str, Turns] = WeakValueDictionary()
        self._newest_tenant: str | None = None
        self._changed_hands_at = -math.inf

    @property
    def is_contended(self) -> bool:
        return time.monotonic() - self._changed_hands_at < _CONTENDED_SECONDS

    def of(self, tenant: str) -> "Turns":
        turns = self._turns.get(tenant)
        if turns is None:
            turns = self._turns[tenant] = Turns(self, tenant)
        return turns

    def note_turn(self, tenant: str) -> None:
        if self._newest_tenant not in (None, tenant):
            self._changed_hands_at = time.monotonic()
        self._newest_tenant = tenant


class Turns:
    """One tenant's. Once a turn's steps are spent, its further work waits out a rest."""

    def __init__(self, rota: Rota, tenant: str) -> None:
        self.steps = 0
        self.rota = rota
        self._tenant = tenant
        self._parsing = asyncio.Lock()
        self.large_answer = asyncio.Lock()
        self._has_begun = False
        self._deferred: dict[object, list[Callable[[], None]]] = {}

    @property
    def is_over(self) -> bool:
        return self.steps >= STEPS_PER_TURN

    def spend(self, steps: int) -> None:
        self.steps += steps
        if not self._has_begun:
            self._has_begun = True
            self.rota.note_turn(self._tenant)
            # Two trips round the loop, so that the tasks which this turn wakes are timed with it.
            loop = asyncio.get_running_loop()
            loop.call_soon(loop.call_soon, self._rest, time.perf_counter())

    def defer(self, operation: object, work: Callable[[], None]) -> None:
        """Operations go round. Within one, the newest work goes first, so that little is left half built."""
        self._deferred.setdefault(operation, []).append(work)
        self.spend(0)

    async def take(self, steps: int) -> None:
        """Waits for a turn, and spends from it."""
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
    async def parsing(self, watching: Parking = unattended) -> AsyncIterator[None]:
        """Surrounds work in a thread. That takes the interpreter from everyone, so a rest follows it too."""
        endings: list[Fault] = []
        with watching(endings.append):
            await self._parsing.acquire()
        if endings:  # The caller left while it waited.
            self._parsing.release()
            raise endings[0]
        began = time.perf_counter()
        try:
            yield
        finally:
            self.rota.note_turn(self._tenant)
            rest = _REST_PER_SECOND_OF_WORK * (time.perf_counter() - began) if self.rota.is_contended else 0
            asyncio.get_running_loop().call_later(rest, self._end_parsing)

    def _end_parsing(self) -> None:
        """A method, so that the timer keeps these turns alive through the rest."""
        self._parsing.release()

    def _rest(self, began: float) -> None:
        rest = _SHORTEST_REST_SECONDS
        if self.is_over and self.rota.is_contended:
            rest += min(_REST_PER_SECOND_OF_WORK * (time.perf_counter() - began), _LONGEST_REST_SECONDS)
        asyncio.get_running_loop().call_later(rest, self._next_turn)

    def _next_turn(self) -> None:
        # What overran the last turn is paid for from this one.
        self.steps, self._has_begun = max(self.steps - STEPS_PER_TURN, 0), False
        while self._deferred and not self.is_over:
            operation = next(iter(self._deferred))
            waiting = self._deferred.pop(operation)
            work = waiting.pop()
            if waiting:
                self._deferred[operation] = waiting
            work()
        if self.steps:
            self.spend(0)
