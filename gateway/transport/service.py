"""What the transports share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from starlette.requests import Request as HttpRequest
from starlette.types import Receive, Scope

from muster.fleet.background import Tasks
from muster.fleet.fleet import Fleet
from muster.gateway.auth.authenticator import Authenticator
from muster.gateway.auth.rates import RateLimiter
from muster.gateway.engine.cohorts import Cohorts
from muster.gateway.engine.operations import Engine, Operation, Request
from muster.model.callers import Caller
from muster.model.errors import Fault, FaultCode


class TooManySockets(Fault):
    """A limit on the gateway as a whole, which another gateway may not have reached."""


class Service:
    def __init__(self, fleet: Fleet, authenticator: Authenticator, allowed_origins: tuple[str, ...]) -> None:
        self.fleet = fleet
        self.limits = fleet.store.limits
        self.authenticator = authenticator
        self.allowed_origins = allowed_origins
        self.cohorts = Cohorts()
        self.tasks = Tasks()
        self.is_stopping = False
        self._engine = Engine(fleet)
        self._rates = RateLimiter(self.limits)
        self._sockets: set[Callable[[], None]] = set()

    def prepare(self, caller: Caller, request: Request) -> Operation:
        self._rates.admit(caller)
        return self._engine.prepare(caller, request)

    @contextmanager
    def socket(self, on_shutdown: Callable[[], None]) -> Iterator[None]:
        """Counts a WebSocket or an event stream for as long as the block lasts."""
        if self.is_stopping:
            raise Fault(FaultCode.UNAVAILABLE, "This gateway is shutting down.")
        if len(self._sockets) >= self.limits.sockets:
            message = self.limits.describe("sockets", "The number of open sockets")
            raise TooManySockets(FaultCode.LIMIT_EXCEEDED, message)
        self._sockets.add(on_shutdown)
        try:
            yield
        finally:
            self._sockets.remove(on_shutdown)

    def end_streams(self) -> None:
        self.is_stopping = True
        self.fleet.feed.end_waits()
        for on_shutdown in list(self._sockets):
            on_shutdown()

    async def close(self) -> None:
        await self.cohorts.close()
        await self.tasks.close()


def headers_of(scope: Scope) -> dict[bytes, bytes]:
    return dict(scope["headers"])


async def has_left(receive: Receive) -> bool:
    """Whether the client of an HTTP request has disconnected."""
    return await HttpRequest({"type": "http"}, receive).is_disconnected()
