"""From a request to something that can be run."""

# Without this import, the annotations of inner functions would be evaluated for each request.
from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from copy import copy
from datetime import datetime
from functools import cached_property, partial
from typing import Any

import orjson
from graphql import (
    ExecutionResult,
    FieldNode,
    GraphQLError,
    OperationType,
    Undefined,
    create_source_event_stream,
    get_argument_values,
)
from graphql.execution.collect_fields import collect_fields

from muster.fleet.feed.feed import Watch
from muster.fleet.feed.moves import Moves
from muster.fleet.fleet import Fleet
from muster.fleet.wakeups.waiters import Parking, unattended
from muster.gateway.execution.attempts import AttemptingExecutor
from muster.gateway.execution.documents import Document, Documents
from muster.gateway.execution.metering import MeteredExecutor
from muster.gateway.execution.meters import LARGE_OBJECTS, Meter, is_awaitable
from muster.gateway.execution.results import Rejected, Result, errors_of
from muster.gateway.execution.turns import BYTES_PER_STEP, Rota, Turns
from muster.model.callers import Caller
from muster.model.changes import Batch
from muster.model.errors import TRANSIENT, Fault, FaultCode, MusterError, invalid
from muster.model.records import record
from muster.model.webhooks import Stream
from muster.resolvers.context import Context
from muster.resolvers.reach import FINISHING_A_RUN, kind_of_token
from muster.resolvers.root import build_schema
from muster.schema.strawberry_adapter import executable

BATCH_BYTES = 1024 * 1024
_LARGE_ANSWERS_AT_ONCE = 4
_SLOW_TO_BIND_BYTES = 32 * 1024
_STEPS_PER_REQUEST = 8
_STEPS_PER_REFUSED_FIELD = 4

Deliver = Callable[[Result, Callable[[], None]], Awaitable[None]]
"""A large answer keeps its tenant's next one waiting until this returns, or calls what it is given."""


@record
class Request:
    query: str
    variables: dict[str, Any] | None = None
    operation_name: str | None = None
    size: int = 0
    """The bytes that it came in."""

    @classmethod
    def parse(cls, sent: object, size: int) -> Request:
        """Checks the shape that every transport shares."""
        if not isinstance(sent, dict):
            raise Fault(FaultCode.INVALID_INPUT, "A request is a JSON object with a `query`.")
        if not isinstance(sent.get("query"), str):
            if isinstance(extensions := sent.get("extensions"), dict) and "persistedQuery" in extensions:
                # On these very words, Apollo's and urql's clients send the document from then on.
                raise Fault(FaultCode.INVALID_INPUT, "PersistedQueryNotSupported")
            raise Fault(FaultCode.INVALID_INPUT, "`query` must be a string that holds the GraphQL document.")
        if not isinstance(sent.get("operationName"), str | None):
            raise Fault(FaultCode.INVALID_INPUT, "`operationName` must be a string.")
        for name in ("variables", "extensions"):
            if not isinstance(sent.get(name), dict | None):
                raise Fault(FaultCode.INVALID_INPUT, f"`{name}` must be a JSON object.")
        return cls(sent["query"], sent.get("variables"), sent.get("operationName"), size)


