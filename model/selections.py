"""The attributes that a GraphQL document selects of each kind of record, so that no others are read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from inspect import isfunction
from typing import TypeVar, cast

from muster.model.records import generated, record

R = TypeVar("R")
F = TypeVar("F")

WHOLE = "*"
"""In a set of attribute names, stands for every attribute."""


@record
class Selection:
    attributes: Mapping[type, frozenset[str]] | None = None
    """By the record's class. None where the document is not known."""

    def of(self, record_type: type) -> frozenset[str]:
        if self.attributes is None:
            return frozenset({WHOLE})
        return self.attributes.get(record_type, frozenset())

    def names_any(self, record_type: type, names: frozenset[str]) -> bool:
        return self.attributes is None or not names.isdisjoint(self.of(record_type))


@record
class Sources:
    names: tuple[str, ...]
    repeats: bool = False


_SOURCES: dict[object, Sources] = {}


def reads(*names: str, repeats: bool = False) -> Callable[[F], F]:
    """Declares the attributes that a property or method uses. Without it, pages read whole records for it.

    `repeats` is for a property whose sources are the same in many records: a page shows each case once.
    """

    def declare(function: F) -> F:
        _SOURCES[function] = Sources(names, repeats)
        return function

    return declare


def sources_of(record_type: type, name: str) -> Sources | None:
    """None unless `name` is a property or a method."""
    member = getattr(record_type, name, None)
    function = member.fget if isinstance(member, property) else member
    return _SOURCES.get(function, Sources((WHOLE,))) if isfunction(function) else None


def attributes_behind(record_type: type, names: Iterable[str]) -> frozenset[str]:
    """`names`, and all that the properties and methods among them read, directly or not."""
    found: set[str] = set()
    waiting = list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            if sources := sources_of(record_type, name):
                waiting += sources.names
    return frozenset(found)


def repeated_with(record_type: type, name: str) -> tuple[str, ...]:
    """The fields that decide a property which `repeats`. Empty for any other attribute."""
    sources = sources_of(record_type, name)
    behind = attributes_behind(record_type, [name]) if sources and sources.repeats else ()
    return tuple(sorted(each for each in behind if not sources_of(record_type, each)))


def partial_builder(
    record_type: type[R], names: tuple[str, ...]
) -> Callable[[Iterable[Sequence[object]]], list[R]]:
    """Makes a record of each row, whose values are those of the fields `names`.

    The other fields are left unset, and not at their defaults: reading one raises `AttributeError`.
    """
    source = f"""
def build(rows):
    records = []
    for row in rows:
        record = new(record_type)
        [{", ".join(f"record.{name}" for name in names)}] = row
        records.append(record)
    return records
"""
    return generated(source, "build", new=object.__new__, record_type=cast(type, record_type))
