"""Waiting for a condition."""

import asyncio
import inspect
import time

# Seconds. Only a failing test waits this long, so it is generous enough for a loaded machine.
PATIENCE = 20


async def eventually(check, timeout=PATIENCE):
    """Call `check`, sync or async, until it gives a truthy value, and return that."""
    deadline = time.monotonic() + timeout
    while True:
        value = check()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, f"{check!r} still gave {value!r} after {timeout} s"
        await asyncio.sleep(0.025)
