"""The store as the rest of Muster sees it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any, Concatenate, TypeVar, cast

import sqlalchemy as sa

from muster.model.callers import Caller
from muster.model.cursors import Cursor
from muster.model.limits import Limits
from muster.store import log
from muster.store.database.address import parse_address
from muster.store.database.clock import Clock, PostgresClock
from muster.store.database.database import ConnectionQuota, Database
from muster.store.database.postgres.connection import DEFAULT_CONNECTIONS
from muster.store.dataloader import DataLoader
from muster.store.migrations.migrate import OnDelay, migrate
from muster.store.reader import (
    TENANT,
    Condition,
    ConnectedReader,
    PooledReader,
    R,
    Reader,
    Records,
    StatisticsReader,
)
from muster.store.sql.column_types import whole
from muster.store.sql.lookups import one_of
from muster.store.tables import tenants
from muster.store.transaction import Transaction
from muster.store.writer import Command, Committed, Needs, Writer

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

Relation = Callable[Concatenate[Reader, list[K], ...], Awaitable[Mapping[K, T]]]
"""Reads something for each of many parents at once."""
_Lookup = tuple[str, Relation[Any, Any], tuple[Hashable, ...]]
_Scan = tuple[str, Callable[..., Awaitable[Any]], tuple[Hashable, ...]]
_Series = tuple[str, Callable[..., Awaitable[Any]]]

# A statement's rows are decoded in one stretch, during which nobody else is served.
_ROWS_PER_STATEMENT = 2_500
LONG_TEXT_ROWS = 100
"""The cost of one long text, in ordinary rows."""
# For one kind of lookup. The next fetch gathers keys meanwhile, so load makes statements larger, not more.
_FETCHES_UNDER_WAY = 2


class _ScanQueue:
    """Runs one read at a time for each tenant. Equal reads that have yet to begin are run once."""

    def __init__(self, reader: Callable[[str], Reader]) -> None:
        self._reader = reader
        one_each = ConnectionQuota(1)
        self._reads: DataLoader[_Scan, None, Any] = DataLoader(
            self._read, lambda scan: one_each.slot(scan[0])
        )

    def run(self, tenant: str, read: Callable[..., Awaitable[T]], *arguments: Hashable) -> Awaitable[T]:
        return cast(Awaitable[T], self._reads.load((tenant, read, arguments), None))

    async def _read(self, scan: _Scan, _keys: list[None]) -> dict[None, Any]:
        tenant, read, arguments = scan
        return {None: await read(self._reader(tenant), *arguments)}


class Store:
    def __init__(self, database: Database, clock: Clock, limits: Limits) -> None:
        self.database = database
        self.clock = clock
        self.limits = limits
        self.writer = Writer(database, clock, limits)
        # Each quota leaves a connection of its pool to the other tenants.
        self._read_quota = ConnectionQuota(database.pools.reads.size - 1)
        self._snapshot_quota = ConnectionQuota(database.pools.snapshots.size - 1)
        self._slice_quota = ConnectionQuota(1)
        self._scans = _ScanQueue(self.reader)
        self._short_scans = _ScanQueue(self.reader)
        self._statistics = _ScanQueue(lambda tenant: StatisticsReader(tenant, database))
        self._series: DataLoader[_Series, Hashable, Any] = DataLoader(self._scan_series)
        under_way = ConnectionQuota(_FETCHES_UNDER_WAY).slot
        self._heads: DataLoader[str, None, Cursor] = DataLoader(self._read_head, under_way)
        self._relations: DataLoader[_Lookup, Any, Any] = DataLoader(self._read_related, under_way)
        self._snapshots: DataLoader[_Lookup, str, Any] = DataLoader(self._read_related_in_snapshot, under_way)

    def reader(self, tenant: str) -> Reader:
        return PooledReader(tenant, self.database, self._read_quota)

    def across_tenants(self) -> Reader:
        """For the few statements that name no tenant, such as finding the one that a token belongs to."""
        return self.reader("")

    async def snapshot(self, tenant: str, read: Callable[[Reader], Awaitable[T]]) -> T:
        """Runs `read` with a reader whose statements all see the same instant."""
        async with self._snapshot_quota.slot(tenant):
            return await self.database.snapshot(lambda connection: read(ConnectedReader(tenant, connection)))

    def write(self, caller: Caller, command: Command[T], needs: Needs = ()) -> asyncio.Future[Committed[T]]:
        self.writer.check_room(caller.tenant)
        return self.writer.submit(caller.tenant, command, caller.principal, needs)

    def get(self, tenant: str, records: Records[R], key: str) -> asyncio.Future[R | None]:
        """One record, in a statement shared with the lookups around it."""
        # A key that the database rejects would fail the whole statement, and with it other callers.
        self.limits.check_id("id", key)
        return self._relations.load((tenant, _by_key, (records,)), key, _ROWS_PER_STATEMENT)

    async def get_many(self, tenant: str, records: Records[R], keys: Iterable[str]) -> dict[str, R]:
        """In the order of `keys`, which are Muster's own and so need no check."""
        return await self._relations.load_many((tenant, _by_key, (records,)), keys)

    def related(
        self, tenant: str, relation: Relation[K, T], parent: K, *arguments: Hashable, rows: int = 1
    ) -> Awaitable[T]:
        """Reads `relation` for one parent, in a call shared with the other parents of this turn.

        `rows` is the most rows that one parent may have.
        """
        lookup = (tenant, relation, arguments)
        return cast(Awaitable[T], self._relations.load(lookup, parent, _ROWS_PER_STATEMENT / rows))

    def long_text(self, tenant: str, column: sa.Column[Any], key: str) -> Awaitable[str | None]:
        return self.related(tenant, _long_texts, key, column, rows=LONG_TEXT_ROWS)

    def scan(self, tenant: str, read: Callable[..., Awaitable[T]], *arguments: Hashable) -> Awaitable[T]:
        """Calls `read(reader, *arguments)`, which may pass over all of a table.

        A tenant runs one scan at a time, and equal scans that have yet to begin are run once.
        """
        return self._scans.run(tenant, read, *arguments)

    def short_scan(
        self, tenant: str, read: Callable[..., Awaitable[T]], *arguments: Hashable
    ) -> Awaitable[T]:
        """Like `scan`, for a count of workers or queues that must not wait for a pass over ended work."""
        return self._short_scans.run(tenant, read, *arguments)

    def statistics(
        self, tenant: str, read: Callable[..., Awaitable[T]], *arguments: Hashable
    ) -> Awaitable[T]:
        """Like `scan`, for a `read` that may take seconds. Only other statistics wait for it."""
        return self._statistics.run(tenant, read, *arguments)

    async def slice(self, tenant: str, read: Callable[..., Awaitable[T]], *arguments: Hashable) -> T:
        """Like `statistics`, for one short part of a long report.

        A tenant's reports take turns, so its other statistics wait for one slice however many there are.
        """
        async with self._slice_quota.slot(tenant):
            return await self.statistics(tenant, read, *arguments)

    def scan_in_series(
        self, tenant: str, read: Callable[..., Awaitable[T]], argument: Hashable
    ) -> Awaitable[T]:
        """Like `scan`, for a read that each item of a list asks for.

        The reads are queued one at a time, so the tenant's other scans wait for one of them and not for all.
        """
        return cast(Awaitable[T], self._series.load((tenant, read), argument))

    def related_in_snapshot(
        self, tenant: str, relation: Relation[str, T], parent: str, *arguments: Hashable
    ) -> Awaitable[T]:
        """Like `related`, for a relation whose statements must all see the same instant."""
        return cast(Awaitable[T], self._snapshots.load((tenant, relation, arguments), parent))

    async def head(self, tenant: str) -> Cursor:
        head = await self._heads.load(tenant, None)
        # A tenant's first transaction starts its log.
        return head or (await self.writer.submit(tenant, _nothing)).cursor

    async def ping(self) -> None:
        await self.across_tenants().rows(sa.select(tenants.c.tenant).limit(1))

    async def tenants(self, having: Condition | None = None, **parameters: object) -> list[str]:
        """All tenants, or those for which a subquery, correlated on the tenant, finds a row."""
        statement = sa.select(tenants.c.tenant)
        if having is not None:
            statement = statement.where(having)
        return [tenant for (tenant,) in await self.across_tenants().rows(statement, **parameters)]

    async def _read_related(self, lookup: _Lookup, parents: list[str]) -> Mapping[str, Any]:
        tenant, relation, arguments = lookup
        return await relation(self.reader(tenant), parents, *arguments)

    async def _read_related_in_snapshot(self, lookup: _Lookup, parents: list[str]) -> Mapping[str, Any]:
        tenant, relation, arguments = lookup
        return await self.snapshot(tenant, lambda snapshot: relation(snapshot, parents, *arguments))

    async def _scan_series(self, series: _Series, arguments: list[Hashable]) -> dict[Hashable, Any]:
        return {argument: await self.scan(*series, argument) for argument in arguments}

    async def _read_head(self, tenant: str, _keys: list[None]) -> dict[None, Cursor]:
        head = await log.head(self.reader(tenant))
        return {None: head} if head else {}


