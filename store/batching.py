"""The dataloader: lookups made in the same turn of the event loop share one fetch."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from typing import Generic, TypeVar

G = TypeVar("G", bound=Hashable)
K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Batcher(Generic[G, K, V]):
    """Batches the keys of one group, such as a tenant, across requests.

    It keeps no cache and never joins a fetch that has begun. So a lookup that starts after a write
    was acknowledged sees that write, and one batcher can serve the whole gateway.
    """

    def __init__(self, fetch: Callable[[G, list[K]], Awaitable[Mapping[K, V]]]) -> None:
        self._fetch = fetch
        self._gathering: dict[G, list[tuple[K, asyncio.Future[V | None]]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def load(self, group: G, key: K) -> asyncio.Future[V | None]:
        """None where the fetch has nothing for the key."""
        if group not in self._gathering:
            self._gathering[group] = []
            task = asyncio.create_task(self._dispatch(group))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        answer: asyncio.Future[V | None] = asyncio.get_running_loop().create_future()
        self._gathering[group].append((key, answer))
        return answer

    async def load_many(self, group: G, keys: Iterable[K]) -> dict[K, V]:
        """Leaves out the keys that the fetch has nothing for."""
        answers = {key: self.load(group, key) for key in keys}
        values = await asyncio.gather(*answers.values())
        return {key: value for key, value in zip(answers, values, strict=True) if value is not None}

    async def _dispatch(self, group: G) -> None:
        await asyncio.sleep(0)  # Lets the resolvers that this turn started add their keys.
        waiting = self._gathering.pop(group)
        try:
            found = await self._fetch(group, list(dict.fromkeys(key for key, _ in waiting)))
        except Exception as error:
            for _, answer in waiting:
                if not answer.cancelled():
                    answer.set_exception(error)
        else:
            for key, answer in waiting:
                if not answer.cancelled():
                    answer.set_result(found.get(key))
