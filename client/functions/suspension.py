"""Ends a run whose function waits, once none of its branches is in the middle of something."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from muster.client import background
from muster.client.functions import branches
from muster.client.results import ResultWatcher
from muster.client.worker.settlements import Settlement

# Seconds.
_LINGER = 0.05  # For the other branches of a `gather` to come to their waits.
_CHECK_INTERVAL = 1.0


@dataclass
class _Waiter:
    children: dict[str, ResultWatcher] | None
    """The children that are still open. None where any message ends the wait."""
    within_steps: tuple[str, ...]
    result: Any


class Suspension:
    def __init__(self) -> None:
        self._waiters: dict[asyncio.Future[None], _Waiter] = {}
        self._is_asked_for = asyncio.Event()
        self._busy: set[Hashable] = set()
        self._changes = 0
        """Goes up whenever a branch uses its run. While it stays the same, the function is idle."""
        self._is_closed = False

    @contextmanager
    def deferred(self, step: str | None = None) -> Iterator[None]:
        """Holds off a suspension during the block, unless the block is a step that is itself waiting."""
        self._busy.add(mark := step or object())
        self._changes += 1
        try:
            yield
        finally:
            self._changes += 1
            self._busy.remove(mark)

    async def until(self, children: Mapping[str, ResultWatcher] | None, result: Any = None) -> None:
        """Returns if the children end before the run does. Otherwise the caller is cancelled."""
        self._changes += 1
        branch = branches.current.get()
        waiter = _Waiter(None if children is None else dict(children), branch.steps if branch else (), result)
        await background.run(self._park(waiter))

    async def due(self, let_branches_run: Callable[[], Awaitable[object]]) -> Settlement:
        """Waits until the run should be suspended."""
        check_at = 0.0
        while True:
            await self._is_asked_for.wait()
            changes = self._changes
            await asyncio.sleep(_LINGER)
            await let_branches_run()
            if self._is_idle(changes) or (changes == self._changes and time.monotonic() >= check_at):
                await self._release_answered()
                check_at = time.monotonic() + _CHECK_INTERVAL
            if not self._waiters:
                self._is_asked_for.clear()
            elif self._is_idle(changes):
                return self._settlement()

    def close(self) -> None:
        """Cancels the branches that the function has left waiting."""
        self._is_closed = True
        for released in self._waiters:
            released.cancel()

    async def _park(self, waiter: _Waiter) -> None:
        if self._is_closed:
            raise asyncio.CancelledError
        released = asyncio.get_running_loop().create_future()
        self._waiters[released] = waiter
        self._changes += 1
        self._is_asked_for.set()
        try:
            await released
        finally:
            del self._waiters[released]
            self._changes += 1

    def _is_idle(self, changes: int) -> bool:
        waiting_steps = {step for waiter in self._waiters.values() for step in waiter.within_steps}
        return changes == self._changes and self._busy.copy() <= waiting_steps

    async def _release_answered(self) -> None:
        waiters, by_kind = dict(self._waiters), defaultdict[ResultWatcher, list[str]](list)
        for waiter in waiters.values():
            for child_id, watcher in (waiter.children or {}).items():
                by_kind[watcher].append(child_id)
        still_open = {each for watcher, ids in by_kind.items() for each in await watcher.open_among(ids)}
        for released, waiter in waiters.items():
            if waiter.children is not None:
                waiter.children = {each: kind for each, kind in waiter.children.items() if each in still_open}
                if not waiter.children and not released.done():
                    released.set_result(None)
                    self._changes += 1

    def _settlement(self) -> Settlement:
        children: dict[str, ResultWatcher] = {}
        for waiter in self._waiters.values():
            if waiter.children is None:
                return Settlement("COMPLETED", waiter.result, "WAITING")
            children |= waiter.children
        return Settlement("COMPLETED", None, "WAITING", wait_for=tuple(children))
