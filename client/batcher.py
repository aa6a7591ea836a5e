"""Merges the calls of one mutation that are made together into few requests."""

import asyncio
from collections import deque
from collections.abc import Iterable, Iterator
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import TypeVar
from weakref import WeakKeyDictionary

import orjson

from muster.client import values
from muster.client.connection import Connection, accepted, dumps, refuses_token
from muster.client.errors import RequestError
from muster.client.inputs import Json

T = TypeVar("T")

_MOST_INPUTS = 100
_MOST_BYTES = 512 * 1024  # Half the default of `limits.request_bytes`.
# With this many requests in flight, new calls are held until one is answered, or for `_LINGER` seconds.
_BUSY_REQUESTS = 2
_LINGER = 0.005


def batches(sized: Iterable[tuple[T, int]]) -> Iterator[list[T]]:
    """Cuts inputs, each with its size in bytes, into lists that fit a request."""
    batch, total = list[T](), 0
    for each, size in sized:
        if batch and (len(batch) == _MOST_INPUTS or total + size > _MOST_BYTES):
            yield batch
            batch, total = [], 0
        batch.append(each)
        total += size
    if batch:
        yield batch


@dataclass(frozen=True)
class _Call:
    json: bytes
    payload: asyncio.Future[Json]
    """Cancelled if the caller has gone."""
    context: Context = field(default_factory=copy_context)
    """A request is sent in its first call's context, so a traced request has that call as its parent."""


@dataclass
class _Queue:
    """The calls of one event loop."""

    waiting: list[_Call] = field(default_factory=list)
    flush: asyncio.Handle | None = None
    sending: set[asyncio.Task[None]] = field(default_factory=set)


class Batcher:
    """For a mutation that takes `$inputs`, gives a payload for each, and is safe to repeat.

    The calls of one iteration of the event loop are applied in their order.
    """

    def __init__(
        self,
        connection: Connection,
        document: str,
        *,
        patience: float,
        timeout: float | None = None,
        longest_wait: float = inf,
    ) -> None:
        """The options are those of `Connection.execute`."""
        self._transport = connection.transport
        self._document = document
        self._post = partial(connection.send, patience=patience, timeout=timeout, longest_wait=longest_wait)
        self._queues = WeakKeyDictionary[asyncio.AbstractEventLoop, _Queue]()

    async def write(self, fields: Json) -> Json:
        """Like `Connection.write`."""
        return accepted(await self._transport.run(self._call(dumps(values.encode(fields, "input")))))

    async def _call(self, json: bytes) -> Json:
        loop = asyncio.get_running_loop()
        queue = self._queues.get(loop) or self._queues.setdefault(loop, _Queue())
        call = _Call(json, loop.create_future())
        if len(json) > _MOST_BYTES:  # Sent alone: a gateway may hang up, which looks like an outage.
            self._start(queue, [call])
        else:
            queue.waiting.append(call)
            if queue.flush is None:
                flush, is_busy = partial(self._flush, queue), len(queue.sending) >= _BUSY_REQUESTS
                queue.flush = loop.call_later(_LINGER, flush) if is_busy else loop.call_soon(flush)
        return await call.payload

    def _flush(self, queue: _Queue) -> None:
        if queue.flush:
            queue.flush.cancel()
            calls, queue.waiting, queue.flush = queue.waiting, [], None
            self._start(queue, calls)

    def _start(self, queue: _Queue, calls: list[_Call]) -> None:
        def end(task: asyncio.Task[None]) -> None:
            queue.sending.remove(task)
            for call in calls:  # A call is still open here only if the loop is closing.
                call.payload.cancel()
            self._flush(queue)

        queue.sending.add(task := calls[0].context.run(asyncio.create_task, self._send(calls)))
        task.add_done_callback(end)
        # Once no caller is left, the request is given up.
        answered = asyncio.gather(*(call.payload for call in calls), return_exceptions=True)
        answered.add_done_callback(lambda _: task.cancel())

    async def _send(self, calls: list[_Call]) -> None:
        unsent = deque(batches((call, len(call.json)) for call in calls))
        try:
            while unsent:
                if batch := _awaited(unsent.popleft()):
                    unsent.extendleft(reversed(await self._send_or_halve(batch)))
        except Exception as error:
            _fail(calls, error)

    async def _send_or_halve(self, batch: list[_Call]) -> list[list[_Call]]:
        """One input can fail a whole request, as can its size. Returns the parts to try instead."""

        def body() -> bytes:
            batch[:] = _awaited(batch)  # A repeat leaves out the callers that have gone.
            inputs = [orjson.Fragment(call.json) for call in batch]
            return dumps({"query": self._document, "variables": {"inputs": inputs}})

        try:
            data = await self._post(body)
        except RequestError as error:
            if refuses_token(error):
                raise
            if half := len(batch) // 2:
                return [batch[:half], batch[half:]]
            _fail(batch, error)
            return []
        [payloads] = data.values()
        for call, payload in zip(batch, payloads, strict=True):
            if not call.payload.done():
                call.payload.set_result(payload)
        return []


def _awaited(calls: list[_Call]) -> list[_Call]:
    return [call for call in calls if not call.payload.done()]


def _fail(calls: list[_Call], error: Exception) -> None:
    for call in _awaited(calls):
        call.payload.set_exception(error)
