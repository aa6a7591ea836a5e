"""An event loop on a thread of its own, which runs none of the program's code and so is never blocked by it.

Workers poll, renew and settle there, and the blocking client makes its calls there.
"""

import asyncio
import os
import selectors
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")

# By process, since a thread does not survive a fork.
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def loop() -> asyncio.AbstractEventLoop:
    pid = os.getpid()
    if pid not in _loops:
        # Unlike epoll, poll keeps nothing in the kernel that a forked child could change for its parent.
        new = asyncio.SelectorEventLoop(getattr(selectors, "PollSelector", selectors.SelectSelector)())
        if _loops.setdefault(pid, new) is new:
            threading.Thread(target=new.run_forever, name="muster", daemon=True).start()
        else:
            new.close()
    return _loops[pid]


class CallbackQueue:
    """Sends callbacks to another thread's loop, in order, with one wake-up for each iteration of this loop.

    With a wake-up for each callback, the threads would alternate, and runs that began together would drift
    apart and be settled in many small requests.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._queued: list[tuple[Context, Callable[[], object]]] = []

    def send(self, callback: Callable[[], object]) -> None:
        """Every call must come from the same loop."""
        if not self._queued:
            asyncio.get_running_loop().call_soon(self._flush)
        self._queued.append((copy_context(), callback))

    def _flush(self) -> None:
        queued, self._queued = self._queued, []
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._deliver, queued)

    def _deliver(self, queued: list[tuple[Context, Callable[[], object]]]) -> None:
        for context, callback in queued:
            self._loop.call_soon(callback, context=context)


class Job(Generic[T]):
    """A task on a loop that may be another thread's. Its `outcome` is set only once the task has ended."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        coroutine: Coroutine[Any, Any, T],
        callbacks: CallbackQueue | None = None,
    ) -> None:
        """With `callbacks`, the job must be made and cancelled on the loop that sends to that queue."""
        self.outcome: Future[T] = Future()
        self._loop = loop
        self._send: Callable[[Callable[[], None]], object] = (
            callbacks.send if callbacks else loop.call_soon_threadsafe
        )
        self._send(partial(self._start, coroutine))

    def cancel(self) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._send(self._cancel)

    def _start(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self._task = self._loop.create_task(coroutine)
        self._task.add_done_callback(self._finish)

    def _cancel(self) -> None:
        # Let the task take its first step: if it is cancelled before that, it runs none of its clean-up.
        self._loop.call_soon(self._task.cancel)

    def _finish(self, task: asyncio.Task[T]) -> None:
        try:
            self.outcome.set_result(task.result())
        except BaseException as error:
            self.outcome.set_exception(error)


class Blocker:
    """Runs the client's coroutines in plain code, on the calling thread.

    They await nothing but `run`, which blocks under a `Blocker`. So they never yield, and need no loop.
    """

    def __init__(self) -> None:
        self._jobs: set[Job[Any]] = set()
        self._is_cancelled = False

    def __call__(self, coroutine: Coroutine[Any, Any, T], timeout: float | None = None) -> T:
        deadline = None if timeout is None else time.monotonic() + timeout
        outer, _thread.wait = _thread.wait, partial(self._wait, deadline)
        try:
            if self._is_cancelled:
                raise asyncio.CancelledError
            coroutine.send(None)
        except StopIteration as end:
            return cast("T", end.value)
        finally:
            _thread.wait = outer
            coroutine.close()
        raise AssertionError(f"{coroutine} needs an event loop.")

    def cancel(self) -> None:
        """Every call, in progress or to come, raises `CancelledError`."""
        self._is_cancelled = True
        for job in self._jobs.copy():
            job.cancel()

    def _wait(self, deadline: float | None, coroutine: Coroutine[Any, Any, T]) -> T:
        self._jobs.add(job := Job(loop(), coroutine))
        try:
            if self._is_cancelled:
                job.cancel()
            return job.outcome.result(deadline and deadline - time.monotonic())
        finally:
            self._jobs.remove(job)
            if not job.outcome.done():  # After a time-out, or Ctrl-C.
                job.cancel()


class _Thread(threading.local):
    wait: Callable[[Coroutine[Any, Any, Any]], Any] | None = None
    """Set while a `Blocker` runs a coroutine on this thread."""


_thread = _Thread()


async def run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Awaits the coroutine on the background loop. If cancelled, cancels it and waits for its clean-up."""
    if _thread.wait:
        return cast("T", _thread.wait(coroutine))
    if asyncio.get_running_loop() is loop():
        return await coroutine
    job = Job(loop(), coroutine)
    outcome = asyncio.wrap_future(job.outcome)
    cancellation = None
    while not outcome.done():
        try:
            await asyncio.wait([outcome])
        except asyncio.CancelledError as error:
            cancellation = error
            job.cancel()
    if cancellation:
        outcome.exception()  # Or asyncio would log that it was never read.
        raise cancellation
    return outcome.result()
