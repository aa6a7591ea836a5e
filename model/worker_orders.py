"""The orders of a list of workers, and their cursors. The id breaks ties, and nulls come last."""

from datetime import UTC, datetime
from enum import auto
from typing import NamedTuple

import orjson
from pydantic import AwareDatetime, TypeAdapter

from muster.model.limits import is_storable
from muster.model.paging import page_cursor, parse_page_cursor
from muster.model.records import Name, record
from muster.model.workers import Worker

SORTED_NAME_LENGTH = 128
"""This much of a name fits an index entry beside the longest tenant and id. Indexes repeat this number."""

_NAME_AND_ID = TypeAdapter(tuple[str | None, str])
_INSTANT_AND_ID = TypeAdapter(tuple[AwareDatetime | None, str])


class WorkerOrder(Name):
    ID = auto()
    DISPLAY_NAME = auto()
    LAST_SEEN_AT = auto()
    CREATED_AT = auto()


class SortKey(NamedTuple):
    value: str | datetime | None
    """The value that is sorted by. None in the order of id."""
    id: str


@record
class Ordering:
    by: WorkerOrder = WorkerOrder.ID
    descending: bool = False

    @property
    def attribute(self) -> str:
        """The worker's attribute that is sorted by, which a cursor holds."""
        return self.by.lower()

    def cursor_of(self, worker: Worker) -> str:
        if self.by is WorkerOrder.ID:
            return page_cursor(self._name, worker.id)
        return page_cursor(self._name, orjson.dumps([self._value_of(worker), worker.id]).decode())

    def parse_cursor(self, cursor: str | None) -> SortKey | None:
        return None if cursor is None else parse_page_cursor(cursor, self._name, self._parse)

    @property
    def _name(self) -> str:
        return f"-{self.by.lower()}" if self.descending else self.by.lower()

    def _value_of(self, worker: Worker) -> str | datetime | None:
        if self.by is WorkerOrder.DISPLAY_NAME:
            # The two databases agree on the case of ASCII letters alone, as `bytes.lower` does.
            return worker.display_name and worker.display_name[:SORTED_NAME_LENGTH].encode().lower().decode()
        return worker.last_seen_at if self.by is WorkerOrder.LAST_SEEN_AT else worker.created_at

    def _parse(self, text: str) -> SortKey:
        if self.by is WorkerOrder.ID:
            return SortKey(None, text)
        shape = _NAME_AND_ID if self.by is WorkerOrder.DISPLAY_NAME else _INSTANT_AND_ID
        value, worker_id = shape.validate_json(text, strict=True)
        if not is_storable(f"{value}{worker_id}") or (isinstance(value, datetime) and value.tzinfo != UTC):
            raise ValueError(text)
        return SortKey(value, worker_id)
