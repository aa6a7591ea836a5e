"""One HTTP request and its answer, whichever server carries them."""

from collections.abc import Awaitable, Callable

from starlette.types import Receive, Scope, Send

from muster.gateway.transport.negotiation import Headers, negotiate

BUFFERED_BYTES = 64 * 1024
"""A body up to this size is left to the server. The sender of a longer one waits for the client."""
_LONGEST_ACCEPT = 1_024


def headers_of(scope: Scope) -> dict[bytes, bytes]:
    return dict(scope["headers"])


class RequestHead:
    """A request's method, and the headers that the transport reads."""

    def __init__(self, scope: Scope) -> None:
        headers = headers_of(scope)
        media_type = headers.get(b"content-type", b"").partition(b";")[0]
        self.scope = scope
        self.method: str = scope["method"]
        self.authorization = headers.get(b"authorization", b"").decode("latin-1")
        self.response_format = negotiate(headers.get(b"accept", b"")[:_LONGEST_ACCEPT])
        self.announces_json = media_type.strip().lower() == b"application/json"
        self.has_origin = b"origin" in headers


class HttpExchange:
    """Works through ASGI's messages. Muster's own server has a subclass that seldom needs them."""

    def __init__(self, head: RequestHead, receive: Receive, send: Send) -> None:
        self.head = head
        self.receive = receive
        self.send = send

    def take_body(self) -> bytes | bytearray | None:
        """The request's body, if the server holds all of it. Otherwise it comes from `receive`."""
        return None

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        with_length = [*headers, (b"content-length", b"%d" % len(body))]
        await self.send({"type": "http.response.start", "status": int(status), "headers": with_length})
        await send_body(self.send, body)


ServePost = Callable[[HttpExchange], Awaitable[None]]


async def send_body(send: Send, body: bytes) -> None:
    """Ends a response. A long one is waited for, so that it counts until the client has taken it."""
    if len(body) <= BUFFERED_BYTES:
        await send({"type": "http.response.body", "body": body})
        return
    await send({"type": "http.response.body", "body": body, "more_body": True})
    await send({"type": "http.response.body"})
