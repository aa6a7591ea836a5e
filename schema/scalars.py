"""The scalars that GraphQL does not have."""

import re
from datetime import UTC, datetime
from typing import Any, NewType

import orjson
import strawberry

from muster.model.cursors import Cursor

BigInt = NewType("BigInt", int)
JSON = NewType("JSON", object)

_DIGITS = re.compile(r"-?[0-9]{1,19}")
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)", re.ASCII)


def _parse_big_int(value: object) -> int:
    number = int(value) if isinstance(value, str) and _DIGITS.fullmatch(value) else value
    if type(number) is not int or not -(2**63) <= number < 2**63:
        raise ValueError("A BigInt is a 64-bit integer, given as a number or a string of digits.")
    return number


def _parse_instant(value: object) -> datetime:
    if not isinstance(value, str) or not _RFC_3339.fullmatch(value):
        raise ValueError("A DateTime is RFC 3339 with an offset, such as 2030-01-31T09:30:00Z.")
    return datetime.fromisoformat(value.upper()).astimezone(UTC)


def _format_instant(instant: datetime) -> str:
    """The same text as `isoformat` gives, in a third of the time."""
    return orjson.dumps(instant).decode()[1:-1]


SCALARS: dict[object, Any] = {
    BigInt: strawberry.scalar(
        name="BigInt",
        description="A 64-bit integer. Send it as a number or a string of digits; it comes back as a string.",
        serialize=str,
        parse_value=_parse_big_int,
    ),
    Cursor: strawberry.scalar(
        name="Cursor",
        description="A position in a tenant's change log. Keep it and hand it back; do not take it apart.",
        serialize=str,
        parse_value=Cursor.parse,
    ),
    datetime: strawberry.scalar(
        name="DateTime",
        description="An instant in RFC 3339 form. Send it with any offset; it comes back in UTC.",
        serialize=_format_instant,
        parse_value=_parse_instant,
    ),
    JSON: strawberry.scalar(name="JSON", description="Any JSON value."),
}
