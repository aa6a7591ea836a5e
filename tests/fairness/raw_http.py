"""Muster's server before an application that shows what it hears, and a client that sends bare bytes."""

import asyncio
import json
import socket
import threading
from contextlib import suppress

from muster.gateway.server.uvicorn_server import Server
from muster.model.limits import Limits
from tests.support.waiting import PATIENCE

HEADER_BYTES = 1000
LARGE = bytes(16 * 1024 * 1024)
UPGRADE = (
    b"Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
)


def head(path="/", fields=b"", size=None):
    start = b"%s %s HTTP/1.1\r\nHost: x\r\n%s" % (
        b"GET" if UPGRADE in fields else b"POST",
        path.encode(),
        fields,
    )
    return start + (padding(size - len(start) - 2) if size else b"") + b"\r\n"


def padding(size):
    return b"Pad:".ljust(size - 3) + b"x\r\n"


def post(body, path="/graphql", size=None, fields=b""):
    return head(path, b"Content-Length: %d\r\n%s" % (len(body), fields), size) + body


class Site:
    def __init__(self, **limits):
        self.heard = []
        self.server = Server(self, Limits(header_bytes=HEADER_BYTES, **limits))
        self.connections = self.server.server_state.connections
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = self.listener.getsockname()
        self.stop = threading.Event()
        self.clients = []

    async def run(self):
        async with self.server.serving(self.listener):
            await asyncio.to_thread(self.stop.wait)
            self.server.cut_connections_at(0)

    async def serve_post(self, exchange):
        if (body := exchange.take_body()) is None:
            await self(exchange.head.scope, exchange.receive, exchange.send)
            return
        if body == b"wait":
            await self({**exchange.head.scope, "path": "/wait"}, exchange.receive, exchange.send)
            return
        self.heard.append("/graphql")
        await exchange.respond(200, (), bytes(body))
        self.heard.append("sent /graphql")

    async def __call__(self, scope, receive, send):
        path = scope["path"]
        self.heard.append(path)
        if scope["type"] == "websocket":
            await receive()
            await send({"type": "websocket.accept"})
            await receive()
            return
        body = b""
        while path != "/early":
            message = await receive()
            if message["type"] == "http.disconnect":
                self.heard.append(f"left {path}")
                return
            body += message["body"]
            if not message["more_body"] and path != "/wait":
                break
        if path == "/stream":
            await send({"type": "http.response.start", "status": 200})
            leaving = asyncio.create_task(receive())
            while not leaving.done():
                await send({"type": "http.response.body", "body": bytes(8192), "more_body": True})
                await asyncio.sleep(0)
            return
        body = LARGE if path == "/large" else body
        headers = [(b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body, "more_body": True})
        await send({"type": "http.response.body"})
        self.heard.append(f"sent {path}")

    async def connect(self, *pieces):
        client = Client()
        self.clients.append(client)
        await asyncio.get_running_loop().sock_connect(client.socket, self.address)
        await client.send(*pieces)
        return client

    async def outlast_transfer(self):
        """Waits until a connection made now has been timed out."""
        assert (await (await self.connect()).answer())[0] == 408


class Client:
    """Reads nothing until it is asked to."""

    def __init__(self):
        self.socket = socket.socket()
        self.socket.setblocking(False)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 * 1024)
        self.unread = bytearray()

    async def send(self, *pieces):
        for piece in pieces:
            await asyncio.get_running_loop().sock_sendall(self.socket, piece)
            await asyncio.sleep(0.001)  # So that each is a read of its own.

    async def read(self):
        async with asyncio.timeout(PATIENCE):
            data = await asyncio.get_running_loop().sock_recv(self.socket, 32 * 1024)
        self.unread += data
        return data

    async def answer(self):
        while b"\r\n\r\n" not in self.unread:
            assert await self.read()
        start, _, self.unread = self.unread.partition(b"\r\n\r\n")
        length = int(start.partition(b"content-length: ")[2].partition(b"\r")[0] or 0)
        while len(self.unread) < length:
            assert await self.read()
        body, self.unread = self.unread[:length], self.unread[length:]
        return int(start.split()[1]), body

    async def is_closed(self):
        with suppress(ConnectionResetError):
            await self.read()
        return not self.unread

    async def assert_refused(self, status, limit):
        answer = await self.answer()
        assert answer[0] == status
        [error] = json.loads(answer[1])["errors"]
        assert error["extensions"] == {"code": "LIMIT_EXCEEDED"}
        assert f"(limits.{limit})" in error["message"]
        assert await self.is_closed()
