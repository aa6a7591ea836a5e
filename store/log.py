"""The change log: one gap-free sequence of positions per tenant.

A log begins with an empty row at position 0, and pruning always leaves one row before the changes that
it keeps. So a cursor can be resumed from exactly when its own row still exists with its mark.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime
from itertools import accumulate
from typing import Any

import orjson
import sqlalchemy as sa
from pydantic import TypeAdapter

from muster.model.changes import CHANGE_TYPES, Batch, Change, ChangeFilter, History, Stamp, UnknownChange
from muster.model.content import Content
from muster.model.cursors import Cursor
from muster.model.errors import Fault, FaultCode
from muster.store.database.statements import Row
from muster.store.reader import TENANT, Reader, grouped
from muster.store.sql.column_types import AsContent
from muster.store.sql.lookups import PARENT, first_of_each, named, one_of
from muster.store.tables import changes, tenants

_c = changes.c
_DECODERS = {topic: TypeAdapter(change_type).validate_python for topic, change_type in CHANGE_TYPES.items()}
_PAYLOAD_FIELDS = {
    topic: {field.name: field.default is None for field in fields(change_type)[len(fields(Change)) :]}
    for topic, change_type in CHANGE_TYPES.items()
}

_HEAD = sa.select(tenants.c.origin, tenants.c.position, tenants.c.mark).where(tenants.c.tenant == TENANT)
_ORIGIN = sa.select(tenants.c.origin).where(tenants.c.tenant == TENANT).scalar_subquery()
_STAMPS = sa.select(_ORIGIN, _c.position, _c.mark, _c.at, _c.actor).where(_c.tenant == TENANT)
_FROM = _STAMPS.where(_c.position >= sa.bindparam("position")).order_by(_c.position).limit(1)
_CHANGES = _STAMPS.add_columns(_c.topic, _c.entity_id, sa.type_coerce(_c.payload, AsContent))
_AFTER = _CHANGES.where(_c.position > sa.bindparam("after"), _c.position <= sa.bindparam("until"))
_PAYLOADS = sa.select(_c.position, _c.payload).where(_c.tenant == TENANT, one_of(_c.position, "positions"))

# Changes of a worker with many capabilities are long. This many bytes of them are decoded in one stretch.
MOST_BYTES_AT_ONCE = 2 * 1024 * 1024
_MOST_HISTORY_BYTES = 32 * 1024 * 1024


def encode(tenant: str, change: Change) -> dict[str, Any]:
    cursor, at, actor = change.stamp
    payload = {
        name: value
        for name, is_optional in _PAYLOAD_FIELDS[change.topic].items()
        if (value := getattr(change, name)) is not None or not is_optional
    }
    return {
        "tenant": tenant,
        "position": cursor.position,
        "mark": cursor.mark,
        "at": at,
        "actor": actor,
        "topic": change.topic,
        "entity_id": change.entity_id,
        "payload": orjson.dumps(payload).decode(),
    }


def _stamp(row: Row) -> Stamp:
    return Stamp(Cursor(*row[:3]), row[3], row[4])


def _decode(row: Row, payload: str) -> Change:
    stamp, topic, entity_id = _stamp(row), row[5], row[6]
    if topic not in _DECODERS:
        return UnknownChange(stamp, entity_id)
    return _DECODERS[topic]({"stamp": stamp, "entity_id": entity_id, **orjson.loads(payload)})


def _size(row: Row) -> int:
    payload: Content = row[7]
    return payload.size


def _front(rows: Sequence[Row]) -> Sequence[Row]:
    """As many of the first rows as may be decoded at once, and at least one."""
    fitting = bisect_right(list(accumulate(map(_size, rows))), MOST_BYTES_AT_ONCE)
    return rows[: max(fitting, 1)]


async def _changes(reader: Reader, rows: Sequence[Row]) -> list[Change]:
    """Reads the long payloads that the rows left out. A change that has been pruned since is passed over."""
    payloads = {row[1]: row[7].text for row in rows}
    if left_out := [position for position, text in payloads.items() if text is None]:
        payloads |= {row[0]: row[1] for row in await reader.rows(_PAYLOADS, positions=left_out)}
    return [_decode(row, payloads[row[1]]) for row in rows if payloads[row[1]] is not None]


async def _all_changes(reader: Reader, rows: Sequence[Row]) -> list[Change]:
    if sum(map(_size, rows)) > _MOST_HISTORY_BYTES:
        raise Fault(
            FaultCode.LIMIT_EXCEEDED,
            "These changes pass the limit of 32 MiB. Ask for fewer at a time.",
        )
    found: list[Change] = []
    while front := _front(rows):
        found += await _changes(reader, front)
        rows = rows[len(front) :]
    return found


async def head(reader: Reader) -> Cursor | None:
    """None for a tenant that has never been written to."""
    rows = await reader.rows(_HEAD)
    return Cursor(*rows[0]) if rows else None


async def oldest_stamp(reader: Reader) -> Stamp:
    """The oldest position that can be resumed from."""
    return _stamp((await reader.rows(_FROM, position=0))[0])


async def verify(reader: Reader, cursor: Cursor) -> None:
    """Raises unless everything after `cursor` is still in this log."""
    rows = await reader.rows(_FROM, position=cursor.position)
    nearest = _stamp(rows[0]).cursor if rows else None
    if nearest == cursor:
        return
    if nearest and nearest.origin == cursor.origin and nearest.position > cursor.position:
        raise Fault(
            FaultCode.CURSOR_EXPIRED,
            "The changes after this cursor have been pruned. List again, and resume from the list's `asOf`.",
        )
    raise Fault(
        FaultCode.CURSOR_INVALID,
        "This cursor is from another tenant, another database, or a history that a restore undid.",
    )


async def read(reader: Reader, after: Cursor, until: Cursor, wanted: ChangeFilter, limit: int) -> Batch:
    """Up to `limit` changes in (`after`, `until`], and fewer if they are long. `until` is an earlier head."""
    batch = await read_candidates(reader, after, until, wanted, limit)
    return Batch(batch.cursor, [change for change in batch.changes if wanted.matches(change)])


async def read_candidates(
    reader: Reader, after: Cursor, until: Cursor, wanted: ChangeFilter, limit: int
) -> Batch:
    """Filters only by topic and entity. With neither, the batch has a change for every position."""
    rows = await _matching(reader, _c.position, after.position, until.position, wanted, limit)
    found = await _changes(reader, _front(rows))
    # Pruning removes only a prefix: if the cursor's row is there now, none after it was missing.
    await verify(reader, after)
    is_all = len(found) == len(rows) < limit
    return Batch(until if is_all else found[-1].cursor, found)


async def _matching(
    reader: Reader, order: sa.ColumnElement[Any], after: int, until: int, wanted: ChangeFilter, limit: int
) -> Sequence[Row]:
    statement = _AFTER.order_by(order).limit(sa.bindparam("limit"))
    if wanted.topics is not None:
        statement = statement.where(one_of(_c.topic, "topics"))
    if wanted.entity_ids is not None:
        statement = statement.where(one_of(_c.entity_id, "entity_ids"))
    entity_ids = list(wanted.entity_ids or ())
    return await reader.rows(
        statement, after=after, until=until, limit=limit, topics=wanted.topics, entity_ids=entity_ids
    )


async def read_newest(reader: Reader, until: Cursor, wanted: ChangeFilter, limit: int) -> list[Change]:
    """Newest first, from `until` itself."""
    await verify(reader, until)
    # The oldest row is left out, since its entity may have been pruned.
    oldest = (await oldest_stamp(reader)).cursor.position
    rows = await _matching(reader, _c.position.desc(), oldest, until.position, wanted, limit)
    return list(filter(wanted.matches, await _all_changes(reader, rows)))


async def read_oldest(snapshot: Reader, wanted: ChangeFilter, limit: int) -> Batch:
    start = (await oldest_stamp(snapshot)).cursor
    return await read(snapshot, start, await head(snapshot) or start, wanted, limit)


async def histories(reader: Reader, ids: list[str], wanted: History) -> dict[str, list[Change]]:
    """The changes of each of these entities."""
    beyond = wanted.beyond
    if isinstance(beyond, Cursor):
        await verify(reader, beyond)

    where = [_c.tenant == TENANT, _c.entity_id == PARENT, named(_c.topic, wanted.topics)]
    if beyond is not None:
        column, mark = (_c.position, beyond.position) if isinstance(beyond, Cursor) else (_c.at, beyond)
        where.append(column < mark if wanted.newest_first else column > mark)
    order = _c.position.desc() if wanted.newest_first else _c.position
    statement = sa.select(*_CHANGES.selected_columns).where(first_of_each(changes, where, order))
    found = await _all_changes(reader, await reader.rows(statement, parents=ids, limit=wanted.first))
    found.sort(key=lambda change: change.cursor.position, reverse=wanted.newest_first)
    return grouped(ids, found, lambda change: change.entity_id)


async def prunable(reader: Reader, before: datetime, most: int) -> range:
    """Up to `most` of the oldest positions, such that the row after them was also written before `before`."""
    oldest = (await oldest_stamp(reader)).cursor.position
    newest = await reader.scalar(
        sa.select(sa.func.max(_c.position)).where(
            _c.tenant == TENANT, _c.position.between(oldest, oldest + most), _c.at < before
        )
    )
    return range(oldest, newest or oldest)


def deletion(positions: range) -> sa.Delete:
    # With no lower bound, PostgreSQL would pass over all that was pruned since its last vacuum.
    return changes.delete().where(
        _c.tenant == TENANT, _c.position >= positions.start, _c.position < positions.stop
    )
