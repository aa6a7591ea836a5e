"""GraphQL over HTTP."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from http import HTTPStatus
from urllib.parse import parse_qsl

import orjson
from graphql import OperationType
from starlette.types import Receive, Scope, Send

from muster.gateway.auth.rates import RateLimited
from muster.gateway.execution.operations import Request
from muster.gateway.execution.results import Rejected, Result, errors_of
from muster.gateway.transport import sse
from muster.gateway.transport.budgets import Ticket, TooManySockets
from muster.gateway.transport.negotiation import Media, acceptable
from muster.gateway.transport.service import Service, caller_left, headers_of, send_body, watching_request
from muster.model.errors import TRANSIENT, Fault, FaultCode
from muster.model.json_numbers import read_json
from muster.model.limits import Limits

_RETRY = (b"retry-after", b"1")
_HEADERS: dict[int, Sequence[tuple[bytes, bytes]]] = {
    HTTPStatus.UNAUTHORIZED: [(b"www-authenticate", b"Bearer")],
    HTTPStatus.METHOD_NOT_ALLOWED: [(b"allow", b"GET, POST")],
    HTTPStatus.TOO_MANY_REQUESTS: [_RETRY],
    HTTPStatus.SERVICE_UNAVAILABLE: [_RETRY],
}
_LONGEST_ACCEPT = 1_024


class _BadRequest(Fault):
    """A fault in the HTTP request, as opposed to the GraphQL within it."""

    def __init__(self, status: HTTPStatus, message: str, code: FaultCode = FaultCode.INVALID_INPUT) -> None:
        super().__init__(code, message)
        self.status = status


async def serve_http(service: Service, scope: Scope, receive: Receive, send: Send) -> None:
    headers = headers_of(scope)
    accepted = acceptable(headers.get(b"accept", b"")[:_LONGEST_ACCEPT])
    media = next((each for each in accepted if each is not Media.EVENTS), Media.JSON)
    try:
        authorization = headers.get(b"authorization", b"").decode("latin-1")
        credential = await service.authenticator.authenticate(authorization)
        if not accepted:
            raise _BadRequest(HTTPStatus.NOT_ACCEPTABLE, "Accept application/json or text/event-stream.")
        watching = partial(watching_request, service, authorization, credential, receive)
        with closing(Ticket(service.budgets, credential.caller)) as ticket:
            request = await _read_request(scope, headers, receive, service, ticket)
            operation = await service.prepare(credential.caller, request, ticket, watching)
            del request  # A call that waits must not keep what it does not use.
            if operation.type is OperationType.MUTATION and scope["method"] == "GET":
                raise _BadRequest(HTTPStatus.METHOD_NOT_ALLOWED, "Send a mutation by POST.")
            if accepted[0] is Media.EVENTS:
                await sse.serve_events(service, operation, ticket, watching, send)
            elif operation.type is OperationType.SUBSCRIPTION:
                message = "A subscription needs a WebSocket, or `Accept: text/event-stream`."
                raise _BadRequest(HTTPStatus.BAD_REQUEST, message)
            else:
                await service.execute(operation, ticket, watching, partial(_answer, send, media))
    except Exception as error:
        if isinstance(error, Rejected) and accepted[0] is Media.EVENTS:
            await sse.reject(error.errors, send)
        else:
            await respond(
                send, _status_of(error, media), media.value, orjson.dumps({"errors": errors_of(error)})
            )


async def _answer(send: Send, media: Media, result: Result, body: bytes) -> None:
    answered = result.data is not None and any(value is not None for value in result.data.values())
    status = HTTPStatus.SERVICE_UNAVAILABLE if not answered and result.has(*TRANSIENT) else HTTPStatus.OK
    await respond(send, status, media.value, body)


async def respond(send: Send, status: int, content_type: bytes, body: bytes) -> None:
    headers = [
        (b"content-type", content_type),
        (b"content-length", b"%d" % len(body)),
        (b"cache-control", b"no-store"),
        *_HEADERS.get(status, ()),
    ]
    await send({"type": "http.response.start", "status": int(status), "headers": headers})
    await send_body(send, body)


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


async def _read_request(
    scope: Scope, headers: dict[bytes, bytes], receive: Receive, service: Service, ticket: Ticket
) -> Request:
    limits = service.limits
    try:
        if scope["method"] == "POST":
            if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
                raise _BadRequest(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send `Content-Type: application/json`.")
            body = await _read_body(receive, service, ticket)
            await service.admit_json(body, ticket)
            return Request.parse(read_json(body), len(body))
        if scope["method"] == "GET":
            return Request.parse(
                _read_query_string(scope["query_string"], limits), len(scope["query_string"])
            )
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


async def _read_body(receive: Receive, service: Service, ticket: Ticket) -> bytearray:
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise caller_left()
        body += message.get("body", b"")
        _check_size(len(body), service.limits)
        if not message.get("more_body"):
            # PowerShell and Notepad put a byte order mark before the JSON that they save.
            return body.removeprefix(b"\xef\xbb\xbf")
        ticket.ask(len(body))
        await service.pace(len(message.get("body", b"")), ticket)


def _read_query_string(query_string: bytes, limits: Limits) -> dict[str, object]:
    _check_size(len(query_string), limits)
    return {
        name: read_json(value) if name in ("variables", "extensions") else value
        for name, value in parse_qsl(query_string.decode(), errors="strict")
    }
