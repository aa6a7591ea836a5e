"""Runs one piece of work with a client of the gateway."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from muster.client import Client, connect

T = TypeVar("T")


def with_client(work: Callable[[Client], Awaitable[T]]) -> T:
    async def connected() -> T:
        async with connect() as client:
            return await work(client)

    return asyncio.run(connected())
