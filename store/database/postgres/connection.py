"""Connections to PostgreSQL, direct or through a pooler."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any, cast

import asyncpg
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.asyncpg import PGDialect_asyncpg
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from muster.store.database.connection import Connection, decoded
from muster.store.database.pools import Connections, Pool, Pools, ServerFull
from muster.store.database.postgres import joined_statements
from muster.store.database.postgres.driver import Driver
from muster.store.database.postgres.primary import READ_ONLY, WATCHING_CONNECTIONS, Primary
from muster.store.database.postgres.writers import durable_commits
from muster.store.database.statements import Renderer, Row, Shape, Use

# The listener for notifications, and the watch for a fail-over.
_OUTSIDE_THE_POOLS = 1 + WATCHING_CONNECTIONS
FEWEST_CONNECTIONS = _OUTSIDE_THE_POOLS + 2
DEFAULT_CONNECTIONS = _OUTSIDE_THE_POOLS + 13

# Prepared statements per connection. The usual ones fit, and callers' rare filters would fill any number.
_STATEMENTS_KEPT = 150
_CLOSING_SECONDS = 2
# Above this latency, a round trip for each statement costs more than planning them anew as one.
_FAR_SECONDS = 0.0005
# After waiting for the tenant's lock, each statement must see what its last holder committed.
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"
_BEGIN_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ"
_IF_WRITABLE = "SELECT WHERE current_setting('transaction_read_only') = 'off'"
# Plans are kept, so one that reads a whole table because it is small would go on doing so as it grows.
# A scan that cannot be avoided then looks costly enough for JIT, which takes far longer than the scan.
_PLANNER_SETTINGS = "SET enable_seqscan = off; SET jit = off"


def _enter(schema: str, *, for_transaction: bool) -> sa.Select[Any]:
    return sa.select(sa.func.set_config("search_path", sa.func.quote_ident(schema), for_transaction))


class PostgresConnection(Connection):
    renderer = Renderer(PGDialect_asyncpg())  # type: ignore[no-untyped-call]
    is_postgres = True
    _two_steps = joined_statements.TWO_STEPS

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self._joins_at_once = True
        """Until a quick round trip shows that the database is near."""

    @property
    def is_lost(self) -> bool:
        # From version 14, the server reports a change of this setting with the next answer.
        return (
            self.driver.is_closed()
            or getattr(self.driver.get_settings(), "default_transaction_read_only", "off") == "on"
        )

    async def fetch_sql(self, sql: str, arguments: Sequence[object] = ()) -> Sequence[Row]:
        return cast(Sequence[Row], await self.driver.fetch(sql, *arguments))

    async def rows_together(
        self, queries: Sequence[Use], *, first_waits: bool = False
    ) -> list[Sequence[Row]]:
        shapes, arguments = self._render(queries)
        joiner = self._two_steps if first_waits else joined_statements.QUERIES
        if len(queries) == 1 or not (sql := joiner.sql_for(shapes, at_once=self._joins_at_once)):
            sent = zip(shapes, arguments, strict=True)
            return [await decoded(shape, await self.fetch_sql(shape.sql, each)) for shape, each in sent]
        joined = list(chain(*arguments))
        parts: list[list[Row]] = [[] for _ in queries]
        # The driver does send the uses of one statement without waiting, and each gets a new snapshot.
        steps = [[*joined, True], [*joined, False]]
        for number, row in await (
            self.driver.fetchmany(sql, steps) if first_waits else self.fetch_sql(sql, joined)
        ):
            parts[number].append(row)
        return [await decoded(shape, rows) for shape, rows in zip(shapes, parts, strict=True)]

    async def execute_together(self, writes: Sequence[Use]) -> None:
        shapes, arguments = self._render(writes)
        if len(writes) > 1 and (sql := joined_statements.WRITES.sql_for(shapes, at_once=self._joins_at_once)):
            await self._execute(sql, list(chain(*arguments)))
        else:
            for shape, each in zip(shapes, arguments, strict=True):
                await self._execute(shape.sql, each)

    def _render(self, uses: Sequence[Use]) -> tuple[tuple[Shape, ...], list[list[object]]]:
        rendered = [self.renderer.render(statement, [parameters]) for statement, parameters in uses]
        return tuple(shape for shape, _ in rendered), [arguments for _, (arguments,) in rendered]

    async def begin(self, sql: str) -> None:
        sent_at = time.monotonic()
        await self.driver.execute(sql)
        if time.monotonic() - sent_at < _FAR_SECONDS:
            self._joins_at_once = False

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


class _PooledConnection(PostgresConnection):
    """Behind a pooler, each transaction may meet another session, and even another server.

    No plan is kept there, so statements are always joined.
    """

    _two_steps = joined_statements.TWO_STEPS_PLANNED_AFRESH

    def __init__(self, driver: Driver, schema: str | None) -> None:
        super().__init__(driver)
        # A pooler refuses a search path at login, and would hand one that is set for a session to others.
        self._enter = _enter(schema, for_transaction=True) if schema else None

    async def begin(self, sql: str) -> None:
        # A statement whose limit is hidden from the planner can look costly enough for JIT.
        if await self.driver.execute(f"{sql}; SET LOCAL jit = off; {_IF_WRITABLE}") != "SELECT 1":
            self.driver.terminate()
            raise ConnectionError(READ_ONLY)
        if self._enter is not None:
            await self.rows(self._enter)


async def _connect(primary: Primary, **options: Any) -> Driver:
    try:
        return await primary.connect(**options)
    except asyncpg.TooManyConnectionsError as error:
        raise ServerFull(str(error)) from error


async def _connect_directly(primary: Primary) -> Connection:
    driver = await _connect(primary, statement_cache_size=_STATEMENTS_KEPT, max_cached_statement_lifetime=0)
    connection = PostgresConnection(driver)
    try:
        await driver.execute(_PLANNER_SETTINGS)
        await connection.rows(sa.select(durable_commits(for_transaction=False)))
        if schema := primary.address.schema:
            await connection.rows(_enter(schema, for_transaction=False))
    except BaseException:
        driver.terminate()
        raise
    return connection


async def _connect_through_pooler(primary: Primary) -> Connection:
    return _PooledConnection(await _connect(primary, statement_cache_size=0), primary.address.schema)


def postgres_pools(primary: Primary, most: int, *, behind_pooler: bool) -> Pools:
    # Behind a pooler in transaction mode, a statement lasts only as long as its transaction. So none is
    # named or kept, and even a lone read needs a transaction between its preparing and its running.
    connect = partial(_connect_through_pooler if behind_pooler else _connect_directly, primary)
    pooled = most - _OUTSIDE_THE_POOLS
    connections = Connections(pooled, connect)

    def size(thirteenths: int) -> int:
        return max(pooled * thirteenths // 13, 2)  # With two, one tenant cannot hold them all.

    return Pools(
        reads=Pool(size(6), connections, _BEGIN if behind_pooler else None),
        snapshots=Pool(size(3), connections, _BEGIN_SNAPSHOT),
        writes=Pool(size(4), connections, _BEGIN),
        # Statistics share the other pools' connections, but never take more than half of them.
        statistics=Pool(min(size(2), pooled // 2), connections, _BEGIN if behind_pooler else None),
    )


def postgres_engine(primary: Primary) -> AsyncEngine:
    """For migrations, which Alembic runs. Prepares no statement, so it works through a pooler."""
    engine = create_async_engine(
        "postgresql+asyncpg://",
        connect_args={
            "async_creator_fn": primary.connect,
            "prepared_statement_cache_size": 0,
            "statement_cache_size": 0,
            "prepared_statement_name_func": str,
        },
        isolation_level="READ COMMITTED",
        poolclass=sa.NullPool,
        hide_parameters=True,
    )
    start = sa.select(durable_commits(for_transaction=True))
    if schema := primary.address.schema:
        start = start.add_columns(*_enter(schema, for_transaction=True).selected_columns)
    sa.event.listen(engine.sync_engine, "begin", lambda connection: connection.execute(start))
    return engine


async def has_pooler(connection: Connection) -> bool:
    """A pooler makes up the process id that it announces, since the real one changes."""
    assert isinstance(connection, PostgresConnection)
    real = await connection.scalar(sa.select(sa.func.pg_backend_pid()))
    return bool(connection.driver.get_server_pid() != real)
