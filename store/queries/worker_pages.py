"""A page of workers in any order, read as ranges of that order's index."""

from datetime import datetime
from enum import Enum, auto
from functools import cache, lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from muster.model.durations import EPOCH
from muster.model.labels import LabelMatch
from muster.model.records import replace
from muster.model.worker_orders import Ordering, SortKey, WorkerOrder
from muster.model.worker_requests import WorkerFilter
from muster.model.workers import Worker
from muster.store import tables
from muster.store.queries.projections import Projection
from muster.store.queries.worker_filters import is_label, matching
from muster.store.queries.workers import WORKER_COLUMNS, WORKERS
from muster.store.reader import TENANT, Condition, Reader, Statement
from muster.store.sql.lookups import AmongTies, unindexed
from muster.store.tables.workers import LAST_SEEN_AT, SORTED_NAME

MOST_KEYS = 1_000

_c = WORKERS.c
_capability = tables.worker_capabilities.c
_label = tables.worker_labels.c
_SORTED_BY: dict[WorkerOrder, sa.ColumnElement[Any]] = {
    WorkerOrder.DISPLAY_NAME: SORTED_NAME,
    WorkerOrder.LAST_SEEN_AT: LAST_SEEN_AT,
    WorkerOrder.CREATED_AT: _c.created_at,
}


class _Range(Enum):
    """Joined with OR, these would have a page pass over all the ties or nulls before it."""

    VALUES = auto()
    LATER_TIES = auto()
    LATER_VALUES = auto()
    NULLS = auto()
    LATER_NULLS = auto()


class _Listing(NamedTuple):
    wanted: WorkerFilter
    ordering: Ordering
    columns: Projection[Worker]


def may_scan(wanted: WorkerFilter, ordering: Ordering) -> bool:
    """Whether a page may pass over many rows, as no index serves both the filter and the order."""
    if wanted.ids is not None:
        return False
    is_filtered_and_sorted = ordering.by is not WorkerOrder.ID and wanted.has_condition
    return bool(wanted.search) or wanted.owners is not None or is_filtered_and_sorted


async def page(
    reader: Reader,
    wanted: WorkerFilter,
    ordering: Ordering,
    after: SortKey | None,
    limit: int,
    columns: Projection[Worker] = WORKER_COLUMNS.whole,
) -> list[Worker]:
    listing = _Listing(wanted if wanted.ids is None else replace(wanted, ids=None), ordering, columns)
    if wanted.ids is not None:
        return await _in_order(reader, listing, after, limit, list(set(wanted.ids)))
    if not wanted.labels:
        return await _in_order(reader, listing, after, limit)
    # Planners cannot tell a rare label from a common one, so its own index is asked first.
    label = min(wanted.labels, key=lambda match: len(match.values) if match.values is not None else MOST_KEYS)
    if ordering.by is WorkerOrder.ID:
        return await _along_label(reader, listing, label, after, limit)
    keys = [key for (key,) in await reader.rows(_labelled(label), limit=MOST_KEYS)]
    return await _in_order(reader, listing, after, limit, keys if len(keys) < MOST_KEYS else None)


async def _along_label(
    reader: Reader, listing: _Listing, label: LabelMatch, after: SortKey | None, limit: int
) -> list[Worker]:
    found: list[Worker] = []
    last, most = after and after.id, limit
    while len(found) < limit:
        statement = _labelled_in_order(label, listing.ordering, is_first=last is None)
        keys = [key for (key,) in await reader.rows(statement, after_id=last, limit=most)]
        # The label is checked again with the rest, as it may have gone in between.
        found += await _in_order(reader, listing, None, limit - len(found), keys)
        if len(keys) < most:
            break
        last, most = keys[-1], max(limit, min(4 * most, MOST_KEYS))
    return found


async def _in_order(
    reader: Reader, listing: _Listing, after: SortKey | None, limit: int, keys: list[str] | None = None
) -> list[Worker]:
    found: dict[str, Worker] = {}  # By id, since one may move from a range to the next between statements.
    value, last = after or (None, None)
    for part in _ranges(listing.ordering, after):
        statement = _statement(listing, part, has_keys=keys is not None)
        workers = await listing.columns.find(
            reader, statement, after_value=value, after_id=last, keys=keys, limit=limit - len(found)
        )
        found |= {worker.id: worker for worker in workers}
        if len(found) == limit:
            break
    return list(found.values())


def _ranges(ordering: Ordering, after: SortKey | None) -> list[_Range]:
    """The ranges to read, in turn. In the order of id, every worker counts as having a null value."""
    if after is None:
        return [_Range.NULLS] if ordering.by is WorkerOrder.ID else [_Range.VALUES, _Range.NULLS]
    if after.value is None:
        return [_Range.LATER_NULLS]
    return [_Range.LATER_TIES, _Range.LATER_VALUES, _Range.NULLS]


@lru_cache(maxsize=512)
def _statement(listing: _Listing, part: _Range, *, has_keys: bool) -> Statement:
    wanted, ordering, columns = listing
    is_past_an_id = ordering.by is WorkerOrder.ID and part is _Range.LATER_NULLS
    of_capability = (_capability_past_an_id(ordering),) if is_past_an_id else ()
    conditions = list(matching(wanted, joined_labels=0, of_capability=of_capability))
    order = [_directed(_c.id, ordering)]
    if part in (_Range.LATER_TIES, _Range.LATER_NULLS):
        conditions.append(_follows(_c.id, "after_id", ordering))
    if (column := _SORTED_BY.get(ordering.by)) is not None:
        in_range = {
            _Range.VALUES: column >= _least(ordering.by),  # SQLite would walk the nulls for IS NOT NULL.
            _Range.LATER_TIES: column == sa.bindparam("after_value"),
            _Range.LATER_VALUES: _follows(column, "after_value", ordering),
        }
        conditions.append(in_range.get(part, column.is_(None)))
        order.insert(0, _directed(column, ordering))
        if part not in (_Range.VALUES, _Range.LATER_VALUES):
            order = [AmongTies(*order)]
    found = (
        WORKERS.select_by_keys.where(unindexed(conditions)) if has_keys else WORKERS.select.where(*conditions)
    )
    return columns.narrow(found).order_by(*order).limit(sa.bindparam("limit"))


@cache
def _capability_past_an_id(ordering: Ordering) -> Condition:
    """PostgreSQL merges a capability's holders with the workers. Untold, it reads them from the first."""
    return _follows(_capability.worker_id, "after_id", ordering)


def _least(by: WorkerOrder) -> str | datetime:
    return "" if by is WorkerOrder.DISPLAY_NAME else EPOCH


@lru_cache(maxsize=256)
def _labelled(label: LabelMatch) -> Statement:
    labelled = sa.select(_label.worker_id).where(_label.tenant == TENANT, is_label(label))
    return labelled.limit(sa.bindparam("limit"))


@lru_cache(maxsize=256)
def _labelled_in_order(label: LabelMatch, ordering: Ordering, *, is_first: bool) -> Statement:
    labelled = _labelled(label).order_by(_directed(_label.worker_id, ordering))
    return labelled if is_first else labelled.where(_follows(_label.worker_id, "after_id", ordering))


def _follows(column: sa.ColumnElement[Any], parameter: str, ordering: Ordering) -> Condition:
    return column < sa.bindparam(parameter) if ordering.descending else column > sa.bindparam(parameter)


def _directed(column: sa.ColumnElement[Any], ordering: Ordering) -> sa.ColumnElement[Any]:
    return column.desc() if ordering.descending else column
