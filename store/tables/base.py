"""The metadata of all tables, and shorthand for declaring their columns and indexes."""

from typing import Any

import sqlalchemy as sa

from muster.store.sql.column_types import Id

metadata = sa.MetaData()


def key(name: str, type_: Any = Id) -> sa.Column[Any]:
    return sa.Column(name, type_, primary_key=True, autoincrement=False)


def required(name: str, type_: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, type_, nullable=False)


def defaulted(name: str, type_: Any, default: Any) -> sa.Column[Any]:
    """A required column that the gateways of an earlier release leave out."""
    return sa.Column(name, type_, nullable=False, server_default=default)


def optional(name: str, type_: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, type_)


def partial_index(
    name: str, *columns: str | sa.ColumnElement[Any], where: str, unique: bool = False
) -> sa.Index:
    condition = sa.text(where)
    return sa.Index(name, *columns, unique=unique, postgresql_where=condition, sqlite_where=condition)
