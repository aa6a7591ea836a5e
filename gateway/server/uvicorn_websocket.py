"""A fast path: writes WebSocket frames straight to the transport, with no task or `await` for each."""

from typing import Any

from uvicorn._types import ASGISendEvent
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from muster.gateway.execution.subscribers import SINK_EXTENSION
from muster.gateway.server.idle_connections import IdleConnections

_FINAL_TEXT_FRAME = 0x81


class DirectSocket(WebSocketsSansIOProtocol):
    """uvicorn's protocol, which is also a `MessageSink`. Compression must be off."""

    def __init__(self, idle: IdleConnections, **uvicorn_arguments: Any) -> None:
        super().__init__(**uvicorn_arguments)
        self._idle = idle
        self._bytes_without_token: int | None = 0

    def data_received(self, data: bytes) -> None:
        if self._bytes_without_token is not None:
            self._bytes_without_token += len(data)
            self._idle.weigh(self.transport, is_idle=True, held_bytes=self._bytes_without_token)
        super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_counting_as_idle()
        super().connection_lost(exc)

    def _stop_counting_as_idle(self) -> None:
        self._bytes_without_token = None
        self._idle.weigh(self.transport, is_idle=False)

    async def run_asgi(self) -> None:
        self.scope["extensions"][SINK_EXTENSION] = {"sink": self, "on_token": self._stop_counting_as_idle}
        await super().run_asgi()

    async def send(self, message: ASGISendEvent) -> None:
        if message["type"] == "websocket.close":
            # A client that has stopped reading must not be able to stay.
            self.writable.set()
            self.loop.call_later(self.close_timeout, self.transport.abort)
        await super().send(message)
        if message["type"] == "websocket.accept":
            del self.request, self.response  # Kilobytes that would be held for the socket's life.

    def keepalive_timeout(self) -> None:
        super().keepalive_timeout()
        self.transport.abort()

    def put(self, message: bytes) -> None:
        if self.close_sent or self.transport.is_closing():
            return
        # RFC 6455, section 5.2. A server's frames are not masked.
        length = len(message)
        if length < 126:
            header = (_FINAL_TEXT_FRAME << 8 | length).to_bytes(2)
        elif length < 1 << 16:
            header = ((_FINAL_TEXT_FRAME << 8 | 126) << 16 | length).to_bytes(4)
        else:
            header = ((_FINAL_TEXT_FRAME << 8 | 127) << 64 | length).to_bytes(10)
        self.transport.write(header + message)

    @property
    def is_congested(self) -> bool:
        return not self.writable.is_set()

    async def drained(self) -> None:
        await self.writable.wait()

    def discard(self) -> None:
        """The transport's buffer goes with the connection."""
