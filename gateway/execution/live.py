"""Live queries: executed again whenever the log has moved, and sent to whoever has another answer.

Subscribers that would get the same bytes form a cohort. A task token's query waits for its task to change.
For any other, the interval and the tenant's pacer bound the cost. No answer is kept, only a digest of each
member's last one.
"""

import asyncio
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn
from weakref import WeakValueDictionary

from muster.fleet.background.loops import Background
from muster.fleet.feed.feed import REFRESH_SECONDS, LiveWatch
from muster.gateway.execution.operations import Operation
from muster.gateway.execution.results import Result, errors_of
from muster.gateway.execution.subscribers import RETRY_SECONDS, Subscriber
from muster.gateway.fairness.pacer import Pace, Pacer
from muster.model.changes import Batch
from muster.model.cursors import Cursor
from muster.model.errors import TRANSIENT

# A long rest is worked out again this often, since the queries that caused it may have gone.
_LONGEST_SLEEP_SECONDS = 1


class _Member:
    __slots__ = ("digest", "fell_behind", "subscriber")

    def __init__(self, subscriber: Subscriber) -> None:
        self.subscriber = subscriber
        self.digest = b""
        self.fell_behind = asyncio.Event()

    def is_listening(self) -> bool:
        if self.subscriber.sink.is_congested:
            self.fell_behind.set()
        return self.subscriber.task is not None and not self.fell_behind.is_set()


class _Cohort:
    def __init__(
        self, operation: Operation, watch: LiveWatch, pacer: Pacer, on_execution: Callable[[], None]
    ) -> None:
        self.members: set[_Member] = set()
        self.pace = Pace(watch.interval_seconds)
        self._operation = operation
        self._watch = watch
        self._pacer = pacer
        self._on_execution = on_execution
        self._newcomers: set[_Member] = set()
        self._is_due = True
        self._wake = asyncio.Event()

    def add(self, member: _Member) -> None:
        """A new member gets an answer at once, which shows every write made before it joined."""
        self.members.add(member)
        self._newcomers.add(member)
        self._wake.set()

    def remove(self, member: _Member) -> None:
        self.members.remove(member)
        self._newcomers.discard(member)

    async def serve(self) -> None:
        """One execution at a time, so that no member gets an older answer after a newer."""
        async with asyncio.TaskGroup() as timers:
            while True:
                await self._wake.wait()
                self._wake.clear()
                is_for_all, self._is_due = self._is_due, False
                audience, self._newcomers = list(self.members if is_for_all else self._newcomers), set()
                began = asyncio.get_running_loop().time()
                seen = await self._answer_through_outages(audience)
                if is_for_all:
                    timers.create_task(self._fall_due(seen, began))

    async def _fall_due(self, seen: Cursor | None, began: float) -> None:
        now = asyncio.get_running_loop().time
        ended = now()
        while (left := ended + self._pacer.rest(self.pace) - now()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(min(left, _LONGEST_SLEEP_SECONDS))
        if seen and (task_id := self._operation.only_task):
            with self._pacer.idle(self.pace):
                await self._watch.wait_for_task(task_id, seen)
        elif seen:
            await self._watch.wait_past(seen, began + REFRESH_SECONDS - now())
        self._is_due = True
        self._wake.set()

    async def _answer_through_outages(self, audience: list[_Member]) -> Cursor | None:
        """Returns a cursor up to which the answer is current. None if nobody got one."""
        while audience := [member for member in audience if member.is_listening()]:
            with self._pacer.executing(self.pace):
                seen, result = await self._execute()
                if not result.has(*TRANSIENT):
                    self._send(result, audience)
                    return seen
            await asyncio.sleep(RETRY_SECONDS)
        return None

    async def _execute(self) -> tuple[Cursor | None, Result]:
        self._on_execution()
        try:
            seen = await self._watch.newest()
            result = await self._operation.render(Batch(seen))
        except Exception as error:
            return None, Result(None, errors_of(error))
        assert result is not None
        return seen, result

    def _send(self, result: Result, audience: list[_Member]) -> None:
        encoded = result.encode()
        digest = hashlib.sha256(encoded).digest()
        for member in audience:
            if member.digest == digest or not member.is_listening():
                continue
            member.digest = digest
            if result.data is None:
                member.subscriber.fail(result.errors)
            else:
                member.subscriber.send(encoded)


class LiveQueries:
    def __init__(self, background: Background, on_execution: Callable[[], None]) -> None:
        self._on_execution = on_execution
        self._background = background
        self._cohorts: dict[tuple[object, ...], tuple[_Cohort, asyncio.Task[None]]] = {}
        self._pacers: WeakValueDictionary[str, Pacer] = WeakValueDictionary()

    async def follow(self, subscriber: Subscriber, operation: Operation, watch: LiveWatch) -> NoReturn:
        """Runs until cancelled. A reader that falls behind leaves, and comes back for the newest answer."""
        member = _Member(subscriber)
        while True:
            while subscriber.sink.is_congested:
                await subscriber.sink.drained()
            member.fell_behind.clear()
            with self._in_cohort(member, operation, watch):
                await member.fell_behind.wait()

    @contextmanager
    def _in_cohort(self, member: _Member, operation: Operation, watch: LiveWatch) -> Iterator[None]:
        key = (operation.cohort_key, watch.interval_seconds)
        pacer = self._pacers.setdefault(operation.share, Pacer())
        if key not in self._cohorts:
            cohort = _Cohort(operation, watch, pacer, self._on_execution)
            self._cohorts[key] = cohort, self._background.start(cohort.serve())
            pacer.paces.add(cohort.pace)
        cohort, serving = self._cohorts[key]
        cohort.add(member)
        try:
            yield
        finally:
            cohort.remove(member)
            if not cohort.members:
                serving.cancel()
                pacer.paces.discard(cohort.pace)
                del self._cohorts[key]
