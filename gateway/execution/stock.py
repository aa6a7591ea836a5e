"""graphql-core's executor, which is the reference. It has a quota too, and so can be made to wait or stop."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

from graphql import FieldNode, GraphQLObjectType
from graphql.execution import Executor, default_field_resolver, default_type_resolver
from graphql.execution.collect_fields import FieldDetailsList
from graphql.pyutils import Path

from muster.gateway.execution.documents import BoundOperation
from muster.gateway.execution.results import Result
from muster.gateway.fairness import quotas
from muster.gateway.fairness.scheduler import BYTES_PER_STEP
from muster.model.errors import Fault, FaultCode

_ERROR_BYTES = 4_096


class SavedResult(NamedTuple):
    """The compiled executor's result for one field of a record."""

    record: object
    """Kept alive, so that no other object takes its `id`."""
    value: object
    is_complete: bool
    """If not, the value is what the resolver gave or raised."""


SavedResults = dict[tuple[object, ...], SavedResult]


def result_key(parent: GraphQLObjectType, nodes: Iterable[FieldNode], record: object) -> tuple[object, ...]:
    return parent, id(record), *map(id, nodes)


class StockExecutor(Executor[Any]):
    def __init__(
        self, bound: BoundOperation, context: object, root_value: object, closed: frozenset[int]
    ) -> None:
        """`closed` has the field nodes that are beyond the caller's reach."""
        super().__init__(
            bound.document.schema,
            {},
            bound.document.fragments,
            root_value,
            context,
            bound.operation,
            bound.variables,
            field_resolver=default_field_resolver,
            type_resolver=default_type_resolver,
            subscribe_field_resolver=default_field_resolver,
            is_awaitable=quotas.is_awaitable,
        )
        self.request_bytes, self.closed = bound.request_bytes, closed
        # No resolver uses them, and they point back here: each request would stay until a collection.
        self.async_helpers = None  # type: ignore[assignment]

    async def run(self, quota: quotas.ExecutionQuota, saved_results: SavedResults) -> Result | None:
        """None where the answer would pass the quota."""
        self.quota, self.saved_results = quota, saved_results
        started: Any = self.execute_operation()
        executed = await started if self.is_awaitable(started) else started
        return None if quota.is_exhausted else Result.of(executed)

    def execute_field(
        self, parent_type: GraphQLObjectType, source: Any, fields: FieldDetailsList, path: Path, position: Any
    ) -> Any:
        quota, arguments = self.quota, (parent_type, source, fields, path, position)
        if quota.is_exhausted:
            return None
        if quota.must_wait:
            return quota.later(partial(self.execute_field, *arguments))
        nodes = [each.node for each in fields]
        quota.count(*quotas.cost_of_field(nodes[0], str(path.key), self.request_bytes))
        if not self.closed.isdisjoint(map(id, nodes)):
            name = nodes[0].name.value
            message = f"This token is for one task, worker, run or lease, and cannot use `{name}` here."
            fault = Fault(FaultCode.FORBIDDEN, message)
            return self.handle_field_error(fault, parent_type.fields[name].type, fields, path)
        if self.saved_results and (saved := self.saved_results.get(result_key(parent_type, nodes, source))):
            if saved.is_complete:
                return self._counted(saved.value)
            field: Any = self.schema.get_field(parent_type, nodes[0].name.value)
            info, ready = self.build_resolve_info(field, nodes, parent_type, path), _ready(saved.value)
            return self.complete_awaitable_value(field.type, fields, info, path, ready, position)
        result = super().execute_field(*arguments)
        if self.is_awaitable(result):
            quota.count(quotas.STEPS_PER_LOOKUP, 0)
        return result

    def complete_value(self, type_: Any, fields: Any, info: Any, path: Path, result: Any, at: Any) -> Any:
        arguments = (type_, fields, info, path, result, at)
        if result is not None and self.quota.is_exhausted:
            return ()  # The answer will be thrown away. Null could be an error, and errors cost more.
        if result is not None and self.quota.must_wait:
            return self.quota.later(partial(self.complete_value, *arguments))
        return super().complete_value(*arguments)

    def execute_fields(self, *arguments: Any, **options: Any) -> Any:
        self.quota.count(1, quotas.OBJECT_BYTES)
        return super().execute_fields(*arguments, **options)

    def complete_leaf_value(self, type_: Any, result: Any) -> Any:  # type: ignore[override]
        return self._counted(super().complete_leaf_value(type_, result))

    def handle_field_error(self, error: Exception, type_: Any, fields: FieldDetailsList, path: Path) -> None:
        if not self.quota.is_exhausted:
            size = _ERROR_BYTES + sum(len(str(key)) for key in path.as_list())
            # Finding an error's line takes time in step with the request.
            self.quota.count((size + self.request_bytes) // BYTES_PER_STEP, size)
            super().handle_field_error(error, type_, fields, path)

    def _counted(self, value: Any) -> Any:
        value, cost = quotas.encoded(value, is_whole=True)
        self.quota.count(*cost)
        return value


async def _ready(value: object) -> object:
    return value
