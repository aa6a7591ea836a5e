"""Connections to PostgreSQL, direct or through a pooler."""

import asyncio
import contextlib
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import asyncpg
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.asyncpg import PGDialect_asyncpg
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from muster.store.database.connection import Connection
from muster.store.database.pools import Pool, Pools
from muster.store.database.postgres.address import PostgresAddress
from muster.store.database.postgres.dialling import connect
from muster.store.database.statements import Renderer, Row

# By each connection. A busy gateway's usual statements fit; callers' rare filters would fill any number.
_STATEMENTS_KEPT = 150
_CLOSING_SECONDS = 2
# After waiting for the tenant's lock, each statement must see what its last holder committed.
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
_BEGIN_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ"
# Plans are kept, so one that reads a whole table because it is small would go on doing so as it grows.
# A scan that cannot be avoided then looks costly enough for JIT, which takes far longer than the scan.
_PLANNER_SETTINGS = "SET enable_seqscan = off; SET jit = off"


def _enter(schema: str, *, for_transaction: bool) -> sa.Select[Any]:
    return sa.select(sa.func.set_config("search_path", sa.func.quote_ident(schema), for_transaction))


class PostgresConnection(Connection):
    renderer = Renderer(PGDialect_asyncpg())  # type: ignore[no-untyped-call]
    is_postgres = True

    def __init__(self, driver: "asyncpg.Connection[Any]", after_begin: sa.Select[Any] | None) -> None:
        self.driver = driver
        self._after_begin = after_begin

    @property
    def is_lost(self) -> bool:
        return self.driver.is_closed()

    async def fetch_sql(self, sql: str, arguments: Sequence[object] = ()) -> Sequence[Row]:
        return cast(Sequence[Row], await self.driver.fetch(sql, *arguments))

    async def begin(self, sql: str) -> None:
        await self.driver.execute(sql)
        if self._after_begin is not None:
            await self.rows(self._after_begin)

    async def end(self, *, commit: bool) -> None:
        status = await self.driver.execute("COMMIT" if commit else "ROLLBACK")
        # After a failed statement, PostgreSQL answers COMMIT by rolling back, with no error.
        if commit and status != "COMMIT":
            raise RuntimeError("The transaction had failed, and was rolled back.")

    async def close(self) -> None:
        # Only an orderly close cancels the statement. If it fails, the driver drops the socket.
        with contextlib.suppress(Exception):
            async with asyncio.timeout(_CLOSING_SECONDS):
                await self.driver.close()

    async def _execute(self, sql: str, arguments: Sequence[object]) -> int:
        status = await self.driver.execute(sql, *arguments)
        return int(status.rpartition(" ")[2])

    async def _execute_many(self, sql: str, uses: Sequence[Sequence[object]]) -> None:
        await self.driver.executemany(sql, uses)


async def _connect_directly(address: PostgresAddress) -> Connection:
    driver = await connect(address, statement_cache_size=_STATEMENTS_KEPT, max_cached_statement_lifetime=0)
    connection = PostgresConnection(driver, None)
    try:
        await driver.execute(_PLANNER_SETTINGS)
        if address.schema:
            await connection.rows(_enter(address.schema, for_transaction=False))
    except BaseException:
        driver.terminate()
        raise
    return connection


async def _connect_through_pooler(address: PostgresAddress) -> Connection:
    # A pooler refuses a search path at login, and would hand one that is set for a session to other clients.
    enter = _enter(address.schema, for_transaction=True) if address.schema else None
    return PostgresConnection(await connect(address, statement_cache_size=0), enter)


def postgres_pools(address: PostgresAddress, *, behind_pooler: bool) -> Pools:
    # Behind a pooler in transaction mode, a statement lasts only as long as its transaction. So none is
    # named or kept, and even a lone read needs a transaction between its preparing and its running.
    dial = partial(_connect_through_pooler if behind_pooler else _connect_directly, address)
    return Pools(
        reads=Pool(6, dial, _BEGIN if behind_pooler else None),
        snapshots=Pool(3, dial, _BEGIN_SNAPSHOT),
        writes=Pool(4, dial, _BEGIN),
    )


def postgres_engine(address: PostgresAddress) -> AsyncEngine:
    """For migrations, which Alembic runs. It suits a pooler too."""
    engine = create_async_engine(
        "postgresql+asyncpg://",
        connect_args={
            "async_creator_fn": partial(connect, address),
            "prepared_statement_cache_size": 0,
            "statement_cache_size": 0,
            "prepared_statement_name_func": str,
        },
        isolation_level="READ COMMITTED",
        poolclass=sa.NullPool,
        hide_parameters=True,
    )
    if address.schema:
        enter = _enter(address.schema, for_transaction=True)
        sa.event.listen(engine.sync_engine, "begin", lambda connection: connection.execute(enter))
    return engine


async def has_pooler(connection: Connection) -> bool:
    """A pooler makes up the process id that it announces, since the real one changes."""
    assert isinstance(connection, PostgresConnection)
    real = await connection.scalar(sa.select(sa.func.pg_backend_pid()))
    return bool(connection.driver.get_server_pid() != real)
