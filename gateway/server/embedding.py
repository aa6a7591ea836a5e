"""What the gateway needs within a server that is not its own."""

import asyncio
import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FrameType

from starlette.types import Receive, Scope, Send

from muster.gateway.server import not_serving

log = logging.getLogger(__name__)

_Handler = Callable[[int, FrameType | None], object]
_NOT_RUNNING = (
    "Muster is not running, since its lifespan has not begun or is over. "
    "Where it is mounted, give the host `lifespan=muster.lifespan`."
)


async def not_running(scope: Scope, receive: Receive, send: Send) -> None:
    log.error(_NOT_RUNNING)
    await not_serving.unavailable(_NOT_RUNNING, scope, receive, send)


@contextmanager
def before_the_server_stops(prepare: Callable[[], None]) -> Iterator[None]:
    """ASGI tells of a stop only once every response has ended. The server's signals tell of it sooner."""
    loop = asyncio.get_running_loop()

    def handle(servers_own: _Handler, number: int, frame: FrameType | None) -> None:
        loop.call_soon_threadsafe(prepare)
        servers_own(number, frame)

    with ExitStack() as restoring:
        for number in (signal.SIGTERM, signal.SIGINT):
            servers_own = signal.getsignal(number)
            if callable(servers_own) and threading.current_thread() is threading.main_thread():
                signal.signal(number, partial(handle, servers_own))
                restoring.callback(signal.signal, number, servers_own)
        yield
