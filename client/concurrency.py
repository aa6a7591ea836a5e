"""Helpers for asyncio: racing coroutines, running a task beside a block, and waiting for other threads."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager
from typing import Any


class WaitGroup:
    """Counts work in progress on any thread. It is true while there is some."""

    def __init__(self) -> None:
        self._open: set[Future[None]] = set()

    def __bool__(self) -> bool:
        return bool(self._open)

    def begin(self) -> Callable[[], None]:
        """Returns the function to call when the work has ended."""
        self._open.add(activity := Future[None]())

        def end() -> None:
            self._open.remove(activity)
            activity.set_result(None)

        return end

    @contextmanager
    def track(self) -> Iterator[None]:
        end = self.begin()
        try:
            yield
        finally:
            end()

    async def wait(self) -> None:
        while activities := self._open.copy():
            await asyncio.wait([asyncio.wrap_future(each) for each in activities])


async def first_of(*coroutines: Coroutine[Any, Any, object]) -> None:
    """Ends as the first of them does, with its error if it has one. The others are cancelled."""
    tasks = [asyncio.create_task(each) for each in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.gather(*done)
    finally:
        await cancel_all(tasks)


async def cancel_all(tasks: Collection[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@asynccontextmanager
async def alongside(companion: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
    """Runs `companion` beside a block. If it fails first, the block is cancelled and raises its error."""
    # A time-out is asyncio's own way to cancel a block, and to tell that from any other cancellation.
    block = asyncio.timeout(None)
    failures: list[Exception] = []

    async def watch() -> None:
        try:
            await companion()
        except Exception as error:
            failures.append(error)
            if not watching.cancelling():
                block.reschedule(0)

    watching = asyncio.create_task(watch())
    try:
        async with block:
            try:
                yield
            finally:
                watching.cancel()
    except TimeoutError:
        if not block.expired():
            raise
        raise failures[0] from None
    finally:
        await asyncio.gather(watching, return_exceptions=True)
