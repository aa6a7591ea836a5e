"""What a document shows of each kind of record, so that nothing else need be read."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import CodeType
from typing import Any, TypeVar

from muster.model.records import record

R = TypeVar("R")

WHOLE = "*"
"""Among the names of attributes, it stands for all of them."""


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


def attributes_behind(record_type: type, names: Iterable[str]) -> frozenset[str]:
    """`names`, and every name that the properties and methods among them use, directly or not.

    The names come from their code, so a derived fact needs no list of its sources that could fall behind.
    """
    found: set[str] = set()
    waiting = list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            member = getattr(record_type, name, None)
            function = member.fget if isinstance(member, property) else member
            if code := getattr(function, "__code__", None):
                waiting += _names_in(code)
    return frozenset(found)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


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
    namespace: dict[str, Any] = {"new": object.__new__, "record_type": record_type}
    exec(compile(source, f"<partial {record_type.__name__}>", "exec"), namespace)  # noqa: S102
    build: Callable[[Iterable[Sequence[object]]], list[R]] = namespace["build"]
    return build
