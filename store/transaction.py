"""A write transaction: the records that it has read and changed, and the changes to log."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from muster.model.changes import Change, Stamp
from muster.model.cursors import Cursor
from muster.store import bulk_writes, log, tenant_lock
from muster.store.bulk_writes import Write
from muster.store.database.clock import Clock
from muster.store.database.connection import Connection
from muster.store.database.statements import Row, Use
from muster.store.reader import TENANT, ConnectedReader, R, Records, Statement
from muster.store.tables import changes

Deferred = sa.Insert | sa.Update | sa.Delete


class Read(NamedTuple):
    """A query whose rows go into a transaction's caches, and which can therefore share a round trip."""

    statement: Statement
    parameters: Mapping[str, object]
    keep: Callable[["Transaction", Sequence[Row]], None]


class Transaction(ConnectedReader):
    """A command's view of the database. While a transaction lasts, nobody else writes to its tenant.

    Writes are buffered and sent in bulk, before the next query or the commit. Records are cached
    by key, so commands that only get and put records share a handful of statements between them.
    """

    def __init__(self, tenant: str, connection: Connection, head: Cursor, now: datetime) -> None:
        super().__init__(tenant, connection)
        self.now = now
        self.began_at = head
        self.cursor = head
        """The head of the log, with what has been logged so far."""
        self.actor: str | None = None
        self.logged: list[Change] = []
        self.writes = 0
        """Rises with every write, so that the writer can tell whether a command made any."""
        self._working_copies: dict[object, Any] = {}
        self._mark = tenant_lock.new_mark()
        self._cache: dict[Records[Any], dict[Any, Any]] = defaultdict(dict)
        self._unsent: dict[Records[Any], dict[Any, Any]] = defaultdict(dict)
        """For each changed key, the record that the database still holds, or None."""
        self._statements: dict[Deferred, dict[object, Mapping[str, object]]] = defaultdict(dict)
        self._orphaned: dict[tuple[Records[Any], str], set[str]] = defaultdict(set)
        self._deferred_for: set[str] = set()
        self._ahead: list[Read] = []

    @classmethod
    async def begin(
        cls, tenant: str, connection: Connection, clock: Clock, ahead: Sequence[Read] = ()
    ) -> "Transaction":
        """Takes the lock, and reads `ahead` in the same round trip."""
        ahead = _in_order(ahead)
        head, now, found = await tenant_lock.acquire(tenant, connection, clock, _uses_of(tenant, ahead))
        tx = cls(tenant, connection, head, now)
        for read, its_rows in zip(ahead, found, strict=True):
            read.keep(tx, its_rows)
        return tx

    def read_ahead(self, *reads: Read) -> None:
        """Sends these reads with the next query. Does nothing on SQLite, which has no round trips."""
        if self.connection.is_postgres:
            self._ahead += reads

    def remember(self, records: Records[R], rows: Sequence[Row], asked: Iterable[str] = ()) -> None:
        """Caches the rows, and the absence of other keys that were `asked` for. Unsent writes are kept."""
        cache = self._cache[records]
        for record in records.decode(rows):
            cache.setdefault(records.key(record), record)
        for key in asked:
            cache.setdefault(key, None)

    async def read(self, *reads: Read) -> None:
        """Runs these reads now, with those from `read_ahead`. None of them sees an unsent write."""
        self._ahead += reads
        if self._ahead:
            await self._fetch()

    async def rows(self, statement: Statement, **parameters: object) -> Sequence[Row]:
        await self._flush()
        (rows,) = await self._fetch((statement, {TENANT.key: self.tenant, **parameters}))
        return rows

    async def find(self, records: Records[R], statement: Statement, **parameters: object) -> list[R]:
        found = await super().find(records, statement, **parameters)
        self._cache[records].update((records.key(record), record) for record in found)
        return found

    async def get_many(self, records: Records[R], keys: Iterable[str]) -> dict[str, R]:
        cache, wanted = self._cache[records], list(keys)
        if unknown := [key for key in wanted if key not in cache]:
            # A key with an unsent write is in the cache, so there is no need to flush.
            await self.read(read_by_keys(records, unknown))
        return {key: cache[key] for key in wanted if cache[key] is not None}

    async def get(self, records: Records[R], key: str) -> R | None:
        cache = self._cache[records]
        if key not in cache:
            await self.get_many(records, [key])
        record: R | None = cache[key]
        return record

    async def require(self, records: Records[R], key: str) -> R:
        """A record that another refers to, and which must therefore exist."""
        record = self._cache[records].get(key) or await self.get(records, key)
        if record is None:
            raise KeyError(key)
        return record

    def working_copy(self, make: Callable[["Transaction"], R]) -> R:
        """Calls `make` once, and shares its result between the commands of this transaction."""
        if make not in self._working_copies:
            self._working_copies[make] = make(self)
        copy: R = self._working_copies[make]
        return copy

    def know_absent(self, records: Records[R], keys: Iterable[str]) -> None:
        """Tells the cache of rows that `delete` has removed, so that a later command can make them again."""
        self._cache[records].update(dict.fromkeys(keys))

    def put(self, records: Records[R], record: R) -> R:
        """Updates a record that this transaction has read, and inserts any other."""
        key, cache = records.key(record), self._cache[records]
        self._unsent[records].setdefault(key, cache.get(key))
        cache[key] = record
        self.writes += 1
        return record

    def remove(self, records: Records[R], key: str) -> None:
        """Deletes a record that this transaction has read."""
        cache = self._cache[records]
        self._unsent[records].setdefault(key, cache[key])
        cache[key] = None
        self.writes += 1

    def remove_children(self, records: Records[Any], field: str, parent_id: str) -> None:
        """Deletes the rows whose indexed `field` is this id, read or not. The cache is not updated."""
        self._orphaned[records, field].add(parent_id)
        self.writes += 1

    def defer(
        self, statement: Deferred, parameters: Mapping[str, object], last_for: str | None = None
    ) -> None:
        """Queues a use of the statement for the next flush. A table's statements run in order of first use.

        Of the uses that name the same `last_for`, only the last is run.
        """
        self._statements[statement][last_for or self.writes] = parameters
        self.writes += 1

    async def keep_order_for(self, entity_id: str) -> None:
        """Makes statements that are deferred for this entity from now on run after its earlier ones."""
        if entity_id in self._deferred_for:
            await self._flush()
        self._deferred_for.add(entity_id)

    async def delete(self, statement: sa.Delete, **parameters: object) -> None:
        """Only for rows that nothing else in this transaction will use: the cache is not updated."""
        await self._flush()
        self.writes += 1
        await self.connection.execute(statement, {TENANT.key: self.tenant, **parameters})

    def stamp(self, *, by_gateway: bool = False) -> Stamp:
        """The stamp for the next change to be logged."""
        cursor = Cursor(self.cursor.origin, self.cursor.position + 1, self._mark)
        return Stamp(cursor, self.now, None if by_gateway else self.actor)

    def log(self, change: Change) -> None:
        self.cursor = change.cursor
        self.logged.append(change)
        self.writes += 1

    async def finish(self) -> None:
        """Sends the unsent writes and the log's new entries. The caller commits."""
        writes = self._take_unsent()
        if self.logged:
            entries = [log.encode(self.tenant, each) for each in self.logged]
            writes.append(bulk_writes.insert(self.connection, changes, entries))
        if self.writes:
            writes.append(tenant_lock.head_update(self.tenant, self.cursor, self.now))
        await bulk_writes.send(self.connection, writes)
        # Working copies refer to the transaction. That cycle would keep the cache until a garbage collection.
        self._working_copies.clear()

    async def _flush(self) -> None:
        if self._unsent or self._orphaned or self._statements:
            await bulk_writes.send(self.connection, self._take_unsent())
        self._deferred_for.clear()

    def _take_unsent(self) -> list[Write]:
        writes: list[Write] = []
        for records, stored in self._unsent.items():
            writes += bulk_writes.differences(
                self.connection, records, self.tenant, stored, self._cache[records]
            )
        for (records, field), parent_ids in self._orphaned.items():
            cache = self._cache[records]
            written = (cache[key] or stored for key, stored in self._unsent.get(records, {}).items())
            is_ordered = any(getattr(each, field) in parent_ids for each in written if each)
            writes.append(
                bulk_writes.delete_children(records, field, self.tenant, parent_ids, is_ordered=is_ordered)
            )
        for statement, uses in self._statements.items():
            writes.append(Write(statement.table, statement, list(uses.values()), is_ordered=True))
        self._unsent.clear()
        self._orphaned.clear()
        self._statements.clear()
        return writes

    async def _fetch(self, *queries: Use) -> list[Sequence[Row]]:
        """The rows of each query. The reads from `read_ahead` go in the same round trip."""
        ahead, self._ahead = _in_order(self._ahead), []
        found = await self.connection.rows_together([*_uses_of(self.tenant, ahead), *queries])
        for read, rows in zip(ahead, found, strict=False):
            read.keep(self, rows)
        return found[len(ahead) :]


def _in_order(reads: Iterable[Read]) -> list[Read]:
    """The same reads in another order would be another statement to prepare."""
    return sorted(reads, key=lambda read: id(read.statement))


def _uses_of(tenant: str, reads: Iterable[Read]) -> list[Use]:
    return [(each.statement, {TENANT.key: tenant, **each.parameters}) for each in reads]


def read_of(records: Records[Any], statement: Statement, **parameters: object) -> Read:
    """A read that caches the records that a statement finds."""
    return Read(statement, parameters, lambda tx, rows: tx.remember(records, rows))


def read_by_keys(records: Records[Any], keys: Sequence[str]) -> Read:
    return Read(records.select_by_keys, {"keys": keys}, lambda tx, rows: tx.remember(records, rows, keys))
