"""Reading one tenant's rows, and turning them into records."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from functools import lru_cache
from itertools import compress, starmap
from operator import attrgetter, is_not
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from muster.store.database.connection import Connection
from muster.store.database.database import ConnectionQuota, Database
from muster.store.database.statements import Row
from muster.store.sql.lookups import has_key, has_one_of_keys, one_of
from muster.store.tables import tenants

R = TypeVar("R")
Statement = sa.Select[*tuple[Any, ...]]
Condition = sa.ColumnElement[bool]

TENANT = sa.bindparam("of_tenant", type_=sa.Text)
"""Every statement of a `Reader` gets its tenant under this parameter."""


class Records(Generic[R]):
    """A table whose rows are the records of one class, field for column.

    `derived` names the columns that are computed from a record on each write and never read back.
    """

    def __init__(
        self,
        table: sa.Table,
        record_type: type[R],
        derived: Mapping[str, Callable[[R], object]] | None = None,
    ) -> None:
        self.table = table
        self.c = table.c
        self.record_type = record_type
        self._derived = derived or {}
        self._fields = [field.name for field in fields(record_type)]  # type: ignore[arg-type]
        self._values = attrgetter(*self._fields)
        keys = [column for column in table.primary_key if column.name != "tenant"]
        self._key_names = [column.name for column in keys]
        self.key: Callable[[R], Any] = attrgetter(*self._key_names)

        self.in_tenant = table.c.tenant == TENANT
        self.select_everywhere: Statement = sa.select(*(table.c[name] for name in self._fields))
        self.select = self.select_everywhere.where(self.in_tenant)
        self.select_ids: Statement = sa.select(keys[0]).where(self.in_tenant)
        self.count = sa.select(sa.func.count()).select_from(table).where(self.in_tenant)
        self.count_where = lru_cache(maxsize=256)(self.count.where)
        self.page = lru_cache(maxsize=256)(self._page)
        self.update = table.update().where(self.has_key(lambda name: sa.bindparam(name, type_=sa.Text)))
        if len(keys) == 1:
            by_keys = has_one_of_keys(keys[0], TENANT, "keys")
        else:
            by_keys = self.in_tenant & one_of(keys[0], "keys")
        self.select_by_keys = self.select_everywhere.where(by_keys)
        self.delete_by_keys = table.delete().where(by_keys)

    def has_key(self, value_of: Callable[[str], sa.ColumnElement[Any]]) -> Condition:
        """Matches one row. `value_of` gives the SQL value for each name in `key_parameters`."""
        keys = [(self.c[name], value_of(f"of_{name}")) for name in self._key_names]
        if len(keys) == 1:
            return has_key(keys[0][0], TENANT, keys[0][1])
        return sa.and_(self.in_tenant, *(column == value for column, value in keys))

    def _page(self, conditions: tuple[Condition, ...]) -> Statement:
        statement = self.select.where(self.c.id > sa.bindparam("after"), *conditions)
        return statement.order_by(self.c.id).limit(sa.bindparam("limit"))

    def decode(self, rows: Iterable[Row]) -> list[R]:
        return list(starmap(self.record_type, rows))

    def columns(self, record: R) -> dict[str, Any]:
        values = dict(zip(self._fields, self._values(record), strict=True))
        for name, derive in self._derived.items():
            values[name] = derive(record)
        return values

    def changed_columns(self, before: R, after: R) -> dict[str, Any]:
        olds, news = self._values(before), self._values(after)
        replaced = compress(zip(self._fields, olds, news, strict=True), map(is_not, olds, news))
        changed = {name: new for name, old, new in replaced if old != new}
        for name, derive in self._derived.items():
            if (value := derive(after)) != derive(before):
                changed[name] = value
        return changed

    def key_parameters(self, record: R) -> dict[str, Any]:
        return {f"of_{name}": getattr(record, name) for name in self._key_names}


class Reader:
    """Runs statements for one tenant. Subclasses decide on which connection."""

    def __init__(self, tenant: str) -> None:
        self.tenant = tenant

    async def rows(self, statement: Statement, **parameters: object) -> Sequence[Row]:
        raise NotImplementedError

    async def scalar(self, statement: Statement, **parameters: object) -> Any:
        rows = await self.rows(statement, **parameters)
        return rows[0][0] if rows else None

    async def find(self, records: Records[R], statement: Statement, **parameters: object) -> list[R]:
        return records.decode(await self.rows(statement, **parameters))

    async def first(self, records: Records[R], statement: Statement, **parameters: object) -> R | None:
        return next(iter(await self.find(records, statement, **parameters)), None)

    async def page(
        self, records: Records[R], conditions: Sequence[Condition], after: str, limit: int
    ) -> list[R]:
        return await self.find(records, records.page(tuple(conditions)), after=after, limit=limit)

    async def count(self, records: Records[R], conditions: Sequence[Condition]) -> int:
        total: int = await self.scalar(records.count_where(*conditions))
        return total

    async def get_many(self, records: Records[R], keys: Iterable[str]) -> dict[str, R]:
        wanted = list(keys)
        found = await self.find(records, records.select_by_keys, keys=wanted) if wanted else []
        return {records.key(record): record for record in found}

    async def get(self, records: Records[R], key: str) -> R | None:
        return (await self.get_many(records, [key])).get(key)


class ConnectedReader(Reader):
    def __init__(self, tenant: str, connection: Connection) -> None:
        super().__init__(tenant)
        self.connection = connection

    async def rows(self, statement: Statement, **parameters: object) -> Sequence[Row]:
        return await self.connection.rows(statement, {TENANT.key: self.tenant, **parameters})


class PooledReader(Reader):
    """Each statement sees the newest commit."""

    def __init__(self, tenant: str, database: Database, quota: ConnectionQuota) -> None:
        super().__init__(tenant)
        self._database = database
        self._quota = quota

    async def rows(self, statement: Statement, **parameters: object) -> Sequence[Row]:
        parameters[TENANT.key] = self.tenant
        async with self._quota.slot(self.tenant):
            return await self._database.read(lambda connection: connection.rows(statement, parameters))


class StatisticsReader(Reader):
    """Like `PooledReader`, in the pool that is set aside for slow statements."""

    def __init__(self, tenant: str, database: Database) -> None:
        super().__init__(tenant)
        self._database = database

    async def rows(self, statement: Statement, **parameters: object) -> Sequence[Row]:
        parameters[TENANT.key] = self.tenant
        return await self._database.read_statistics(lambda connection: connection.rows(statement, parameters))


def tenant_has(table: sa.Table, *conditions: Condition) -> Condition:
    """For `Store.tenants`: whether the tenant has a row in `table` that meets the conditions."""
    return sa.exists().where(table.c.tenant == tenants.c.tenant, *conditions)


def grouped(
    parents: Iterable[str], children: Iterable[R], parent_of: Callable[[R], str]
) -> dict[str, list[R]]:
    """Each parent's children, in the order given."""
    groups: dict[str, list[R]] = {parent: [] for parent in parents}
    for child in children:
        groups[parent_of(child)].append(child)
    return groups
