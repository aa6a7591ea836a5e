"""A fast path: a POST to /graphql skips ASGI's messages, and a connection keeps one keep-alive timer."""

import asyncio
import math
import time
from functools import lru_cache

from uvicorn.protocols.http.flow_control import CLOSE_HEADER
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from muster.gateway.transport.messages import DirectSend, Headers

_POST_TO_GRAPHQL = {"method": "POST", "path": "/graphql", "raw_path": b"/graphql", "query_string": b""}


@lru_cache(maxsize=32)
def _head(status: int, headers: Headers) -> bytes:
    return STATUS_LINE[status] + b"".join(b"%s: %s\r\n" % header for header in headers) + b"content-length: "


def encode_response(status: int, headers: Headers, body: bytes) -> bytes:
    """The headers are not checked, so none may hold a caller's text."""
    return b"%s%d\r\n\r\n%s" % (_head(status, headers), len(body), body)


class _DirectCycle(RequestResponseCycle, DirectSend):
    """The shortcuts leave the cycle as uvicorn's own methods would, so the guards see no difference."""

    __call__ = RequestResponseCycle.send  # type: ignore[assignment]

    @property
    def send(self) -> DirectSend:  # type: ignore[override]
        """What uvicorn hands to the application."""
        return self

    def take_body(self) -> bytearray | None:
        if self.more_body or self.disconnected or self.flow.read_paused:
            return None
        body, self.body = self.body, bytearray()
        self.waiting_for_100_continue = False
        return body

    def try_respond(self, status: int, headers: Headers, body: bytes) -> bool:
        if self.response_started or self.disconnected or self.flow.write_paused:
            return False
        self.response_started = self.response_complete = True
        self.waiting_for_100_continue = False
        headers = (*self.default_headers, *headers)
        if self.keep_alive:
            self.transport.write(encode_response(status, headers, body))
        else:
            self.transport.write(encode_response(status, (*headers, CLOSE_HEADER), body))
            self.transport.close()
        self.message_event.set()
        self.on_response()
        return True


class DirectHttp(HttpToolsProtocol):
    """Needs a subclass that keeps uvicorn's queue of pipelined requests empty."""

    _idle_since = math.inf
    _idle_timer: asyncio.TimerHandle | None = None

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
        self.cycle = _DirectCycle(
            self.scope,
            self.transport,
            self.flow,
            self.logger,
            self.access_logger,
            self.access_log,
            self.server_state.default_headers,
            asyncio.Event(),
            self.expect_100_continue,
            version != "1.0" and parser.should_keep_alive(),
            self.on_response_complete,
        )
        self._start_asgi_task(self.cycle, self.app)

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
