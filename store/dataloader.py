"""Lookups made in the same turn of the event loop share one fetch."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from itertools import chain
from typing import Generic, TypeVar

G = TypeVar("G", bound=Hashable)
K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class DataLoader(Generic[G, K, V]):
    """Batches the keys of one group, such as a tenant, across requests.

    There is no cache, and no key joins a fetch that has begun. So a lookup that starts after a write
    was acknowledged sees that write, and one loader can serve the whole gateway.
    """

    _loop: asyncio.AbstractEventLoop
    """Kept for each batch's keys, since on Python 3.11 asking for it takes a system call."""

    def __init__(
        self,
        fetch: Callable[[G, list[K]], Awaitable[Mapping[K, V]]],
        gate: Callable[[G], AbstractAsyncContextManager[None]] = lambda _group: nullcontext(),
    ) -> None:
        """A fetch runs within its `gate`, and goes on gathering keys while it waits there."""
        self._fetch = fetch
        self._gate = gate
        self._gathering: dict[G, dict[K, list[asyncio.Future[V | None]]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def load(self, group: G, key: K, most_keys: float = math.inf) -> asyncio.Future[V | None]:
        """None where the fetch has nothing for the key."""
        waiting = self._gathering.get(group)
        if waiting is None or (len(waiting) >= most_keys and key not in waiting):
            waiting = self._gathering[group] = {}
            self._loop = asyncio.get_running_loop()
            task = self._loop.create_task(self._dispatch(group, waiting))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        answer: asyncio.Future[V | None] = self._loop.create_future()
        waiting.setdefault(key, []).append(answer)
        return answer

    async def load_many(self, group: G, keys: Iterable[K]) -> dict[K, V]:
        """Leaves out the keys that the fetch has nothing for."""
        answers = {key: self.load(group, key) for key in keys}
        values = await asyncio.gather(*answers.values())
        return {key: value for key, value in zip(answers, values, strict=True) if value is not None}

    async def _dispatch(self, group: G, waiting: dict[K, list[asyncio.Future[V | None]]]) -> None:
        await asyncio.sleep(0)  # Lets the resolvers that this turn started add their keys.
        try:
            async with self._gate(group):
                self._stop_gathering(group, waiting)
                found = await self._fetch(group, list(waiting))
        except Exception as error:
            self._stop_gathering(group, waiting)
            for answer in chain.from_iterable(waiting.values()):
                if not answer.cancelled():
                    answer.set_exception(error)
        else:
            for key, answers in waiting.items():
                for answer in answers:
                    if not answer.cancelled():
                        answer.set_result(found.get(key))

    def _stop_gathering(self, group: G, waiting: object) -> None:
        if self._gathering.get(group) is waiting:
            del self._gathering[group]
