"""Sending an HTTP response through ASGI, or past it where the server offers that."""

from collections.abc import Awaitable

from starlette.types import Message, Send

Headers = tuple[tuple[bytes, bytes], ...]

_BUFFERED_BYTES = 64 * 1024
"""A body up to this size is left to the server. The sender of a longer one waits for the client."""


class DirectSend:
    """The `send` of Muster's own server, with two shortcuts. Middleware that wraps `send` hides them.

    Each declines whatever is unusual, and ASGI's messages then do the work.
    """

    def __call__(self, message: Message) -> Awaitable[None]:
        raise NotImplementedError

    def take_body(self) -> bytearray | None:
        """The request's body, if all of it has arrived. Comes before any `receive`."""
        raise NotImplementedError

    def try_respond(self, status: int, headers: Headers, body: bytes) -> bool:
        """Sends the whole response in one write, with its length, and says whether it did."""
        raise NotImplementedError


async def respond(send: Send, status: int, headers: Headers, body: bytes) -> None:
    if (
        len(body) <= _BUFFERED_BYTES
        and isinstance(send, DirectSend)
        and send.try_respond(status, headers, body)
    ):
        return
    with_length = [*headers, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": int(status), "headers": with_length})
    await send_body(send, body)


async def send_body(send: Send, body: bytes) -> None:
    """Ends a response. A long one is waited for, so that it counts until the client has taken it."""
    if len(body) <= _BUFFERED_BYTES:
        await send({"type": "http.response.body", "body": body})
        return
    await send({"type": "http.response.body", "body": body, "more_body": True})
    await send({"type": "http.response.body"})
