"""All that Muster knows of Strawberry's internals. Strawberry declares the schema; graphql-core runs it.

Strawberry works out afresh, on every call, how arguments become Python values. This works it out once, and
calls the resolvers directly.
"""

from collections.abc import Callable, Mapping
from dataclasses import MISSING
from functools import partial
from typing import Any, NamedTuple

import strawberry
from graphql import (
    GraphQLField,
    GraphQLInputObjectType,
    GraphQLInputType,
    GraphQLList,
    GraphQLNonNull,
    GraphQLObjectType,
    GraphQLResolveInfo,
    GraphQLSchema,
)
from strawberry.types import get_object_definition
from strawberry.types.base import StrawberryMaybe, StrawberryObjectDefinition
from strawberry.types.field import StrawberryField

_DECLARATION = "strawberry-definition"
_RESOLVER = "muster-resolver"

_Convert = Callable[[Any], Any]


class Resolver(NamedTuple):
    call: Callable[..., Any]
    """Takes the record, an `info` that has the context, and the converted arguments by keyword."""
    convert: Callable[[dict[str, Any]], dict[str, Any]] = lambda _arguments: {}
    """From graphql-core's names and values to Python's."""


def attribute_names(declared_type: type) -> list[str]:
    """The Python names of a type's fields that have no resolver."""
    fields = get_object_definition(declared_type, strict=True).fields
    return [field.python_name for field in fields if field.base_resolver is None]


def describe_values(declared_enum: Any, descriptions: Mapping[str, str]) -> None:
    """Strawberry takes these only from an enum's own members, and the model does not import Strawberry."""
    for value in declared_enum.__strawberry_definition__.values:
        value.description = descriptions[value.name]


def hide_null_defaults(declared: StrawberryField) -> None:
    """Keeps a needless `= null` out of the schema. Python's default still applies."""
    for argument in declared.arguments:
        if argument.default is None:
            argument.default = strawberry.UNSET


def attribute_behind(field: GraphQLField) -> str | None:
    """The attribute of the record that a field shows, or None if it has a resolver."""
    declared: StrawberryField | None = field.extensions.get(_DECLARATION)
    return declared.python_name if declared and declared.is_basic_field else None


def resolver_of(field: GraphQLField) -> Resolver:
    """The schema must be `executable`. A subscription field's resolver returns the event."""
    return field.extensions[_RESOLVER]  # type: ignore[no-any-return]


def metadata_of(field: GraphQLField) -> Mapping[Any, Any]:
    declared: StrawberryField | None = field.extensions.get(_DECLARATION)
    return declared.metadata if declared else {}


def executable(schema: strawberry.Schema) -> GraphQLSchema:
    """Changes the schema in place. It relies on resolvers using nothing of `info` but its context."""
    if schema.extensions:
        raise TypeError("Muster runs operations itself, and would skip the schema's extensions.")
    built = schema._schema
    for type_ in built.type_map.values():
        if not isinstance(type_, GraphQLObjectType):
            continue
        for name, field in type_.fields.items():
            declared = field.extensions.get(_DECLARATION)
            if declared and (declared.permission_classes or declared.extensions):
                raise TypeError(
                    f"{type_.name}.{name} has a permission class or a field extension, which would be "
                    "skipped. Check in the resolver, with `model.permissions`."
                )
            if declared and type_ is built.subscription_type:
                field.extensions[_RESOLVER] = Resolver(lambda event, _info: event)
            elif declared:
                field.extensions[_RESOLVER] = resolver = _direct(field, declared)
                field.resolve = partial(_resolve, resolver)
    return built


def _direct(field: GraphQLField, declared: StrawberryField) -> Resolver:
    if declared.base_resolver is None:
        attribute = declared.python_name
        return Resolver(lambda record, _info: getattr(record, attribute))
    # The first parameter is always `self` or `root`, and Strawberry gives either the record.
    function: Any = declared.base_resolver.wrapped_func
    parameters = {
        name: (argument.extensions[_DECLARATION].python_name, _converter(argument.type))
        for name, argument in field.args.items()
    }
    convert = partial(_converted, parameters)
    if declared.base_resolver.info_parameter is None:
        return Resolver(lambda record, _info, /, **values: function(record, **values), convert)
    return Resolver(function, convert)


def _resolve(resolver: Resolver, record: Any, info: GraphQLResolveInfo[Any], /, **arguments: Any) -> Any:
    return resolver.call(record, info, **resolver.convert(arguments))


def _converted(parameters: dict[str, tuple[str, _Convert | None]], given: dict[str, Any]) -> dict[str, Any]:
    values = {}
    for name, value in given.items():
        python_name, convert = parameters[name]
        values[python_name] = convert(value) if convert else value
    return values


def _converter(type_: GraphQLInputType) -> _Convert | None:
    """None where graphql-core's value is already the Python one."""
    if isinstance(type_, GraphQLNonNull):
        return _converter(type_.of_type)
    if isinstance(type_, GraphQLList) and (item := _converter(type_.of_type)):
        return lambda values: None if values is None else list(map(item, values))
    if not isinstance(type_, GraphQLInputObjectType):
        return None
    if type_.is_one_of:
        raise TypeError(f"{type_.name} is `@oneOf`, which the compiler would not check.")
    input_class = type_.extensions[_DECLARATION].origin
    parameters: dict[str, tuple[str, _Convert | None]] = {}
    left_out: dict[str, Any] = {}
    for name, field in type_.fields.items():
        declared, convert = field.extensions[_DECLARATION], _converter(field.type)
        is_maybe = isinstance(declared.type, StrawberryMaybe)
        parameters[name] = (declared.python_name, _as_some(convert) if is_maybe else convert)
        if declared.default_value is MISSING:
            left_out[declared.python_name] = None
    return lambda given: None if given is None else input_class(**left_out | _converted(parameters, given))


def _as_some(convert: _Convert | None) -> _Convert:
    return lambda value: strawberry.Some(convert(value) if convert else value)


class SchemaWithoutRegistry(strawberry.Schema):
    def get_fields(self, type_definition: StrawberryObjectDefinition) -> list[StrawberryField]:
        return [field for field in type_definition.fields if "registry" not in field.metadata]
