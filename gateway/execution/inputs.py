"""Compiles the coercion of variables and arguments. Each function gives graphql-core's values, or raises."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from graphql import (
    GraphQLInputObjectType,
    GraphQLInputType,
    GraphQLList,
    GraphQLNonNull,
    GraphQLSchema,
    ListValueNode,
    ObjectValueNode,
    OperationDefinitionNode,
    Undefined,
    ValueNode,
    VariableNode,
    coerce_input_literal,
    get_nullable_type,
)
from graphql.execution.get_variable_signature import get_variable_signature
from graphql.execution.values import VariableValues, VariableValueSource
from graphql.utilities.coerce_input_value import coerce_default_value

from muster.gateway.execution.codegen import mismatch


def compile_variables(schema: GraphQLSchema, node: OperationDefinitionNode) -> Callable[..., VariableValues]:
    declared: list[Any] = [get_variable_signature(schema, each) for each in node.variable_definitions or ()]
    coerce = _members({each.name: each for each in declared})

    def variables(sent: Mapping[str, Any]) -> VariableValues:
        sources, given = {}, {}
        for each in declared:
            sources[each.name] = VariableValueSource(each, value := sent.get(each.name, Undefined))
            if value is not Undefined:
                given[each.name] = value
        return VariableValues(sources, coerce(given))

    return variables


def compile_arguments(declared: Mapping[str, Any], nodes: Iterable[Any]) -> Callable[[VariableValues], Any]:
    """For a field's arguments, or the fields of an input object that is written out in the document."""
    defaults = _defaults(declared)
    written = {each.name.value: _written(each.value, declared[each.name.value].type) for each in nodes}

    def arguments(variables: VariableValues) -> dict[str, Any]:
        values = defaults.copy()
        for name, read in written.items():
            if (value := read(variables)) is not Undefined:
                values[name] = value
        return values

    return arguments


def _written(node: ValueNode, type_: GraphQLInputType) -> Callable[[VariableValues], Any]:
    """The result gives `Undefined` for a variable that was left out. Validation lets none be required."""
    inner = get_nullable_type(type_)
    if isinstance(node, VariableNode):
        name = node.name.value
        if inner is type_:
            return lambda given: given.coerced.get(name, Undefined)
        return lambda given: mismatch() if (value := given.coerced.get(name, Undefined)) is None else value
    if isinstance(node, ObjectValueNode) and isinstance(inner, GraphQLInputObjectType):
        return compile_arguments(inner.fields, node.fields)

    def literal(variables: VariableValues | None) -> Any:
        return mismatch() if (value := coerce_input_literal(node, type_, variables)) is Undefined else value

    if isinstance(node, ListValueNode | ObjectValueNode):
        return literal  # The value may be long, or hold variables.
    constant = literal(None)
    return lambda _variables: constant


def _coercer(type_: GraphQLInputType) -> Callable[[Any], Any]:
    coerce = _non_null_coercer(get_nullable_type(type_))
    if isinstance(type_, GraphQLNonNull):
        return lambda value: mismatch() if value is None else coerce(value)
    return lambda value: None if value is None else coerce(value)


@lru_cache(maxsize=512)
def _non_null_coercer(type_: Any) -> Callable[[Any], Any]:
    if isinstance(type_, GraphQLList):
        item = _coercer(type_.of_type)
        return lambda value: list(map(item, value)) if isinstance(value, list) else [item(value)]
    return _members(type_.fields) if isinstance(type_, GraphQLInputObjectType) else type_.coerce_input_value


def _members(declared: Mapping[str, Any]) -> Callable[[Any], dict[str, Any]]:
    defaults = _defaults(declared)
    coercers = {name: _coercer(each.type) for name, each in declared.items()}
    required = {name for name, each in declared.items() if isinstance(each.type, GraphQLNonNull)}

    def coerce(given: dict[str, Any]) -> dict[str, Any]:
        values = defaults.copy()
        for name, value in given.items():
            values[name] = coercers[name](value)
        return values if values.keys() >= required else mismatch()

    return coerce


def _defaults(declared: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {name: coerce_default_value(each) for name, each in declared.items()}
    return {name: value for name, value in defaults.items() if value is not Undefined}
