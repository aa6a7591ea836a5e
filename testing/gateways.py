"""Starts and stops a gateway in this process, on a scratch database."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from muster.client import Client


class Endpoint(NamedTuple):
    url: str
    token: str
    """Has every scope, in the default tenant."""


@contextmanager
def running_gateway() -> Iterator[Endpoint]:
    """Serves an empty SQLite database on a free loopback port, and deletes it afterwards.

    The gateway has the default settings, whatever the environment says, and runs on a thread of its own,
    so a test may block. It changes no signal handler, logging configuration or environment variable.
    """
    from muster.testing.gateway_thread import serving_on_a_thread  # noqa: PLC0415

    with (
        tempfile.TemporaryDirectory(prefix="muster-testing-") as scratch,
        serving_on_a_thread(Path(scratch, "muster.db")) as (url, token),
    ):
        yield Endpoint(url, token)


@asynccontextmanager
async def gateway() -> AsyncIterator["Client"]:
    """Yields a client of a new `running_gateway`."""
    from muster.client import connect  # noqa: PLC0415

    loop, stack = asyncio.get_running_loop(), ExitStack()
    # With one thread, the stop follows the start even if the caller is cancelled during the start.
    with ThreadPoolExecutor(max_workers=1) as thread:
        try:
            url, token = await loop.run_in_executor(thread, lambda: stack.enter_context(running_gateway()))
            async with connect(url, token) as client:
                yield client
        finally:
            await asyncio.shield(loop.run_in_executor(thread, stack.close))
