"""The one way that Muster declares an immutable record."""

import enum
import hashlib
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, fields
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, Final, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    # mypy holds records frozen. Checking at run time too would make each several times dearer to build.
    return dataclass(slots=True, unsafe_hash=True)(cls)


@lru_cache(maxsize=1024)
def generated(source: str, name: str, **scope: Any) -> Callable[..., Any]:
    """The function `name` that `source` defines. Nothing that a caller sent may be in `source`."""
    exec(compile(source, f"<generated {name}>", "exec"), scope)  # noqa: S102
    return scope.pop(name)  # type: ignore[no-any-return]


@cache
def _copier(record_type: type) -> Callable[[Any], Any]:
    """Generated from the fields' names, as a dataclass's own methods are. A loop is several times slower."""
    copies = "".join(f"    made.{each.name} = original.{each.name}\n" for each in fields(record_type))
    source = f"def copier(original):\n    made = new(record_type)\n{copies}    return made"
    return generated(source, "copier", new=object.__new__, record_type=record_type)


if TYPE_CHECKING:  # mypy checks the changes only for this one.
    from dataclasses import replace as replace  # noqa: PLC0414
else:

    def replace(original, /, **changes):
        """As `dataclasses.replace`, but without `__init__`. A task's life takes dozens, of 80 fields."""
        try:
            changed = _copier(type(original))(original)
        except AttributeError:  # Only some of its fields were read.
            changed = copy(original)
        for name, value in changes.items():
            setattr(changed, name, value)
        return changed


class Name(enum.StrEnum):
    """An enum whose values are its names: the same in Python, SQL, JSON and GraphQL."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[str]) -> str:
        return name


class Absent(enum.Enum):
    """A field that a request left out, as opposed to one that it set to null."""

    ABSENT = enum.auto()


ABSENT: Final = Absent.ABSENT


def given(value: T | Absent, otherwise: T) -> T:
    return otherwise if isinstance(value, Absent) else value


def sha256(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def shortened(digest: str) -> str:
    """128 bits of a digest, for rows of which there are many."""
    return digest[-32:]
