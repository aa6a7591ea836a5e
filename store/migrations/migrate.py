"""Brings a database up to this release's tables, or refuses it."""

import asyncio
import contextlib
import itertools
import logging
import sqlite3

import asyncpg
import sqlalchemy as sa
from alembic.runtime.migration import MigrationContext

from muster.model.errors import SetupError
from muster.store.database.address import FORMS, SqliteAddress
from muster.store.database.database import Database, Unavailable
from muster.store.database.sqlite_library import require_capable_sqlite
from muster.store.migrations.locks import TablesInUse, lock_tables
from muster.store.migrations.schemas import VERSION_TABLE, find_schema, lock_and_create_schema, mark_as_placed
from muster.store.migrations.scripts import known_revisions, upgrade_to

log = logging.getLogger(__name__)

_WAL_ATTEMPTS = 50
_ATTEMPTS_PER_WARNING = 30


async def migrate(database: Database) -> None:
    """Safe to run from many processes at once: one migrates, in one transaction, and the rest wait."""
    for warning in database.address.warnings:
        log.warning("The database's address: %s", warning)
    try:
        if isinstance(database.address, SqliteAddress):
            require_capable_sqlite()
            # When aiosqlite cannot open a file, its thread outlives the loop and prints a traceback.
            _create_privately(database.address)
        else:
            await find_schema(database, database.address)
            await _warn_of_encoding(database)
        await _upgrade_when_free(database)
        if not database.is_postgres:
            await _switch_to_wal(database)
    except Unavailable as outage:
        raise SetupError(f"Cannot open the database {database.address}: {outage.cause}") from outage
    except (sqlite3.Error, asyncpg.PostgresError) as error:
        raise SetupError(f"Cannot open the database {database.address}: {error}") from error
    except sa.exc.DBAPIError as error:
        raise SetupError(f"Cannot use the database {database.address}: {error.orig}") from error


def _create_privately(address: SqliteAddress) -> None:
    """It holds messages and drivers' options. SQLite gives its WAL the same mode."""
    with contextlib.suppress(OSError):  # It exists, or else SQLite will say what is wrong.
        address.path.touch(0o600, exist_ok=False)
    try:
        sqlite3.connect(address.path).close()
    except sqlite3.OperationalError as error:
        raise SetupError(f"Cannot open the database {address} as a SQLite file: {error}. {FORMS}") from error


async def _warn_of_encoding(database: Database) -> None:
    setting = sa.text("SELECT current_setting('server_encoding')")
    encoding = await database.read_at_start(lambda connection: connection.scalar(setting))
    if encoding != "UTF8":
        log.warning("The database's encoding is %s, so some text may be refused. Use one in UTF8.", encoding)


async def _upgrade_when_free(database: Database) -> None:
    for attempt in itertools.count():
        try:
            await database.alter(lambda connection: _upgrade(connection, database.schema))
            break
        except TablesInUse:
            if attempt % _ATTEMPTS_PER_WARNING == 0:
                log.warning("The upgrade waits for a long read of Muster's tables to end, such as a backup")
            await asyncio.sleep(1)


def _upgrade(connection: sa.Connection, schema: str | None) -> None:
    is_postgres = connection.dialect.name == "postgresql"
    if is_postgres:
        lock_and_create_schema(connection, schema)
    known = known_revisions()
    found = MigrationContext.configure(
        connection, opts={"version_table": VERSION_TABLE}
    ).get_current_revision()
    if found is not None and found not in known:
        raise SetupError(
            f"The database is at revision {found}, from a newer release of Muster; this one knows up to "
            f"{max(known)}. Nothing was changed. Upgrade Muster to open it."
        )
    if is_postgres and found not in (None, max(known)):
        lock_tables(connection)
    upgrade_to(connection, "head")
    if is_postgres and found is None:
        mark_as_placed(connection)


async def _switch_to_wal(database: Database) -> None:
    """WAL lets readers run beside the writer. The switch is kept in the file."""
    for attempts_left in reversed(range(_WAL_ATTEMPTS)):
        try:
            await database.read(lambda connection: connection.fetch_sql("PRAGMA journal_mode = WAL"))
        except Unavailable:
            # Unlike other statements, this one does not wait for a busy database.
            if not attempts_left:
                raise
            await asyncio.sleep(0.1)
        else:
            return
