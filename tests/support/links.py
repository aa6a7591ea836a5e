"""A loopback relay that stands for the network between here and a server."""

import asyncio
import time
from contextlib import asynccontextmanager, suppress


class Link:
    """`connections` counts those that were made. The next `hang_ups` of them are closed unanswered.

    `sends` counts the times that the near side has sent anything.
    """

    def __init__(self, port, delay):
        self.port = None
        self.connections = 0
        self.sends = 0
        self.hang_ups = 0
        self._far_port = port
        self._delay = delay
        self._writers = []
        self._forgotten = set()

    def cut(self):
        """Hang up on every open connection."""
        for writer in self._writers:
            writer.close()

    def forget(self):
        """Like a router that has restarted, hang up on each open connection when it next carries anything."""
        self._forgotten.update(self._writers)

    async def serve(self, reader, writer):
        self.connections += 1
        if self.hang_ups:
            self.hang_ups -= 1
            writer.close()
            return
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._far_port)
        self._writers += [writer, far_writer]
        await asyncio.gather(
            self._carry(reader, far_writer, is_outward=True), self._carry(far_reader, writer)
        )

    async def _carry(self, reader, writer, *, is_outward=False):
        on_the_way = asyncio.Queue()

        async def receive():
            with suppress(ConnectionError):
                while (data := await reader.read(65536)) and writer not in self._forgotten:
                    self.sends += is_outward
                    on_the_way.put_nowait((time.monotonic() + self._delay, data))
            on_the_way.put_nowait(None)

        async def deliver():
            while packet := await on_the_way.get():
                due, data = packet
                await asyncio.sleep(due - time.monotonic())
                if not writer.is_closing():
                    writer.write(data)
            writer.close()

        await asyncio.gather(receive(), deliver())


@asynccontextmanager
async def open_link(port, delay=0):
    """A link to `port`, on which bytes take `delay` seconds each way."""
    link = Link(port, delay)
    async with await asyncio.start_server(link.serve, "127.0.0.1", 0) as server:
        link.port = server.sockets[0].getsockname()[1]
        try:
            yield link
        finally:
            link.cut()
