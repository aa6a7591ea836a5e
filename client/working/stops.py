"""The stages of a worker's stop, and waiting for whichever of several things comes first."""

import asyncio
from collections.abc import Collection, Coroutine
from contextlib import suppress
from typing import Any

# A signal for a whole service may reach a worker's child process just before it reaches the worker.
_SIGNAL_SPREAD_SECONDS = 1


class Stop:
    def __init__(self) -> None:
        self.begun = asyncio.Event()
        """No more runs are taken."""
        self.giving_up = asyncio.Event()
        """The drain is over, and open runs are handed back."""
        self.insisted = asyncio.Event()
        """A second signal has come, so not even a finished result is waited for."""

    def advance(self) -> None:
        if self.begun.is_set():
            self.giving_up.set()
            self.insisted.set()
        self.begun.set()

    async def begins_soon(self) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.begun.wait(), _SIGNAL_SPREAD_SECONDS)
        return self.begun.is_set()


async def first_of(*coroutines: Coroutine[Any, Any, object]) -> None:
    """Ends as the first of them does, with its error if it has one. The others are cancelled."""
    tasks = [asyncio.create_task(each) for each in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.gather(*done)
    finally:
        await cancel_all(tasks)


async def cancel_all(tasks: Collection[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
