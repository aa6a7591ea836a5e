"""Bounds what a client may send over HTTP: the size of its headers, its time, and what it pipelines."""

import asyncio
from http import HTTPStatus
from typing import Any

import httptools
import orjson
from uvicorn.protocols.http.flow_control import CLOSE_HEADER

from muster.gateway.execution.results import errors_of
from muster.gateway.server.framing import Framing, HeadersTooLargeError
from muster.gateway.server.idle_connections import IdleConnections
from muster.gateway.server.uvicorn_http import DirectHttp, encode_response
from muster.gateway.transport.negotiation import JSON_HEADERS
from muster.model.errors import Fault, FaultCode
from muster.model.limits import Limits


class GuardedHttp(DirectHttp):
    """Parses a request only when the one before it has been answered.

    So uvicorn's own queue stays empty, and the request that it tells of a lost connection is the one that
    runs. Nothing here is logged, because anyone can cause it.
    """

    def __init__(self, limits: Limits, idle: IdleConnections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.access_log = False  # uvicorn would log each request wherever the root logger has a handler.
        self.times_drained = 0
        self._limits = limits
        self._idle = idle
        self._arriving: Framing | None = None
        self._arrival_timer: asyncio.TimerHandle | None = None
        self._pipelined = bytearray()
        self._is_discarding = False
        self._is_declining_upgrade = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()
        self._weigh()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        self._pipelined.clear()
        self._idle.weigh(self.transport, is_idle=False)
        super().connection_lost(exc)

    def resume_writing(self) -> None:
        self.times_drained += 1
        super().resume_writing()

    def data_received(self, data: bytes) -> None:
        if self._is_discarding:
            return
        parsed = 0 if self._pipelined else self._parse(data)
        if parsed < len(data):
            self._pipelined += data[parsed:]
            # To stop reading instead would hide from the running request that its client has left.
            if len(self._pipelined) > self._limits.header_bytes + self._limits.request_bytes:
                self._close_after_answer()
        self._weigh()

    def on_headers_complete(self) -> None:
        if self._arriving is None:
            raise httptools.HttpParserError("The request before this one ended where it should not.")
        self._is_declining_upgrade = (
            self.parser.should_upgrade()
            and not self._should_upgrade()
            and any(name == b"upgrade" for name, _ in self.headers)
        )
        if not self._is_declining_upgrade:
            self._arriving.end_head(self.headers)
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if self._is_declining_upgrade:
            return
        self._arriving = None
        self._stop_timer()
        super().on_message_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self._pipelined and not self.transport.is_closing():
            del self._pipelined[: self._parse(self._pipelined)]
        self._weigh()

    def _weigh(self) -> None:
        if self not in self.connections:  # The connection has closed, or become a WebSocket.
            return
        is_idle = not self.cycle or self.cycle.response_complete
        head_bytes = self._arriving.head_bytes if self._arriving and is_idle else 0
        self._idle.weigh(self.transport, is_idle=is_idle, held_bytes=head_bytes + len(self._pipelined))

    def _parse(self, data: bytes | bytearray) -> int:
        """Returns how many bytes it has dealt with. The rest must wait for an answer to be sent."""
        start = 0
        while start < len(data):
            if self._arriving is None:
                if self.cycle and not self.cycle.response_complete:
                    return start
                if data[start] in b"\r\n":  # Some clients send a line end after a body.
                    start = len(data) - len(data[start:].lstrip(b"\r\n"))
                    continue
                self._unset_keepalive_if_required()
                self._stop_timer()
                self._arriving = Framing(self._limits.header_bytes)
            start = self._feed(self._arriving, data, start)
        if self._arriving:
            self._start_timer()
        return start

    def _feed(self, framing: Framing, data: bytes | bytearray, start: int) -> int:
        """Parses one part of a request. Returns where to go on, which is the end if no request may follow."""
        try:
            end = framing.advance(data, start)
            self._feed_parser(data[start:end])
        except HeadersTooLargeError:
            self._refuse_headers()
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        except httptools.HttpParserUpgrade:
            if self._should_upgrade():
                self.handle_websocket_upgrade()
            elif framing.expects_body:  # The parser would take a CONNECT's body for the next request.
                self._close_after_answer()
            else:
                return end
        else:
            return end
        return len(data)

    def _feed_parser(self, part: bytes | bytearray) -> None:
        try:
            self.parser.feed_data(part)
        except httptools.HttpParserUpgrade:
            if not self._is_declining_upgrade:
                raise
            self._parse_head_without_upgrade()

    def _parse_head_without_upgrade(self) -> None:
        """Serves an offer such as `Upgrade: h2c` over HTTP/1.1, as RFC 9110, section 7.8, allows.

        The parser skips the body of any request that offers an upgrade, so a new one reads the head again.
        """
        version = self.parser.get_http_version().encode()
        start_line = b"%s %s HTTP/%s\r\n" % (self.parser.get_method(), self.url, version)
        fields = [b"%s: %s\r\n" % field for field in self.headers if field[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn sets its own.
        self.parser.feed_data(b"".join([start_line, *fields, b"\r\n"]))

    def _start_timer(self) -> None:
        if self._arrival_timer is None:
            self._arrival_timer = self.loop.call_later(self._limits.transfer_ms / 1000, self._time_out)

    def _stop_timer(self) -> None:
        if self._arrival_timer is not None:
            self._arrival_timer.cancel()
            self._arrival_timer = None

    def _time_out(self) -> None:
        if not self._is_discarding and not self.transport.is_closing():
            self._refuse(HTTPStatus.REQUEST_TIMEOUT, "transfer_ms", "The time taken to send the request")
        self.transport.close()

    def _refuse_headers(self) -> None:
        what = "The size of the request's address and headers"
        self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, "header_bytes", what)
        # Closing on a client that is still sending resets the connection, and it may never see the answer.
        self.transport.write_eof()
        self.flow.resume_reading()
        self._start_timer()

    def _refuse(self, status: HTTPStatus, limit: str, what: str) -> None:
        """Takes the arriving request from the application, and answers it unless that has begun to."""
        self._is_discarding = True
        if self._arriving and self._arriving.is_past_head:
            self.cycle.disconnected = True
            self.cycle.waiting_for_100_continue = False
            self.cycle.message_event.set()
            if self.cycle.response_started:
                return
        fault = Fault(FaultCode.LIMIT_EXCEEDED, self._limits.describe(limit, what))
        body = orjson.dumps({"errors": errors_of(fault)})
        headers = (*self.server_state.default_headers, *JSON_HEADERS, CLOSE_HEADER)
        self.transport.write(encode_response(status, headers, body))

    def _close_after_answer(self) -> None:
        self._is_discarding = True
        self._pipelined.clear()
        self.cycle.keep_alive = False
