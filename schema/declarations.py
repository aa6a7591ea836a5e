"""Shorthand for declaring types, none of which can go without a description."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import strawberry

from muster.model.errors import invalid
from muster.model.records import ABSENT, Absent
from muster.schema.strawberry_adapter import attribute_names, hide_null_defaults

T = TypeVar("T")

PERSONAL = {"personal": True}
"""The metadata of a field whose value depends on who is asking, beyond their tenant and scopes."""

SCAN = {"scan": True}
"""The metadata of a field that may read any number of rows. So may any field that is given a `filter`."""

OF_REGISTRY = {"registry": True}
"""The metadata of a pool's field that leads into the worker registry, and leaves the schema with it."""

READS = "reads"
"""In a field's metadata, the attributes that its resolver reads."""

SHOWN_RECORDS: dict[str, type] = {}
"""The record class behind each object type, by the type's name."""


def about(description: str) -> Any:
    """A field that is the record's attribute of the same name, or an input field with no default."""
    return strawberry.field(description=description)


def defaulting(default: object, description: str) -> Any:
    """An input field with a default."""
    return strawberry.field(description=description, default=default)


def argument(description: str) -> object:
    return strawberry.argument(description=description)


def resolved(
    graphql_type: object, description: str, *, reads: Sequence[str] | None = None, **options: Any
) -> Callable[[Callable[..., Any]], Any]:
    """A field with a resolver, which returns records where the schema has `graphql_type`.

    `reads` are the attributes of its record that the resolver uses. Without it, pages read whole records.
    """
    if reads is not None:
        options["metadata"] = {**options.get("metadata", {}), READS: reads}

    def declare(resolver: Callable[..., Any]) -> Any:
        field = strawberry.field(resolver, graphql_type=graphql_type, description=description, **options)
        hide_null_defaults(field)
        return field

    return declare


def shows(record_type: type, description: str) -> Callable[[type[T]], type[T]]:
    """An object type whose values are records of `record_type`."""

    def declare(cls: type[T]) -> type[T]:
        cls.is_type_of = staticmethod(lambda value, _info: isinstance(value, record_type))  # type: ignore[attr-defined]
        declared = strawberry.type(cls, description=description)
        for name in attribute_names(declared):
            if not hasattr(record_type, name):
                raise TypeError(f"{record_type.__name__} has no attribute {name}")
        SHOWN_RECORDS[cls.__name__] = record_type
        return declared

    return declare


def present(value: strawberry.Maybe[T]) -> T | Absent:
    return ABSENT if value is None else value.value


def not_null(field: str, value: T | None) -> T:
    if value is None:
        raise invalid(field, "may be left out, but cannot be null")
    return value


def frozen(values: Iterable[T] | None) -> tuple[T, ...] | None:
    return None if values is None else tuple(values)


def as_set(values: Iterable[str] | None) -> frozenset[str] | None:
    return None if values is None else frozenset(values)
