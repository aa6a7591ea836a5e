"""What the database does for the statements that Muster sends."""

import sqlite3
from contextlib import closing, contextmanager

import sqlalchemy as sa

from muster.store.tables.base import metadata
from tests.support.statements import on_each_statement

# On PostgreSQL: the rows and index entries of a table that this transaction has read.
ROWS_READ = sa.text(
    "SELECT pg_stat_get_xact_tuples_returned(oid) + (SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid))"
    " FROM pg_index WHERE indrelid = pg_class.oid) FROM pg_class WHERE relname = :table"
)
_ALL_ROWS_READ = f"SELECT sum(rows) FROM ({ROWS_READ.text.replace(':table', 'ANY($1)')}) AS tables (rows)"


@contextmanager
def statements_with_arguments():
    """Yields a list that gathers each statement's text and arguments."""
    sent = []
    with on_each_statement(lambda each: sent.append((each.sql, each.arguments))):
        yield sent


async def plan_of(store, reading):
    """The plan, as text, of the one statement that `reading` sends."""
    with statements_with_arguments() as sent:
        await reading
    ((statement, parameters),) = sent
    explain = "EXPLAIN" if store.database.is_postgres else "EXPLAIN QUERY PLAN"
    rows = await store.database.read(lambda each: each.fetch_sql(f"{explain} {statement}", parameters))
    return "\n".join(row[-1] for row in rows)


async def effort_of(store, statement, parameters):
    """The steps that SQLite takes for a statement, or the rows and index entries that PostgreSQL reads."""

    async def on_postgres(connection):
        async def rows_read():
            return int((await connection.fetch_sql(_ALL_ROWS_READ, [list(metadata.tables)]))[0][0])

        before = await rows_read()
        await connection.fetch_sql(statement, parameters)
        return await rows_read() - before

    if store.database.is_postgres:
        return await store.database.snapshot(on_postgres)
    steps = []
    with closing(sqlite3.connect(store.database.address.path)) as connection:
        connection.execute("SELECT 1 FROM tenants")  # Reading the schema takes steps too.
        connection.set_progress_handler(lambda: steps.append(1), 1)
        connection.execute(statement, parameters).fetchall()
    return len(steps)
