"""What the transports share."""

# Without this import, the annotations of inner functions would be evaluated for each request.
from __future__ import annotations

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import orjson
from graphql import OperationType
from starlette.types import Receive

from muster.fleet.background.loops import Background
from muster.fleet.fleet import Fleet
from muster.fleet.wakeups.waiters import Parking, unattended
from muster.gateway.auth.authenticator import Authenticator
from muster.gateway.auth.credentials import Credential
from muster.gateway.auth.rates import RateLimiter
from muster.gateway.execution.cohorts import Cohorts
from muster.gateway.execution.compiler import Fallback
from muster.gateway.execution.engine import Engine
from muster.gateway.execution.operations import Operation, Request
from muster.gateway.execution.results import Rejected, Result, errors_of
from muster.gateway.metrics import Metrics
from muster.gateway.transport.budgets import (
    REQUEST_BYTES,
    SOCKET_BYTES,
    Budgets,
    Ticket,
    TooManySockets,
    footprint,
)
from muster.model.callers import Caller
from muster.model.errors import Fault, FaultCode

log = logging.getLogger(__name__)

_OK = "OK"
_ORIGIN_WARNING_SECONDS = 600
_BYTES_PER_OBJECT = 256
_RECEIVED_BYTES_PER_STEP = 1_024
_DECODED_BYTES_PER_STEP = 8_192


def _shutting_down() -> Fault:
    return Fault(FaultCode.UNAVAILABLE, "This gateway is shutting down. Ask again.")


def caller_left() -> Fault:
    return Fault(FaultCode.UNAVAILABLE, "The caller has stopped waiting.")


