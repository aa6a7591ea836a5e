"""Writes the Python function that turns one record into one object of an answer.

The source is made of attribute names from the schema, and of numbers. What a caller chose, such as an alias,
reaches the function only as a value.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn


class Read(NamedTuple):
    attribute: str
    is_nullable: bool
    is_leaf: bool


class Member(NamedTuple):
    key: str
    read: Read | None = None
    given: Callable[..., Any] | str | None = None
    """What completes the attribute that is read or, where none is, the member's value."""


def misfit() -> NoReturn:
    raise TypeError("A value does not fit its type.")


def object_builder(record_type: type, members: Sequence[Member]) -> Callable[[Any, Any], Any]:
    keys, reads, givens = zip(*members, strict=True) if members else ((), (), ())
    return _maker(reads)(record_type, keys, givens)


@lru_cache(maxsize=1024)
def _maker(reads: tuple[Read | None, ...]) -> Callable[..., Callable[[Any, Any], Any]]:
    namespace: dict[str, Any] = {"misfit": misfit}
    exec(compile(source_of(reads), "<object>", "exec"), namespace)  # noqa: S102
    return namespace.pop("make")  # type: ignore[no-any-return]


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
    completed = f"given_{number}(value)" if read.is_leaf else f"given_{number}(value, pending)"
    null = "None" if read.is_nullable else "misfit()"
    return f"{null} if (value := record.{read.attribute}) is None else {completed}"
