"""Turns what a file says for a field into what the API takes."""

import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from typing import TypeVar

import yaml

from muster.cli.options import LARGEST_INT
from muster.cli.times import duration_seconds
from muster.cli.workers.files.rows import BadValue, folded
from muster.model.limits import is_storable

Choice = TypeVar("Choice", bound=StrEnum)

# A space separates two pairs only where a NAME= follows it, so a value may hold spaces.
_BETWEEN_PAIRS = re.compile(r"[,;\r\n]|\s(?=[^\s=,;]+=)")
# A spreadsheet may show 4 as 4.00. With three zeros it could be thousands.
_ZERO_FRACTION = re.compile(r"[.,]0{1,2}$")


def text(field: str, value: object) -> str:
    if not isinstance(value, str):
        raise BadValue(f"`{field}` must be text." if value is not None else f"`{field}` needs a value.")
    if not is_storable(value):
        raise BadValue(f"`{field}` must not contain NUL or an unpaired surrogate.")
    return value


def count(field: str, value: object) -> int:
    digits = _ZERO_FRACTION.sub("", text(field, value))
    if not re.fullmatch(r"[0-9]{1,10}", digits) or int(digits) > LARGEST_INT:
        raise BadValue(
            f"`{field}` must be a whole number up to {LARGEST_INT}, in digits alone, not `{value}`."
        )
    return int(digits)


def seconds(field: str, value: object) -> int:
    number = duration_seconds(_ZERO_FRACTION.sub("", text(field, value)))
    if number is None or number > LARGEST_INT:
        raise BadValue(
            f"`{field}` must be a time such as 90, 90s, 10m or 30d, under 68 years, not `{value}`."
        )
    return number


def choice(field: str, value: object, choices: type[Choice]) -> Choice:
    wanted = folded(text(field, value))
    for each in choices:
        if folded(each) == wanted:
            return each
    raise BadValue(f"`{field}` must be one of {', '.join(choices).lower()}, not `{value}`.")


def parts(field: str, value: object, names: Sequence[str]) -> dict[str, object]:
    """A mapping that has no keys but these."""
    by_folded_name = {folded(name): name for name in names}
    if isinstance(value, dict):
        found = {
            by_folded_name[folded(key)]: part for key, part in value.items() if folded(key) in by_folded_name
        }
        if len(found) == len(value):
            return found
    raise BadValue(f"`{field}` takes the keys {', '.join(names)}.")


def definition(field: str, value: object) -> dict[str, str]:
    names = ("definitionId", "version", "hash")
    if isinstance(value, str):
        words = value.rsplit(maxsplit=2)
        if len(words) < len(names):
            raise BadValue(f"`{field}` takes ID VERSION HASH, not `{value}`.")
        value = dict(zip(names, words, strict=True))
    given = parts(field, value, names)
    return {name: text(f"{field}.{name}", given.get(name)) for name in names}


def capabilities(field: str, value: object) -> list[dict[str, str]]:
    """As for `register`, a hash may be left out."""
    return [
        {"ref": ref, "hash": "" if digest is None else text(f"{field}.{ref}", digest)}
        for ref, digest in _pairs(field, value, "ref", "hash", needs_right=False)
    ]


def labels(field: str, value: object) -> list[dict[str, str]]:
    """A label with no value is left out, like an empty cell."""
    return [
        {"key": key, "value": text(f"label.{key}", given)}
        for key, given in _pairs(field, value, "key", "value", needs_right=True)
        if given is not None
    ]


def _pairs(
    field: str, value: object, left: str, right: str, *, needs_right: bool
) -> Iterator[tuple[str, object]]:
    """From `a=1, b=2`, from a mapping, or from a list of `a=1` or of the API's objects."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        value = _bracketed(field, value)
    is_text = not isinstance(value, dict | list)
    if isinstance(value, dict):
        value = [{left: name, right: given} for name, given in value.items()]
    elif not isinstance(value, list):
        unspaced = "=".join(side.strip(" ") for side in text(field, value).split("="))
        value = [pair for pair in _BETWEEN_PAIRS.split(unspaced) if pair.strip()]
    for pair in value:
        if isinstance(pair, str):
            name, equals, given = text(field, pair).partition("=")
            if not equals and needs_right:
                raise BadValue(f"`{field}` takes {left.upper()}={right.upper()}, not `{pair.strip()}`.")
            if not equals and is_text and len(name.split()) > 1:
                raise BadValue(
                    f"In `{field}`, `{name.strip()}` could be one name or several. "
                    f"Separate several with commas, or write one as `[{name.strip()}]`."
                )
            yield name.strip(), given.strip()
        else:
            found = parts(field, pair, (left, right))
            yield text(f"{field}.{left}", found.get(left)), found.get(right)


def _bracketed(field: str, cell: str) -> object:
    """A list or a mapping, as YAML, JSON or Python would write it into a cell."""
    try:
        return yaml.load(cell, yaml.BaseLoader)  # noqa: S506
    except (yaml.YAMLError, RecursionError):
        raise BadValue(
            f"`{field}` opens a bracket, but is no list such as `[a, b]`. "
            "In a table, put quotes around a cell that holds commas."
        ) from None
