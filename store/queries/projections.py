"""Reading only some columns of a table, since a page's time goes mostly to the driver's decoding."""

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Generic

from muster.model.selections import WHOLE, attributes_behind, partial_builder
from muster.store.reader import R, Reader, Records, Statement


class Projection(Generic[R]):
    """Reads records that have only some fields. They are for answers, and a transaction never keeps them."""

    def __init__(self, records: Records[R], names: Iterable[str]) -> None:
        wanted = set(names)
        self._columns = [each for each in records.select.selected_columns if each.name in wanted]
        self.select = self.narrow(records.select_everywhere)
        self.select_by_keys = self.narrow(records.select_by_keys)
        self._build = partial_builder(records.record_type, tuple(each.name for each in self._columns))

    def narrow(self, statement: Statement) -> Statement:
        """`statement` selects whole records."""
        return statement.with_only_columns(*self._columns)

    async def find(self, reader: Reader, narrowed: Statement, **parameters: object) -> list[R]:
        return self._build(await reader.rows(narrowed, **parameters))


class Projections(Generic[R]):
    """Columns are read in groups. So whatever callers select, a table has few projections to prepare.

    Each group names fields or properties of the record. The fields that are in none form a last group.
    """

    def __init__(self, records: Records[R], always: Iterable[str], *groups: Iterable[str]) -> None:
        self._records = records
        left = frozenset(records.select.selected_columns.keys())
        self._groups: list[frozenset[str]] = []
        for group in (always, *groups, left):
            self._groups.append(left & attributes_behind(records.record_type, group))
            left -= self._groups[-1]
        self._of_groups = cache(self._make)
        self.covering = lru_cache(maxsize=1_024)(self._covering)
        self.whole = self.covering(frozenset({WHOLE}))

    def _covering(self, attributes: frozenset[str]) -> Projection[R]:
        needed, (always, *others) = attributes_behind(self._records.record_type, attributes), self._groups
        return self._of_groups(always.union(*(each for each in others if WHOLE in needed or each & needed)))

    def _make(self, names: frozenset[str]) -> Projection[R]:
        return Projection(self._records, names)
