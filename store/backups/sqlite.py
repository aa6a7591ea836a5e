"""Backups of SQLite, each a database in one file."""

import fcntl
import os
import shutil
import sqlite3
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

import sqlalchemy as sa

from muster.model.errors import SetupError
from muster.store.backups.carry_over import Replaced, Restored, carry_over, read_replaced
from muster.store.backups.files import draft_beside, publish, require_folder_of
from muster.store.backups.revisions import not_a_backup, require_restorable
from muster.store.database.address import SqliteAddress
from muster.store.database.connection import STATEMENT_TIMEOUT_SECONDS
from muster.store.migrations.schemas import VERSION_TABLE
from muster.store.queries.ownership import sqlite_location

_HEADER = b"SQLite format 3\0"
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_CLOSING_SECONDS = 2  # For a gateway that has been told to stop.


def back_up(address: SqliteAddress, destination: Path) -> None:
    try:
        with closing(sqlite3.connect(address.path, timeout=STATEMENT_TIMEOUT_SECONDS)) as source:
            _write_backup(source, destination)
    except (OSError, sqlite3.Error) as error:
        raise SetupError(f"Cannot copy {address} to {destination}: {error}") from error


def restore(address: SqliteAddress, backup: Path, keep_as: Path) -> Restored:
    database = address.path.resolve()
    require_folder_of(database)
    if database.exists() and database.samefile(backup):
        raise SetupError(f"{backup} is the database itself. Name the one to replace with --database.")
    try:
        with draft_beside(database) as draft:
            _copy_and_check(backup, draft)
            if database.exists() and database.stat().st_size:
                try:
                    return _overwrite(database, draft, keep_as)
                except sqlite3.DatabaseError as error:
                    if _code(error) == sqlite3.SQLITE_BUSY:
                        raise _in_use(database) from None
                    if _code(error) not in _DAMAGE:
                        raise
            return _put_in_place_of_remains(database, draft, keep_as)
    except (OSError, sqlite3.Error, sa.exc.DBAPIError) as error:
        cause = getattr(error, "orig", error)
        raise SetupError(f"Cannot restore {backup} to {address}: {cause}. Nothing was changed.") from error


def _write_backup(source: sqlite3.Connection, destination: Path) -> None:
    with draft_beside(destination) as draft:
        _copy(source, draft)
        publish(draft, destination)


def _copy(source: sqlite3.Connection, file: Path) -> None:
    with closing(sqlite3.connect(file)) as target:
        source.backup(target)
        target.execute("PRAGMA journal_mode = DELETE")  # One file, with no WAL beside it.


def _copy_and_check(backup: Path, draft: Path) -> None:
    with backup.open("rb") as file:
        if file.read(len(_HEADER)) != _HEADER:
            raise not_a_backup(backup, "it is no SQLite database")
        # SQLite would fill up the last page with zeros. A page size of 1 stands for 65,536.
        page_size = int.from_bytes(file.read(2))
        if backup.stat().st_size % (page_size if page_size > 1 else 2**16):
            raise not_a_backup(backup, "it is cut short")
    # A copy that was made by hand may have its newest commits in a WAL.
    access = "mode=ro" if Path(f"{backup.resolve()}-wal").exists() else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{backup.resolve().as_uri()}?{access}", uri=True)) as source:
            _copy(source, draft)
        with closing(sqlite3.connect(draft)) as copy:
            tables = _tables(copy)
            found = VERSION_TABLE in tables and copy.execute("SELECT * FROM muster_revision").fetchone()
            require_restorable(backup, found[0] if found else None, tables)
            if copy.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                raise not_a_backup(backup, "it is damaged")
    except sqlite3.DatabaseError as error:
        if _code(error) in _DAMAGE:
            raise not_a_backup(backup, "it is damaged, or cut short") from None
        raise


def _overwrite(database: Path, draft: Path, keep_as: Path) -> Restored:
    """In one transaction of SQLite's own, which deals with the WAL. The file keeps its owner and mode."""
    location = sqlite_location(SqliteAddress(database))
    with closing(sqlite3.connect(database, timeout=_CLOSING_SECONDS, isolation_level=None)) as target:
        # This lock lasts until the close, and cannot be had while anything else has the database open.
        target.execute("PRAGMA locking_mode = EXCLUSIVE")
        target.executescript("PRAGMA synchronous = FULL; BEGIN EXCLUSIVE; COMMIT")
        if (tables := _tables(target)) and VERSION_TABLE not in tables:
            raise SetupError(f"{database} is not Muster's database. Nothing was changed.")
        _write_backup(target, keep_as)
        restored = _prepare(draft, location, _read(keep_as, location), keep_as)
        with closing(sqlite3.connect(draft)) as source:
            source.backup(target)
    return restored


def _put_in_place_of_remains(database: Path, draft: Path, keep_as: Path) -> Restored:
    """For a database that is missing, or too damaged to open."""
    remains = {
        end: file for end in ("", "-wal", "-journal", "-shm") if (file := Path(f"{database}{end}")).exists()
    }
    for file in remains.values():
        with file.open("r+b") as opened:
            try:
                fcntl.lockf(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Fails if SQLite holds a lock.
            except (BlockingIOError, PermissionError):
                raise _in_use(database) from None
    for end, file in remains.items():
        with draft_beside(keep_as) as copy:
            shutil.copyfile(file, copy)
            publish(copy, Path(f"{keep_as}{end}"))

    replaced = Replaced()
    if exists := remains.pop("", None):
        replaced = _read(keep_as, sqlite_location(SqliteAddress(database)))
        with suppress(PermissionError):  # Only root can give a file away.
            os.chown(draft, database.stat().st_uid, database.stat().st_gid)
    restored = _prepare(draft, sqlite_location(SqliteAddress(draft)), replaced, keep_as if exists else None)
    for file in remains.values():
        file.unlink()
    publish(draft, database)
    return restored


def _read(kept: Path, location: str) -> Replaced:
    if not kept.stat().st_size:  # SQLite would delete the WAL beside it.
        return Replaced(location)
    try:
        with _transaction(kept) as connection:
            return read_replaced(connection, location)
    except sa.exc.DBAPIError:
        return Replaced(location)


def _prepare(draft: Path, location: str, replaced: Replaced, kept_as: Path | None) -> Restored:
    with _transaction(draft) as connection:
        return carry_over(connection, location, replaced, kept_as)


def _transaction(file: Path) -> AbstractContextManager[sa.Connection]:
    url = sa.URL.create("sqlite", database=str(file))
    return sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True).begin()


def _tables(connection: sqlite3.Connection) -> set[str]:
    return {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _in_use(database: Path) -> SetupError:
    return SetupError(f"{database} is in use. Stop every gateway, and try again. Nothing was changed.")
