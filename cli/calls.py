"""Calls the gateway from a command: once, or in batches that fit its limits."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import TypeVar

from muster.client import Client, PayloadError, RequestError, connect
from muster.model.errors import FaultCode, MusterError

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_BATCH_SIZE = 500
BULK_TIMEOUT = 600
"""Seconds, for a call that changes many workers."""


def with_client(work: Callable[[Client], Awaitable[Answer]]) -> Answer:
    async def connected() -> Answer:
        async with connect() as client:
            return await work(client)

    return asyncio.run(connected())


async def in_batches(
    items: Sequence[Item],
    send: Callable[[Sequence[Item]], Awaitable[Answer]],
    too_large: Callable[[MusterError], Answer] | None = None,
    size: int = _BATCH_SIZE,
) -> AsyncIterator[Answer]:
    """Halves a batch that the gateway refuses as too large.

    `too_large` answers for an item that is too large alone.
    """
    for start in range(0, len(items), size):
        batch = items[start : start + size]
        try:
            yield await send(batch)
        except (RequestError, PayloadError) as error:
            if error.code != FaultCode.LIMIT_EXCEEDED:
                raise
            if len(batch) > 1:
                async for answer in in_batches(batch, send, too_large, (len(batch) + 1) // 2):
                    yield answer
            elif too_large:
                yield too_large(error)
            else:
                raise
