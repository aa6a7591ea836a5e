"""A loopback TCP relay that fails as networks do: by hanging up, or in silence."""

import asyncio
from contextlib import asynccontextmanager, suppress


class Relay:
    """Stands before a server's port. `failed_attempts` counts connections made while it was failing."""

    def __init__(self, port):
        self.url = self.port = None
        self.loses_the_servers_closes = False
        self.connections = self.failed_attempts = 0
        self._port = port
        self._is_cut = False
        self._is_silent = False
        self._lets_handshakes_through = False
        self._writers = []
        self._silenced = set()
        self._loses_next_answer = False
        self._answer = None

    def lose_next_answer(self):
        """Pass the request on, and hang up instead of passing its answer back."""
        self._loses_next_answer = True

    def answer_with(self, status, body=b"<h1>Sorry</h1>"):
        """Hang up on every connection, and answer new requests as a proxy in trouble does."""
        self._answer = b"HTTP/1.1 %d No\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (
            status,
            len(body),
            body,
        )
        for writer in self._writers:
            writer.close()

    def cut(self):
        """Hang up on every connection, and on new ones."""
        self._is_cut = True
        for writer in self._writers:
            writer.close()

    def fall_silent(self, *, lets_handshakes_through=False):
        """Pass nothing on, not even a close. New connections get no answer, or only their HTTP one."""
        self._is_silent = True
        self._lets_handshakes_through = lets_handshakes_through
        self._silenced.update(self._writers)

    def move_to(self, port):
        """Lead new connections to another server, as when a name or a floating address moves."""
        self._port = port
        self.recover()

    def recover(self):
        """Serve new connections. Those that fell silent stay so."""
        self._is_cut = self._is_silent = False
        self._answer = None

    async def serve(self, reader, writer):
        self.connections += 1
        if self._answer:
            self.failed_attempts += 1
            writer.write(self._answer)
            with suppress(ConnectionError):
                await reader.read()
            writer.close()
            return
        try:
            upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", self._port)
        except ConnectionError:
            writer.close()
            return
        self._writers += [writer, upstream_writer]
        if self._is_cut:
            self.failed_attempts += 1
            self.cut()
        elif self._is_silent:
            self._silenced.update([writer, upstream_writer])
            if self._lets_handshakes_through:
                upstream_writer.write(await reader.readuntil(b"\r\n\r\n"))
                writer.write(await upstream_reader.readuntil(b"\r\n\r\n"))
            self.failed_attempts += 1
        await asyncio.gather(
            self._copy(reader, upstream_writer), self._copy(upstream_reader, writer, is_answer=True)
        )

    async def _copy(self, reader, writer, is_answer=False):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                if is_answer and self._loses_next_answer:
                    self._loses_next_answer = False
                    self.failed_attempts += 1
                    break
                if writer not in self._silenced:
                    writer.write(data)
        if writer not in self._silenced and not (is_answer and self.loses_the_servers_closes):
            writer.close()


@asynccontextmanager
async def open_relay(port):
    relay = Relay(port)
    async with await asyncio.start_server(relay.serve, "127.0.0.1", 0) as server:
        relay.port = server.sockets[0].getsockname()[1]
        relay.url = f"http://127.0.0.1:{relay.port}/graphql"
        try:
            yield relay
        finally:
            relay.cut()