class Service:
    def __init__(
        self,
        fleet: Fleet,
        engine: Engine,
        metrics: Metrics,
        authenticator: Authenticator,
        allowed_origins: tuple[str, ...],
    ) -> None:
        self.fleet = fleet
        self.limits = fleet.store.limits
        self.authenticator = authenticator
        self.allowed_origins = allowed_origins
        self.metrics = metrics
        self.cohorts = Cohorts(metrics.count_showing, metrics.live_executions.inc)
        self.background = Background()
        self.is_stopping = False
        self._next_origin_warning = -math.inf
        self._engine = engine
        # Each series starts at zero, or an alert on its increase would miss the first.
        fallbacks = {reason: metrics.fallbacks.labels(reason) for reason in Fallback}
        engine.on_fallback = lambda reason: fallbacks[reason].inc()
        self._rates = RateLimiter(self.limits)
        self.budgets = Budgets(self.limits)
        self._on_shutdown: set[Callable[[], None]] = set()
        self.metrics.sockets.set_function(lambda: self.budgets.sockets.total)

    def note_refused_origin(self, origin: str) -> None:
        """A browser hides why its socket was refused. Anyone can cause this, so it is logged only rarely."""
        if (now := time.monotonic()) >= self._next_origin_warning:
            self._next_origin_warning = now + _ORIGIN_WARNING_SECONDS
            log.warning("Refused a WebSocket from a page at %.200r, which is not in allowed_origins.", origin)

    async def pace(self, received: int, ticket: Ticket) -> None:
        """Reading bytes is work too, even where they are then refused."""
        await self._engine.rota.of(ticket.share).take(received // _RECEIVED_BYTES_PER_STEP)

    async def admit_json(self, json: bytes | bytearray, ticket: Ticket) -> None:
        """Comes before decoding it, which takes memory and time in step with its footprint."""
        size = footprint(json)
        ticket.ask(max(size, REQUEST_BYTES + len(json)))
        if steps := size // _DECODED_BYTES_PER_STEP:
            await self._engine.rota.of(ticket.share).take(steps)

    async def prepare(
        self, caller: Caller, request: Request, ticket: Ticket, watching: Parking = unattended
    ) -> Operation:
        try:
            self._rates.admit(caller)
            ticket.ask(REQUEST_BYTES + request.size)
            if caller.run_id:
                await self.authenticator.check_run_token(caller)
            operation = await self._engine.prepare(caller, request, watching)
            if expires_at := operation.run_token_expires_at:
                self.authenticator.check_run_token_is_unexpired(expires_at)
            ticket.use(operation.document)
            ticket.ask(_BYTES_PER_OBJECT * operation.objects)
        except (Fault, Rejected) as error:
            self.metrics.count_request("rejected", errors_of(error)[0]["extensions"]["code"])
            raise
        if operation.type is OperationType.SUBSCRIPTION:
            self.metrics.count_request(operation.type.value, _OK)
        return operation

    def execute(
        self,
        operation: Operation,
        ticket: Ticket,
        watching: Parking,
        send: Callable[[Result, bytes], Awaitable[None]],
    ) -> Awaitable[None]:
        """Runs a query or mutation. While it waits, `watching` tells it if its caller goes."""

        async def deliver(result: Result, make_way: Callable[[], None]) -> None:
            outcome = result.errors[0]["extensions"]["code"] if result.errors else _OK
            self.metrics.count_request(operation.type.value, outcome, time.perf_counter() - started)
            encoded = result.encode()
            if len(encoded) > ticket.pending_bytes:
                ticket.hold(len(encoded))
            if ticket.is_amid_plenty:
                make_way()
            await send(result, encoded)

        started = time.perf_counter()
        return operation.execute(partial(self._parked, operation, ticket, watching), watching, deliver)

    @contextmanager
    def socket(self, caller: Caller, on_shutdown: Callable[[], None]) -> Iterator[None]:
        """Counts a WebSocket, an event stream or a waiting call for as long as the block lasts."""
        with self.until_shutdown(on_shutdown), self.budgets.holding_sockets(caller, 1):
            yield

    @contextmanager
    def until_shutdown(self, on_shutdown: Callable[[], None]) -> Iterator[None]:
        if self.is_stopping:
            raise _shutting_down()
        self._on_shutdown.add(on_shutdown)
        try:
            yield
        finally:
            self._on_shutdown.discard(on_shutdown)

    @contextmanager
    def lasting(self, operation: Operation, ticket: Ticket, end: Callable[[Fault], None]) -> Iterator[None]:
        """A stream or a waiting call is not in progress. The variables that it keeps count as sockets."""
        in_progress = ticket.pending_bytes
        kept = footprint(orjson.dumps(operation.variables))
        with self.budgets.holding_sockets(ticket.caller, kept // SOCKET_BYTES), ExitStack() as stack:
            if expires_at := operation.run_token_expires_at:
                stack.enter_context(self.authenticator.until_run_token_expires(expires_at, end))
            ticket.hold(0)
            try:
                yield
            finally:
                ticket.hold(in_progress)

    @contextmanager
    def _parked(
        self, operation: Operation, ticket: Ticket, watching: Parking, end: Callable[[Fault], None]
    ) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                stack.enter_context(self.socket(ticket.caller, lambda: end(_shutting_down())))
                stack.enter_context(self.lasting(operation, ticket, end))
            except TooManySockets as full:
                # Clients ask again after this code, and so rejoin their wait.
                raise Fault(FaultCode.OVERLOADED, str(full)) from None
            stack.enter_context(watching(end))
            yield

    def end_streams(self) -> None:
        self.is_stopping = True
        for on_shutdown in list(self._on_shutdown):
            on_shutdown()

    async def close(self) -> None:
        await self.cohorts.close()
        await self.background.close()
        await self.authenticator.close()


@contextmanager
def watching_request(
    service: Service,
    authorization: str,
    credential: Credential,
    receive: Receive,
    end: Callable[[Fault], None],
) -> Iterator[None]:
    """Calls `end` if an HTTP request's client disconnects, or its token ends, while the block lasts."""

    async def listen() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        end(caller_left())

    listening = asyncio.create_task(listen())
    try:
        with service.authenticator.watching(authorization, credential, end):
            yield
    finally:
        listening.cancel()
