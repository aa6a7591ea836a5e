"""What a run has going on other threads. Its slot stays taken until all of that has ended."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager


class Activities:
    """Any thread may add one."""

    def __init__(self) -> None:
        self._open: set[Future[None]] = set()

    def __bool__(self) -> bool:
        return bool(self._open)

    def begin(self) -> Callable[[], None]:
        """Returns what ends it."""
        self._open.add(activity := Future[None]())

        def end() -> None:
            self._open.remove(activity)
            activity.set_result(None)

        return end

    @contextmanager
    def one(self) -> Iterator[None]:
        end = self.begin()
        try:
            yield
        finally:
            end()

    async def wait(self) -> None:
        while activities := self._open.copy():
            await asyncio.wait([asyncio.wrap_future(each) for each in activities])
