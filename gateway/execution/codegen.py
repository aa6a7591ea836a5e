"""Writes the Python function that turns one record into one object of an answer.

The source is made of attribute names from the schema, and of numbers. What a caller chose, such as an alias,
reaches the function only as a value.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from muster.model.records import generated


class Read(NamedTuple):
    attribute: str
    is_nullable: bool
    leaf_type: str
    """The name of its scalar or enum. Empty for an object or a list."""
    repeated_with: tuple[str, ...]
    """Records that agree in these attributes share one part of the answer."""


# A value that passes its scalar's test is shown as it is, with no call.
_AS_IT_IS = {
    "ID": "type({}) is str",
    "String": "type({}) is str",
    "Boolean": "type({}) is bool",
    "Int": "type({}) is int and -(2**31) <= value < 2**31",
}


class Member(NamedTuple):
    key: str
    read: Read | None = None
    given: Callable[..., Any] | str | None = None
    """The function that completes the attribute or, with no `read`, the member's value."""


def mismatch() -> NoReturn:
    raise TypeError("A value does not fit its type.")


def object_builder(record_type: type, members: Sequence[Member]) -> Callable[[Any, Any], Any]:
    keys, reads, givens = zip(*members, strict=True) if members else ((), (), ())
    make: Callable[..., Callable[[Any, Any], Any]] = generated(source_of(reads), "make", mismatch=mismatch)
    return make(record_type, keys, givens)


def source_of(reads: Sequence[Read | None]) -> str:
    numbers = range(len(reads))
    return f"""
def make(record_type, keys, givens):
    [{", ".join(f"key_{n}" for n in numbers)}] = keys
    [{", ".join(f"given_{n}" for n in numbers)}] = givens
    def build(record, pending):
        if not isinstance(record, record_type):
            misfit()
        return {{{", ".join(f"key_{n}: {_value(n, reads[n])}" for n in numbers)}}}
    return build
"""


def _value(number: int, read: Read | None) -> str:
    if read is None:
        return f"given_{number}"
    completed = f"given_{number}(value)" if read.leaf_type else f"given_{number}(value, pending)"
    null = "None" if read.is_nullable else "misfit()"
    value = f"(value := record.{read.attribute})"
    if test := _AS_IT_IS.get(read.leaf_type):
        return f"value if {test.format(value)} else {null} if value is None else {completed}"
    shown = f"{null} if {value} is None else {completed}"
    if sources := ", ".join(f"record.{name}" for name in read.repeated_with):
        return f"pending.shared.get(case := (given_{number}, {sources})) or pending.share(case, {shown})"
    return shown
