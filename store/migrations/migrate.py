"""Brings a database up to this release's tables, or refuses it."""

import asyncio
import contextlib
import logging
import sqlite3
import time
from collections.abc import Callable
from datetime import datetime
from enum import StrEnum
from functools import partial

import asyncpg
import sqlalchemy as sa
from alembic.runtime.migration import MigrationContext
from alembic.script import Script

from muster.model.errors import SetupError
from muster.store.database.address import FORMS, SqliteAddress
from muster.store.database.connection import Connection
from muster.store.database.database import Database, Unavailable
from muster.store.database.sqlite import require_capable_sqlite
from muster.store.migrations.locks import TablesInUse, lock_tables
from muster.store.migrations.running_gateways import TERM_END, GatewayRunning, require_no_gateway
from muster.store.migrations.schemas import (
    REVISION,
    VERSION_TABLE,
    find_schema,
    lock_and_create_schema,
    mark_as_placed,
)
from muster.store.migrations.scripts import known_revisions, pending_after, reshapes, upgrade_to

log = logging.getLogger(__name__)

_WAL_ATTEMPTS = 50
_WARNING_SECONDS = 30
_PROGRESS_SECONDS = 10
_HAS_TABLES_ON_POSTGRES = sa.select(sa.func.to_regclass(VERSION_TABLE).is_not(None))
_HAS_TABLES_ON_SQLITE = sa.text(f"SELECT 1 FROM sqlite_master WHERE name = '{VERSION_TABLE}'")  # noqa: S608


class Delay(StrEnum):
    """Why a database is not open yet."""

    OLDER_GATEWAY = "waiting for every older gateway to stop, since this upgrade reshapes the database"
    LONG_READ = "waiting for a long read of Muster's tables to end, such as a backup"
    NO_ANSWER = "waiting for the database, which another gateway may be migrating"
    MIGRATING = "migrating the database"


OnDelay = Callable[[Delay], None]


class _Delayed(Exception):
    def __init__(self, delay: Delay, detail: str = "") -> None:
        super().__init__(f"Muster is {delay}{detail}")
        self.delay = delay


async def migrate(database: Database, on_delay: OnDelay | None = None, *, may_upgrade: bool = True) -> None:
    """Safe to run from many processes at once: one migrates, in one transaction, and the rest wait.

    A caller that gives `on_delay` waits for older gateways to stop. Any other is refused while one runs.
    """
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
        if not may_upgrade:
            await _require_no_upgrade(database)
        await _upgrade_when_free(database, on_delay)
        if not database.is_postgres:
            await _switch_to_wal(database)
    except Unavailable as outage:
        raise SetupError(f"Cannot open the database {database.address}: {outage.cause}") from outage
    except (sqlite3.Error, asyncpg.PostgresError) as error:
        raise SetupError(f"Cannot open the database {database.address}: {error}") from error
    except sa.exc.DBAPIError as error:
        raise SetupError(f"Cannot use the database {database.address}: {error.orig}") from error


def _create_privately(address: SqliteAddress) -> None:
    """The file holds messages and drivers' options. SQLite gives its WAL the same mode."""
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


async def _require_no_upgrade(database: Database) -> None:
    """An upgrade cannot be undone, so it must not be the side effect of listing tokens."""
    if (found := await _revision(database)) and _pending(found):
        raise SetupError(
            f"{database.address} is of an earlier release of Muster. Nothing was changed. Use that release's "
            "command, or take a backup and start this release's gateway, which upgrades it."
        )


async def _upgrade_when_free(database: Database, on_delay: OnDelay | None) -> None:
    found = await _revision(database)
    if found is None or not _pending(found):
        return await database.alter(partial(_upgrade, database.schema, None))
    report = on_delay or (lambda _delay: None)
    report(Delay.MIGRATING)
    warned_of, warned_at = None, 0.0
    while True:
        try:
            return await _try_to_upgrade(database, report)
        except _Delayed as delayed:
            if on_delay is None and delayed.delay is Delay.OLDER_GATEWAY:
                raise SetupError(
                    f"An older gateway is running on {database.address}, and this release must reshape its "
                    "tables. Nothing was changed. Stop every older gateway, or use that release's command."
                ) from None
            if on_delay is None and isinstance(delayed.__cause__, Unavailable):
                raise delayed.__cause__ from None
            report(delayed.delay)
            if delayed.delay != warned_of or time.monotonic() > warned_at + _WARNING_SECONDS:
                log.warning("%s", delayed)
                warned_of, warned_at = delayed.delay, time.monotonic()
        await asyncio.sleep(1)


