"""Sends a command's output as updates of its run, for `muster work --stream`."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field

import orjson

from muster.client import Json, Outage, PayloadError, RequestError
from muster.client.backoff import pause_after
from muster.client.connection import log
from muster.client.worker.runs import HeldRun
from muster.model.errors import ErrorCode, MusterError
from muster.runner.outputs import last_bytes, length_of_whole_characters, log_text

_INTERVAL_SECONDS = 1
# A stopped run has 10 seconds to settle, and its command may have used 6 of them.
_STOPPING_SECONDS = 3
# Bounds on one update's size as JSON. The upper is half of the default `limits.body_bytes`.
_MOST_BYTES, _LEAST_BYTES = 128 * 1024, 128


@dataclass
class _Chunk:
    """The newest output, by the name of its stream."""

    outputs: dict[str, bytes] = field(default_factory=lambda: {"stdout": b"", "stderr": b""})
    skipped: int = 0
    """How many bytes were dropped before this chunk."""

    def add(self, name: str, data: bytes) -> None:
        self.outputs[name] += data
        self._keep_last(name, _MOST_BYTES)

    def take(self, *, is_last: bool) -> "_Chunk":
        """Empties this chunk into a new one, but for a last character whose bytes are still to come."""
        taken, self.skipped = _Chunk(skipped=self.skipped), 0
        for name, data in self.outputs.items():
            length = len(data) if is_last else length_of_whole_characters(data)
            taken.outputs[name], self.outputs[name] = data[:length], data[length:]
        return taken

    @property
    def is_empty(self) -> bool:
        return not (self.skipped or any(self.outputs.values()))

    def as_update(self, most_bytes: int) -> Json:
        """Drops the start of the longer output until it fits, so that a flood on one spares the other."""
        while True:
            texts = {name: log_text(data) for name, data in self.outputs.items() if data}
            update: Json = {**texts, "skippedBytes": self.skipped} if self.skipped else texts
            if (excess := len(orjson.dumps(update)) - most_bytes) <= 0:
                return update
            longer = max(self.outputs, key=lambda name: len(self.outputs[name]))
            length = len(self.outputs[longer])
            # One byte may take six in JSON, so dropping the whole excess at once could drop far too much.
            self._keep_last(longer, max(length - excess, length * 3 // 4))

    def _keep_last(self, name: str, most: int) -> None:
        kept = last_bytes(self.outputs[name], most)
        self.skipped += len(self.outputs[name]) - len(kept)
        self.outputs[name] = kept


class OutputStream:
    """Holds one chunk that is being sent and one that is filling, however long the gateway is away."""

    def __init__(self, run: HeldRun) -> None:
        self._run = run
        self._unsent = _Chunk()
        self._most_bytes = _MOST_BYTES
        self._has_output = asyncio.Event()
        self._has_ended = asyncio.Event()
        self._next_at = 0.0

    def add(self, name: str, data: bytes) -> None:
        """Never waits, so the gateway cannot slow the command."""
        self._unsent.add(name, data)
        self._has_output.set()

    async def __aenter__(self) -> None:
        self._sending = asyncio.create_task(self._keep_sending())

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        """Sends the last chunk. Once the run is being stopped, that gets only a moment."""
        self._has_ended.set()
        self._has_output.set()
        try:
            if error_type is None:
                await self._until_sent_or_stopped()
            await asyncio.wait([self._sending], timeout=_STOPPING_SECONDS)
        finally:
            if self._sending.cancel():
                log.warning("%s: the end of its output was not sent.", self._run.id)

    async def _until_sent_or_stopped(self) -> None:
        try:
            await asyncio.wait([self._sending])
        except asyncio.CancelledError:
            # The command has finished, and a stop that comes now must not cost the run its result.
            if task := asyncio.current_task():
                task.uncancel()

    async def _keep_sending(self) -> None:
        # A quick command then makes a single update, and its result waits for no interval.
        with suppress(TimeoutError):
            await asyncio.wait_for(self._has_ended.wait(), _INTERVAL_SECONDS)
        while not (self._has_ended.is_set() and self._unsent.is_empty):
            await self._has_output.wait()
            self._has_output.clear()
            if not self._unsent.is_empty:
                await asyncio.sleep(self._next_at - time.monotonic())
                await self._send(self._unsent.take(is_last=self._has_ended.is_set()))

    async def _send(self, chunk: _Chunk) -> None:
        while not chunk.is_empty:
            update = chunk.as_update(self._most_bytes)
            try:
                await self._run.continue_run(update)
                return
            except Outage as outage:
                await pause_after(outage, _INTERVAL_SECONDS)
            except MusterError as error:
                size = len(orjson.dumps(update))
                if not _is_too_large(error) or size <= _LEAST_BYTES:
                    self._skip(chunk, error)
                    return
                # A gateway does not tell its limits, so they are found by trying.
                self._most_bytes = max(size // 2, _LEAST_BYTES)
            finally:
                self._next_at = time.monotonic() + _INTERVAL_SECONDS

    def _skip(self, chunk: _Chunk, error: MusterError) -> None:
        """The next update, if there is one, reports the chunk as skipped."""
        log.warning("%s: some of its output was refused. %s", self._run.id, error)
        if not self._has_ended.is_set():
            self._unsent.skipped += chunk.skipped + sum(map(len, chunk.outputs.values()))


def _is_too_large(error: MusterError) -> bool:
    return isinstance(error, PayloadError | RequestError) and error.code == ErrorCode.LIMIT_EXCEEDED
