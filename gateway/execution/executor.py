"""Runs a compiled operation. Each field is resolved for all the objects of its level together."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import CoroutineType
from typing import Any

from muster.gateway.execution.compiler import Complete, Field, PartialObject, Pending
from muster.gateway.execution.documents import BoundOperation
from muster.gateway.execution.stock import SavedResult, SavedResults, result_key
from muster.gateway.fairness import quotas
from muster.model.errors import TRANSIENT, Fault
from muster.resolvers.context import Context

# This many objects are completed, and so counted toward the answer, before any more are read.
_OBJECTS_AT_ONCE = 500


class Failed(Exception):
    """A resolver raised, or the answer has grown too large."""


@dataclass(slots=True)
class _Column:
    """One field of many objects."""

    field: Field
    objects: Sequence[PartialObject]
    outcomes: list[Any]
    """The resolver's result or exception for each object."""
    is_finished: bool = False


class CompiledExecutor:
    """Resolvers are given this as their `info`, of which they use only the context."""

    def __init__(self, bound: BoundOperation, context: Context, quota: quotas.ExecutionQuota) -> None:
        self.context = context
        self._bound = bound
        self._quota = quota
        self._interrupted: list[_Column] = []

    async def run(self, root: Complete, value: object) -> dict[str, Any]:
        """Leaves no task running when it raises."""
        pending = Pending()
        data: dict[str, Any] = root(value, pending)
        if len(fields := next(iter(pending), ())) == 1 and not self._quota.must_wait:
            await self._fill_only_root(_Column(fields[0], pending.pop(fields), []), pending)
        if pending:
            await self._follow(pending)
        return data

    def saved_results(self) -> SavedResults:
        """The results that the stock executor must reuse after a failure: writes and, in an outage, reads.

        Other reads are repeated, since their timing decides which errors the stock executor reports.
        """
        outcomes = (outcome for column in self._interrupted for outcome in column.outcomes)
        has_outage = any(isinstance(each, Fault) and each.code in TRANSIENT for each in outcomes)
        saved: SavedResults = {}
        for column in self._interrupted:
            each, is_complete = column.field, column.is_finished
            values = [done[each.key] for _, done in column.objects] if is_complete else column.outcomes
            if each.writes or has_outage:
                for (record, _), value in zip(column.objects, values, strict=False):
                    saved[result_key(each.parent, each.nodes, record)] = SavedResult(
                        record, value, is_complete
                    )
        return saved

    async def _fill_only_root(self, column: _Column, pending: Pending) -> None:
        """A fast path: most operations have one root field, which has nothing to be batched with."""
        self._interrupted.append(column)  # In case anything fails later.
        [(steps, size)] = self._resolve(column)
        self._quota.count(steps, size + quotas.OBJECT_BYTES)
        if await _settle(column.outcomes) or self._quota.is_exhausted:
            raise Failed
        await self._quota.work_through(self._complete(column, pending))

    async def _follow(self, pending: Pending) -> None:
        # Read at once, a large answer's pages would make each trip round the event loop long, for everyone.
        series: defaultdict[Field | None, list[_Column]] = defaultdict(list)
        for fields, objects in pending.items():
            self._quota.count(len(objects), len(objects) * quotas.OBJECT_BYTES)
            for each in fields:
                is_serial = each.writes or (each.is_root_page and self._quota.is_large)
                for start in range(0, len(objects), _OBJECTS_AT_ONCE):
                    column = _Column(each, objects[start : start + _OBJECTS_AT_ONCE], [])
                    series[None if is_serial else each].append(column)
        try:
            if len(series) == 1:
                await self._fill(*series.values())
            else:
                tasks = [asyncio.create_task(self._fill(columns)) for columns in series.values()]
                if failure := await _settle(tasks):
                    raise failure
        except Exception:
            self._interrupted += (column for columns in series.values() for column in columns)
            raise

    async def _fill(self, columns: list[_Column]) -> None:
        quota = self._quota
        for column in columns:
            await quota.work_through(self._resolve(column))
            if await _settle(column.outcomes) or quota.is_exhausted:
                raise Failed
            pending = Pending()
            await quota.work_through(self._complete(column, pending))
            if pending:
                await self._follow(pending)
            column.outcomes, column.is_finished = [], True

    def _resolve(self, column: _Column) -> Iterator[quotas.Cost]:
        each, outcomes, is_alone = column.field, column.outcomes, len(column.objects) == 1
        resolve, convert = each.resolver
        arguments = convert(each.arguments(self._bound.variables))
        steps, size = quotas.cost_of_field(each.nodes[0], each.key, self._bound.request_bytes)
        for record, _ in column.objects:
            try:
                outcome = resolve(record, self, **arguments)
            except Exception as error:
                outcome = error
            if type(outcome) is CoroutineType:
                outcomes.append(outcome if is_alone else asyncio.create_task(outcome))
                yield steps + quotas.STEPS_PER_LOOKUP, size
            else:  # A future only joins a batch, which costs about as much as one more field.
                outcomes.append(outcome)
                yield steps + hasattr(outcome, "__await__"), size

    def _complete(self, column: _Column, pending: Pending) -> Iterator[quotas.Cost]:
        key, complete = column.field.key, column.field.complete
        for (_, output), outcome in zip(column.objects, column.outcomes, strict=True):
            output[key], cost = quotas.encoded(complete(outcome, pending), is_whole=not pending)
            yield cost


async def _settle(outcomes: list[Any]) -> Exception | None:
    """Puts each awaitable's result or exception in its place, and returns one of the exceptions."""
    failure = None
    for index, outcome in enumerate(outcomes):
        try:
            if hasattr(outcome, "__await__"):
                outcomes[index] = await outcome
        except Exception as error:
            outcomes[index] = error
        except asyncio.CancelledError:
            for later in filter(asyncio.isfuture, outcomes):
                later.cancel()
            raise
        if isinstance(outcomes[index], Exception):
            failure = outcomes[index]
    return failure
