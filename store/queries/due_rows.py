"""Finds work for background jobs: whether any tenant has some, and the rows for one commit."""

from collections.abc import Iterable
from functools import cache

import sqlalchemy as sa

from muster.store.reader import Reader, Statement
from muster.store.tables.expressions import one_of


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
