"""What a write transaction asks of PostgreSQL: a durable commit, and an end if its gateway freezes."""

from typing import Any

import sqlalchemy as sa

from muster.store.database.connection import Connection

_STALL_TIMEOUT = "5s"
_WRITER = "muster writer"


def durable_commits(*, for_transaction: bool) -> sa.ColumnElement[Any]:
    """Only `off` is overruled. The other values flush the commit, and say which standbys to wait for."""
    level = sa.text("coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on')")
    return sa.func.set_config("synchronous_commit", level, for_transaction)


# Set by each write transaction, for itself alone, so that it holds behind a pooler too.
WRITER_SETTINGS = (
    durable_commits(for_transaction=True),
    sa.func.set_config("idle_in_transaction_session_timeout", _STALL_TIMEOUT, True),
    sa.func.set_config("application_name", _WRITER, True),
)

# The time-out above does not cover a session that stopped in the middle of sending a statement.
_EVICT = sa.text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
    " WHERE datname = current_database() AND usename = current_user AND application_name = :writer"
    " AND wait_event IN ('ClientRead', 'ClientWrite')"
    " AND state_change < clock_timestamp() - CAST(CAST(:timeout AS text) AS interval)"
    # A writer that holds nothing in this schema belongs to another deployment.
    " AND pid IN (SELECT pid FROM pg_locks JOIN pg_class c ON c.oid = relation"
    " JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = ANY(current_schemas(false)))"
).bindparams(writer=_WRITER, timeout=_STALL_TIMEOUT)


async def evict_stalled_writers(connection: Connection) -> None:
    await connection.rows(_EVICT)