async def _revision(database: Database) -> str | None:
    async def read(connection: Connection) -> str | None:
        has_tables = _HAS_TABLES_ON_POSTGRES if connection.is_postgres else _HAS_TABLES_ON_SQLITE
        found: str | None = await connection.scalar(REVISION) if await connection.scalar(has_tables) else None
        return found

    return await database.read(read)


async def _try_to_upgrade(database: Database, report: OnDelay) -> None:
    try:
        lapsed = await _watch_if_reshaping(database)
    except Unavailable as outage:
        raise _Delayed(Delay.NO_ANSWER, f": {outage.cause}") from outage
    report(Delay.MIGRATING)
    # SQLite's last connection to close empties the WAL, with no time limit. A write would have one.
    await database.pools.reads.connections.close_idle()
    try:
        await database.alter(partial(_upgrade, database.schema, lapsed))
    except TablesInUse:
        raise _Delayed(Delay.LONG_READ) from None
    except Unavailable as outage:
        # Unlike PostgreSQL, SQLite gives up on a lock after some seconds.
        if outage.cause != "database is locked":
            raise
        raise _Delayed(Delay.NO_ANSWER, f": {outage.cause}") from outage


async def _watch_if_reshaping(database: Database) -> datetime | None:
    """Returns the end of the last leader's term. Takes no lock, so an older gateway goes on serving."""

    async def is_reshaping_due() -> bool:
        found = await _revision(database)
        return found is not None and any(map(reshapes, _pending(found)))

    try:
        return await require_no_gateway(database) if await is_reshaping_due() else None
    except GatewayRunning:
        # The gateway that was seen may be one of this release, which has migrated meanwhile.
        if await is_reshaping_due():
            raise _Delayed(Delay.OLDER_GATEWAY) from None
        return None


def _upgrade(schema: str | None, lapsed: datetime | None, connection: sa.Connection) -> None:
    is_postgres = connection.dialect.name == "postgresql"
    if is_postgres:
        lock_and_create_schema(connection, schema)  # A gateway that starts now waits for this lock.
    found = MigrationContext.configure(
        connection, opts={"version_table": VERSION_TABLE}
    ).get_current_revision()
    if found is None:
        upgrade_to(connection, "head")
        if is_postgres:
            mark_as_placed(connection)
    elif pending := _pending(found):
        if is_postgres:
            lock_tables(connection, found)
        # An older gateway may have started between the watch and the locks.
        if any(map(reshapes, pending)) and connection.scalar(TERM_END) != lapsed:
            raise _Delayed(Delay.OLDER_GATEWAY)
        _run(connection, pending)


def _pending(found: str) -> list[Script]:
    known = known_revisions()
    if found not in known:
        raise SetupError(
            f"The database is at revision {found}, from a newer release of Muster; this one knows up to "
            f"{max(known)}. Nothing was changed. Upgrade Muster to open it."
        )
    return pending_after(found)


def _run(connection: sa.Connection, pending: list[Script]) -> None:
    began_at = time.monotonic()

    async def keep_logging() -> None:
        while True:
            await asyncio.sleep(_PROGRESS_SECONDS)
            log.info("Still migrating, after %d s", time.monotonic() - began_at)

    logging_progress = asyncio.create_task(keep_logging())  # The event loop runs during each statement.
    try:
        for number, script in enumerate(pending, 1):
            place = f"{number} of {len(pending)}"
            log.info("Migration %s, to revision %s: %s", place, script.revision, script.doc)
            upgrade_to(connection, script.revision)
    finally:
        logging_progress.cancel()
    log.info("The migrations took %.1f s. Committing them", time.monotonic() - began_at)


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
