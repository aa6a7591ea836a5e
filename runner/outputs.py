"""Captures a command's output or passes it on, and turns its bytes into text."""

import asyncio
import codecs
from collections.abc import Callable
from contextlib import suppress

from muster.runner.pipes import STDOUT, Output, Sink, Tail, write_errors

LINGER_SECONDS = 1
"""How long output may follow the command's exit, as it does from the `tee` of `exec > >(tee log)`."""
_STDERR_BYTES = 2_000

Listener = Callable[[str, bytes], None]
"""Called with "stdout" or "stderr", and the bytes that have just come on that stream."""

_LONGEST_CHARACTER = 4


class Captured:
    """The start of a command's standard output, and the end of its standard error."""

    def __init__(self, listener: Listener | None = None) -> None:
        self._listener = listener
        self._stdout = bytearray()
        self._stderr = Tail(_STDERR_BYTES + 1)  # The extra byte shows whether the start was cut off.
        self._most_bytes = -1

    @property
    def stdout(self) -> bytes:
        return bytes(self._stdout)

    @property
    def stderr(self) -> bytes:
        return last_bytes(self._stderr.kept, _STDERR_BYTES)

    def limit_stdout(self, most_bytes: int) -> None:
        """Output beyond the limit is read and dropped. A negative number sets no limit."""
        self._most_bytes = most_bytes
        self._trim()

    async def read(self, stdout: Output, stderr: Output) -> int | None:
        """Reads both streams until the command exits. Returns its status, or None if no mark gave it."""
        status, _ = await asyncio.gather(
            _copy_past_exit(stdout, self._add_stdout), _copy_past_exit(stderr, self._add_stderr)
        )
        return status

    async def _add_stdout(self, data: bytes) -> None:
        if self._listener:
            self._listener("stdout", data)
        self._stdout += data
        self._trim()

    async def _add_stderr(self, data: bytes) -> None:
        if self._listener:
            self._listener("stderr", data)
        await self._stderr.add(data)
        await write_errors(data)

    def _trim(self) -> None:
        if self._most_bytes >= 0:
            del self._stdout[self._most_bytes :]


async def _copy_past_exit(output: Output, sink: Sink) -> int | None:
    # The end of the pipe alone would not do: a process that the command left behind can put it off for ever.
    status = await output.copy_to_mark(sink)
    with suppress(TimeoutError):
        async with asyncio.timeout(LINGER_SECONDS):
            await output.copy_to_end(sink)
    return status


async def pass_on(stdout: Output, stderr: Output) -> None:
    await asyncio.gather(stdout.hand_over(STDOUT), stderr.copy_to_end(write_errors))


def log_text(data: bytes) -> str:
    r"""A byte that is not UTF-8 is shown as `\xe9`. So is NUL, which a gateway cannot store."""
    return data.decode(errors="backslashreplace").replace("\0", r"\x00")


def last_bytes(data: bytes, most: int) -> bytes:
    """The end of `data`, which does not begin within a character."""
    if len(data) <= most:
        return data
    start = len(data) - most
    latest = min(start + _LONGEST_CHARACTER - 1, len(data))
    while start < latest and _continues_a_character(data[start]):
        start += 1
    return data[start:]


def length_of_whole_characters(data: bytes) -> int:
    """The length of `data`, less a last character that still lacks some of its bytes."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="ignore")
    decoder.decode(data[-_LONGEST_CHARACTER:])
    unfinished, _ = decoder.getstate()
    return len(data) - len(unfinished)


def _continues_a_character(byte: int) -> bool:
    return byte & 0b1100_0000 == 0b1000_0000
