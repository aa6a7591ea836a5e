"""The ranges of indexes that lead to tasks. Each function selects one range's ids, as the column `id`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from muster.model.work.records import TASK_PREFIX
from muster.store import tables
from muster.store.reader import TENANT, Condition, Reader, Statement
from muster.store.sql.column_types import Instant
from muster.store.sql.functions import SpaceJoined
from muster.store.sql.lookups import index_range
from muster.store.tables.work import NAMES_A_TASK

_Type = sa.types.TypeEngine[Any]
_Value = sa.ColumnElement[Any]
Range = tuple[Callable[..., Statement], *tuple[str | datetime | None, ...]]
"""One of this module's functions, and the values for its parameters after the first."""
_Shape = tuple[Callable[..., Statement], tuple[_Type | None, ...]]

_c, _labels = tables.work.c, tables.task_labels.c
_TEXT = sa.Text()
_BEFORE_TASKS = sa.literal_column(f"'{TASK_PREFIX}'", _TEXT)
_LIMIT = sa.bindparam("limit", type_=sa.Integer)


class PageStart(NamedTuple):
    """Where a page starts, in the order of ids."""

    after: str | sa.BindParameter[str] | None = None
    descending: bool = False


@dataclass(frozen=True)
class AccessPath:
    """Ranges that between them hold every task that matches a filter, and maybe others."""

    ranges: Sequence[Range]
    is_in_id_order: bool = False

    async def ids(self, reader: Reader, start: PageStart, limit: int) -> list[str]:
        """Up to `limit` ids. Fewer means that there are no more. If `is_in_id_order`, they are the first."""
        if not self.ranges:
            return []
        shapes = tuple((each[0], tuple(map(_type_of, each[1:]))) for each in self.ranges)
        values = {
            _parameter(number, place): value
            for number, each in enumerate(self.ranges)
            for place, value in enumerate(each[1:])
        }
        statement = _statement(shapes, self.is_in_id_order, start.after is None, start.descending)
        joined = await reader.scalar(statement, limit=limit, after=start.after, **values)
        return joined.split(" ") if joined else []


def _type_of(value: str | datetime | None) -> _Type | None:
    if value is None:
        return None
    return Instant if isinstance(value, datetime) else _TEXT


def _parameter(number: int, place: int) -> str:
    return f"range_{number}_{place}"


@lru_cache(maxsize=256)
def _statement(
    shapes: tuple[_Shape, ...], is_in_id_order: bool, is_first: bool, descending: bool
) -> Statement:
    """One statement for all the ranges, so that no task can move between two of them unseen."""
    start = PageStart(None if is_first else sa.bindparam("after", type_=_TEXT), descending)

    def bound(name: str, type_: _Type | None) -> _Value | None:
        return None if type_ is None else sa.bindparam(name, type_=type_)

    parts = (
        select(start, *(bound(_parameter(number, place), type_) for place, type_ in enumerate(types)))
        for number, (select, types) in enumerate(shapes)
    )
    found = sa.union_all(*parts).subquery().c.id
    some = sa.select(found).limit(_LIMIT)
    if is_in_id_order:
        some = some.order_by(found.desc() if descending else found)
    # As one value, since decoding many rows would hold up the event loop.
    return sa.select(SpaceJoined(some.subquery().c.id))


def _by_id(
    start: PageStart, index: Sequence[_Value], values: Sequence[_Value] = (), partial: Condition | None = None
) -> Statement:
    """For an index that ends with the task's id."""
    # Delegations sort before all tasks.
    after = _BEFORE_TASKS if start.after is None and not start.descending else start.after
    entries = index_range(
        index, (TENANT, *values), _LIMIT, beyond=after, descending=start.descending, partial=partial
    )
    ids = entries.c[len(index) - 1]
    return sa.select(ids.label("id")).where(ids > _BEFORE_TASKS)


def every_task(start: PageStart) -> Statement:
    return _by_id(start, (_c.tenant, _c.id))


def in_state(start: PageStart, state: _Value) -> Statement:
    return _by_id(start, (_c.tenant, _c.state, _c.id), (state,))


def children(start: PageStart, parent_id: _Value) -> Statement:
    return _by_id(start, (_c.tenant, _c.parent_id, _c.id), (parent_id,), _c.parent_id.is_not(None))


def with_a_parent(_start: PageStart) -> Statement:
    index = (_c.tenant, _c.parent_id, _c.id)
    return sa.select(index_range(index, (TENANT,), _LIMIT, partial=_c.parent_id.is_not(None)).c.id)


def without_a_parent(start: PageStart) -> Statement:
    return _by_id(start, (_c.tenant, _c.id), partial=_c.parent_id.is_(None))


def naming_a_task(start: PageStart) -> Statement:
    return _by_id(start, (_c.tenant, _c.id), partial=sa.literal_column(NAMES_A_TASK))


def with_label(start: PageStart, key: _Value, value: _Value) -> Statement:
    return _by_id(start, tuple(_labels), (key, value))


def with_key(_start: PageStart, key: _Value) -> Statement:
    return sa.select(index_range(tuple(_labels), (TENANT, key), _LIMIT).c.task_id.label("id"))


def ids_between(_start: PageStart, first: _Value, end: _Value) -> Statement:
    entries = index_range((_c.tenant, _c.id), (TENANT,), _LIMIT, beyond=first, inclusive=True).c
    return sa.select(entries.id).where(entries.id < end)


def ended(_start: PageStart, after: _Value | None, before: _Value | None) -> Statement:
    index, has_ended = (_c.tenant, _c.ended_at), _c.ended_at.is_not(None)
    entries = index_range(index, (TENANT,), _LIMIT, beyond=after, partial=has_ended, also=(_c.id,)).c
    return sa.select(entries.id).where(*([] if before is None else [entries.ended_at < before]))


def in_queue(_start: PageStart, queue_id: _Value, state: _Value | None) -> Statement:
    index = (_c.tenant, _c.queue_id, _c.state, _c.due_at)
    prefix = (TENANT, queue_id) if state is None else (TENANT, queue_id, state)
    return sa.select(index_range(index, prefix, _LIMIT, also=(_c.id,)).c.id)


def last_run_by(_start: PageStart, worker_id: _Value) -> Statement:
    index, has_run = (_c.tenant, _c.worker_id, _c.delegation_id), _c.delegation_id.is_not(None)
    return sa.select(index_range(index, (TENANT, worker_id), _LIMIT, partial=has_run, also=(_c.id,)).c.id)


EVERY_TASK = AccessPath([(every_task,)], is_in_id_order=True)