class Operation:
    """A valid, affordable operation with its variables, on behalf of one caller."""

    def __init__(
        self, document: Document, executor: MeteredExecutor, objects: int, new_meter: Callable[[int], Meter]
    ) -> None:
        self.document = document
        self.objects = objects
        """As estimated."""
        self.type: OperationType = executor.operation.operation
        self._executor = executor
        self._context: Context = executor.context_value
        self._limits = self._context.fleet.limits
        self._new_meter = new_meter

    @property
    def share(self) -> str:
        return self._context.caller.share

    @property
    def only_task(self) -> str | None:
        """The task whose logged changes are all that can alter the answer, if there is one."""
        return None if self.document.reads_a_wait else self._context.caller.task_id

    @property
    def variables(self) -> dict[str, object]:
        """As they were sent."""
        sources = self._executor.variable_values.sources
        return {name: source.value for name, source in sources.items() if source.value is not Undefined}

    @property
    def run_token_expires_at(self) -> datetime | None:
        """When a run's token loses the right to this operation. None for another caller, or for never."""
        caller = self._context.caller
        return (
            caller.expires_at
            if caller.run_id and caller.expires_at and not self._only_finishes_a_run()
            else None
        )

    def _only_finishes_a_run(self) -> bool:
        if self.type is not OperationType.MUTATION:
            return False
        return {node.name.value for node in self._root_fields()} - {"__typename"} <= FINISHING_A_RUN

    def _root_fields(self) -> list[FieldNode]:
        executor = self._executor
        root_type = executor.schema.get_root_type(self.type)
        assert root_type is not None
        roots = collect_fields(
            executor.schema, executor.fragments, executor.variable_values, root_type, executor.operation
        )
        return [fields[0].node for fields in roots.grouped_field_set.values()]

    @property
    def resumes(self) -> bool:
        """Whether a subscription gives its stream a cursor to start from."""
        streams, variables = self._executor.schema.subscription_type, self._executor.variable_values
        assert streams is not None
        return any(
            get_argument_values(streams.fields[node.name.value], node, variables).get("after")
            for node in self._root_fields()
        )

    async def execute(self, parking: Parking, watching: Parking, deliver: Deliver) -> None:
        def park(end: Callable[[Fault], None]) -> AbstractContextManager[object]:
            meter.pause()
            return parking(end)

        meter = self._new_meter(self._limits.answer_bytes)
        if self.type is OperationType.QUERY:  # A mutation runs on, so that none is left half done.
            meter.watching = watching
        self._context.parking = park
        try:
            result = await self._run(self._executor, meter)
            if meter.abandoned_for:
                raise meter.abandoned_for
            await deliver(result or self._too_large(), meter.pause)
        finally:
            meter.close()
            self._context.parking = unattended  # Or this cycle would keep the request until a collection.

    async def subscribe(self) -> Watch | Moves:
        started = create_source_event_stream(self._executor)
        watch = await started if is_awaitable(started) else started
        if isinstance(watch, ExecutionResult):
            raise Rejected(watch.errors or [])
        assert isinstance(watch, Watch | Moves)
        return watch

    async def show(self, batch: Batch, batch_bytes: int = BATCH_BYTES) -> Result | None:
        """None where its changes make too much together, and must be shown fewer at a time."""
        is_divisible = len(batch.changes) > 1
        most_bytes = (
            min(batch_bytes, self._limits.answer_bytes) if is_divisible else self._limits.answer_bytes
        )
        executor = self._executor.build_per_event_executor(batch)
        assert isinstance(executor, MeteredExecutor)
        # Cohorts may show different batches through one operation at once.
        executor.context_value = copy(self._context)
        with closing(self._new_meter(most_bytes)) as meter:
            result = await self._run(executor, meter)
        return result if result or is_divisible else self._too_large()

    @cached_property
    def likeness(self) -> tuple[object, ...]:
        """Equal for two subscriptions whose `show` gives the same result for any batch."""
        caller, executor = self._context.caller, self._executor
        return (
            caller.tenant,
            caller.scopes,
            caller.lease_id,
            caller.worker_id,
            caller.run_id,
            caller.task_id,
            caller.principal if self.document.is_personal else None,
            self.document.shape(executor.operation, executor.variable_values.coerced),
        )

    async def _run(self, executor: MeteredExecutor, meter: Meter) -> Result | None:
        """None where the answer would pass the meter's limit."""
        context: Context = executor.context_value
        executor.meter, context.make_room = meter, meter.make_room
        if self.document.reads_head:
            context.head = await context.fleet.store.head(context.tenant)
        started = executor.execute_operation()
        executed = await started if is_awaitable(started) else started
        assert isinstance(executed, ExecutionResult)
        return None if meter.is_spent else Result.of(executed)

    def _too_large(self) -> Result:
        message = self._limits.describe("answer_bytes", "The size of the answer")
        if self.type is OperationType.MUTATION:
            message += " Its writes may have been applied."
        return Result(None, errors_of(Fault(FaultCode.LIMIT_EXCEEDED, message)))


