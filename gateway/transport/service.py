"""The steps that every transport takes: read a request, admit it, and execute it."""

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
from muster.gateway.execution.compiler import Fallback
from muster.gateway.execution.engine import Engine
from muster.gateway.execution.operations import Operation, Request
from muster.gateway.execution.results import Rejected, Result, errors_of
from muster.gateway.execution.subscriptions import Subscriptions
from muster.gateway.fairness.admission import (
    REQUEST_BYTES,
    SOCKET_BYTES,
    Admission,
    RateLimiter,
    Reservation,
    TooManySockets,
    footprint,
)
from muster.gateway.metrics import Metrics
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
        self.subscriptions = Subscriptions(metrics.observe_stream_lag, metrics.live_executions.inc)
        self.background = Background()
        self.is_stopping = False
        self._next_origin_warning = -math.inf
        self.engine = engine
        # Each series starts at zero, or an alert on its increase would miss the first.
        fallbacks = {reason: metrics.fallbacks.labels(reason) for reason in Fallback}
        engine.on_fallback = lambda reason: fallbacks[reason].inc()
        self._rates = RateLimiter(self.limits)
        self.admission = Admission(self.limits)
        self._on_shutdown: set[Callable[[], None]] = set()
        self.metrics.sockets.set_function(lambda: self.admission.sockets.total)

    def note_refused_origin(self, origin: str) -> None:
        """A browser hides why its socket was refused. Anyone can cause this, so it is logged only rarely."""
        if (now := time.monotonic()) >= self._next_origin_warning:
            self._next_origin_warning = now + _ORIGIN_WARNING_SECONDS
            log.warning("Refused a WebSocket from a page at %.200r, which is not in allowed_origins.", origin)

    async def charge_for_reading(self, received: int, reservation: Reservation) -> None:
        """Reading bytes is work too, even where they are then refused."""
        await self.engine.scheduler.slice_of(reservation.share).take(received // _RECEIVED_BYTES_PER_STEP)

    async def admit_json(self, json: bytes | bytearray, reservation: Reservation) -> None:
        """Call it before decoding, which takes memory and time in step with its footprint."""
        size = footprint(json)
        reservation.grow(max(size, REQUEST_BYTES + len(json)))
        if steps := size // _DECODED_BYTES_PER_STEP:
            await self.engine.scheduler.slice_of(reservation.share).take(steps)

    async def prepare(
        self, caller: Caller, request: Request, reservation: Reservation, watch_caller: Parking = unattended
    ) -> Operation:
        try:
            self._rates.admit(caller)
            reservation.grow(REQUEST_BYTES + request.size)
            if caller.run_id:
                await self.authenticator.check_run_token(caller)
            operation = await self.engine.prepare(caller, request, watch_caller)
            if expires_at := operation.run_token_expires_at:
                self.authenticator.check_run_token_is_unexpired(expires_at)
            reservation.use(operation.document)
            reservation.grow(_BYTES_PER_OBJECT * operation.objects)
        except (Fault, Rejected) as error:
            self.metrics.count_request("rejected", errors_of(error)[0]["extensions"]["code"])
            raise
        if operation.type is OperationType.SUBSCRIPTION:
            self.metrics.count_request(operation.type.value, _OK)
        return operation

    def execute(
        self,
        operation: Operation,
        reservation: Reservation,
        watch_caller: Parking,
        send: Callable[[Result, bytes], Awaitable[None]],
    ) -> Awaitable[None]:
        """Runs a query or mutation. While it waits, `watch_caller` tells it if its caller goes."""

        async def deliver(result: Result, release: Callable[[], None]) -> None:
            outcome = result.errors[0]["extensions"]["code"] if result.errors else _OK
            self.metrics.count_request(operation.type.value, outcome, time.perf_counter() - started)
            encoded = result.encode()
            if len(encoded) > reservation.pending_bytes:
                reservation.hold(len(encoded))
            if reservation.is_memory_plentiful:
                release()
            await send(result, encoded)

        started = time.perf_counter()
        return operation.execute(
            partial(self._parked, operation, reservation, watch_caller), watch_caller, deliver
        )

    @contextmanager
    def socket(self, caller: Caller, on_shutdown: Callable[[], None]) -> Iterator[None]:
        """Counts a WebSocket, an event stream or a waiting call for as long as the block lasts."""
        with self.until_shutdown(on_shutdown), self.admission.holding_sockets(caller, 1):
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
    def long_lived(
        self, operation: Operation, reservation: Reservation, end: Callable[[Fault], None]
    ) -> Iterator[None]:
        """Frees the reservation of a stream or a waiting call, and counts its variables as sockets."""
        in_progress = reservation.pending_bytes
        kept = footprint(orjson.dumps(operation.variables))
        with self.admission.holding_sockets(reservation.caller, kept // SOCKET_BYTES), ExitStack() as stack:
            if expires_at := operation.run_token_expires_at:
                stack.enter_context(self.authenticator.until_run_token_expires(expires_at, end))
            reservation.hold(0)
            try:
                yield
            finally:
                reservation.hold(in_progress)

    @contextmanager
    def _parked(
        self,
        operation: Operation,
        reservation: Reservation,
        watch_caller: Parking,
        end: Callable[[Fault], None],
    ) -> Iterator[None]:
        with ExitStack() as stack:
            try:
                stack.enter_context(self.socket(reservation.caller, lambda: end(_shutting_down())))
                stack.enter_context(self.long_lived(operation, reservation, end))
            except TooManySockets as full:
                # Clients ask again after this code, and so rejoin their wait.
                raise Fault(FaultCode.OVERLOADED, str(full)) from None
            stack.enter_context(watch_caller(end))
            yield

    def end_streams(self) -> None:
        self.is_stopping = True
        for on_shutdown in list(self._on_shutdown):
            on_shutdown()

    async def close(self) -> None:
        await self.subscriptions.close()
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


def parse_request(sent: object, size: int) -> Request:
    if not isinstance(sent, dict):
        raise Fault(FaultCode.INVALID_INPUT, "A request is a JSON object with a `query`.")
    query, name = sent.get("query"), sent.get("operationName")
    variables, extensions = sent.get("variables"), sent.get("extensions")
    if not isinstance(query, str):
        if isinstance(extensions, dict) and "persistedQuery" in extensions:
            # On these very words, Apollo's and urql's clients send the document from then on.
            raise Fault(FaultCode.INVALID_INPUT, "PersistedQueryNotSupported")
        raise Fault(FaultCode.INVALID_INPUT, "`query` must be a string that holds the GraphQL document.")
    if not (name is None or isinstance(name, str)):
        raise Fault(FaultCode.INVALID_INPUT, "`operationName` must be a string.")
    if not (variables is None or isinstance(variables, dict)):
        raise Fault(FaultCode.INVALID_INPUT, "`variables` must be a JSON object.")
    if not (extensions is None or isinstance(extensions, dict)):
        raise Fault(FaultCode.INVALID_INPUT, "`extensions` must be a JSON object.")
    return Request(query, variables, name, size)
