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
from muster.runner.texts import last_bytes, log_text, whole_length

_INTERVAL_SECONDS = 1
# A stopped run has 10 seconds to settle, and its command may have used 6 of them.
_HURRIED_SECONDS = 3
# Of one update as JSON. The most is half of the default `limits.body_bytes`.
_MOST_BYTES, _LEAST_BYTES = 128 * 1024, 128


@dataclass
class _Piece:
    """The newest output, by the name of its stream."""

    outputs: dict[str, bytes] = field(default_factory=lambda: {"stdout": b"", "stderr": b""})
    skipped: int = 0
    """The bytes that were dropped before it."""

    def add(self, name: str, data: bytes) -> None:
        self.outputs[name] += data
        self._keep_last(name, _MOST_BYTES)

    def take(self, *, is_last: bool) -> "_Piece":
        """Leaves behind the start of a character whose end may yet come."""
        taken, self.skipped = _Piece(skipped=self.skipped), 0
        for name, data in self.outputs.items():
            length = len(data) if is_last else whole_length(data)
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
    """Holds one piece that is being sent and one that is filling, however long the gateway is away."""

    def __init__(self, run: HeldRun) -> None:
        self._run = run
        self._unsent = _Piece()
        self._most_bytes = _MOST_BYTES
        self._has_news = asyncio.Event()
        self._has_ended = asyncio.Event()
        self._next_at = 0.0

    def add(self, name: str, data: bytes) -> None:
        """Never waits, so the gateway cannot slow the command."""
        self._unsent.add(name, data)
        self._has_news.set()

    async def __aenter__(self) -> None:
        self._sending = asyncio.create_task(self._keep_sending())

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        """Sends the last piece. Once the run is being stopped, that gets only a moment."""
        self._has_ended.set()
        self._has_news.set()
        try:
            if error_type is None:
                await self._until_sent_or_stopped()
            await asyncio.wait([self._sending], timeout=_HURRIED_SECONDS)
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
            await self._has_news.wait()
            self._has_news.clear()
            if not self._unsent.is_empty:
                await asyncio.sleep(self._next_at - time.monotonic())
                await self._send(self._unsent.take(is_last=self._has_ended.is_set()))

    async def _send(self, piece: _Piece) -> None:
        while not piece.is_empty:
            update = piece.as_update(self._most_bytes)
            try:
                await self._run.continue_run(update)
                return
            except Outage as outage:
                await pause_after(outage, _INTERVAL_SECONDS)
            except MusterError as error:
                size = len(orjson.dumps(update))
                if not _is_too_large(error) or size <= _LEAST_BYTES:
                    self._skip(piece, error)
                    return
                # A gateway does not tell its limits, so they are found by trying.
                self._most_bytes = max(size // 2, _LEAST_BYTES)
            finally:
                self._next_at = time.monotonic() + _INTERVAL_SECONDS

    def _skip(self, piece: _Piece, error: MusterError) -> None:
        """The next update counts it, if there is one."""
        log.warning("%s: some of its output was refused. %s", self._run.id, error)
        if not self._has_ended.is_set():
            self._unsent.skipped += piece.skipped + sum(map(len, piece.outputs.values()))


def _is_too_large(error: MusterError) -> bool:
    return isinstance(error, PayloadError | RequestError) and error.code == ErrorCode.LIMIT_EXCEEDED
