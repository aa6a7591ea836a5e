"""Totals the runs that ended in a period, a slice at a time.

A run and its claim end in one commit, at one instant, and pruning keeps the claim for as long as the run.
So the index on the end of claims finds the runs, which need none of their own.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from muster.model.records import record
from muster.model.spend import midnight_after, midnight_before
from muster.model.usage import Grouping, RowKey, Totals, UsageGroup
from muster.store.reader import TENANT, Condition, Reader, Statement
from muster.store.sql.column_types import Instant
from muster.store.sql.functions import JsonInteger, LabelValue, Microseconds, sums_of_halves, whole_sum
from muster.store.sql.lookups import (
    JoinById,
    OptimisationFence,
    has_one_of_keys,
    hidden,
    hidden_count,
    index_range,
)
from muster.store.tables import claims, runs, work

SLICE_CLAIMS = 2_500
"""How many claims one statement reads, and any more that ended at the same instant as the last."""

_MICROSECOND = timedelta(microseconds=1)
_START = sa.bindparam("start", type_=Instant)
_PRINCIPAL = sa.bindparam("principal", type_=sa.Text)

_next_ends = index_range(
    (claims.c.tenant, claims.c.ended_at),
    (TENANT,),
    hidden_count(SLICE_CLAIMS),
    beyond=_START,
    inclusive=True,
    partial=claims.c.ended_at.is_not(None),
).c.ended_at
_NEXT_ENDS = sa.select(sa.func.min(_next_ends), sa.func.max(_next_ends), sa.func.count())

_claims = (
    sa.select(*(claims.c[name] for name in ("run_id", "lease_id", "worker_id", "definition")))
    .add_columns(claims.c.settlement_account_ref)
    .where(
        claims.c.tenant == hidden(TENANT),
        claims.c.ended_at >= _START,
        claims.c.ended_at < sa.bindparam("end", type_=Instant),
        claims.c.run_id.is_not(None),
    )
    .order_by(claims.c.ended_at)
    .limit(OptimisationFence())
    .subquery("ended_claims")
)
_GROUP_COLUMNS: dict[UsageGroup, sa.ColumnElement[Any]] = {
    UsageGroup.WORKER: _claims.c.worker_id,
    UsageGroup.DEFINITION: _claims.c.definition,
    UsageGroup.SETTLEMENT_ACCOUNT: _claims.c.settlement_account_ref,
    UsageGroup.POOL: work.c.pool_name,
}
_LINEAGE = sa.select(work.c.id, work.c.submitter, work.c.parent_id).where(
    has_one_of_keys(work.c.id, TENANT, "keys")
)


@record
class Slice:
    parts: list[tuple[RowKey, Totals]]
    """A key may come more than once."""
    rest_from: datetime | None
    """Where the next slice starts. None after the last."""


async def first_slice(
    reader: Reader, start: datetime, end: datetime, grouping: Grouping, principal: str | None
) -> Slice:
    """The earliest runs of a period, all of one day. With a `principal`, only those of its own work."""
    ((first, last, count),) = await reader.rows(_NEXT_ENDS, start=start)
    if first is None or first >= end:
        return Slice([], None)
    until = min(end, last + _MICROSECOND, midnight_after(first))
    groups = tuple(group for group in _GROUP_COLUMNS if group in grouping.groups)
    keys = {f"label_{number}": key for number, key in enumerate(grouping.label_keys)}
    statement = _totals(groups, tuple(keys), is_for_principal=principal is not None)
    rows = await reader.rows(statement, start=first, end=until, principal=principal, **keys)
    if principal is not None:
        own = await _descending_from(reader, principal, {row[0] for row in rows if row[0]})
        rows = [row[1:] for row in rows if not row[0] or row[0] in own]

    day, width = (
        midnight_before(first) if UsageGroup.DAY in grouping.groups else None,
        len(groups) + len(keys),
    )
    parts = []
    for row in rows:
        values = dict(zip(groups, row, strict=False))
        worker_id, pin, account, pool = map(values.get, _GROUP_COLUMNS)
        key = RowKey(day, worker_id, pin, account, pool, tuple(row[len(groups) : width]))
        parts.append((key, Totals(row[width], *map(whole_sum, row[width + 1 :: 2], row[width + 2 :: 2]))))
    is_last = until == end or (count < SLICE_CLAIMS and until > last)
    return Slice(parts, None if is_last else until)


@lru_cache(maxsize=128)
def _totals(groups: tuple[UsageGroup, ...], labels: tuple[str, ...], *, is_for_principal: bool) -> Statement:
    """A row holds its keys, its number of runs, and two halves of each further sum of `Totals`.

    `labels` names the parameters that hold the labels' keys. For a principal, the first key is empty where
    the runs are plainly its own, and is otherwise the parent on which that depends.
    """
    keys = [_GROUP_COLUMNS[group] for group in groups]
    keys += [LabelValue(work.c.labels, sa.bindparam(name, type_=sa.Text)) for name in labels]
    conditions: list[Condition] = [runs.c.ended_at.is_not(None)]
    if is_for_principal:
        is_own = (runs.c.holder == _PRINCIPAL) | (work.c.submitter == _PRINCIPAL)
        keys.insert(0, sa.case((is_own, sa.literal_column("''", sa.Text)), else_=work.c.parent_id))
        conditions.append(is_own | work.c.parent_id.is_not(None))
    joined = JoinById(_claims, runs, TENANT, _claims.c.run_id)
    if is_for_principal or labels or UsageGroup.POOL in groups:
        joined = JoinById(joined, work, TENANT, runs.c.work_id)

    ran = Microseconds(runs.c.began_at, runs.c.ended_at)
    amounts = [ran, sa.case((_claims.c.lease_id.is_not(None), ran), else_=sa.literal_column("0"))]
    amounts += [
        JsonInteger(runs.c.usage, sa.literal_column(f"'{name}'"))
        for name in ("tokens", "tool_calls", "cost_micros")
    ]
    columns = (column.label(f"column_{number}") for number, column in enumerate([*keys, *amounts]))
    each_run = list(
        sa.select(*columns).select_from(joined).where(*conditions).limit(OptimisationFence()).subquery().c
    )
    sums = (half for amount in each_run[len(keys) :] for half in sums_of_halves(amount))
    totals = sa.select(*each_run[: len(keys)], sa.func.count(), *sums).group_by(*each_run[: len(keys)])
    # SQLite before 3.39 takes no HAVING without a GROUP BY, so the row of no runs is dropped outside.
    rows = totals.subquery()
    return sa.select(rows).where(list(rows.c)[len(keys)] > sa.literal_column("0"))


async def _descending_from(reader: Reader, principal: str, work_ids: Iterable[str]) -> set[str]:
    """The work that the principal submitted, or that descends from such work. A generation is one read."""
    found: set[str] = set()
    ancestors = {work_id: work_id for work_id in work_ids}
    while ancestors:
        rows = await reader.rows(_LINEAGE, keys=list(set(ancestors.values())))
        own = {work_id for work_id, submitter, _ in rows if submitter == principal}
        parents = {work_id: parent_id for work_id, _, parent_id in rows if parent_id and work_id not in own}
        found |= {work_id for work_id, ancestor in ancestors.items() if ancestor in own}
        ancestors = {work_id: parents[each] for work_id, each in ancestors.items() if each in parents}
    return found
