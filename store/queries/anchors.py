"""Keeps and reads the rows by which queues are found from a worker's traits."""

from collections.abc import Callable, Collection, Sequence

import sqlalchemy as sa

from muster.model.records import record, replace
from muster.model.work.queues import NO_OFFER, Bound, TaskQueue
from muster.store.database.statements import Row
from muster.store.queries.queues import QUEUES
from muster.store.reader import TENANT, Reader, Records
from muster.store.tables import queue_anchors
from muster.store.tables.expressions import (
    PARENT,
    first_of_each,
    first_of_each_by_one_plan,
    has_key,
    has_key_among,
    hidden,
    one_of,
)
from muster.store.transaction import Read, Transaction, read_of

Best = dict[str, dict[str, Bound]]
"""At each anchor, the ids and bounds of the queues whose bounds are best."""


@record
class _Row:
    queue_id: str
    anchor: str
    best_rank: int
    best_turn: int


_ROWS = Records(queue_anchors, _Row)
_c = queue_anchors.c
_IS_INDEXED = _c.anchor != sa.literal_column("''")
_AT_PARENT = (_c.anchor == PARENT, _c.tenant == hidden(TENANT), _IS_INDEXED)
_HAS_OFFERS = _c.best_rank < sa.literal_column(str(NO_OFFER[0]))
_BEST = sa.select(_c.anchor, _c.best_rank, _c.best_turn, _c.queue_id).where(
    first_of_each_by_one_plan(queue_anchors, (*_AT_PARENT, _HAS_OFFERS), _c.best_rank, _c.best_turn)
)
_BEST_QUEUES = QUEUES.select_everywhere.where(
    has_key_among(QUEUES.c.id, TENANT, _BEST.with_only_columns(_c.queue_id))
)
_COUNTS = (
    sa.select(_c.anchor, sa.func.count())
    .where(first_of_each(queue_anchors, _AT_PARENT, _c.best_rank, _c.best_turn))
    .group_by(_c.anchor)
)
# A subquery by key, since a join's plan would depend on the statistics.
_HAS_WORK = sa.select(QUEUES.c.has_work).where(has_key(QUEUES.c.id, TENANT, _c.queue_id)).scalar_subquery()
_AT_ANCHORS = sa.select(_c.queue_id).where(
    one_of(_c.anchor, "anchors"),
    _IS_INDEXED,
    _ROWS.in_tenant,
    sa.bindparam("has_work", type_=sa.Boolean) == _HAS_WORK.correlate(queue_anchors),
)
_SET_BOUND = queue_anchors.update().where(
    _c.queue_id == sa.bindparam("of_queue", type_=sa.Text), _ROWS.in_tenant
)
_REMOVE = queue_anchors.delete().where(one_of(_c.queue_id, "ids"), _ROWS.in_tenant)


def add_queue(tx: Transaction, queue: TaskQueue) -> TaskQueue:
    for anchor in queue.anchors:
        tx.put(_ROWS, _Row(queue.id, anchor, *queue.bound))
    return tx.put(QUEUES, queue)


def set_bound(tx: Transaction, queue: TaskQueue, bound: Bound) -> None:
    if bound != queue.bound:
        rank, turn = bound
        tx.put(QUEUES, replace(queue, best_rank=rank, best_turn=turn))
        parameters = {TENANT.key: tx.tenant, "of_queue": queue.id, "best_rank": rank, "best_turn": turn}
        tx.defer(_SET_BOUND, parameters, last_for=queue.id)


async def remove(tx: Transaction, queue_ids: list[str]) -> None:
    """Deletes the anchors of queues that are being pruned."""
    if queue_ids:
        await tx.delete(_REMOVE, ids=queue_ids)


async def best(tx: Transaction, anchors: Collection[str], limit: int) -> Best:
    tx.read_ahead(read_of(QUEUES, _BEST_QUEUES, parents=list(anchors), limit=limit))
    return _by_anchor(anchors, await tx.rows(_BEST, parents=list(anchors), limit=limit))


def reads_of_best(
    anchors: Collection[str], limit: int, keep: Callable[[Transaction, Best], None]
) -> list[Read]:
    """Like `best_at_anchors`, for a transaction that has yet to begin."""
    parameters = {"parents": list(anchors), "limit": limit}
    bounds = Read(_BEST, parameters, lambda tx, rows: keep(tx, _by_anchor(anchors, rows)))
    return [bounds, read_of(QUEUES, _BEST_QUEUES, **parameters)]


def _by_anchor(anchors: Collection[str], rows: Sequence[Row]) -> Best:
    found: Best = {anchor: {} for anchor in anchors}
    for anchor, rank, turn, queue_id in rows:
        found[anchor][queue_id] = rank, turn
    return found


async def counts(reader: Reader, anchors: Collection[str], limit: int) -> dict[str, int]:
    """Counts the queues at each anchor, empty ones too, up to `limit`."""
    rows = await reader.rows(_COUNTS, parents=list(anchors), limit=limit)
    return dict.fromkeys(anchors, 0) | {row[0]: row[1] for row in rows}


async def queues_at(reader: Reader, anchors: Collection[str], *, has_work: bool = True) -> list[TaskQueue]:
    rows = await reader.rows(_AT_ANCHORS, anchors=list(anchors), has_work=has_work)
    return list((await reader.get_many(QUEUES, {queue_id for (queue_id,) in rows})).values())
