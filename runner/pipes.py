"""Moves bytes to and from processes, without ever holding up the event loop.

Whatever may block is done by a daemon thread: a terminal may never answer, and must not keep us from exiting.
"""

import asyncio
import os
import select
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from typing import IO

from muster.runner.scripts import MARK

STDIN, STDOUT, STDERR = 0, 1, 2
_CHUNK = 65_536

Sink = Callable[[bytes], Awaitable[None]]


class Tail:
    """A sink that keeps the last bytes."""

    def __init__(self, most_bytes: int) -> None:
        self.kept = b""
        self._most_bytes = most_bytes

    async def add(self, data: bytes) -> None:
        self.kept = (self.kept + data)[-self._most_bytes :]


async def discard(data: bytes) -> None:
    """A sink that keeps nothing."""


class Output:
    """Our end of a pipe that a process writes to."""

    def __init__(self, reader: asyncio.StreamReader, transport: asyncio.ReadTransport) -> None:
        self._reader = reader
        self._transport = transport
        self._unread = b""

    async def copy_to_end(self, sink: Sink) -> None:
        while self._unread or await self._read_more():
            await sink(self._take(len(self._unread)))

    async def copy_to_mark(self, sink: Sink) -> int | None:
        """Returns the number in the next mark (see `scripts`), or None if the pipe ends first."""
        while True:
            if data := self._take(_length_before_mark(self._unread)):
                await sink(data)
            line, newline, rest = self._unread.partition(b"\n")
            if newline:
                self._unread = rest
                return int(line.removeprefix(MARK))
            if not await self._read_more():
                await self.copy_to_end(sink)
                return None

    async def hand_over(self, descriptor: int) -> None:
        """Copies the rest to one of our own streams, without the cost of a turn of the loop for each chunk.

        If that stream's reader goes, it closes the pipe, or the `yes` of `yes | head` would never end.
        """
        source = os.dup(self._transport.get_extra_info("pipe").fileno())
        os.set_blocking(source, True)
        self._transport.close()
        read_already = self._unread + await self._reader.read()

        def copy() -> None:
            with suppress(OSError):
                _write(descriptor, read_already)
                while chunk := os.read(source, _CHUNK):
                    _write(descriptor, chunk)
            os.close(source)

        await _in_daemon(copy)

    async def _read_more(self) -> bool:
        data = await self._reader.read(_CHUNK)
        self._unread += data
        return bool(data)

    def _take(self, count: int) -> bytes:
        taken, self._unread = self._unread[:count], self._unread[count:]
        return taken


def _length_before_mark(data: bytes) -> int:
    """A mark may come in pieces, so an ending that could be the start of one counts as one."""
    if (start := data.find(MARK)) >= 0:
        return start
    start = data.rfind(MARK[:1], -len(MARK))
    return start if start >= 0 and MARK.startswith(data[start:]) else len(data)


def open_pipe(stack: AsyncExitStack) -> tuple[IO[bytes], IO[bytes]]:
    """Returns a pipe's reading end and its writing end. `stack` closes those that are still open."""
    reading, writing = os.pipe()
    return (
        stack.enter_context(os.fdopen(reading, "rb", buffering=0)),
        stack.enter_context(os.fdopen(writing, "wb", buffering=0)),
    )


async def open_output(stack: AsyncExitStack) -> tuple[Output, IO[bytes]]:
    """An `Output`, and the end to give to the process."""
    reading, writing = open_pipe(stack)
    reader = asyncio.StreamReader()
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), reading
    )
    stack.callback(transport.close)
    return Output(reader, transport), writing


def feed(pipe: IO[bytes], *sources: Iterable[bytes]) -> None:
    """Writes in the background, for as long as anything reads. The caller may close `pipe` at once."""
    descriptor = os.dup(pipe.fileno())

    def copy() -> None:
        with suppress(OSError):
            for source in sources:
                for chunk in source:
                    _write(descriptor, chunk)
        os.close(descriptor)

    threading.Thread(target=copy, daemon=True).start()


async def write_errors(data: bytes) -> None:
    """A sink for our own standard error. It never fails: a closed log must not end a command."""

    def write() -> None:
        with suppress(OSError):
            _write(STDERR, data)

    await _in_daemon(write)


async def _in_daemon(work: Callable[[], None]) -> None:
    done: Future[None] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            work()
        finally:
            done.set_result(None)

    threading.Thread(target=run, daemon=True).start()
    await asyncio.wrap_future(done)


# Any process that shares a stream can make it non-blocking, so `own_input` and `_write` do their own waiting.
def own_input() -> Iterator[bytes]:
    while select.select([STDIN], [], []):
        with suppress(BlockingIOError):
            if not (chunk := os.read(STDIN, _CHUNK)):
                return
            yield chunk


def _write(descriptor: int, data: bytes) -> None:
    room = select.poll()
    room.register(descriptor, select.POLLOUT)
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            room.poll()
