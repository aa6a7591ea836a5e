"""Compiles an operation into closures, for one set of values of its `@skip` and `@include` directives.

The closures know no paths and report no errors: at anything unusual they raise.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import partial
from typing import Any, NamedTuple

from graphql import GraphQLError, get_nullable_type, is_leaf_type
from graphql.execution.collect_fields import FragmentDetails, collect_fields
from graphql.execution.values import VariableValues
from graphql.language import FieldNode, InlineFragmentNode, OperationDefinitionNode, SelectionSetNode
from graphql.type import GraphQLEnumType, GraphQLInterfaceType, GraphQLList, GraphQLObjectType, GraphQLSchema

from muster.gateway.execution.codegen import Member, Read, mismatch, object_builder
from muster.gateway.execution.inputs import compile_arguments
from muster.gateway.fairness.quotas import encoded
from muster.model.selections import repeated_with
from muster.schema.declarations import SHOWN_RECORDS
from muster.schema.strawberry_adapter import Resolver, attribute_behind, resolver_of

# Building an object cannot be interrupted, so its width and its keys are bounded.
_MOST_MEMBERS = 64
_LONGEST_KEY = 64
_SHORT_LIST = 16
_FIELD_SIZE = 4  # In `Compiled.size`, where a plain field is 1.

PartialObject = tuple[Any, dict[str, Any]]
"""A record and its object, which has None for the fields that are still to come."""
Complete = Callable[[Any, "Pending"], Any]
"""Turns a value into its part of the answer, with no I/O. Objects that need resolvers join `Pending`."""


class Fallback(StrEnum):
    """Why an execution is left to the stock executor."""

    ERROR = auto()
    CLOSED_FIELD = auto()
    INTROSPECTION = auto()
    SIZE = auto()
    BUG = auto()


@dataclass(frozen=True, slots=True, eq=False)
class Field:
    """A field that is resolved and counted by itself, unlike an attribute of a record."""

    parent: GraphQLObjectType
    key: str
    nodes: Sequence[FieldNode]
    resolver: Resolver
    arguments: Callable[[VariableValues], dict[str, Any]]
    complete: Complete
    writes: bool
    is_root_page: bool


class Pending(dict[tuple[Field, ...], list[PartialObject]]):
    """Objects, by the fields that they still lack."""

    __slots__ = ("shared",)

    def __init__(self) -> None:
        self.shared: dict[object, Any] = {}

    def share(self, case: object, part: Any) -> Any:
        """A part with fields still to come is not shared, as they would count only once toward the answer."""
        return part if self else self.shared.setdefault(case, part)


class Compiled(NamedTuple):
    root_fields: Sequence[FieldNode]
    root: Complete | Fallback
    size: int
    """The number of selections and arguments compiled."""


class _CannotCompile(Exception):
    """Raised with a `Fallback`."""


@dataclass
class Compiler:
    schema: GraphQLSchema
    fragments: dict[str, FragmentDetails]
    variables: VariableValues
    max_size: int
    """Compiling stops at this `Compiled.size`, as fragments can select far more than a document shows."""

    def __post_init__(self) -> None:
        self._size = 0
        self._objects: dict[tuple[object, ...], Complete] = {}

    def compile(self, operation: OperationDefinitionNode) -> Compiled:
        type_, root_fields = self.schema.get_root_type(operation.operation), list[FieldNode]()
        assert type_ is not None
        try:
            root_fields += [nodes[0] for nodes in self._collect(type_, [operation]).values()]
            return Compiled(root_fields, self._object(type_, [operation]), self._size)
        except _CannotCompile as error:
            return Compiled(root_fields, error.args[0], len(root_fields))
        except (GraphQLError, TypeError, RecursionError):
            return Compiled(root_fields, Fallback.ERROR, len(root_fields))

    def _nullable(self, type_: Any, nodes: Sequence[FieldNode]) -> Complete:
        present = get_nullable_type(type_)
        complete, null = self._present(present, nodes), type(None) if present is type_ else mismatch
        if null is mismatch and str(present) in SHOWN_RECORDS:
            return complete  # The builder's check of the record's class refuses None too.
        if is_leaf_type(present):
            return lambda value, _pending: null() if value is None else complete(value)
        return lambda value, pending: null() if value is None else complete(value, pending)

    def _present(self, type_: Any, nodes: Sequence[FieldNode]) -> Callable[..., Any]:
        """For a value that is not None. A leaf's function takes no `Pending`."""
        match type_:
            case GraphQLList():
                return partial(_list, self._nullable(type_.of_type, nodes))
            case GraphQLObjectType():
                return self._object(type_, nodes)
            case GraphQLInterfaceType():
                types = self.schema.get_possible_types(type_)
                of_record = {SHOWN_RECORDS[each.name]: self._object(each, nodes) for each in types}
                return lambda record, pending: of_record[type(record)](record, pending)
            case GraphQLEnumType():
                return {value.value: name for name, value in type_.values.items()}.__getitem__
        return type_.coerce_output_value  # type: ignore[no-any-return]

    def _object(self, type_: GraphQLObjectType, nodes: Sequence[Any]) -> Complete:
        key = (type_, *map(id, nodes))
        if key not in self._objects:
            self._objects[key] = self._new_object(type_, self._collect(type_, nodes))
        self._grow(len(nodes))
        return self._objects[key]

    def _new_object(self, type_: GraphQLObjectType, selected: dict[str, list[FieldNode]]) -> Complete:
        is_root = type_ in (self.schema.query_type, self.schema.mutation_type, self.schema.subscription_type)
        members, fields, names = [], [], set()
        for key, nodes in selected.items():
            name = nodes[0].name.value
            member = None if is_root or name in names else self._member(type_, key, nodes)
            names.add(name)
            members.append(member or Member(key))
            if member is None:
                fields.append(self._field(type_, key, nodes))
        if is_root:  # There is only one such object, so it may be of any width.
            keys = list(selected)
            return _with_fields(lambda _record, _pending: dict.fromkeys(keys), tuple(fields))
        if len(selected) > _MOST_MEMBERS or any(len(key) > _LONGEST_KEY for key in selected):
            raise _CannotCompile(Fallback.SIZE)
        return _with_fields(object_builder(SHOWN_RECORDS.get(type_.name, object), members), tuple(fields))

    def _member(self, parent: GraphQLObjectType, key: str, nodes: list[FieldNode]) -> Member | None:
        if nodes[0].name.value == "__typename":
            return Member(key, None, parent.name)
        field = parent.fields[nodes[0].name.value]
        if (attribute := attribute_behind(field)) is None:
            return None
        type_ = get_nullable_type(field.type)
        sources = repeated_with(SHOWN_RECORDS.get(parent.name, object), attribute)
        read = Read(attribute, type_ is field.type, str(type_) if is_leaf_type(type_) else "", sources)
        return Member(key, read, self._present(type_, nodes))

    def _field(self, parent: GraphQLObjectType, key: str, nodes: list[FieldNode]) -> Field:
        name = nodes[0].name.value
        field = self.schema.get_field(parent, name)
        if name in ("__schema", "__type") or field is None:
            raise _CannotCompile(Fallback.INTROSPECTION)
        given = nodes[0].arguments or ()
        self._grow(_FIELD_SIZE + sum(1 + len(getattr(each.value, "fields", ())) for each in given))
        return Field(
            parent,
            key,
            nodes,
            Resolver(lambda _record, _info: parent.name) if name == "__typename" else resolver_of(field),
            compile_arguments(field.args, given),
            self._nullable(field.type, nodes),
            writes=parent is self.schema.mutation_type,
            is_root_page=parent is self.schema.query_type and "first" in field.args,
        )

    def _collect(self, type_: GraphQLObjectType, nodes: Sequence[Any]) -> dict[str, list[FieldNode]]:
        """`collect_subfields` would not say how much it visits, so the nodes are merged as if into a root."""
        merged = tuple(each for node in nodes for each in node.selection_set.selections)
        root: Any = InlineFragmentNode(selection_set=SelectionSetNode(selections=merged))
        visited: list[SelectionSetNode] = []
        found = collect_fields(
            self.schema, self.fragments, self.variables, type_, root, on_selection_set=visited.append
        )
        self._size += sum(len(each.selections) for each in visited)
        return {key: [each.node for each in group] for key, group in found.grouped_field_set.items()}

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > self.max_size:
            raise _CannotCompile(Fallback.SIZE)


def _with_fields(build: Complete, fields: tuple[Field, ...]) -> Complete:
    def begin(record: Any, pending: Pending) -> Any:
        output = build(record, pending)
        pending.setdefault(fields, []).append((record, output))
        return output

    return begin if fields else build


def _list(item: Complete, values: Sequence[Any], pending: Pending) -> Any:
    if len(values) <= _SHORT_LIST:
        return [item(value, pending) for value in values] if values else []
    # As objects, a long list takes many times its size, for as long as its parent waits for other fields.
    waiting = sum(map(len, pending.values()))
    items = [item(value, pending) for value in values]
    return encoded(items, is_whole=True)[0] if sum(map(len, pending.values())) == waiting else items
