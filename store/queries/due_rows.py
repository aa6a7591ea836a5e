"""Finds work for background jobs: whether any tenant has some, and the rows for one commit."""

from collections.abc import Iterable
from functools import cache, lru_cache

import sqlalchemy as sa

from muster.model.durations import EPOCH
from muster.store import tables
from muster.store.reader import Condition, R, Reader, Records, Statement, tenant_has
from muster.store.sql.column_types import Instant
from muster.store.sql.lookups import one_of


@cache
def _limited(ids: Statement) -> Statement:
    return ids.where(sa.not_(one_of(ids.selected_columns[0], "set_aside"))).limit(sa.bindparam("limit"))


class DueRows:
    """Up to `size` rows, and none that is set aside.

    The statements are constants that select ids alone, so a row that cannot be decoded is known by its id.
    """

    def __init__(self, size: int, set_aside: Iterable[str] = ()) -> None:
        self._size = size
        self._set_aside = list(set_aside)
        self.taken: list[str] = []

    @property
    def is_full(self) -> bool:
        return len(self.taken) == self._size

    async def take(self, reader: Reader, ids: Statement, **parameters: object) -> list[str]:
        return self.take_from(await self.peek(reader, ids, **parameters))

    async def peek(self, reader: Reader, ids: Statement, **parameters: object) -> list[str]:
        """The ids that `take` would give, without taking them."""
        if self.is_full:
            return []
        rows = await reader.rows(_limited(ids), set_aside=self._set_aside, limit=self._room, **parameters)
        return [row_id for (row_id,) in rows]

    def take_from(self, row_ids: list[str]) -> list[str]:
        """Takes as many ids as fit. If the commit fails, the cause is sought among those taken."""
        fitting = row_ids[: self._room]
        self.taken += fitting
        return fitting

    @property
    def _room(self) -> int:
        return self._size - len(self.taken)


@lru_cache
def any_tenant(havings: tuple[Condition, ...]) -> Statement:
    """One row that says, for each `tenant_has` condition, whether any tenant meets it."""
    return sa.select(*(sa.select(tables.tenants.c.tenant).where(having).exists() for having in havings))


# Claims and leases expire alike, so these take either table.
_SINCE = sa.bindparam("since", EPOCH, type_=Instant)


def _is_expired(table: sa.Table) -> Condition:
    return sa.and_(
        table.c.ended_at.is_(None), table.c.expires_at <= sa.bindparam("now"), table.c.acquired_at > _SINCE
    )


@cache
def has_expired(table: sa.Table) -> Condition:
    return tenant_has(table, _is_expired(table))


HAS_DUE_HOLDS = has_expired(tables.claims) | has_expired(tables.leases)


@cache
def expired_ids(holds: Records[R]) -> Statement:
    """The ids of the expired claims or leases that were acquired after `since`, longest overdue first."""
    return holds.select_ids.where(_is_expired(holds.table)).order_by(holds.c.expires_at)
