"""A fast path: a POST to /graphql goes straight to the transport, and a connection keeps one idle timer."""

import asyncio
import logging
import math
import time
from functools import lru_cache
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from muster.gateway.transport.exchange import BUFFERED_BYTES, HttpExchange, RequestHead, ServePost
from muster.gateway.transport.negotiation import Headers

log = logging.getLogger(__name__)

_POST_TO_GRAPHQL = {"method": "POST", "path": "/graphql", "raw_path": b"/graphql", "query_string": b""}


@lru_cache(maxsize=32)
def _head(status: int, headers: Headers) -> bytes:
    return STATUS_LINE[status] + b"".join(b"%s: %s\r\n" % header for header in headers) + b"content-length: "


def encode_response(status: int, headers: Headers, body: bytes) -> bytes:
    """The headers are not checked, so none may hold a caller's text."""
    return b"%s%d\r\n\r\n%s" % (_head(status, headers), len(body), body)


class Post(RequestResponseCycle, HttpExchange):  # type: ignore[misc]
    """One POST. It is uvicorn's cycle, whose state the guards read and whose ASGI serves rare cases."""

    access_log = disconnected = waiting_for_100_continue = response_started = response_complete = False
    keep_alive = more_body = True
    chunked_encoding = None
    expected_content_length = 0

    def __init__(self, connection: "DirectHttp", head: RequestHead) -> None:
        self.head = head
        self.scope = head.scope  # type: ignore[assignment]
        self.body = bytearray()
        self.transport = connection.transport
        self.flow = connection.flow
        self.default_headers = connection.server_state.default_headers
        self.on_response = connection.on_response_complete
        self.message_event = asyncio.Event()

    async def run(self, serve: ServePost) -> None:
        try:
            await serve(self)
        except Exception:
            log.exception("A request could not be answered.")
        finally:
            if not (self.response_complete or self.disconnected):
                self.transport.close()
            del self.on_response  # Or this cycle would keep a closed connection until a collection.

    def take_body(self) -> bytearray | None:
        if self.more_body or self.disconnected or self.flow.read_paused:
            return None
        body, self.body = self.body, bytearray()
        self.waiting_for_100_continue = False
        return body

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        is_unusual = self.response_started or self.disconnected or not self.keep_alive
        if is_unusual or self.flow.write_paused or len(body) > BUFFERED_BYTES:
            await super().respond(status, headers, body)
            return
        self.response_started = self.response_complete = True
        self.waiting_for_100_continue = False
        self.transport.write(encode_response(status, (*self.default_headers, *headers), body))
        self.on_response()


class DirectHttp(HttpToolsProtocol):
    """Needs a subclass that keeps uvicorn's queue of pipelined requests empty."""

    _idle_since = math.inf
    _idle_timer: asyncio.TimerHandle | None = None

    def __init__(self, serve_post: ServePost, **uvicorn_arguments: Any) -> None:
        super().__init__(**uvicorn_arguments)
        self._serve_post = serve_post

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_idle_timer()
        super().connection_lost(exc)

    def handle_websocket_upgrade(self) -> None:
        self._stop_idle_timer()
        super().handle_websocket_upgrade()

    def on_headers_complete(self) -> None:
        parser = self.parser
        if self.url != b"/graphql" or parser.get_method() != b"POST" or parser.should_upgrade():
            super().on_headers_complete()
            return
        version = self.scope["http_version"] = parser.get_http_version()
        self.scope.update(_POST_TO_GRAPHQL)  # type: ignore[typeddict-item]
        self.cycle = post = Post(self, RequestHead(self.scope))  # type: ignore[arg-type]
        post.keep_alive = version != "1.0" and parser.should_keep_alive()
        post.waiting_for_100_continue = self.expect_100_continue
        task = self.loop.create_task(post.run(self._serve_post))
        task.add_done_callback(self.tasks.discard)
        self.tasks.add(task)

    def on_response_complete(self) -> None:
        if not self.transport.is_closing():
            self.flow.resume_reading()
            self._idle_since = time.monotonic()
            if self._idle_timer is None:
                self._close_if_idle()

    def _unset_keepalive_if_required(self) -> None:
        self._idle_since = math.inf

    def _close_if_idle(self) -> None:
        """Requests move the deadline and leave the timer, which is far cheaper than a timer for each."""
        self._idle_timer = None
        seconds_left = self._idle_since + self.timeout_keep_alive - time.monotonic()
        if seconds_left <= 0:
            self.transport.close()
        elif seconds_left < math.inf:
            self._idle_timer = self.loop.call_later(seconds_left, self._close_if_idle)

    def _stop_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
