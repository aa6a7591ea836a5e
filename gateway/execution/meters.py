"""Counts what one execution produces, and says when it must wait or stop."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any, NoReturn, TypeGuard

import orjson
from graphql import FieldNode

from muster.fleet.wakeups.waiters import Parking, unattended
from muster.gateway.execution.turns import BYTES_PER_STEP, Turns
from muster.model.errors import Fault, FaultCode

LARGE_BYTES = 256 * 1024
LARGE_OBJECTS = 5_000
STEPS_PER_LOOKUP = 4
_STEPS_BETWEEN_CHECKS = 64
# What the parts of an answer count for beyond their JSON, as they take memory until it is encoded.
OBJECT_BYTES = 64
_FIELD_BYTES = 24
_WORTH_ENCODING_BYTES = 1_024

Cost = tuple[int, int]
"""Steps of a turn, and bytes of the answer."""


def is_awaitable(value: object) -> TypeGuard[Awaitable[Any]]:
    return hasattr(value, "__await__")


def cost_of_field(node: FieldNode, key: str, request_bytes: int) -> Cost:
    """Of one call of its resolver. Any argument but `first` may be as long as the request."""
    is_long = node.arguments and any(each.name.value != "first" for each in node.arguments)
    return 1 + (request_bytes // BYTES_PER_STEP if is_long else 0), len(key) + _FIELD_BYTES


def encoded(part: Any, *, is_whole: bool) -> tuple[Any, Cost]:
    """Weighs a part of the answer. If it is bulky and has nothing more to come, its JSON stands in for it."""
    json = orjson.dumps(part)
    size = len(json)
    if size >= _WORTH_ENCODING_BYTES and is_whole and isinstance(part, dict | list):
        part = orjson.Fragment(
            bytes(memoryview(json))
        )  # A copy, as orjson keeps a buffer many times as long.
    return part, (size // BYTES_PER_STEP, size)


class Meter:
    """A tenant builds one large answer at a time, and the gateway a few. Others wait to grow large."""

    def __init__(self, turns: Turns, most_bytes: int, *, is_large: bool) -> None:
        self.turns = turns
        self.is_spent = False
        """Whether the answer has passed `most_bytes`. Nothing more is then done for it."""
        self.watching: Parking = unattended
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
        return self.turns.is_over or (self.is_large and not self._may_be_large.is_set())

    def count(self, steps: int, size: int) -> None:
        self.turns.spend(steps)
        self._produced += size
        if self._produced > LARGE_BYTES or self._produced > self._most_bytes:
            self._weigh(self._produced)

    def start_over(self) -> None:
        """What was made so far has been thrown away."""
        self._produced = self._loaded = 0

    async def work_through(self, work: Iterator[Cost]) -> None:
        """Does `work` in the tenant's turns, until it ends or the answer is too large."""
        has_ended = not self.must_wait and self._go_on(work)
        while not (has_ended or self.is_spent):
            has_ended = await self.later(partial(self._go_on, work))

    async def make_room(self, size: int) -> None:
        """Counts a long text before it is read."""
        self._loaded += size
        self._weigh(self._loaded)
        await self._wait_to_be_large()
        if self.is_spent:
            raise Fault(FaultCode.LIMIT_EXCEEDED, "The answer is too large.")

    async def later(self, work: Callable[[], Any]) -> Any:
        """Does `work` in one of the tenant's next turns, and gives its result, awaited if need be."""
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

        self.turns.defer(self, do)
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

    def _go_on(self, work: Iterator[Cost]) -> bool:
        """Whether it has ended."""
        while not self.is_spent:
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

    def _weigh(self, size: int) -> None:
        self.is_large |= size > LARGE_BYTES
        if size > self._most_bytes:
            self._stop()

    def _stop(self) -> None:
        self.is_spent = True
        self._may_be_large.set()

    async def _wait_to_be_large(self) -> None:
        if self.is_large and not self._may_be_large.is_set():
            self._holding = self._holding or asyncio.create_task(self._hold())
            await self._may_be_large.wait()

    async def _hold(self) -> NoReturn:
        with self.watching(self._abandon):
            async with self.turns.large_answer, self.turns.rota.large_answers:
                self._may_be_large.set()
                await asyncio.Future[NoReturn]()

    def _abandon(self, fault: Fault) -> None:
        self.abandoned_for = fault
        self._stop()
