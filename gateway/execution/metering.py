"""An executor that counts its work and its answer as it goes, and so can be made to wait or stop."""

from functools import partial
from typing import Any

import orjson
from graphql import FieldNode, GraphQLField, GraphQLObjectType, GraphQLOutputType, GraphQLResolveInfo
from graphql.execution.collect_fields import FieldDetailsList
from graphql.pyutils import Path

from muster.gateway.execution.meters import STEPS_PER_LOOKUP, Meter
from muster.gateway.execution.plans import PlannedExecutor
from muster.gateway.execution.turns import BYTES_PER_STEP
from muster.model.errors import Fault, FaultCode

# What the parts of an answer count for beyond their JSON, as they take memory until it is encoded.
_FIELD_BYTES = 24
_OBJECT_BYTES = 64
_ERROR_BYTES = 4_096
_WORTH_ENCODING_BYTES = 1_024


class MeteredExecutor(PlannedExecutor):
    meter: Meter
    request_bytes: int
    """Converting an argument, or finding an error's line, takes time in step with it."""

    def definition(self, parent_type: GraphQLObjectType, node: FieldNode) -> GraphQLField:
        field = self.schema.get_field(parent_type, node.name.value)
        assert field is not None, "The document is valid."
        return field

    def count_field(self, node: FieldNode, key: object) -> None:
        steps = 1 + (self.request_bytes // BYTES_PER_STEP if node.arguments else 0)
        self.meter.count(steps, len(str(key)) + _FIELD_BYTES)

    def execute_field(
        self,
        parent_type: GraphQLObjectType,
        source: Any,
        field_details_list: FieldDetailsList,
        path: Path,
        position_context: Any,
    ) -> Any:
        meter = self.meter
        if meter.is_spent:
            return None
        if meter.must_wait:
            return meter.later(
                partial(self.execute_field, parent_type, source, field_details_list, path, position_context)
            )
        node = field_details_list[0].node
        self.count_field(node, path.key)
        if self.closed and any(id(each.node) in self.closed for each in field_details_list):
            return self._forbid(parent_type, field_details_list, path)
        result = super().execute_field(parent_type, source, field_details_list, path, position_context)
        if self.is_awaitable(result):
            meter.count(STEPS_PER_LOOKUP, 0)
        return result

    def _forbid(self, parent_type: GraphQLObjectType, fields: FieldDetailsList, path: Path) -> None:
        name = fields[0].node.name.value
        fault = Fault(
            FaultCode.FORBIDDEN,
            f"This token is for one task, worker, run or lease, and cannot use `{name}` here.",
        )
        self.handle_field_error(fault, parent_type.fields[name].type, fields, path)

    def complete_value(
        self,
        return_type: GraphQLOutputType,
        field_details_list: FieldDetailsList,
        info: GraphQLResolveInfo[Any],
        path: Path,
        result: Any,
        position_context: Any,
    ) -> Any:
        arguments = (return_type, field_details_list, info, path, result, position_context)
        if result is not None and self.meter.is_spent:
            return ()  # The answer will be thrown away. Null could be an error, and errors cost more.
        if result is not None and self.meter.must_wait:
            return self.meter.later(partial(self.complete_value, *arguments))
        return super().complete_value(*arguments)

    def execute_fields(self, *arguments: Any, **options: Any) -> Any:
        self.meter.count(1, _OBJECT_BYTES)
        return super().execute_fields(*arguments, **options)

    def complete_leaf_value(self, return_type: Any, result: Any) -> Any:  # type: ignore[override]
        return self.produced(super().complete_leaf_value(return_type, result))

    def produced(self, value: Any) -> Any:
        encoded = orjson.dumps(value)
        self.meter.count(len(encoded) // BYTES_PER_STEP, len(encoded))
        is_bulky = len(encoded) >= _WORTH_ENCODING_BYTES and isinstance(value, dict | list)
        return orjson.Fragment(encoded) if is_bulky else value

    def begun(self, members: dict[str, Any]) -> dict[str, Any]:
        """Like `produced`, for the plain members of an object that has others to come."""
        size = len(orjson.dumps(members))
        if size >= _WORTH_ENCODING_BYTES:
            members = {key: self.produced(value) for key, value in members.items()}
            size = sum(map(len, members))  # Only the keys are left to count.
        self.meter.count(1 + size // BYTES_PER_STEP, size + _OBJECT_BYTES + _FIELD_BYTES * len(members))
        return members

    def handle_field_error(
        self,
        raw_error: Exception,
        return_type: GraphQLOutputType,
        field_details_list: FieldDetailsList,
        path: Path,
    ) -> None:
        if not self.meter.is_spent:
            size = _ERROR_BYTES + sum(len(str(key)) for key in path.as_list())
            self.meter.count((size + self.request_bytes) // BYTES_PER_STEP, size)
            super().handle_field_error(raw_error, return_type, field_details_list, path)
