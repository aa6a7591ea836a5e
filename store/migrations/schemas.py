"""Which schema of a PostgreSQL database holds this deployment's tables."""

import re
import zlib
from dataclasses import replace
from typing import NamedTuple, TypeVar

import sqlalchemy as sa

from muster.model.errors import SetupError
from muster.store.database.address import PostgresAddress
from muster.store.database.connection import Connection
from muster.store.database.database import Database
from muster.store.database.pools import Work

T = TypeVar("T")

VERSION_TABLE = "muster_revision"
REVISION = sa.select(sa.column("version_num", sa.Text)).select_from(sa.table(VERSION_TABLE))
_MIGRATION_LOCK = int.from_bytes(b"muster")
# Muster 0.1 left no such comment, and made its tables in the default schema whatever `?schema=` said.
_PLACED = "Muster made its tables in the schema that it was given."
_TABLES = sa.text(
    "SELECT nspname AS schema, obj_description(c.oid, 'pg_class') AS comment"
    " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass(:name)"
).bindparams(name=VERSION_TABLE)
_HAS_SCHEMA = sa.text("SELECT true FROM pg_namespace WHERE nspname = CAST(:name AS name)")


class _Tables(NamedTuple):
    schema: str
    comment: str | None


async def find_schema(database: Database, address: PostgresAddress) -> None:
    """Points `database` at its tables, or at where they are to be made."""
    tables = await database.read_at_start(_visible_tables)
    default = await database.read_at_start(lambda sql: sql.scalar(sa.select(sa.func.current_schema())))
    schema = tables.schema if tables else address.schema or default
    plain = address.with_default_search_path()
    if tables is None and schema and plain != address:
        if not address.insists_on_schema:
            for fallback in (replace(address, schema=None), plain):
                await _read_at(fallback, _refuse_to_abandon)
        await _read_at(plain, lambda connection: _refuse_to_hide(connection, schema))
    await database.finish_startup(schema)


async def _read_at(address: PostgresAddress, work: Work[T]) -> T:
    database = Database(address)
    try:
        return await database.read_at_start(work)
    finally:
        await database.close()


async def _refuse_to_abandon(connection: Connection) -> None:
    found = await _visible_tables(connection)
    if found and found.comment != _PLACED:
        raise SetupError(
            f"The address asks for a schema with no tables, and Muster 0.1 made its own in {found.schema!r}. "
            f"Nothing was changed. To go on with those, write ?schema={found.schema}. "
            "To start afresh, name the new schema with `currentSchema`."
        )


async def _refuse_to_hide(connection: Connection, schema: str) -> None:
    """The usual search path is `"$user", public`, so a schema named after the role comes first once made."""
    found = await _visible_tables(connection)
    # Not current_schemas(), which leaves out those that do not exist yet.
    [(path, role)] = await connection.rows(sa.text("SELECT current_setting('search_path'), current_user"))
    for quoted, bare in re.findall(r'"((?:[^"]|"")*)"|([^,\s]+)', path):
        name = quoted.replace('""', '"') or bare.lower()
        name = role if name == "$user" else name
        if found is None or name == found.schema:
            return
        if name == schema:
            raise SetupError(
                f"Tables in the schema {schema!r} would hide the deployment in {found.schema!r}, which comes "
                f"later in the search path of the role {role!r} ({path}). Nothing was changed. "
                "Name another schema for a new deployment, or none to use that one."
            )


async def _visible_tables(connection: Connection) -> _Tables | None:
    rows = await connection.rows(_TABLES)
    return _Tables(*rows[0]) if rows else None


def lock_and_create_schema(connection: sa.Connection, schema: str | None) -> None:
    """The lock is the schema's own, so that a long migration keeps no neighbour from starting."""
    key = _MIGRATION_LOCK + (zlib.crc32(schema.encode()) if schema and schema != "public" else 0)
    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))
    # IF NOT EXISTS would ask for the right to create one even when it is there.
    if schema and not connection.scalar(_HAS_SCHEMA, {"name": schema}):
        connection.execute(sa.schema.CreateSchema(sa.quoted_name(schema, quote=True)))


def mark_as_placed(connection: sa.Connection) -> None:
    connection.exec_driver_sql(f"COMMENT ON TABLE {VERSION_TABLE} IS '{_PLACED}'")