def _by_key(reader: Reader, keys: list[str], records: Records[R]) -> Awaitable[dict[str, R]]:
    return reader.get_many(records, keys)


async def _long_texts(reader: Reader, keys: list[str], column: sa.Column[Any]) -> dict[str, str | None]:
    c = column.table.c
    statement = sa.select(c.id, whole(column)).where(c.tenant == TENANT, one_of(c.id, "keys"))
    return {row[0]: row[1] for row in await reader.rows(statement, keys=keys)}


async def _nothing(_tx: Transaction) -> None:
    pass


@asynccontextmanager
async def open_store(
    address: str,
    limits: Limits | None = None,
    clock: Clock | None = None,
    connections: int = DEFAULT_CONNECTIONS,
    on_delay: OnDelay | None = None,
    *,
    may_upgrade: bool = True,
) -> AsyncIterator[Store]:
    """Connects and migrates. On the way out, it lets the queued writes finish."""
    database = Database(parse_address(address), connections)
    try:
        await migrate(database, on_delay, may_upgrade=may_upgrade)
        clock = clock or (PostgresClock(database) if database.is_postgres else Clock())
        await clock.synchronise()
        store = Store(database, clock, limits or Limits())
        try:
            yield store
        finally:
            await store.writer.close()
    finally:
        await database.close()
