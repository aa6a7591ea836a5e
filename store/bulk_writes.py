"""Writes many rows in few statements. On PostgreSQL, a statement's one parameter is its rows as JSON.

A statement for each row would open every index of the table each time, which costs more than the row does.
And asyncpg takes far longer to encode an array for each column than orjson does the rows.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from muster.store.database.connection import Connection
from muster.store.database.statements import Parameters
from muster.store.reader import TENANT, R, Records
from muster.store.sql.column_types import Converted, Processor
from muster.store.sql.lookups import PARENT, all_of_each, hidden

Rows = Sequence[dict[str, object]]
"""Every row has the same keys in the same order. Encoding changes the rows in place."""


class Write(NamedTuple):
    table: sa.FromClause
    statement: sa.UpdateBase
    uses: Sequence[Parameters]
    is_ordered: bool = False
    """Whether it must come after the earlier writes to its table."""


def insert(connection: Connection, table: sa.Table, rows: Rows, *, is_ordered: bool = False) -> Write:
    if connection.is_postgres:
        statement = _insert_from_json(table, tuple(rows[0]))
        return Write(table, statement, [{"rows": _as_json(table, rows)}], is_ordered)
    return Write(table, _insert(table), rows, is_ordered)


def update(connection: Connection, records: Records[Any], tenant: str, rows: Rows) -> Write:
    """Each row has its `key_parameters`, and the columns to set."""
    table = records.table
    if connection.is_postgres:
        statement = _update_from_json(records, tuple(rows[0]))
        return Write(table, statement, [{TENANT.key: tenant, "rows": _as_json(table, rows)}])
    return Write(table, records.update, [{TENANT.key: tenant, **row} for row in rows])


def delete_children(
    records: Records[Any], field: str, tenant: str, parent_ids: Iterable[str], *, is_ordered: bool
) -> Write:
    use = {TENANT.key: tenant, "parents": list(parent_ids)}
    return Write(records.table, _delete_children(records, field), [use], is_ordered)


def differences(
    connection: Connection,
    records: Records[R],
    tenant: str,
    stored: Mapping[Any, R | None],
    wanted: Mapping[Any, R | None],
) -> Iterator[Write]:
    """The writes that turn each `stored` record into the `wanted` one of its key. None is no record."""
    inserts, removed = [], []
    updates: dict[tuple[str, ...], list[dict[str, Any]]] = defaultdict(list)
    for key, before in stored.items():
        record = wanted[key]
        if record is None:
            removed += [key] if before else []
        elif before is None:
            inserts.append({"tenant": tenant, **records.columns(record)})
        elif changed := records.changed_columns(before, record):
            updates[tuple(changed)].append(records.key_parameters(record) | changed)
    if removed:
        yield Write(records.table, records.delete_by_keys, [{TENANT.key: tenant, "keys": removed}])
    for rows in updates.values():
        yield update(connection, records, tenant, rows)
    if inserts:
        is_ordered = bool(removed or updates) and _may_reuse_unique_values(records, stored, wanted)
        yield insert(connection, records.table, inserts, is_ordered=is_ordered)


def insert_unless_present(connection: Connection, table: sa.Table) -> sa.Insert:
    insert = postgresql.insert(table) if connection.is_postgres else sqlite.insert(table)
    return insert.on_conflict_do_nothing()


async def send(connection: Connection, writes: Iterable[Write]) -> None:
    """Uses as few round trips as the writes' order allows. No write may read a table other than its own."""
    stages: dict[int, list[Write]] = defaultdict(list)
    last_stage: dict[sa.FromClause, int] = {}
    for write in writes:
        stage = last_stage[write.table] + write.is_ordered if write.table in last_stage else 0
        last_stage[write.table] = stage
        stages[stage].append(write)
    for number in range(len(stages)):
        # The same writes in another order would be another statement to prepare.
        ordered = sorted(stages[number], key=lambda write: id(write.statement))
        await connection.execute_together(
            [(each.statement, each.uses[0]) for each in ordered if len(each.uses) == 1]
        )
        for each in ordered:
            if len(each.uses) > 1:
                await connection.execute_many(each.statement, each.uses)


def _may_reuse_unique_values(
    records: Records[R], stored: Mapping[Any, R | None], wanted: Mapping[Any, R | None]
) -> bool:
    """Whether a new record has a unique value of an old one, whose own write must then free it first."""
    old = [record for record in stored.values() if record]
    new = [wanted[key] for key, record in stored.items() if record is None and wanted[key]]
    return any(set(map(value, old)) & set(map(value, new)) for value in _unique_values(records.table))


@lru_cache
def _unique_values(table: sa.Table) -> list[Callable[[Any], object]]:
    """A getter of a record's value for each unique index, other than the primary key."""
    constraints = [each for each in table.constraints if isinstance(each, sa.UniqueConstraint)]
    unique = [each.columns for each in constraints] + [each.columns for each in table.indexes if each.unique]
    return [attrgetter(*(column.name for column in each if column.name != "tenant")) for each in unique]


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
def _delete_children(records: Records[Any], field: str) -> sa.Delete:
    table = records.table
    return table.delete().where(
        all_of_each(table, table.c.tenant == hidden(TENANT), table.c[field] == PARENT)
    )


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
