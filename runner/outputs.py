"""What becomes of a command's output: it is captured, or passed on as our own."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from muster.runner.pipes import STDOUT, Output, Sink, Tail, write_errors
from muster.runner.texts import last_bytes

LINGER_SECONDS = 1
"""How long output may follow the command's exit, as it does from the `tee` of `exec > >(tee log)`."""
_STDERR_BYTES = 2_000

Listener = Callable[[str, bytes], None]
"""Is given "stdout" or "stderr", and what has just come on it."""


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
        """The rest is read and dropped. A negative number sets no limit."""
        self._most_bytes = most_bytes
        self._trim()

    async def read(self, stdout: Output, stderr: Output) -> int | None:
        """Each stream is marked with the command's status once it exits. Returns that, if it came."""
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
