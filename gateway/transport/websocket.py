"""The `graphql-transport-ws` protocol."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from typing import Any

import orjson
from graphql import OperationType
from starlette.types import Message, Receive, Scope, Send

from muster.gateway.execution.operations import Operation
from muster.gateway.execution.results import Formatted, Result, errors_of
from muster.gateway.execution.subscribers import SINK_EXTENSION, MessageSink, QueuedSink, Subscriber
from muster.gateway.fairness.admission import Reservation
from muster.gateway.transport.exchange import headers_of
from muster.gateway.transport.service import Service, caller_left, parse_request
from muster.model.callers import Caller
from muster.model.errors import Fault, FaultCode
from muster.model.json_numbers import check_integers

SUBPROTOCOL = "graphql-transport-ws"
_INIT_SECONDS = 5
_CLOSING_SECONDS = 1
_REASON_BYTES = 123


class Close(IntEnum):
    TOO_BIG = 1009
    RESTARTING = 1012
    TRY_AGAIN_LATER = 1013
    BAD_MESSAGE = 4400
    NOT_INITIALISED = 4401
    FORBIDDEN = 4403
    SUBPROTOCOL_NOT_ACCEPTABLE = 4406
    INITIALISATION_TIMEOUT = 4408
    DUPLICATE_ID = 4409
    INITIALISED_TWICE = 4429


class _Violation(Exception):
    def __init__(self, code: Close, reason: str) -> None:
        self.code = code
        self.reason = reason


class _OpenOperation:
    """An operation whose answers the client wants. Closing `wanted` gives up on it."""

    def __init__(self) -> None:
        self.wanted = contextlib.ExitStack()
        self.is_wanted = True

    def watch_caller(self, end: Callable[[Fault], None]) -> contextlib.AbstractContextManager[object]:
        if self.is_wanted:
            self.wanted.callback(end, caller_left())
        else:
            end(caller_left())
        return contextlib.nullcontext()

    def stop(self) -> None:
        self.is_wanted = False
        self.wanted.close()


async def serve_websocket(service: Service, scope: Scope, receive: Receive, send: Send) -> None:
    await receive()
    headers = headers_of(scope)
    if not _is_origin_allowed(headers, service.allowed_origins):
        service.note_refused_origin(headers[b"origin"].decode("latin-1"))
        await send({"type": "websocket.close"})
        return
    has_subprotocol = SUBPROTOCOL in scope["subprotocols"]
    await send({"type": "websocket.accept", "subprotocol": SUBPROTOCOL if has_subprotocol else None})
    offered = scope.get("extensions", {}).get(SINK_EXTENSION) or {
        "sink": QueuedSink(lambda text: send({"type": "websocket.send", "text": text.decode()})),
        "on_token": lambda: None,
    }
    connection = _Connection(service, send, headers.get(b"authorization", b"").decode("latin-1"), **offered)
    del headers
    await connection.serve(receive, has_subprotocol=has_subprotocol)


def _is_origin_allowed(headers: dict[bytes, bytes], allowed_origins: tuple[str, ...]) -> bool:
    """Browsers apply no CORS to WebSockets, so the same list is applied here."""
    origin = headers.get(b"origin", b"").decode("latin-1").lower()
    same_site = origin.partition("://")[2] == headers.get(b"host", b"").decode("latin-1").lower()
    return not origin or same_site or origin in allowed_origins or "*" in allowed_origins


class _Connection:
    def __init__(
        self,
        service: Service,
        send: Send,
        authorization: str,
        sink: MessageSink,
        on_token: Callable[[], None],
    ) -> None:
        self._service = service
        self._send = send
        self._authorization = authorization
        self._sink = sink
        self._on_token = on_token
        self._caller: Caller | None = None
        self._operations: dict[str, _OpenOperation] = {}
        self._unfinished = 0
        """An operation that the client has given up on still counts until it has finished."""
        self._exits = contextlib.ExitStack()
        self._closing: tuple[Close, str] | None = None
        self._deadline = asyncio.timeout(_INIT_SECONDS)

    async def serve(self, receive: Receive, *, has_subprotocol: bool) -> None:
        try:
            async with self._deadline:
                with self._exits, self._service.until_shutdown(self._on_shutdown):
                    if not has_subprotocol:
                        raise _Violation(
                            Close.SUBPROTOCOL_NOT_ACCEPTABLE, f"Use the subprotocol {SUBPROTOCOL}."
                        )
                    while (event := await receive())["type"] == "websocket.receive":
                        await self._handle(*self._decode(event))
                        del event  # Or an idle socket would keep its last frame.
                        # A client that asks without reading is not read from either.
                        while self._sink.is_congested:
                            await self._sink.drained()
        except TimeoutError:
            self._closing = self._closing or (Close.INITIALISATION_TIMEOUT, "Send `connection_init` first.")
        except _Violation as violation:
            self._closing = (violation.code, violation.reason)
        except Fault as fault:
            self._closing = _closing_for(fault)
        finally:
            for operation_id in list(self._operations):
                self._stop(operation_id)
        if self._closing:
            await self._close(*self._closing)
        self._sink.discard()

    def _interrupt(self, code: Close, reason: str) -> None:
        """Ends `serve` from outside, wherever it is waiting."""
        if self._closing is None and not self._deadline.expired():
            self._closing = (code, reason)
            self._deadline.reschedule(0)

    def _on_shutdown(self) -> None:
        self._interrupt(Close.RESTARTING, "This gateway is shutting down. Reconnect and resume.")

    def _on_token_end(self, fault: Fault) -> None:
        self._interrupt(*_closing_for(fault))

    async def _close(self, code: Close, reason: str) -> None:
        reason = reason.encode()[:_REASON_BYTES].decode(errors="ignore")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                await self._sink.drained()
        with contextlib.suppress(OSError, RuntimeError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                await self._send({"type": "websocket.close", "code": int(code), "reason": reason})

    def _decode(self, event: Message) -> tuple[dict[str, Any], bytes]:
        text, limits = event.get("text"), self._service.limits
        if text is None:
            raise _Violation(Close.BAD_MESSAGE, "Send text frames, not binary ones.")
        frame = text.encode()
        if len(frame) > limits.request_bytes:
            raise _Violation(Close.TOO_BIG, limits.describe("request_bytes", "The size of the frame"))
        try:
            message = orjson.loads(frame)
        except ValueError as error:
            raise _Violation(Close.BAD_MESSAGE, f"The frame is not JSON: {error}") from None
        if not isinstance(message, dict) or not isinstance(message.get("payload"), dict | None):
            raise _Violation(Close.BAD_MESSAGE, "A message is a JSON object, and so is its payload.")
        return message, frame

    async def _handle(self, message: dict[str, Any], frame: bytes) -> None:
        match message:
            case {"type": "connection_init"}:
                await self._initialise(message.get("payload") or {})
            case {"type": "subscribe", "id": str(operation_id), "payload": dict(payload)} if operation_id:
                await self._start(operation_id, payload, frame)
            case {"type": "complete", "id": str(operation_id)}:
                self._stop(operation_id)
            case {"type": "ping"}:
                self._sink.put(b'{"type":"pong"}')
            case {"type": "pong"}:
                pass
            case _:
                raise _Violation(Close.BAD_MESSAGE, "The message has an unknown type, or lacks a field.")

    async def _initialise(self, payload: dict[str, Any]) -> None:
        if self._caller:
            raise _Violation(Close.INITIALISED_TWICE, "Too many initialisation requests")
        if not self._closing:
            self._deadline.reschedule(None)
        sent = payload.get("authorization") or payload.get("Authorization") or self._authorization
        authorization = " ".join(str(sent).split())  # Trimmed, as the socket keeps it for life.
        authenticator = self._service.authenticator
        credential = await authenticator.authenticate(authorization)
        self._exits.enter_context(authenticator.watching(authorization, credential, self._on_token_end))
        self._exits.enter_context(self._service.admission.holding_sockets(credential.caller, 1))
        self._on_token()
        self._caller = credential.caller
        self._sink.put(b'{"type":"connection_ack"}')

    async def _start(self, operation_id: str, payload: dict[str, Any], frame: bytes) -> None:
        if self._caller is None:
            raise _Violation(Close.NOT_INITIALISED, "Unauthorized")
        if operation_id in self._operations:
            raise _Violation(Close.DUPLICATE_ID, f"Subscriber for {operation_id} already exists")
        try:
            request = parse_request(payload, len(frame))
        except Fault as fault:
            raise _Violation(Close.BAD_MESSAGE, str(fault)) from None
        opened = self._operations[operation_id] = _OpenOperation()
        try:
            with contextlib.ExitStack() as held:
                self._count_operation(held)
                reservation = held.enter_context(
                    contextlib.closing(Reservation(self._service.admission, self._caller))
                )
                await self._service.admit_json(frame, reservation)
                check_integers(frame)  # Here, it ends this operation and not the socket.
                operation = await self._service.prepare(self._caller, request, reservation)
                if operation.type is OperationType.SUBSCRIPTION:
                    held.enter_context(self._service.admission.holding_subscription(reservation.caller))
                    end = partial(self._end_for, operation_id)
                    held.enter_context(self._service.long_lived(operation, reservation, end))
                    opened.wanted.push(held.pop_all())
                    self._subscribe(operation_id, opened, operation)
                else:
                    self._service.background.start(
                        self._execute(operation_id, opened, operation, reservation, held.pop_all())
                    )
        except Exception as error:
            self._fail(operation_id, errors_of(error))

    def _count_operation(self, held: contextlib.ExitStack) -> None:
        limits = self._service.limits
        if self._unfinished >= limits.operations_per_socket:
            message = limits.describe("operations_per_socket", "The number of operations on this socket")
            raise Fault(FaultCode.LIMIT_EXCEEDED, message)
        self._unfinished += 1

        @held.callback
        def give_back() -> None:
            self._unfinished -= 1

    def _subscribe(self, operation_id: str, opened: _OpenOperation, operation: Operation) -> None:
        subscriber = Subscriber(self._sink, _next(operation_id), b"}", partial(self._fail, operation_id))
        self._service.subscriptions.subscribe(subscriber, operation)
        opened.wanted.callback(self._service.subscriptions.unsubscribe, subscriber)

    async def _execute(
        self,
        operation_id: str,
        opened: _OpenOperation,
        operation: Operation,
        reservation: Reservation,
        held: contextlib.ExitStack,
    ) -> None:
        async def send(_result: Result, encoded: bytes) -> None:
            if opened.is_wanted:
                self._stop(operation_id)
                self._sink.put(b"".join((_next(operation_id), encoded, b"}")))
                self._sink.put(orjson.dumps({"id": operation_id, "type": "complete"}))
                if self._sink.is_congested:  # The answer counts until the client has taken it.
                    await self._sink.drained()

        with held:
            try:
                await self._service.execute(operation, reservation, opened.watch_caller, send)
            except Exception as error:
                if opened.is_wanted:
                    self._fail(operation_id, errors_of(error))

    def _stop(self, operation_id: str) -> None:
        """A query or mutation stops waiting, but otherwise runs on, so that none is left half done."""
        if opened := self._operations.pop(operation_id, None):
            opened.stop()

    def _end_for(self, operation_id: str, fault: Fault) -> None:
        self._fail(operation_id, errors_of(fault))

    def _fail(self, operation_id: str, errors: Sequence[Formatted]) -> None:
        self._stop(operation_id)
        self._sink.put(_error(operation_id, errors))


def _next(operation_id: str) -> bytes:
    return b'{"id":%b,"type":"next","payload":' % orjson.dumps(operation_id)


def _error(operation_id: str, errors: Sequence[Formatted]) -> bytes:
    return orjson.dumps({"id": operation_id, "type": "error", "payload": errors})


def _closing_for(fault: Fault) -> tuple[Close, str]:
    code = Close.FORBIDDEN if fault.code is FaultCode.UNAUTHENTICATED else Close.TRY_AGAIN_LATER
    return code, f"{fault.code}: {fault}"
