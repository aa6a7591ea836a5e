"""Loops and tasks that no request waits for."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from typing import Any, NoReturn, TypeVar

from muster.model.errors import Fault, Refusal

log = logging.getLogger(__name__)

T = TypeVar("T")

_START_ATTEMPTS = 30


@contextlib.contextmanager
def surviving(what: str) -> Iterator[None]:
    """Keeps a background loop alive through one failed round."""
    try:
        yield
    except (Fault, Refusal) as error:
        log.debug("%s will be tried again: %s", what, error)
    except Exception:
        log.exception("%s failed, and will be tried again", what)


async def every(seconds: float, what: str, work: Callable[[], Awaitable[object]]) -> NoReturn:
    while True:
        with surviving(what):
            await work()
        await asyncio.sleep(seconds)


async def wait_at_most(seconds: float | None, event: asyncio.Event) -> None:
    """Returns when the event is set or the time is up. None sets no limit."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def through_outages(work: Callable[[], Awaitable[T]]) -> T:
    """Retries a step of start-up while the database is away. The step must be safe to repeat."""
    for _ in range(_START_ATTEMPTS - 1):
        try:
            return await work()
        except Fault as fault:
            log.warning("Not started yet: %s", fault)
        await asyncio.sleep(1)
    return await work()


async def cancel(tasks: Iterable[asyncio.Task[T]]) -> None:
    """Cancels tasks and waits until they have gone."""
    cancelled = [task for task in list(tasks) if task.cancel()]
    await asyncio.gather(*cancelled, return_exceptions=True)


class Background:
    """Keeps tasks alive until they end, or until it is closed."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def close(self) -> None:
        await cancel(self._running)
