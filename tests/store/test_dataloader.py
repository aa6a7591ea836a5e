"""Lookups share fetches across requests."""

import asyncio

from muster.store.store import open_store
from tests.support.waiting import eventually


async def test_lookups_gather_behind_slow_fetches_and_join_none_that_has_begun(database):
    fetches, go_on = [], asyncio.Event()

    async def relation(_reader, parents):
        fetches.append(parents)
        number = len(fetches)
        await go_on.wait()
        return dict.fromkeys(parents, number)

    async with open_store(database) as store:
        lookups = []
        for begun in (1, 2):
            lookups.append(store.related("acme", relation, "a"))
            await eventually(lambda: len(fetches) == begun)  # noqa: B023
        for parent in "abc":
            lookups.append(store.related("acme", relation, parent))
            await store.ping()  # Many turns of the event loop.
        lookups.append(store.related("other", relation, "z"))
        await eventually(lambda: len(fetches) == 3)
        go_on.set()

        assert await asyncio.gather(*lookups) == [1, 2, 4, 4, 4, 3]
        assert fetches == [["a"], ["a"], ["z"], ["a", "b", "c"]]
