"""What every format is read into, the names that its keys or columns may have, and its errors."""

import difflib
import re
from enum import Enum, auto
from functools import lru_cache

from muster.model.errors import MusterError
from muster.model.records import record

LABEL_PREFIX = "label."

# Each field, and its other names: mostly the options of `register`.
_FIELDS = {
    "id": (),
    "ref": ("subjectRef",),
    "kind": (),
    "subjectKind": (),
    "subject": (),
    "displayName": ("name",),
    "definition": (),
    "maxConcurrent": (),
    "readinessTtlSeconds": ("readinessTtl",),
    "capabilities": ("capability",),
    "labels": ("label",),
    "archiveAfterSeconds": ("archiveAfter",),
    "settlementAccountRef": ("account",),
}
_LABEL = re.compile(r"labels?[\s._:-]\s*(.+)", re.IGNORECASE)


class RowEnd(Enum):
    """How a row's text ends, which says how much of it a truncated file could have lost."""

    CLOSED = auto()
    BETWEEN_LINES = auto()
    WITHIN_A_LINE = auto()


@record
class Row:
    line: int
    values: object
    """In a valid row, a dict by the file's own names. Numbers are still text. An empty cell is None."""
    end: RowEnd = RowEnd.CLOSED


@record
class Problem:
    line: int
    message: str


class BadFile(MusterError):
    def __init__(self, *problems: Problem) -> None:
        super().__init__(problems[0].message)
        self.problems = problems


class BadValue(Exception):
    """A problem whose line is not known here. The reader that catches it adds the line."""


def folded(name: str) -> str:
    """The same for `maxConcurrent`, `Max concurrent` and `MAX_CONCURRENT`."""
    return re.sub(r"[\s._-]", "", name).casefold()


_BY_FOLDED_NAME = {folded(name): field for field, others in _FIELDS.items() for name in (field, *others)}


@lru_cache(maxsize=1024)
def field_named(name: str) -> str | None:
    """A field, or `label.KEY`."""
    if label := _LABEL.fullmatch(name):
        # Keys are case-sensitive, but the case of LABEL.REGION or Label.Region is only a heading's style.
        return LABEL_PREFIX + (label[1].lower() if name.isupper() or name.istitle() else label[1])
    return _BY_FOLDED_NAME.get(folded(name))


def fields_named(names: list[str]) -> list[str]:
    """Refuses a name that is unknown, and two names for one field."""
    fields: dict[str, str] = {}
    for name in names:
        field = field_named(name)
        if field is None:
            raise BadValue(f"`{name}` is not a field of a worker. {_remedy(name)}")
        if field in fields:
            raise BadValue(f"`{fields[field]}` and `{name}` set the same field. Remove one.")
        fields[field] = name
    return list(fields)


def _remedy(name: str) -> str:
    for guess in difflib.get_close_matches(folded(name), _BY_FOLDED_NAME, n=1, cutoff=0.75):
        return f"Remove it, or write `{_BY_FOLDED_NAME[guess]}`."
    return f"Remove it, write `{LABEL_PREFIX}{name}` for a label, or use one of: {', '.join(_FIELDS)}."
