"""Puts a digest in place of a long id in the three indexes that hold two ids beside the tenant."""

import hashlib

import sqlalchemy as sa
from alembic import op

from muster.store.migrations.spelling import INSTANT, KEY, required

revision = "0018"
down_revision = "0017"
reshapes = True

_INDEXED_BYTES = 512
_BATCH = 1_000


def upgrade() -> None:
    op.add_column("definitions", sa.Column("version_key", KEY))
    op.execute("UPDATE definitions SET version_key = version")
    _shorten("definitions", "version_key")
    # SQLite's table is copied, and the copy must start without the old key.
    columns = [
        *required(KEY, "tenant", "definition_id", "version", "version_key"),
        *required(INSTANT, "published_at"),
        *required(sa.Text, "hash", "content"),
    ]
    keyless = sa.Table("definitions", sa.MetaData(), *columns)
    with op.batch_alter_table("definitions", copy_from=keyless) as definitions:
        if op.get_bind().dialect.name == "postgresql":
            definitions.drop_constraint("definitions_pkey")
        definitions.create_primary_key("definitions_pkey", ["tenant", "definition_id", "version_key"])
    _shorten("worker_capabilities", "ref")
    _shorten("tasks", "line", prefix="for:")


def _shorten(table_name: str, column_name: str, prefix: str = "") -> None:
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
