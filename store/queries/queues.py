"""The queues of tasks: the work at their fronts, their lanes, and the anchors by which workers find them."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from muster.model.durations import EPOCH
from muster.model.records import record, replace
from muster.model.work.lanes import Node, Turn
from muster.model.work.queues import NO_OFFER, BacklogSize, Bound, Offer, TaskQueue
from muster.store import tables
from muster.store.database.statements import Row
from muster.store.queries.work import IS_PAST_DEADLINE, IS_TASK, WORK
from muster.store.reader import TENANT, Reader, Records, grouped
from muster.store.sql.lookups import (
    PARENT,
    first_of_each,
    first_of_each_by_one_plan,
    has_key,
    has_key_among,
    hidden,
    one_of,
)
from muster.store.tables import queue_anchors
from muster.store.tables.queues import TENANT_OF_NODE
from muster.store.tables.work import TENANT_OF_LINE
from muster.store.transaction import Read, Transaction, read_of

QUEUES: Records[TaskQueue] = Records(
    tables.task_queues, TaskQueue, derived={"has_work": lambda queue: queue.queued > 0}
)
BACKLOG_SIZES = Records(tables.backlog_sizes, BacklogSize)

_c = WORK.c
_IN_LINE = (hidden(TENANT) == TENANT_OF_LINE, _c.line == PARENT, ~(IS_TASK & IS_PAST_DEADLINE))
_AT_FRONTS = first_of_each_by_one_plan(tables.work, _IN_LINE, _c.rank, _c.turn, _c.id)
_FRONTS = sa.select(_c.line, _c.rank, _c.turn, _c.id, _c.pool_name).where(_AT_FRONTS)
_FRONTS_WITH_DEADLINES = _FRONTS.add_columns(_c.deadline)
_WORK_AT_FRONTS = WORK.select_everywhere.where(_AT_FRONTS)

Fronts = dict[str, list[Offer]]
"""The best offers of each line, in no order. Tasks whose deadline has passed are left out."""

NODES: Records[Node] = Records(tables.lane_nodes, Node, derived={"line": lambda node: node.line})
TURNS = Records(tables.turns, Turn)

_nodes = NODES.c
_NODE_IN_LINE: tuple[sa.ColumnElement[bool], ...] = (TENANT_OF_NODE == TENANT, _nodes.line == PARENT)
_NODE_FRONTS = NODES.select_everywhere.where(
    first_of_each(tables.lane_nodes, _NODE_IN_LINE, _nodes.rank, _nodes.turn, _nodes.id)
)


def read_of_work_at_fronts(lines: Collection[str], limit: int, now: datetime) -> Read:
    return read_of(WORK, _WORK_AT_FRONTS, parents=list(lines), limit=limit, now=now)


async def fronts(tx: Transaction, lines: list[str], limit: int) -> Fronts:
    return _by_line(lines, await tx.rows(_FRONTS, parents=lines, limit=limit, now=tx.now))


def read_of_fronts(
    lines: Collection[str], limit: int, now: datetime, keep: Callable[[Transaction, Fronts], None]
) -> Read:
    """Like `fronts`, for a transaction whose time is not known yet. Nothing is kept if that time matters."""

    def keep_if_current(tx: Transaction, rows: Sequence[Row]) -> None:
        if now <= tx.now and all(tx.now < row[-1] for row in rows):
            keep(tx, _by_line(lines, rows))

    return Read(_FRONTS_WITH_DEADLINES, {"parents": list(lines), "limit": limit, "now": now}, keep_if_current)


def _by_line(lines: Collection[str], rows: Sequence[Row]) -> Fronts:
    found: Fronts = {line: [] for line in lines}
    for line, rank, turn, work_id, pool_name, *_ in rows:
        found[line].append(Offer(rank, turn, work_id, pool_name))
    return found


async def bounds(reader: Reader, lines: list[str]) -> dict[str, Bound]:
    """The bound of each line. Overdue tasks count, since a clock that was ahead may go back."""
    rows = await reader.rows(_FRONTS, parents=lines, limit=1, now=EPOCH)
    return dict.fromkeys(lines, NO_OFFER) | {line: (rank, turn) for line, rank, turn, *_ in rows}


async def node_fronts(tx: Transaction, lines: Collection[str], limit: int) -> dict[str, list[Node]]:
    """The best `limit` nodes of each line, in no order."""
    found = await tx.find(NODES, _NODE_FRONTS, parents=list(lines), limit=limit)
    return grouped(lines, found, lambda node: str(node.line))


Best = dict[str, dict[str, Bound]]
"""At each anchor, the ids and bounds of the queues whose bounds are best."""


@record
class _AnchorRow:
    queue_id: str
    anchor: str
    best_rank: int
    best_turn: int


_ANCHORS = Records(queue_anchors, _AnchorRow)
_anchors = queue_anchors.c
_IS_INDEXED = _anchors.anchor != sa.literal_column("''")
_AT_PARENT = (_anchors.anchor == PARENT, _anchors.tenant == hidden(TENANT), _IS_INDEXED)
_HAS_OFFERS = _anchors.best_rank < sa.literal_column(str(NO_OFFER[0]))
_BEST = sa.select(_anchors.anchor, _anchors.best_rank, _anchors.best_turn, _anchors.queue_id).where(
    first_of_each_by_one_plan(
        queue_anchors, (*_AT_PARENT, _HAS_OFFERS), _anchors.best_rank, _anchors.best_turn
    )
)
_BEST_QUEUES = QUEUES.select_everywhere.where(
    has_key_among(QUEUES.c.id, TENANT, _BEST.with_only_columns(_anchors.queue_id))
)
_COUNTS = (
    sa.select(_anchors.anchor, sa.func.count())
    .where(first_of_each(queue_anchors, _AT_PARENT, _anchors.best_rank, _anchors.best_turn))
    .group_by(_anchors.anchor)
)
# A subquery by key, since a join's plan would depend on the statistics.
_HAS_WORK = (
    sa.select(QUEUES.c.has_work).where(has_key(QUEUES.c.id, TENANT, _anchors.queue_id)).scalar_subquery()
)
_AT_ANCHORS = sa.select(_anchors.queue_id).where(
    one_of(_anchors.anchor, "anchors"),
    _IS_INDEXED,
    _ANCHORS.in_tenant,
    sa.bindparam("has_work", type_=sa.Boolean) == _HAS_WORK.correlate(queue_anchors),
)
_SET_BOUND = queue_anchors.update().where(
    _anchors.queue_id == sa.bindparam("of_queue", type_=sa.Text), _ANCHORS.in_tenant
)
_REMOVE_ANCHORS = queue_anchors.delete().where(one_of(_anchors.queue_id, "ids"), _ANCHORS.in_tenant)


def add_queue(tx: Transaction, queue: TaskQueue) -> TaskQueue:
    for anchor in queue.anchors:
        tx.put(_ANCHORS, _AnchorRow(queue.id, anchor, *queue.bound))
    return tx.put(QUEUES, queue)


def set_bound(tx: Transaction, queue: TaskQueue, bound: Bound) -> None:
    if bound != queue.bound:
        rank, turn = bound
        tx.put(QUEUES, replace(queue, best_rank=rank, best_turn=turn))
        parameters = {TENANT.key: tx.tenant, "of_queue": queue.id, "best_rank": rank, "best_turn": turn}
        tx.defer(_SET_BOUND, parameters, last_for=queue.id)


async def remove_anchors(tx: Transaction, queue_ids: list[str]) -> None:
    """Deletes the anchors of queues that are being pruned."""
    if queue_ids:
        await tx.delete(_REMOVE_ANCHORS, ids=queue_ids)


async def best_at_anchors(tx: Transaction, anchors: Collection[str], limit: int) -> Best:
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


async def count_at_anchors(reader: Reader, anchors: Collection[str], limit: int) -> dict[str, int]:
    """Counts the queues at each anchor, empty ones too, up to `limit`."""
    rows = await reader.rows(_COUNTS, parents=list(anchors), limit=limit)
    return dict.fromkeys(anchors, 0) | {row[0]: row[1] for row in rows}


async def queues_at(reader: Reader, anchors: Collection[str], *, has_work: bool = True) -> list[TaskQueue]:
    rows = await reader.rows(_AT_ANCHORS, anchors=list(anchors), has_work=has_work)
    return list((await reader.get_many(QUEUES, {queue_id for (queue_id,) in rows})).values())
