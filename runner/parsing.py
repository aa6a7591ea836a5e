"""Reads a command's output as JSON, but only where that loses nothing."""

import json
from decimal import Decimal, InvalidOperation
from typing import Any

import orjson

from muster.model.json_numbers import InexactInteger, read_json


class _Lossy(Exception):
    """Parsing would drop a member or change a number."""


def parsed_or_text(text: str) -> Any:
    try:
        value = read_json(text)
        if orjson.dumps(value).decode() == text.removesuffix("\n").removesuffix("\r"):
            return value
        # A bare `1.10` or `12345e67` is likelier a version or a commit than a number.
        if not isinstance(value, dict | list | str):
            return text
        # orjson has no hooks, so the standard library reads it again to check it.
        json.loads(text, object_pairs_hook=_check_keys, parse_float=_check_decimal)
    except (orjson.JSONDecodeError, orjson.JSONEncodeError, InexactInteger, InvalidOperation, _Lossy):
        return text
    return value


def _check_keys(members: list[tuple[str, object]]) -> None:
    if len({key for key, _ in members}) < len(members):
        raise _Lossy


def _check_decimal(written: str) -> None:
    if Decimal(repr(float(written))) != Decimal(written):
        raise _Lossy
