"""Keeps one tenant, or one kind of read, from holding every connection."""

import asyncio
from collections.abc import Hashable
from contextlib import AbstractAsyncContextManager
from weakref import WeakValueDictionary

from muster.store.database.connection import STATEMENT_TIMEOUT_SECONDS
from muster.store.database.database import Unavailable


class _Share(asyncio.Semaphore):
    async def __aenter__(self) -> None:
        if not self.locked():  # Nearly always, and it then needs no timer.
            await self.acquire()
            return
        try:
            async with asyncio.timeout(STATEMENT_TIMEOUT_SECONDS):
                await self.acquire()
        except TimeoutError:
            raise Unavailable(TimeoutError("the tenant's share of the connections stayed busy")) from None


class ConnectionShares:
    def __init__(self, each: int) -> None:
        self._each = each
        self._shares: WeakValueDictionary[Hashable, _Share] = WeakValueDictionary()

    def one_for(self, holder: Hashable) -> AbstractAsyncContextManager[None]:
        share = self._shares.get(holder)
        if share is None:
            share = self._shares[holder] = _Share(self._each)
        return share
