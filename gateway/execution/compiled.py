"""Runs a compiled operation. Each field is resolved for all the objects of its level together."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import CoroutineType
from typing import Any

from muster.gateway.execution import meters
from muster.gateway.execution.compiler import Begun, Complete, Field, Pending
from muster.gateway.execution.documents import Bound
from muster.gateway.execution.stock import Known, Recalled, place_of
from muster.model.errors import TRANSIENT, Fault
from muster.resolvers.context import Context

# These are completed, and so counted toward the answer, before anything is read for the next.
_OBJECTS_AT_ONCE = 500


class Failed(Exception):
    """A resolver raised, or the answer has grown too large."""


@dataclass(slots=True)
class _Column:
    """One field of many objects."""

    field: Field
    begun: Sequence[Begun]
    outcomes: list[Any]
    """What the resolver gave or raised for each."""
    is_finished: bool = False


class Execution:
    """Resolvers are given this as their `info`, of which they use only the context."""

    def __init__(self, bound: Bound, context: Context, meter: meters.Meter) -> None:
        self.context = context
        self._bound = bound
        self._meter = meter
        self._interrupted: list[_Column] = []

    async def run(self, root: Complete, value: object) -> dict[str, Any]:
        """It leaves nothing under way when it raises."""
        pending = Pending()
        data: dict[str, Any] = root(value, pending)
        if len(fields := next(iter(pending), ())) == 1 and not self._meter.must_wait:
            await self._fill_only_root(_Column(fields[0], pending.pop(fields), []), pending)
        if pending:
            await self._follow(pending)
        return data

    def known(self) -> Known:
        """What a failed run must not do again: its writes and, in an outage, its reads.

        Other reads are repeated, since their timing decides which errors the stock executor reports.
        """
        outcomes = (outcome for column in self._interrupted for outcome in column.outcomes)
        has_outage = any(isinstance(each, Fault) and each.code in TRANSIENT for each in outcomes)
        known: Known = {}
        for column in self._interrupted:
            each, is_complete = column.field, column.is_finished
            values = [done[each.key] for _, done in column.begun] if is_complete else column.outcomes
            if each.writes or has_outage:
                for (record, _), value in zip(column.begun, values, strict=False):
                    known[place_of(each.parent, each.nodes, record)] = Recalled(record, value, is_complete)
        return known

    async def _fill_only_root(self, column: _Column, pending: Pending) -> None:
        """A fast path: most operations have one root field, which has nothing to be batched with."""
        self._interrupted.append(column)  # In case anything fails later.
        [(steps, size)] = self._resolve(column)
        self._meter.count(steps, size + meters.OBJECT_BYTES)
        if await _settle(column.outcomes) or self._meter.is_spent:
            raise Failed
        await self._meter.work_through(self._complete(column, pending))

    async def _follow(self, pending: Pending) -> None:
        # Read at once, a large answer's pages would make each trip round the event loop long, for everyone.
        series: defaultdict[Field | None, list[_Column]] = defaultdict(list)
        for fields, begun in pending.items():
            self._meter.count(len(begun), len(begun) * meters.OBJECT_BYTES)
            for each in fields:
                takes_turns = each.writes or (each.is_root_page and self._meter.is_large)
                for start in range(0, len(begun), _OBJECTS_AT_ONCE):
                    column = _Column(each, begun[start : start + _OBJECTS_AT_ONCE], [])
                    series[None if takes_turns else each].append(column)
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
        meter = self._meter
        for column in columns:
            await meter.work_through(self._resolve(column))
            if await _settle(column.outcomes) or meter.is_spent:
                raise Failed
            pending = Pending()
            await meter.work_through(self._complete(column, pending))
            if pending:
                await self._follow(pending)
            column.outcomes, column.is_finished = [], True

    def _resolve(self, column: _Column) -> Iterator[meters.Cost]:
        each, outcomes, is_alone = column.field, column.outcomes, len(column.begun) == 1
        resolve, convert = each.resolver
        arguments = convert(each.arguments(self._bound.variables))
        steps, size = meters.cost_of_field(each.nodes[0], each.key, self._bound.request_bytes)
        for record, _ in column.begun:
            try:
                outcome = resolve(record, self, **arguments)
            except Exception as error:
                outcome = error
            if type(outcome) is CoroutineType:
                outcomes.append(outcome if is_alone else asyncio.create_task(outcome))
                yield steps + meters.STEPS_PER_LOOKUP, size
            else:  # A future only joins a batch, which costs about as much as one more field.
                outcomes.append(outcome)
                yield steps + hasattr(outcome, "__await__"), size

    def _complete(self, column: _Column, pending: Pending) -> Iterator[meters.Cost]:
        key, complete = column.field.key, column.field.complete
        for (_, begun), outcome in zip(column.begun, column.outcomes, strict=True):
            begun[key], cost = meters.encoded(complete(outcome, pending), is_whole=not pending)
            yield cost


async def _settle(outcomes: list[Any]) -> Exception | None:
    """Puts each awaitable's result or exception in its place, and returns one of the exceptions."""
    failure = None
    for place, outcome in enumerate(outcomes):
        try:
            if hasattr(outcome, "__await__"):
                outcomes[place] = await outcome
        except Exception as error:
            outcomes[place] = error
        except asyncio.CancelledError:
            for later in filter(asyncio.isfuture, outcomes):
                later.cancel()
            raise
        if isinstance(outcomes[place], Exception):
            failure = outcomes[place]
    return failure
