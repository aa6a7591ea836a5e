"""What an edit or an escalation changed in a task, under the names and in the shapes that the API uses."""

from typing import Any

import orjson

from muster.model.changes import FieldChange
from muster.model.work.records import Work

_FIELDS = {
    "title": "title",
    "labels": "labels",
    "selector": "selector",
    "priority": "priority",
    "notBefore": "not_before",
    "deadline": "deadline",
}
"""Any reader of the task sees these, so the log may hold them."""


def differences(before: Work, after: Work) -> tuple[FieldChange, ...]:
    values = ((name, getattr(before, field), getattr(after, field)) for name, field in _FIELDS.items())
    return tuple(FieldChange(name, _as_json(old), _as_json(new)) for name, old, new in values if old != new)


def _as_json(value: object) -> Any:
    """A change must be the same in memory as when it is read back from the log."""
    return orjson.loads(orjson.dumps(value))
