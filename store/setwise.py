"""Inserts or updates many rows. On PostgreSQL that is one statement, whose one parameter is the rows as JSON.

Run once for each row, it would open every index of the table each time, which costs more than the row does.
And asyncpg takes far longer to encode an array for each column than orjson does the rows.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import orjson
import sqlalchemy as sa

from muster.store.database.connection import Connection
from muster.store.reader import TENANT, Records
from muster.store.tables.columns import Converted, Processor

Rows = Sequence[dict[str, object]]
"""All with the same keys, in the same order. They are used up."""


async def insert(connection: Connection, table: sa.Table, rows: Rows) -> None:
    if connection.is_postgres:
        await connection.execute(_insert_from_json(table, tuple(rows[0])), {"rows": _as_json(table, rows)})
    else:
        await connection.execute_many(_insert(table), rows)


async def update(connection: Connection, records: Records[Any], tenant: str, rows: Rows) -> None:
    """Each row has its `key_parameters`, and the columns to set."""
    if connection.is_postgres:
        statement = _update_from_json(records, tuple(rows[0]))
        await connection.execute(statement, {TENANT.key: tenant, "rows": _as_json(records.table, rows)})
    else:
        await connection.execute_many(records.update, [{TENANT.key: tenant, **row} for row in rows])


def _as_json(table: sa.Table, rows: Rows) -> str:
    for name, encode in _encoders(table):
        if name in rows[0]:
            for row in rows:
                if (value := row[name]) is not None:
                    row[name] = encode(value)
    return orjson.dumps(rows).decode()


@lru_cache
def _encoders(table: sa.Table) -> list[tuple[str, Processor]]:
    return [(column.name, column.type.encoder()) for column in table.c if isinstance(column.type, Converted)]


def _given(types: Mapping[str, sa.types.TypeEngine[Any]]) -> sa.TableValuedAlias:
    rows = sa.func.json_to_recordset(sa.cast(sa.bindparam("rows", type_=sa.Text), sa.JSON))
    columns = (sa.column(name, type_) for name, type_ in types.items())
    return rows.table_valued(*columns).render_derived("given", with_types=True)


@lru_cache
def _insert(table: sa.Table) -> sa.Insert:
    return table.insert()


@lru_cache
def _insert_from_json(table: sa.Table, names: tuple[str, ...]) -> sa.Insert:
    return table.insert().from_select(names, sa.select(_given({name: table.c[name].type for name in names})))


@lru_cache(maxsize=256)
def _update_from_json(records: Records[Any], names: tuple[str, ...]) -> sa.Update:
    given = _given({name: records.c[name].type if name in records.c else sa.Text() for name in names})
    changes = {name: given.c[name] for name in names if name in records.c}
    return records.table.update().values(changes).where(records.has_key(given.c.__getitem__))
