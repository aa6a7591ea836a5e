"""An operation that is ready to run: compiled if it can be, and otherwise on the stock executor."""

# Without this import, the annotations of inner functions would be evaluated for each request.
from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, closing
from copy import copy
from datetime import datetime
from functools import cached_property
from typing import Any

from graphql import ExecutionResult, FieldNode, OperationType, Undefined
from graphql.execution import create_source_event_stream, get_argument_values

from muster.fleet.feed.feed import LiveWatch, Watch
from muster.fleet.wakeups.waiters import Parking, unattended
from muster.gateway.execution.compiler import Fallback
from muster.gateway.execution.documents import BoundOperation, Documents
from muster.gateway.execution.executor import CompiledExecutor, Failed
from muster.gateway.execution.results import Rejected, Result, errors_of
from muster.gateway.execution.stock import StockExecutor
from muster.gateway.fairness.quotas import LARGE_OBJECTS, ExecutionQuota, is_awaitable
from muster.gateway.fairness.scheduler import TimeSlice
from muster.model.changes import Batch
from muster.model.errors import Fault, FaultCode
from muster.model.records import record
from muster.resolvers.context import Context
from muster.resolvers.reach import FINISHING_A_RUN, kind_of_token

log = logging.getLogger(__name__)

BATCH_BYTES = 1024 * 1024

Deliver = Callable[[Result, Callable[[], None]], Awaitable[None]]
"""Sends a result. The tenant's next large answer waits until this returns or calls its second argument."""


@record
class Request:
    query: str
    variables: dict[str, Any] | None = None
    operation_name: str | None = None
    size: int = 0
    """The bytes received."""


class Operation:
    """A valid, affordable operation with its variables, on behalf of one caller."""

    def __init__(
        self,
        bound: BoundOperation,
        root_fields: Sequence[FieldNode],
        context: Context,
        time_slice: TimeSlice,
        documents: Documents,
        on_fallback: Callable[[Fallback], object],
    ) -> None:
        self.document = bound.document
        self.objects = bound.objects
        self.share = context.caller.share
        self.type: OperationType = bound.operation.operation
        self._bound = bound
        self._root_fields = root_fields
        self._context = context
        self._time_slice = time_slice
        self._documents = documents
        self._on_fallback = on_fallback
        self._limits = context.fleet.limits
        kind = kind_of_token(context.caller)
        self._closed = bound.document.closed_to(kind) if kind else frozenset()

    @property
    def only_task(self) -> str | None:
        """The task whose logged changes are all that can alter the answer, if there is one."""
        return None if self.document.reads_a_wait else self._context.caller.task_id

    @property
    def variables(self) -> dict[str, object]:
        """The variables as they were sent, before coercion."""
        sources = self._bound.variables.sources
        return {name: source.value for name, source in sources.items() if source.value is not Undefined}

    @property
    def run_token_expires_at(self) -> datetime | None:
        """When a run's token loses the right to this operation. None for another caller, or for never."""
        caller = self._context.caller
        applies = caller.run_id and caller.expires_at and not self._only_finishes_a_run()
        return caller.expires_at if applies else None

    def _only_finishes_a_run(self) -> bool:
        if self.type is not OperationType.MUTATION or not self._root_fields:
            return False
        return {node.name.value for node in self._root_fields} - {"__typename"} <= FINISHING_A_RUN

    @property
    def resumes(self) -> bool:
        """Whether a subscription gives its stream a cursor to start from."""
        streams, variables = self.document.schema.subscription_type, self._bound.variables
        assert streams is not None
        return any(
            get_argument_values(streams.fields[node.name.value], node, variables).get("after")
            for node in self._root_fields
        )

    async def execute(self, parking: Parking, watch_caller: Parking, deliver: Deliver) -> None:
        def park(end: Callable[[Fault], None]) -> AbstractContextManager[object]:
            quota.pause()
            return parking(end)

        quota = self._new_quota(self._limits.answer_bytes)
        if self.type is OperationType.QUERY:  # A mutation runs on, so that none is left half done.
            quota.watch_caller = watch_caller
        self._context.parking = park
        try:
            result = await self._run(self._context, None, quota)
            if quota.abandoned_for:
                raise quota.abandoned_for
            await deliver(result or self._too_large(), quota.pause)
        finally:
            quota.close()
            self._context.parking = unattended  # Or this cycle would keep the request until a collection.

    async def subscribe(self) -> Watch | LiveWatch:
        started = create_source_event_stream(StockExecutor(self._bound, self._context, None, self._closed))
        watch = await started if is_awaitable(started) else started
        if isinstance(watch, ExecutionResult):
            raise Rejected(watch.errors or [])
        assert isinstance(watch, Watch | LiveWatch)
        return watch

    async def render(self, batch: Batch, batch_bytes: int = BATCH_BYTES) -> Result | None:
        """Executes a subscription for a batch. None if the batch must be split, for its size."""
        is_divisible = len(batch.changes) > 1
        limit = self._limits.answer_bytes
        with closing(self._new_quota(min(batch_bytes, limit) if is_divisible else limit)) as quota:
            # Cohorts may render different batches through one operation at once.
            result = await self._run(copy(self._context), batch, quota)
        return result if result or is_divisible else self._too_large()

    @cached_property
    def cohort_key(self) -> tuple[object, ...]:
        """Equal for two subscriptions whose `render` gives the same result for any batch."""
        caller, bound = self._context.caller, self._bound
        return (
            caller.tenant,
            caller.scopes,
            caller.lease_id,
            caller.worker_id,
            caller.run_id,
            caller.task_id,
            caller.principal if self.document.is_personal else None,
            self.document.shape(bound.operation, bound.variables.coerced),
        )

    def _new_quota(self, most_bytes: int) -> ExecutionQuota:
        return ExecutionQuota(self._time_slice, most_bytes, is_large=self.objects > LARGE_OBJECTS)

    async def _run(self, context: Context, root_value: Batch | None, quota: ExecutionQuota) -> Result | None:
        """None where the answer would pass the quota."""
        # Looked up each time, or open subscriptions would keep every variant in memory.
        compiled = await self._documents.compiled(self._bound, self._time_slice)
        context.make_room = quota.make_room
        if self.document.reads_head:
            context.head = await context.fleet.store.head(context.tenant)
        root = Fallback.CLOSED_FIELD if self._closed else compiled.root
        if isinstance(root, Fallback):
            self._on_fallback(root)
            return await StockExecutor(self._bound, context, root_value, self._closed).run(quota, {})
        executor = CompiledExecutor(self._bound, context, quota)
        try:
            data = await executor.run(root, root_value)
        except Exception as error:
            if quota.is_exhausted:
                return None
            quota.start_over()
            stock = StockExecutor(self._bound, context, root_value, self._closed)
            result = await stock.run(quota, executor.saved_results())
            is_explained = isinstance(error, Failed) or not result or result.errors
            if not is_explained:
                log.warning("A compiled operation failed where the stock executor did not.", exc_info=error)
            self._on_fallback(Fallback.ERROR if is_explained else Fallback.BUG)
            return result
        return None if quota.is_exhausted else Result(data)

    def _too_large(self) -> Result:
        message = self._limits.describe("answer_bytes", "The size of the answer")
        if self.type is OperationType.MUTATION:
            message += " Its writes may have been applied."
        return Result(None, errors_of(Fault(FaultCode.LIMIT_EXCEEDED, message)))
