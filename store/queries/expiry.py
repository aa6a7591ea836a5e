"""Finds the claims and leases whose time is up."""

from functools import cache

import sqlalchemy as sa

from muster.model.durations import EPOCH
from muster.store import tables
from muster.store.reader import Condition, R, Records, Statement, tenant_has
from muster.store.sql.column_types import Instant

_SINCE = sa.bindparam("since", EPOCH, type_=Instant)


def _is_due(table: sa.Table) -> Condition:
    return sa.and_(
        table.c.ended_at.is_(None), table.c.expires_at <= sa.bindparam("now"), table.c.acquired_at > _SINCE
    )


@cache
def has_due(table: sa.Table) -> Condition:
    return tenant_has(table, _is_due(table))


HAS_DUE_HOLDS = has_due(tables.claims) | has_due(tables.leases)


@cache
def longest_due(holds: Records[R]) -> Statement:
    """The ids of the expired claims or leases that were acquired after `since`, longest overdue first."""
    return holds.select_ids.where(_is_due(holds.table)).order_by(holds.c.expires_at)
