"""Python values as JSON, and back. Nothing is changed in silence on the way."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import orjson
from pydantic_core import SchemaSerializer, ValidationError, core_schema, to_jsonable_python

from muster.client.errors import UnfitValue

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_ANY = SchemaSerializer(core_schema.any_schema())
_BUILTINS_ONLY = (
    orjson.OPT_PASSTHROUGH_SUBCLASS | orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME
)
_INTEGERS = range(-(2**63), 2**64)
_SURROGATE = re.compile("[\ud800-\udfff]")
_MOST_ERRORS = 5


class _Unfit(Exception):
    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.place = ""


class _Set(list[object]):
    """The items of a set."""


def encode(value: object, name: str) -> Any:
    """Gives dictionaries, lists and scalars, or raises `UnfitValue`. `name` is what that calls the value."""
    # Most values are JSON already, and come back from it unchanged.
    with suppress(orjson.JSONEncodeError):
        if (copy := orjson.loads(orjson.dumps(value, option=_BUILTINS_ONLY))) == value:
            return copy
    try:
        # JSON's form has lost two things that this one keeps: a NaN within a model, and which lists are sets.
        plain = _plain(value)
        try:
            json = to_jsonable_python(value)
        except ValueError:
            _inspect(plain, plain)
            raise
        _inspect(json, plain)
    except _Unfit as unfit:
        place = f"{name}{unfit.place}".removeprefix(".")
        raise UnfitValue(f"`{place}` cannot be sent as JSON: {unfit.reason}.") from None
    except (ValueError, TypeError) as error:
        raise UnfitValue(f"`{name or 'variables'}` cannot be sent as JSON: {error}.") from None
    return json


def _plain(value: object) -> object:
    try:
        return _ANY.to_python(value)
    except TypeError:  # A set of records cannot become a set of dictionaries.
        if isinstance(value, set | frozenset):
            return _Set(map(_plain, value))
        if isinstance(value, list | tuple):
            return [_plain(item) for item in value]
        if isinstance(value, dict):
            return {key: _plain(item) for key, item in value.items()}
        raise


def _inspect(json: Any, plain: object) -> None:
    """Raises `_Unfit` for what JSON cannot hold. Sorts what were sets, so that every process agrees."""
    if not isinstance(json, dict | list | tuple):
        _check_scalar(plain if json is None else json)
        return
    if isinstance(plain, dict) and isinstance(json, dict) and len(json) < len(plain):
        raise _Unfit("two of its keys are the same as text")
    items = plain.values() if isinstance(plain, dict) else plain
    if not isinstance(plain, dict | list | tuple) or len(plain) != len(json):
        items = json.values() if isinstance(json, dict) else json
    assert isinstance(items, Iterable)
    for key, item in zip(json if isinstance(json, dict) else range(len(json)), items, strict=True):
        try:
            _inspect(json[key], item)
        except _Unfit as unfit:
            unfit.place = (f".{key}" if isinstance(json, dict) else f"[{key}]") + unfit.place
            raise
    if isinstance(plain, set | frozenset | _Set) and isinstance(json, list):
        json.sort(key=lambda item: (0, item) if isinstance(item, int | float) else (1, orjson.dumps(item)))


def _check_scalar(value: object) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise _Unfit(f"it is {value}")
    if isinstance(value, int) and int(value) not in _INTEGERS:
        raise _Unfit("it is an integer beyond 64 bits. Give it as text")
    if isinstance(value, str) and not value.isascii() and _SURROGATE.search(value):
        raise _Unfit("its text holds a lone surrogate")
    if not isinstance(value, str | int | float | None):
        try:
            to_jsonable_python(value)
        except ValueError as error:
            raise _Unfit(str(error)) from None


def decode(json: Any, kind: Any, name: str) -> Any:
    """Validates it as a `kind`, such as `list[int]`, or raises `UnfitValue`. None leaves it as it is."""
    if kind is None:
        return json
    try:
        return adapter(kind).validate_json(orjson.dumps(json))
    except ValidationError as invalid:
        errors = invalid.errors()
        said = [
            f"`{'.'.join(map(str, (name, *each['loc'])))}`: {each['msg']}." for each in errors[:_MOST_ERRORS]
        ]
        more = [f"And {len(errors) - _MOST_ERRORS} more."] if len(errors) > _MOST_ERRORS else []
        raise UnfitValue(" ".join(said + more)) from None


@lru_cache
def adapter(kind: Any) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter  # noqa: PLC0415  Slow to import, and only typed values need it.

    return TypeAdapter(kind)
