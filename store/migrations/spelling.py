"""Shorthand for migrations. Released revisions rely on it, so it only ever grows."""

from typing import Any

import sqlalchemy as sa
from alembic import op

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
INSTANT = sa.DateTime(timezone=True).with_variant(sa.Text(), "sqlite")


def keys(*names: str, of: Any = KEY) -> list[sa.Column[Any]]:
    return [sa.Column(name, of, primary_key=True, autoincrement=False) for name in names]


def required(of: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, of, nullable=False) for name in names]


def optional(of: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, of) for name in names]


def index(name: str, table: str, *columns: str, where: str | None = None, unique: bool = False) -> None:
    condition = None if where is None else sa.text(where)
    op.create_index(name, table, columns, unique=unique, postgresql_where=condition, sqlite_where=condition)
