"""Shorthand for migrations. Released revisions rely on it, so it only ever grows."""

import hashlib
from typing import Any

import sqlalchemy as sa
from alembic import op

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
INSTANT = sa.DateTime(timezone=True).with_variant(sa.Text(), "sqlite")
_INDEXED_BYTES = 512
_BATCH = 1_000
_INDEXES_AND_TRIGGERS = sa.text(
    "SELECT type, name, sql FROM sqlite_master"
    " WHERE tbl_name = :table AND type <> 'table' AND sql IS NOT NULL"
)


def keys(*names: str, of: Any = KEY) -> list[sa.Column[Any]]:
    return [sa.Column(name, of, primary_key=True, autoincrement=False) for name in names]


def required(of: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, of, nullable=False) for name in names]


def optional(of: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, of) for name in names]


def index(name: str, table: str, *columns: str, where: str | None = None, unique: bool = False) -> None:
    condition = None if where is None else sa.text(where)
    op.create_index(name, table, columns, unique=unique, postgresql_where=condition, sqlite_where=condition)


def drop_columns(table: str, *names: str) -> None:
    """Drop their indexes first. SQLite has no DROP COLUMN before 3.35, so there the table is copied."""
    connection = op.get_bind()
    attached = []
    if connection.dialect.name == "sqlite":
        # Alembic's copy would lose the triggers, and the indexes on expressions.
        attached = list(connection.execute(_INDEXES_AND_TRIGGERS, {"table": table}))
    for kind, name, _ in attached:
        connection.exec_driver_sql(f'DROP {kind} "{name}"')
    with op.batch_alter_table(table) as altered:
        for name in names:
            altered.drop_column(name)
    for _, _, definition in attached:
        connection.exec_driver_sql(definition)


def shorten_long_ids(table_name: str, column_name: str, prefix: str = "") -> None:
    """Replaces with a digest each id that is too long for an index that holds a tenant and another id."""
    connection = op.get_bind()
    tenant, column = sa.column("tenant", sa.Text), sa.column(column_name, sa.Text)
    table = sa.table(table_name, tenant, column)
    is_sqlite = connection.dialect.name == "sqlite"
    size = sa.func.length(sa.cast(column, sa.LargeBinary)) if is_sqlite else sa.func.octet_length(column)
    is_long = column.is_not(None) & (size > len(prefix) + _INDEXED_BYTES)
    while rows := connection.execute(sa.select(tenant, column).where(is_long).distinct().limit(_BATCH)).all():
        for name, long in rows:
            key = prefix + hashlib.sha256(long.removeprefix(prefix).encode()).hexdigest().ljust(257, "=")
            connection.execute(table.update().where(tenant == name, column == long).values({column: key}))
