"""A fast path: a small POST skips ASGI's messages, and a busy connection keeps one keep-alive timer."""

import asyncio
import math
import time
from collections.abc import Awaitable
from functools import lru_cache, partial
from typing import Any

from starlette.types import Message
from uvicorn._types import ASGI3Application
from uvicorn.protocols.http.flow_control import CLOSE_HEADER
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from muster.gateway.transport.messages import DirectSend, Headers


@lru_cache(maxsize=32)
def _head(status: int, headers: Headers) -> bytes:
    return STATUS_LINE[status] + b"".join(b"%s: %s\r\n" % header for header in headers) + b"content-length: "


def encode_response(status: int, headers: Headers, body: bytes) -> bytes:
    """The headers are not checked, so none may hold a caller's text."""
    return b"%s%d\r\n\r\n%s" % (_head(status, headers), len(body), body)


class _CycleSend(DirectSend):
    """Reads and leaves uvicorn's cycle as its own methods would, so the guards see no difference."""

    __slots__ = ("_cycle",)

    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle = cycle

    def __call__(self, message: Message) -> Awaitable[None]:
        return self._cycle.send(message)  # type: ignore[arg-type]

    def take_body(self) -> bytearray | None:
        cycle = self._cycle
        if cycle.more_body or cycle.disconnected or cycle.flow.read_paused:
            return None
        body, cycle.body = cycle.body, bytearray()
        cycle.waiting_for_100_continue = False
        return body

    def try_respond(self, status: int, headers: Headers, body: bytes) -> bool:
        cycle = self._cycle
        if cycle.response_started or cycle.disconnected or cycle.flow.write_paused:
            return False
        cycle.response_started = cycle.response_complete = True
        cycle.waiting_for_100_continue = False
        headers = (*cycle.default_headers, *headers)
        if cycle.keep_alive:
            cycle.transport.write(encode_response(status, headers, body))
        else:
            cycle.transport.write(encode_response(status, (*headers, CLOSE_HEADER), body))
            cycle.transport.close()
        cycle.message_event.set()
        cycle.on_response()
        return True


def _with_direct_send(
    app: Any, cycle: RequestResponseCycle, scope: object, receive: object, _send: object
) -> Any:
    return app(scope, receive, _CycleSend(cycle))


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

    def on_response_complete(self) -> None:
        if not self.transport.is_closing():
            self.flow.resume_reading()
            self._idle_since = time.monotonic()
            if self._idle_timer is None:
                self._close_if_idle()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: ASGI3Application) -> None:
        if cycle.scope["method"] == "POST":
            app = partial(_with_direct_send, app, cycle)
        super()._start_asgi_task(cycle, app)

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
