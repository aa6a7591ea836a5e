"""The dataloader: lookups made in the same turn of the event loop share one fetch."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Batcher(Generic[K, V]):
    """Batches by tenant, across requests.

    It keeps no cache and never joins a fetch that has begun. So a lookup that starts after a write
    was acknowledged sees that write, and one batcher can serve the whole gateway.
    """

    def __init__(self, fetch: Callable[[str, list[K]], Awaitable[Mapping[K, V]]]) -> None:
        self._fetch = fetch
        self._gathering: dict[str, list[tuple[K, asyncio.Future[V | None]]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def load(self, tenant: str, key: K) -> asyncio.Future[V | None]:
        """None where the fetch has nothing for the key."""
        if tenant not in self._gathering:
            self._gathering[tenant] = []
            task = asyncio.create_task(self._dispatch(tenant))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        answer: asyncio.Future[V | None] = asyncio.get_running_loop().create_future()
        self._gathering[tenant].append((key, answer))
        return answer

    async def load_many(self, tenant: str, keys: Iterable[K]) -> dict[K, V]:
        """Leaves out the keys that the fetch has nothing for."""
        answers = {key: self.load(tenant, key) for key in keys}
        values = await asyncio.gather(*answers.values())
        return {key: value for key, value in zip(answers, values, strict=True) if value is not None}

    async def _dispatch(self, tenant: str) -> None:
        await asyncio.sleep(0)  # Lets the resolvers that this turn started add their keys.
        waiting = self._gathering.pop(tenant)
        try:
            found = await self._fetch(tenant, list(dict.fromkeys(key for key, _ in waiting)))
        except Exception as error:
            for _, answer in waiting:
                if not answer.cancelled():
                    answer.set_exception(error)
        else:
            for key, answer in waiting:
                if not answer.cancelled():
                    answer.set_result(found.get(key))
