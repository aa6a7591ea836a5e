"""Backups of a deployment's schema on PostgreSQL, each an archive of pg_dump."""

import asyncio
import tarfile
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import asyncpg
import sqlalchemy as sa
from sqlalchemy.util import await_only

from muster.model.errors import SetupError
from muster.store.backups import pg_script, pg_tools, revisions
from muster.store.backups.carry_over import Replaced, Restored, carry_over, read_replaced
from muster.store.backups.pg_script import Dump
from muster.store.database.address import PostgresAddress
from muster.store.database.database import Database, Unavailable
from muster.store.migrations.locks import stop_writers
from muster.store.migrations.running_gateways import GatewayRunning, require_no_gateway
from muster.store.migrations.schemas import (
    REVISION,
    VERSION_TABLE,
    find_schema,
    lock_and_create_schema,
    mark_as_placed,
)
from muster.store.migrations.scripts import tables_at, upgrade_to
from muster.store.queries import ownership
from muster.store.tables import duties

T = TypeVar("T")

_ARCHIVE = b"PGDMP"
_SETTINGS = {
    "statement_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "lock_timeout": "10s",
}


def back_up(address: PostgresAddress, destination: Path) -> None:
    async def dump(database: Database, schema: str) -> None:
        table = sa.select(sa.func.to_regclass(VERSION_TABLE).is_not(None))
        if not await database.read_at_start(lambda connection: connection.scalar(table)):
            raise SetupError(f"The schema {schema!r} of {address} has none of Muster's tables.")
        try:
            pg_tools.dump(database.primary.last_address, schema, destination)
        except OSError as error:
            raise SetupError(f"Cannot write {destination}: {error}") from error

    _with_database(address, dump)


def restore(address: PostgresAddress, backup: Path, keep_as: Path) -> Restored:
    async def replace(database: Database, schema: str) -> Restored:
        outcome: list[Restored] = []
        with tempfile.TemporaryDirectory(prefix="muster-restore-") as folder:
            dump = pg_script.read(_as_script(backup, Path(folder, "rows.sql")), backup, schema)
            await database.alter(lambda sql: outcome.append(_replace(sql, database, schema, dump, keep_as)))
        return outcome[0]

    return _with_database(address, replace)


def _with_database(address: PostgresAddress, work: Callable[[Database, str], Awaitable[T]]) -> T:
    async def run() -> T:
        database = Database(address)
        try:
            await find_schema(database, address)
            if database.schema is None:
                raise SetupError(f"No schema in the search path of {address} exists. Name one with ?schema=.")
            return await work(database, database.schema)
        finally:
            await database.close()

    try:
        return asyncio.run(run())
    except GatewayRunning:
        raise SetupError(
            f"{address} is in use. Stop every gateway, and try again. Nothing was changed."
        ) from None
    except Unavailable as outage:
        raise SetupError(f"Cannot go on with {address}: {outage.cause}") from outage
    except (OSError, asyncpg.PostgresError, sa.exc.DBAPIError) as error:
        cause = getattr(error, "orig", error)
        raise SetupError(f"Cannot go on with {address}, and nothing was changed: {cause}") from error


def _as_script(backup: Path, scratch: Path) -> Path:
    with backup.open("rb") as file:
        if file.read(len(_ARCHIVE)) != _ARCHIVE and not tarfile.is_tarfile(backup):
            return backup
    pg_tools.unpack(backup, scratch)
    return scratch


def _replace(sql: sa.Connection, database: Database, schema: str, dump: Dump, keep_as: Path) -> Restored:
    """In one transaction, so that an error or a kill changes nothing."""
    address = database.primary.last_address
    quote = sql.dialect.identifier_preparer.quote_identifier
    for name, value in (_SETTINGS | {"search_path": quote(schema)}).items():
        sql.execute(sa.select(sa.func.set_config(name, value, True)))
    lock_and_create_schema(sql, schema)  # A gateway that starts now waits for this lock.
    present, wanted = set(sa.inspect(sql).get_table_names(schema)), tables_at(dump.revision)
    revision = sql.scalar(REVISION) if VERSION_TABLE in present else None
    replaced = Replaced()
    if revision is not None:
        revisions.require_known(revision, f"The database {address}")
        ours = present & tables_at(revision)
        if duties.name in ours:
            await_only(require_no_gateway(database))
        stop_writers(sql, ours)
        pg_tools.dump(address, schema, keep_as)
        replaced = read_replaced(sql, sql.scalar(ownership.POSTGRES_LOCATION))
    # Tables that are as they should be stay, and so do the grants and views that an operator has on them.
    if revision != dump.revision or not wanted <= present:
        if revision is not None:
            sql.exec_driver_sql(f"DROP TABLE {', '.join(ours)}")
            sql.exec_driver_sql("DROP FUNCTION IF EXISTS refuse_subject_update(), refuse_earlier_gateway()")
        upgrade_to(sql, dump.revision)
        mark_as_placed(sql)
    _load(sql, dump, sorted(wanted))
    location = sql.scalar(ownership.POSTGRES_LOCATION)
    return carry_over(sql, location, replaced, None if revision is None else keep_as)


def _load(sql: sa.Connection, dump: Dump, tables: list[str]) -> None:
    driver: Any = sql.connection.driver_connection
    sql.exec_driver_sql(f"TRUNCATE {', '.join(tables)}")
    for table in tables:
        rows = dump.tables[table]
        await_only(
            driver.copy_to_table(table, source=rows.chunks(), columns=rows.columns, encoding=rows.encoding)
        )
    sql.exec_driver_sql(f"ANALYZE {', '.join(tables)}")
