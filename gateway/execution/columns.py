"""A fast path: completes each field for all the objects of a list together, level by level.

The stock executor goes object by object, with a task and a chain of coroutines for each. This knows no paths
and reports no errors. At anything unusual it raises, and the stock executor does the work over.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

from graphql import (
    GraphQLInterfaceType,
    GraphQLList,
    GraphQLNonNull,
    GraphQLObjectType,
    GraphQLOutputType,
    get_argument_values,
)
from graphql.execution.collect_fields import FieldDetailsList, GroupedFieldSet
from graphql.pyutils import Path

from muster.gateway.execution.generated import Unusual
from muster.gateway.execution.metering import MeteredExecutor
from muster.gateway.execution.meters import STEPS_PER_LOOKUP, is_awaitable
from muster.gateway.execution.planner import types_by_record
from muster.gateway.execution.replay import Replay

# These are completed, and so counted toward the answer, before anything is read for the next.
_OBJECTS_AT_ONCE = 500


class Columns:
    """It calls only resolvers that read, so whatever it has done can be done again."""

    def __init__(self, executor: MeteredExecutor) -> None:
        self._executor = executor
        self._planner = executor.planner
        self._meter = executor.meter
        self.replay = Replay()

    async def root(self, type_: GraphQLObjectType, selected: GroupedFieldSet, value: Any) -> dict[str, Any]:
        data = dict.fromkeys(selected)

        async def fill(keys: Sequence[str]) -> None:
            for key in keys:
                await self._fill(type_, key, selected[key], [value], [data])

        await _all([fill(keys) for keys in self._in_series(type_, selected)])
        return data

    def _in_series(self, root: GraphQLObjectType, selected: GroupedFieldSet) -> list[list[str]]:
        """Each group is read beside the others. A large answer's pages form one, so as to be read in turn.

        Read at once, they would make each trip round the event loop long, for every tenant.
        """
        if not self._meter.is_large:
            return [[key] for key in selected]
        pages = [
            key
            for key, each in selected.items()
            if "first" in self._executor.definition(root, each[0].node).args
        ]
        return [pages, *([key] for key in selected if key not in pages)]

    async def one(self, type_: GraphQLOutputType, fields: FieldDetailsList, value: Any) -> Any:
        return (await self._complete(type_, fields, [value]))[0]

    async def _complete(
        self, type_: GraphQLOutputType, fields: FieldDetailsList, values: list[Any]
    ) -> list[Any]:
        if plan := self._planner.plan(self._executor, type_, fields):
            produced = self._executor.produced
            return await self._each(lambda value: produced(plan(value)), values)
        present = [value for value in values if value is not None]
        if isinstance(type_, GraphQLNonNull):
            if len(present) < len(values):
                raise Unusual
            type_ = type_.of_type
        completed = iter(await self._complete_present(type_, fields, present) if present else ())
        return [None if value is None else next(completed) for value in values]

    async def _complete_present(
        self, type_: GraphQLOutputType, fields: FieldDetailsList, values: list[Any]
    ) -> list[Any]:
        match type_:
            case GraphQLObjectType():
                return await self._objects(type_, fields, values)
            case GraphQLList():
                items = iter(await self._complete(type_.of_type, fields, list(chain.from_iterable(values))))
                return [list(islice(items, len(value))) for value in values]
            case GraphQLInterfaceType():
                return await self._of_any_type(type_, fields, values)
        raise Unusual

    async def _of_any_type(
        self, interface: GraphQLInterfaceType, fields: FieldDetailsList, records: list[Any]
    ) -> list[Any]:
        shown = types_by_record(self._executor.schema, interface)
        groups = defaultdict(list)
        for record in records:
            groups[shown[type(record)]].append(record)
        objects = await _all([self._objects(type_, fields, group) for type_, group in groups.items()])
        of_type = dict(zip(groups, map(iter, objects), strict=True))
        return [next(of_type[shown[type(record)]]) for record in records]

    async def _objects(
        self, type_: GraphQLObjectType, fields: FieldDetailsList, records: list[Any]
    ) -> list[Any]:
        selection = self._planner.selection(self._executor, type_, fields)
        if selection is None:
            raise Unusual
        begun, objects = self._executor.begun, []
        for start in range(0, len(records), _OBJECTS_AT_ONCE):
            some = records[start : start + _OBJECTS_AT_ONCE]
            filled = await self._each(lambda record: begun(selection.plan(record)), some)
            await _all([self._fill(type_, key, each, some, filled) for key, each in selection.rest.items()])
            objects += filled
        return objects

    async def _fill(
        self,
        parent: GraphQLObjectType,
        key: str,
        fields: FieldDetailsList,
        records: Sequence[Any],
        objects: Sequence[dict[str, Any]],
    ) -> None:
        """Gives each object one field of its record."""
        values = await self._resolve(parent, key, fields, records)
        type_ = self._executor.definition(parent, fields[0].node).type
        for each, value in zip(objects, await self._complete(type_, fields, values), strict=True):
            each[key] = value

    async def _resolve(
        self, parent: GraphQLObjectType, key: str, fields: FieldDetailsList, records: Sequence[Any]
    ) -> list[Any]:
        executor, node = self._executor, fields[0].node
        field = executor.definition(parent, node)
        info = executor.build_resolve_info(field, [node], parent, Path(None, key, parent.name))
        resolve = field.resolve or executor.field_resolver
        arguments: dict[str, Any] | None = None

        def start(record: Any) -> Any:
            nonlocal arguments
            executor.count_field(node, key)
            try:
                if arguments is None:
                    arguments = get_argument_values(field, node, executor.variable_values)
                result = resolve(record, info, **arguments)
            except Exception as error:
                return error
            if not is_awaitable(result):
                return result
            self._meter.count(STEPS_PER_LOOKUP, 0)
            return asyncio.ensure_future(result) if len(records) > 1 else result

        values = await self._each(start, records, may_stop_short=True)
        places = [place for place, value in enumerate(values) if is_awaitable(value)]
        for place, value in zip(places, await _outcomes([values[place] for place in places]), strict=True):
            values[place] = value
        if any(isinstance(value, BaseException) for value in values):
            self.replay.note_failure(node, records, values)
            raise Unusual
        self.replay.note_results(node, records, values)
        return values

    async def _each(
        self, function: Callable[[Any], Any], values: Sequence[Any], *, may_stop_short: bool = False
    ) -> list[Any]:
        """Goes through them in the tenant's turns, until the answer is too large."""
        meter, results = self._meter, list[Any]()
        go_on = partial(self._go_on, function, values, results)
        if not meter.must_wait:
            go_on()
        while len(results) < len(values) and not meter.is_spent:
            await meter.later(go_on)
        if meter.is_spent and not may_stop_short:
            raise Unusual
        return results

    def _go_on(self, function: Callable[[Any], Any], values: Sequence[Any], results: list[Any]) -> None:
        meter = self._meter
        for place in range(len(results), len(values)):
            if meter.is_spent:
                return
            results.append(function(values[place]))
            if meter.must_wait:
                return


async def _all(awaitables: Sequence[Awaitable[Any]]) -> Sequence[Any]:
    """It leaves nothing under way when it raises."""
    if len(awaitables) == 1:
        return [await awaitables[0]]
    outcomes = await _outcomes(awaitables)
    if any(isinstance(outcome, BaseException) for outcome in outcomes):
        raise Unusual
    return outcomes


async def _outcomes(awaitables: Sequence[Awaitable[Any]]) -> Sequence[Any]:
    """The result or exception of each, once all have ended. One that is alone needs no task."""
    if len(awaitables) != 1:
        return await asyncio.gather(*awaitables, return_exceptions=True) if awaitables else ()
    try:
        return [await awaitables[0]]
    except Exception as error:
        return [error]
