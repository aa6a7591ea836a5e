"""GraphQL over Server-Sent Events, with one connection for each operation."""

import asyncio
from collections.abc import Sequence

import orjson
from graphql import OperationType
from starlette.types import Send

from muster.fleet.wakeups.waiters import Parking
from muster.gateway.execution.operations import Operation
from muster.gateway.execution.results import Formatted, errors_of
from muster.gateway.execution.subscribers import QueuedSink, Subscriber
from muster.gateway.fairness.admission import Reservation
from muster.gateway.transport.exchange import send_body
from muster.gateway.transport.negotiation import Media
from muster.gateway.transport.service import Service
from muster.model.errors import Fault

_NEXT, _END = b"event: next\ndata: ", b"\n\n"
_COMPLETE = b"event: complete\ndata:\n\n"
_COMMENT = b":\n\n"
_CLOSING_SECONDS = 5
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


async def _keep_alive_until(sink: QueuedSink, final_event: asyncio.Future[bytes], seconds: float) -> bytes:
    """Proxies close a silent response, and a live query is silent while its answer stands."""
    while True:
        await asyncio.wait([final_event], timeout=seconds)
        if final_event.done():
            return final_event.result()
        if not sink.is_congested:
            sink.put(_COMMENT)


async def serve_events(
    service: Service, operation: Operation, reservation: Reservation, watch_caller: Parking, send: Send
) -> None:
    if operation.type is not OperationType.SUBSCRIPTION:
        await service.execute(
            operation, reservation, watch_caller, lambda _, encoded: _send_whole(_last(encoded), send)
        )
        return

    sink = QueuedSink(lambda body: send({"type": "http.response.body", "body": body, "more_body": True}))
    final_event: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()

    def end(event: bytes = b"") -> None:
        """A stream that ends with no `complete` event tells the client to reconnect."""
        service.subscriptions.unsubscribe(subscriber)
        if not final_event.done():
            final_event.set_result(event)

    def end_for(fault: Fault) -> None:
        end(_failure(errors_of(fault)))

    subscriber = Subscriber(sink, _NEXT, _END, lambda errors: end(_failure(errors)))
    with (
        service.socket(reservation.caller, end),
        service.admission.holding_subscription(reservation.caller),
        service.long_lived(operation, reservation, end_for),
        watch_caller(end_for),
    ):
        await send(dict(_START))
        try:
            if not final_event.done():
                service.subscriptions.subscribe(subscriber, operation)
            sink.put(await _keep_alive_until(sink, final_event, service.fleet.policy.idle_batch_seconds))
            async with asyncio.timeout(_CLOSING_SECONDS):
                await sink.drained()
                await send({"type": "http.response.body"})
        except TimeoutError:
            pass  # The client has stopped reading. The server drops a response that is left unfinished.
        finally:
            end()
            sink.discard()
