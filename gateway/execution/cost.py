"""Estimates an operation before it runs: its depth, its objects, and its scans."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from graphql import (
    FieldNode,
    FragmentDefinitionNode,
    FragmentSpreadNode,
    GraphQLField,
    GraphQLInputObjectType,
    GraphQLInputType,
    GraphQLList,
    GraphQLNamedType,
    GraphQLSchema,
    InlineFragmentNode,
    OperationDefinitionNode,
    SelectionNode,
    SelectionSetNode,
    get_named_type,
    get_nullable_type,
    is_list_type,
    value_from_ast_untyped,
)
from graphql.execution.collect_fields import FragmentDetails
from graphql.utilities.coerce_input_value import coerce_default_value

from muster.model.errors import Fault, FaultCode
from muster.model.limits import Limits
from muster.schema.declarations import SCAN
from muster.schema.strawberry_adapter import metadata_of

_UNBOUNDED_LIST = 10
SIZING_ARGUMENTS = ("first", "inputs", "input", "count")
# Introspection has its own allowance, so that the standard query fits however low the limits are set.
_INTROSPECTION_LIMITS = Limits(depth=25, objects=200_000)


class _Cost(NamedTuple):
    depth: int = 0
    objects: int = 0
    scans: int = 0
    usual_objects: int = 0
    """Like `objects`, but a batch counts as short, or a poll that finds nothing would queue as large."""
    costliest_list: str = ""


@dataclass
class Estimate:
    """One pass over a valid operation. A fragment is measured once, however often it is spread."""

    schema: GraphQLSchema
    fragments: Mapping[str, FragmentDetails]
    sizes: dict[str, int | None]
    """The `size_of` each variable that is given to one of `SIZING_ARGUMENTS`."""
    limits: Limits

    def __post_init__(self) -> None:
        self._measured: dict[tuple[str, int], tuple[_Cost, _Cost]] = {}

    def enforce(self, operation: OperationDefinitionNode) -> int:
        """Refuses an operation that would cost too much. Returns its usual number of objects."""
        root = self.schema.get_root_type(operation.operation)
        assert root is not None
        costs = self._selections(operation.selection_set, root, _UNBOUNDED_LIST)
        for cost, limits in zip(costs, (self.limits, _INTROSPECTION_LIMITS), strict=True):
            if cost.depth > limits.depth:
                raise Fault(FaultCode.LIMIT_EXCEEDED, limits.describe("depth", f"A depth of {cost.depth}"))
            if cost.objects > limits.objects:
                message = limits.describe("objects", f"An estimate of {cost.objects:,} objects")
                hint = cost.costliest_list and f" The costliest list is `{cost.costliest_list}`."
                raise Fault(FaultCode.LIMIT_EXCEEDED, message + hint)
            if cost.scans > limits.scans:
                message = limits.describe("scans", f"An estimate of {cost.scans:,} scans")
                raise Fault(FaultCode.LIMIT_EXCEEDED, message)
        return costs[0].usual_objects

    def _selections(
        self, selections: SelectionSetNode, parent: GraphQLNamedType, page: int
    ) -> tuple[_Cost, _Cost]:
        """The cost of data, and of introspection. `page` is the length of the lists directly within."""
        data, introspection = zip(
            *(self._selection(each, parent, page) for each in selections.selections), strict=True
        )
        return _total(data), _total(introspection)

    def _selection(self, node: SelectionNode, parent: GraphQLNamedType, page: int) -> tuple[_Cost, _Cost]:
        if isinstance(node, FragmentSpreadNode):
            key = (node.name.value, page)
            if key not in self._measured:
                self._measured[key] = self._fragment(self.fragments[node.name.value].definition, parent, page)
            return self._measured[key]
        if isinstance(node, InlineFragmentNode):
            return self._fragment(node, parent, page)
        assert isinstance(node, FieldNode)
        name = node.name.value
        field = self.schema.get_field(parent, name)  # type: ignore[arg-type]
        assert field is not None
        is_filtered = any(argument.name.value == "filter" for argument in node.arguments or ())
        scans = int(is_filtered or SCAN.items() <= metadata_of(field).items())
        first = self._first(field, node)
        if node.selection_set is None:
            return _Cost(1, first or 0, scans, first or 0, name if first else ""), _Cost()
        if parent is self.schema.subscription_type and get_named_type(field.type) is self.schema.query_type:
            return self._selections(node.selection_set, get_named_type(field.type), page)  # As if not live.
        is_list = is_list_type(get_nullable_type(field.type))
        # On a connection, `first` sizes the lists one level down.
        inner_page = _UNBOUNDED_LIST if is_list or first is None else first
        inner, introspection = self._selections(node.selection_set, get_named_type(field.type), inner_page)
        length = usual_length = (first or page) if is_list else 1
        if is_list and parent is self.schema.mutation_type:
            length = min(max(self._size(node, "inputs", "input") or 1, 1), self.limits.objects + 1)
            usual_length = min(length, _UNBOUNDED_LIST)
        objects, usual_objects = length * (inner.objects + 1), usual_length * (inner.usual_objects + 1)
        path = f"{name}.{inner.costliest_list}" if inner.costliest_list else name if is_list else ""
        cost = _Cost(inner.depth + 1, objects, scans + length * inner.scans, usual_objects, path)
        return (_Cost(), cost) if name.startswith("__") else (cost, introspection)

    def _fragment(
        self, node: FragmentDefinitionNode | InlineFragmentNode, parent: GraphQLNamedType, page: int
    ) -> tuple[_Cost, _Cost]:
        within = self.schema.type_map[node.type_condition.name.value] if node.type_condition else parent
        return self._selections(node.selection_set, within, page)

    def _first(self, field: GraphQLField, node: FieldNode) -> int | None:
        if "first" not in field.args:
            return None
        first: int = self._size(node, "first") or coerce_default_value(field.args["first"])
        # A `first` out of range gets its own, clearer refusal from the field.
        return first if 0 < first <= self.limits.page_size else 1

    def _size(self, node: FieldNode, *names: str) -> int | None:
        given = (each.value for each in node.arguments or () if each.name.value in names)
        return next((size_of(value_from_ast_untyped(each, self.sizes)) for each in given), None)


def size_of(value: Any) -> int | None:
    """How many an argument asks for: its number, its list's length, or its input's `count`."""
    if isinstance(value, dict):
        return size_of(value.get("count"))
    return len(value) if isinstance(value, list) else value if isinstance(value, int) else None


def _total(siblings: tuple[_Cost, ...]) -> _Cost:
    depths, objects, scans, usual_objects, lists = zip(*siblings, strict=True)
    return _Cost(
        max(depths), sum(objects), sum(scans), sum(usual_objects), lists[objects.index(max(objects))]
    )


def count_values(value: object, type_: GraphQLInputType) -> int:
    """Counts the values that are converted at each use of a variable. A JSON value is one."""
    inner = get_nullable_type(type_)
    if isinstance(inner, GraphQLList) and isinstance(value, list):
        return 1 + sum(count_values(item, inner.of_type) for item in value)
    if isinstance(inner, GraphQLInputObjectType) and isinstance(value, dict):
        return 1 + sum(
            count_values(value.get(name), field.type) for name, field in inner.fields.items() if name in value
        )
    return 1
