"""Takes a migration's locks on PostgreSQL ahead of it, so that it cannot deadlock with a running gateway."""

from collections.abc import Iterable

import sqlalchemy as sa

from muster.store.migrations.schemas import VERSION_TABLE
from muster.store.migrations.scripts import tables_at
from muster.store.tables import tenants

# PostgreSQL looks for a deadlock once a session has waited for `deadlock_timeout`, and may end that session.
_GIVE_UP_FIRST = (
    "SELECT set_config('statement_timeout', CAST(least(CAST(setting AS int) / 2, 500) AS text), true)"
    " FROM pg_settings WHERE name = 'deadlock_timeout'"
)
_CANCELLED = "57014"


class TablesInUse(Exception):
    """Rolling back lets everyone else go on, and the migration can try again later."""


def stop_writers(connection: sa.Connection, tables: Iterable[str]) -> None:
    """Reads go on. Every writer starts at `tenants`, so once that is held, none is left to wait for."""
    names = ", ".join(sorted(tables, key=lambda name: (name != tenants.name, name)))
    connection.exec_driver_sql(f"LOCK TABLE {names} IN EXCLUSIVE MODE")


def lock_tables(connection: sa.Connection, revision: str) -> None:
    """Locks the tables of the database's own revision, since a migration may drop some of them."""
    present = set(sa.inspect(connection).get_table_names()) & tables_at(revision)
    present.discard(VERSION_TABLE)  # A gateway that starts meanwhile reads the revision before it waits.
    connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
    stop_writers(connection, present)
    # Readers take tables in any order, so this wait can close a cycle.
    connection.exec_driver_sql(_GIVE_UP_FIRST)
    try:
        connection.exec_driver_sql(f"LOCK TABLE {', '.join(present)} IN ACCESS EXCLUSIVE MODE")
    except sa.exc.DBAPIError as error:
        if getattr(error.orig, "sqlstate", None) == _CANCELLED:
            raise TablesInUse from None
        raise
    connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
