"""A subscriber, and the sink for its messages. Sending never waits, so no client can hold up another."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from muster.gateway.execution.results import Formatted

RETRY_SECONDS = 0.5
"""The pause before a result is tried again, when the database did not answer."""


SINK_EXTENSION = "muster.sink"
"""The ASGI extension by which a server may offer a `sink` of its own, and hear `on_token`."""

_CONGESTED_BYTES = 64 * 1024


class MessageSink(Protocol):
    def put(self, message: bytes) -> None:
        """Sends or buffers a message. It is dropped if the connection has gone."""

    @property
    def is_congested(self) -> bool:
        """Whether the client is behind. Whoever sees this must wait for `drained` before putting more."""

    async def drained(self) -> None: ...

    def discard(self) -> None:
        """Gives up on whatever is unsent."""


class QueuedSink:
    """A sink over any ASGI server's `send`."""

    def __init__(self, send: Callable[[bytes], Awaitable[None]]) -> None:
        self._send = send
        self._queue: deque[bytes] = deque()
        self._queued_bytes = 0
        self._pump: asyncio.Task[None] | None = None

    def put(self, message: bytes) -> None:
        self._queue.append(message)
        self._queued_bytes += len(message)
        if self._pump is None:
            self._pump = asyncio.create_task(self._send_queued())

    @property
    def is_congested(self) -> bool:
        return self._queued_bytes > _CONGESTED_BYTES

    async def drained(self) -> None:
        if self._pump:
            await asyncio.wait([self._pump])

    def discard(self) -> None:
        if self._pump:
            self._pump.cancel()

    async def _send_queued(self) -> None:
        while self._queue:
            # ASGI servers raise one of these once the connection has gone or been closed.
            with contextlib.suppress(OSError, RuntimeError):
                await self._send(self._queue[0])
            self._queued_bytes -= len(self._queue.popleft())
        self._pump = None


class Subscriber:
    __slots__ = ("_prefix", "_suffix", "fail", "sink", "task")

    def __init__(
        self, sink: MessageSink, prefix: bytes, suffix: bytes, fail: Callable[[Sequence[Formatted]], None]
    ) -> None:
        """Each result goes to `sink` between `prefix` and `suffix`. `fail` is called if the stream ends."""
        self.sink = sink
        self._prefix = prefix
        self._suffix = suffix
        self.fail = fail
        self.task: asyncio.Task[None] | None = None
        """Where the subscriber waits. None while its stream is in a cohort, and once that has ended."""

    def send(self, result: bytes) -> None:
        self.sink.put(self._prefix + result + self._suffix)
