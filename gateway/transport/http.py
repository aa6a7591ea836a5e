"""GraphQL over HTTP."""

from collections.abc import Awaitable
from functools import partial
from http import HTTPStatus
from urllib.parse import parse_qsl

import orjson
from graphql import OperationType
from starlette.types import Receive

from muster.gateway.execution.operations import Request
from muster.gateway.execution.results import Rejected, Result, errors_of
from muster.gateway.fairness.admission import RateLimited, Reservation, TooManySockets
from muster.gateway.transport import sse
from muster.gateway.transport.exchange import HttpExchange
from muster.gateway.transport.negotiation import Headers, Media
from muster.gateway.transport.service import Service, caller_left, parse_request, watching_request
from muster.model.errors import TRANSIENT, Fault, FaultCode
from muster.model.json_numbers import read_json
from muster.model.limits import Limits

_RETRY = (b"retry-after", b"1")
_HEADERS: dict[int, Headers] = {
    HTTPStatus.UNAUTHORIZED: ((b"www-authenticate", b"Bearer"),),
    HTTPStatus.METHOD_NOT_ALLOWED: ((b"allow", b"GET, POST"),),
    HTTPStatus.TOO_MANY_REQUESTS: (_RETRY,),
    HTTPStatus.SERVICE_UNAVAILABLE: (_RETRY,),
}
# Python 3.11 is slow to look up an enum's member.
_OK, _SUBSCRIPTION = HTTPStatus.OK, OperationType.SUBSCRIPTION


class _BadRequest(Fault):
    """A fault in the HTTP request, as opposed to the GraphQL within it."""

    def __init__(self, status: HTTPStatus, message: str, code: FaultCode = FaultCode.INVALID_INPUT) -> None:
        super().__init__(code, message)
        self.status = status


async def serve_http(service: Service, exchange: HttpExchange) -> None:
    head, response_format = exchange.head, exchange.head.response_format
    try:
        credential = await service.authenticator.authenticate(head.authorization)
        if not response_format.is_acceptable:
            raise _BadRequest(HTTPStatus.NOT_ACCEPTABLE, "Accept application/json or text/event-stream.")
        watch_caller = partial(watching_request, service, head.authorization, credential, exchange.receive)
        reservation = Reservation(service.admission, credential.caller)
        try:
            request = await _read_request(exchange, service, reservation)
            operation = await service.prepare(credential.caller, request, reservation, watch_caller)
            del request  # A call that waits must not keep what it does not use.
            if head.method == "GET" and operation.type is OperationType.MUTATION:
                raise _BadRequest(HTTPStatus.METHOD_NOT_ALLOWED, "Send a mutation by POST.")
            if response_format.as_events:
                await sse.serve_events(service, operation, reservation, watch_caller, exchange.send)
            elif operation.type is _SUBSCRIPTION:
                message = "A subscription needs a WebSocket, or `Accept: text/event-stream`."
                raise _BadRequest(HTTPStatus.BAD_REQUEST, message)
            else:
                await service.execute(operation, reservation, watch_caller, partial(_answer, exchange))
        finally:
            reservation.close()
    except Exception as error:
        if isinstance(error, Rejected) and response_format.as_events:
            await sse.reject(error.errors, exchange.send)
        else:
            await _fail(
                exchange, _status_of(error, response_format.media), orjson.dumps({"errors": errors_of(error)})
            )


def _answer(exchange: HttpExchange, result: Result, body: bytes) -> Awaitable[None]:
    if (
        result.errors
        and result.has(*TRANSIENT)
        and all(each is None for each in (result.data or {}).values())
    ):
        return _fail(exchange, HTTPStatus.SERVICE_UNAVAILABLE, body)
    return exchange.respond(_OK, exchange.head.response_format.headers, body)


async def _fail(exchange: HttpExchange, status: HTTPStatus, body: bytes) -> None:
    await exchange.respond(status, exchange.head.response_format.headers + _HEADERS.get(status, ()), body)


def _status_of(error: Exception, media: Media) -> HTTPStatus:
    match error:
        case _BadRequest():
            return error.status
        case RateLimited():
            return HTTPStatus.TOO_MANY_REQUESTS
        case Fault() if error.code in TRANSIENT or isinstance(error, TooManySockets):
            return HTTPStatus.SERVICE_UNAVAILABLE
        case Fault(code=FaultCode.UNAUTHENTICATED):
            return HTTPStatus.UNAUTHORIZED
        case Rejected() | Fault():
            # Under plain JSON a client cannot tell our 400 from a proxy's, so the specification asks for 200.
            return HTTPStatus.BAD_REQUEST if media is Media.GRAPHQL else HTTPStatus.OK
    return HTTPStatus.INTERNAL_SERVER_ERROR


async def _read_request(exchange: HttpExchange, service: Service, reservation: Reservation) -> Request:
    head, limits = exchange.head, service.limits
    try:
        if head.method == "POST":
            if not head.announces_json:
                raise _BadRequest(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send `Content-Type: application/json`.")
            body = exchange.take_body()
            if body is None:
                body = await _receive_body(exchange.receive, service, reservation)
            _check_size(len(body), limits)
            # PowerShell and Notepad put a byte order mark before the JSON that they save.
            body = body.removeprefix(b"\xef\xbb\xbf")
            await service.admit_json(body, reservation)
            return parse_request(read_json(body), len(body))
        if head.method == "GET":
            query_string = head.scope["query_string"]
            return parse_request(_read_query_string(query_string, limits), len(query_string))
    except Fault as fault:
        if isinstance(fault, _BadRequest) or fault.code is FaultCode.OVERLOADED:
            raise
        raise _BadRequest(HTTPStatus.BAD_REQUEST, str(fault)) from None
    except ValueError as error:
        raise _BadRequest(HTTPStatus.BAD_REQUEST, f"The request is not JSON in UTF-8: {error}") from None
    raise _BadRequest(HTTPStatus.METHOD_NOT_ALLOWED, "Use GET or POST.")


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.request_bytes:
        message = limits.describe("request_bytes", "The size of the request")
        raise _BadRequest(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message, FaultCode.LIMIT_EXCEEDED)


async def _receive_body(receive: Receive, service: Service, reservation: Reservation) -> bytearray:
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise caller_left()
        body += message.get("body", b"")
        if not message.get("more_body"):
            return body
        _check_size(len(body), service.limits)
        reservation.grow(len(body))
        await service.charge_for_reading(len(message.get("body", b"")), reservation)


def _read_query_string(query_string: bytes, limits: Limits) -> dict[str, object]:
    _check_size(len(query_string), limits)
    return {
        name: read_json(value) if name in ("variables", "extensions") else value
        for name, value in parse_qsl(query_string.decode(), errors="strict")
    }
