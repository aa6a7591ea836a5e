"""GraphQL over Server-Sent Events, with one connection for each operation."""

import asyncio
from collections.abc import Sequence

import orjson
from graphql import OperationType
from starlette.types import Send

from muster.fleet.wakeups.waiters import Parking
from muster.gateway.execution.operations import Operation
from muster.gateway.execution.outlets import QueueOutlet
from muster.gateway.execution.results import Formatted, errors_of
from muster.gateway.execution.subscribers import Subscriber
from muster.gateway.transport.budgets import Ticket
from muster.gateway.transport.exchange import send_body
from muster.gateway.transport.negotiation import Media
from muster.gateway.transport.service import Service
from muster.model.errors import Fault

_NEXT, _END = b"event: next\ndata: ", b"\n\n"
_COMPLETE = b"event: complete\ndata:\n\n"
_COMMENT = b":\n\n"
_FAREWELL_SECONDS = 5
_START = {
    "type": "http.response.start",
    "status": 200,
    "headers": [
        (b"content-type", Media.EVENTS.value),
        (b"cache-control", b"no-store"),
        (b"x-accel-buffering", b"no"),  # Or nginx holds events back.
    ],
}


def _last(result: bytes) -> bytes:
    return _NEXT + result + _END + _COMPLETE


def _failure(errors: Sequence[Formatted]) -> bytes:
    return _last(orjson.dumps({"errors": errors}))


async def _send_whole(body: bytes, send: Send) -> None:
    await send(dict(_START))
    await send_body(send, body)


async def reject(errors: Sequence[Formatted], send: Send) -> None:
    """A browser's EventSource hides the body of an error status, so errors go in the stream."""
    await _send_whole(_failure(errors), send)


async def _keeping_alive(outlet: QueueOutlet, last_words: asyncio.Future[bytes], seconds: float) -> bytes:
    """Proxies close a silent response, and a live query is silent while its answer stands."""
    while True:
        await asyncio.wait([last_words], timeout=seconds)
        if last_words.done():
            return last_words.result()
        if not outlet.is_congested:
            outlet.put(_COMMENT)


async def serve_events(
    service: Service, operation: Operation, ticket: Ticket, watching: Parking, send: Send
) -> None:
    if operation.type is not OperationType.SUBSCRIPTION:
        await service.execute(
            operation, ticket, watching, lambda _, encoded: _send_whole(_last(encoded), send)
        )
        return

    outlet = QueueOutlet(lambda body: send({"type": "http.response.body", "body": body, "more_body": True}))
    last_words: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()

    def end(words: bytes = b"") -> None:
        """Without `complete` among the words, the client knows to reconnect."""
        service.cohorts.unsubscribe(subscriber)
        if not last_words.done():
            last_words.set_result(words)

    def end_for(fault: Fault) -> None:
        end(_failure(errors_of(fault)))

    subscriber = Subscriber(outlet, _NEXT, _END, lambda errors: end(_failure(errors)))
    with (
        service.socket(ticket.caller, end),
        service.budgets.holding_subscription(ticket.caller),
        service.lasting(operation, ticket, end_for),
        watching(end_for),
    ):
        await send(dict(_START))
        try:
            if not last_words.done():
                service.cohorts.subscribe(subscriber, operation)
            outlet.put(await _keeping_alive(outlet, last_words, service.fleet.policy.idle_batch_seconds))
            async with asyncio.timeout(_FAREWELL_SECONDS):
                await outlet.drained()
                await send({"type": "http.response.body"})
        except TimeoutError:
            pass  # It has stopped reading. The server drops a response that is left unfinished.
        finally:
            end()
            outlet.discard()
