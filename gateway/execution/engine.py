"""From a request, or a subscription that a webhook has stored, to an operation that can be run."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import orjson
from graphql import GraphQLError, GraphQLSchema, OperationType

from muster.fleet.feed.feed import LiveWatch, Watch
from muster.fleet.fleet import Fleet
from muster.fleet.wakeups.waiters import Parking, unattended
from muster.gateway.execution.compiler import Fallback
from muster.gateway.execution.documents import Documents
from muster.gateway.execution.operations import Operation, Request
from muster.gateway.execution.results import Rejected, errors_of
from muster.gateway.fairness.scheduler import BYTES_PER_STEP, TenantScheduler
from muster.model.callers import Caller
from muster.model.errors import TRANSIENT, Fault, MusterError, invalid
from muster.model.webhooks import Stream
from muster.resolvers.context import Context
from muster.resolvers.root import build_schema
from muster.schema.strawberry_adapter import executable

_SLOW_TO_BIND_BYTES = 32 * 1024
_STEPS_PER_REQUEST = 8
_STEPS_PER_REFUSED_FIELD = 4


class BadStream(MusterError):
    """A stored subscription fails in a way that waiting is unlikely to mend."""


@cache
def served_schema(*, worker_registry: bool) -> GraphQLSchema:
    """Building a schema is half of a gateway's start, so the gateways of one process share it."""
    return executable(build_schema(worker_registry=worker_registry))


class Engine:
    def __init__(self, fleet: Fleet) -> None:
        self.scheduler = TenantScheduler()
        self.on_fallback: Callable[[Fallback], object] = lambda _reason: None
        self._fleet = fleet
        schema = served_schema(worker_registry=fleet.policy.worker_registry)
        self._documents = Documents(schema, fleet.limits)

    async def prepare(
        self, caller: Caller, request: Request, watch_caller: Parking = unattended
    ) -> Operation:
        time_slice = self.scheduler.slice_of(caller.share)
        document = await self._documents.get(request.query, time_slice, watch_caller)
        await time_slice.take(_STEPS_PER_REQUEST + document.fields // 4 + request.size // BYTES_PER_STEP)
        sent = (request.operation_name, request.variables or {}, request.size)
        try:
            if request.size < _SLOW_TO_BIND_BYTES:
                bound = document.bind(*sent)
            else:
                async with time_slice.parsing(watch_caller):
                    bound = await asyncio.to_thread(document.bind, *sent)
        except (Fault, Rejected):
            # A refusal is not cached and waits for no database, so it can be repeated at once.
            time_slice.spend(_STEPS_PER_REFUSED_FIELD * document.fields)
            raise
        compiled = await self._documents.compiled(bound, time_slice, watch_caller)
        context = Context(self._fleet, caller)
        context.check_stream = self.check_stored
        context.selection = document.selection
        return Operation(bound, compiled.root_fields, context, time_slice, self._documents, self.on_fallback)

    async def prepare_stored(self, caller: Caller, stream: Stream) -> Operation:
        """Raises `BadStream`, or a fault that will pass."""
        size = len(stream.document) + len(stream.variables)
        request = Request(stream.document, orjson.loads(stream.variables), size=size)
        with _as_bad_stream():
            return await self.prepare(caller, request)

    async def watch_stored(self, caller: Caller, stream: Stream) -> Watch:
        """Gives the stream's filter. Raises like `prepare_stored`."""
        operation = await self.prepare_stored(caller, stream)
        if operation.type is not OperationType.SUBSCRIPTION:
            raise BadStream(f"It is a {operation.type.value}, and not a subscription.")
        with _as_bad_stream():
            if operation.resumes:
                raise BadStream("It gives its stream an `after`. Give that to the webhook instead.")
            watch = await operation.subscribe()
        if isinstance(watch, LiveWatch):
            raise BadStream("`live` has no cursor. Use a stream of changes, such as `taskChanges`.")
        return watch

    async def check_stored(self, caller: Caller, stream: Stream) -> None:
        """Like `watch_stored`, but refuses as a mutation does."""
        try:
            await self.watch_stored(caller, stream)
        except BadStream as error:
            raise invalid("document", f"cannot be followed. {str(error).removesuffix('.')}") from None


@contextmanager
def _as_bad_stream() -> Iterator[None]:
    try:
        yield
    except (Fault, Rejected, GraphQLError) as error:
        first = errors_of(error)[0]
        if first["extensions"]["code"] in TRANSIENT:
            raise Fault(first["extensions"]["code"], first["message"]) from None
        raise BadStream(first["message"]) from None