class BadStream(MusterError):
    """A stored subscription fails in a way that waiting is unlikely to mend."""


@contextmanager
def _blaming_the_stream() -> Iterator[None]:
    try:
        yield
    except (Fault, Rejected, GraphQLError) as error:
        first = errors_of(error)[0]
        if first["extensions"]["code"] in TRANSIENT:
            raise Fault(first["extensions"]["code"], first["message"]) from None
        raise BadStream(first["message"]) from None


class Engine:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._schema = executable(build_schema(worker_registry=fleet.policy.worker_registry))
        self._documents = Documents(self._schema, fleet.limits)
        self.rota = Rota()
        self._large_answers = asyncio.Semaphore(_LARGE_ANSWERS_AT_ONCE)

    async def prepare(self, caller: Caller, request: Request, watching: Parking = unattended) -> Operation:
        turns = self.rota.of(caller.share)
        document = await self._documents.get(request.query, turns.parsing(watching))
        await turns.take(_STEPS_PER_REQUEST + document.fields // 4 + request.size // BYTES_PER_STEP)
        try:
            if request.size < _SLOW_TO_BIND_BYTES:
                return self._bind(caller, request, document, turns)
            async with turns.parsing(watching):
                return await asyncio.to_thread(self._bind, caller, request, document, turns)
        except (Fault, Rejected):
            # Nothing is cached of a refusal, and it waits for no database, so it can come again at once.
            turns.spend(_STEPS_PER_REFUSED_FIELD * document.fields)
            raise

    async def prepare_stream(self, caller: Caller, stream: Stream) -> Operation:
        """For a stored subscription. Raises `BadStream`, or a fault that will pass."""
        request = Request(
            stream.document, orjson.loads(stream.variables), size=len(stream.document) + len(stream.variables)
        )
        with _blaming_the_stream():
            return await self.prepare(caller, request)

    async def watch(self, caller: Caller, stream: Stream) -> Watch:
        """Likewise. Gives what the stream lets through."""
        operation = await self.prepare_stream(caller, stream)
        if operation.type is not OperationType.SUBSCRIPTION:
            raise BadStream(f"It is a {operation.type.value}, and not a subscription.")
        with _blaming_the_stream():
            if operation.resumes:
                raise BadStream("It gives its stream an `after`. Give that to the webhook instead.")
            watch = await operation.subscribe()
        if isinstance(watch, Moves):
            raise BadStream("`live` has no cursor. Use a stream of changes, such as `taskChanges`.")
        return watch

    async def check_stream(self, caller: Caller, stream: Stream) -> None:
        """Like `watch`, but refuses as a mutation does."""
        try:
            await self.watch(caller, stream)
        except BadStream as error:
            raise invalid("document", f"cannot be followed. {str(error).removesuffix('.')}") from None

    def _bind(self, caller: Caller, request: Request, document: Document, turns: Turns) -> Operation:
        context = Context(self._fleet, caller)
        context.check_stream = self.check_stream
        model = document.executors.get(request.operation_name)
        executor = model.again(context, request.variables or {}) if model else None
        if executor is None:
            executor = self._build(document, request, context)
            document.executors[request.operation_name] = executor.blank()
        executor.request_bytes = request.size
        executor.closed = document.closed_to(kind_of_token(caller))
        executor.planner, objects = document.admit(executor, request.size)
        new_meter = partial(Meter, turns, self._large_answers, is_large=objects > LARGE_OBJECTS)
        return Operation(document, executor, objects, new_meter)

    def _build(self, document: Document, request: Request, context: Context) -> MeteredExecutor:
        executor = AttemptingExecutor.build(
            self._schema,
            document.tree,
            context_value=context,
            raw_variable_values=request.variables,
            operation_name=request.operation_name,
            is_awaitable=is_awaitable,
        )
        if isinstance(executor, list):
            raise Rejected(executor)
        assert isinstance(executor, MeteredExecutor)
        return executor
