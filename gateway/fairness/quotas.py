"""Counts one execution's steps and bytes, and says when it must wait or stop."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any, NoReturn, TypeGuard

import orjson
from graphql import FieldNode

from muster.fleet.wakeups.waiters import Parking, unattended
from muster.gateway.fairness.scheduler import BYTES_PER_STEP, TimeSlice
from muster.model.errors import Fault, FaultCode

LARGE_BYTES = 256 * 1024
LARGE_OBJECTS = 5_000
STEPS_PER_LOOKUP = 4
_STEPS_BETWEEN_CHECKS = 64
# Objects and fields count for more than their JSON, as they take memory until the answer is encoded.
OBJECT_BYTES = 64
_FIELD_BYTES = 24
_WORTH_ENCODING_BYTES = 1_024

Cost = tuple[int, int]
"""Steps of a time slice, and bytes of the answer."""


def is_awaitable(value: object) -> TypeGuard[Awaitable[Any]]:
    return hasattr(value, "__await__")


def cost_of_field(node: FieldNode, key: str, request_bytes: int) -> Cost:
    """The cost of one call of its resolver. Any argument but `first` may be as long as the request."""
    is_long = node.arguments and any(each.name.value != "first" for each in node.arguments)
    return 1 + (request_bytes // BYTES_PER_STEP if is_long else 0), len(key) + _FIELD_BYTES


def encoded(part: Any, *, is_whole: bool) -> tuple[Any, Cost]:
    """Measures a part of the answer. A large, finished part is replaced by its JSON, to save memory."""
    json = orjson.dumps(part)
    size = len(json)
    if size >= _WORTH_ENCODING_BYTES and is_whole and isinstance(part, dict | list):
        # A copy, since orjson keeps a buffer many times as long.
        part = orjson.Fragment(bytes(memoryview(json)))
    return part, (size // BYTES_PER_STEP, size)


class ExecutionQuota:
    """A tenant builds one large answer at a time, and the gateway a few. Others wait once they grow large."""

    def __init__(self, time_slice: TimeSlice, most_bytes: int, *, is_large: bool) -> None:
        self.time_slice = time_slice
        self.is_exhausted = False
        """Whether the answer has passed `most_bytes`. Nothing more is then done for it."""
        self.watch_caller: Parking = unattended
        """Tells a large answer that nobody wants it any more."""
        self.abandoned_for: Fault | None = None
        self._most_bytes = most_bytes
        self.is_large = is_large
        self._produced = 0
        self._loaded = 0
        self._holding: asyncio.Task[NoReturn] | None = None
        self._may_be_large = asyncio.Event()

    @property
    def must_wait(self) -> bool:
        return self.time_slice.is_over or (self.is_large and not self._may_be_large.is_set())

    def count(self, steps: int, size: int) -> None:
        self.time_slice.spend(steps)
        self._produced += size
        if self._produced > LARGE_BYTES or self._produced > self._most_bytes:
            self._check_size(self._produced)

    def start_over(self) -> None:
        """Forgets the bytes of an answer that has been thrown away."""
        self._produced = self._loaded = 0

    async def work_through(self, work: Iterator[Cost]) -> None:
        """Does `work` in the tenant's slices, until it ends or the answer is too large."""
        has_ended = not self.must_wait and self._advance(work)
        while not (has_ended or self.is_exhausted):
            has_ended = await self.later(partial(self._advance, work))

    async def make_room(self, size: int) -> None:
        """Counts a long text before it is read."""
        self._loaded += size
        self._check_size(self._loaded)
        await self._wait_to_be_large()
        if self.is_exhausted:
            raise Fault(FaultCode.LIMIT_EXCEEDED, "The answer is too large.")

    async def later(self, work: Callable[[], Any]) -> Any:
        """Does `work` in one of the tenant's next slices, and gives its result, awaited if need be."""
        await self._wait_to_be_large()
        done: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

        def do() -> None:
            if done.cancelled():
                return
            try:
                result = work()
            except Exception as error:
                done.set_exception(error)
            else:
                done.set_result(asyncio.ensure_future(result) if is_awaitable(result) else result)

        self.time_slice.defer(self, do)
        result = await done
        return await result if is_awaitable(result) else result

    def pause(self) -> None:
        """Lets another large answer be built, until this one next grows."""
        if self._holding:
            self._holding.cancel()
            self._holding = None
            self._may_be_large.clear()

    def close(self) -> None:
        self.pause()
        self._stop()  # After an error, a field may still be under way whose result is not wanted.

    def _advance(self, work: Iterator[Cost]) -> bool:
        """Does `work` until it must wait. Returns whether it has ended."""
        while not self.is_exhausted:
            steps = size = 0
            for more_steps, more_size in work:
                steps += more_steps
                size += more_size
                if steps >= _STEPS_BETWEEN_CHECKS:
                    break
            self.count(steps, size)
            if steps < _STEPS_BETWEEN_CHECKS or self.must_wait:
                return steps < _STEPS_BETWEEN_CHECKS
        return False

    def _check_size(self, size: int) -> None:
        self.is_large |= size > LARGE_BYTES
        if size > self._most_bytes:
            self._stop()

    def _stop(self) -> None:
        self.is_exhausted = True
        self._may_be_large.set()

    async def _wait_to_be_large(self) -> None:
        if self.is_large and not self._may_be_large.is_set():
            self._holding = self._holding or asyncio.create_task(self._hold())
            await self._may_be_large.wait()

    async def _hold(self) -> NoReturn:
        with self.watch_caller(self._abandon):
            async with self.time_slice.large_answer, self.time_slice.scheduler.large_answers:
                self._may_be_large.set()
                await asyncio.Future[NoReturn]()

    def _abandon(self, fault: Fault) -> None:
        self.abandoned_for = fault
        self._stop()
