"""A write transaction: the tenant's lock, the records that changed, and the changes to log."""

import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from muster.model.changes import Change, Stamp
from muster.model.cursors import Cursor
from muster.store import log, setwise
from muster.store.database.clock import CLOCK_SLACK, Clock
from muster.store.database.connection import Connection
from muster.store.database.postgres.writers import WRITER_SETTINGS
from muster.store.database.statements import Row
from muster.store.reader import TENANT, ConnectedReader, R, Records, Statement
from muster.store.tables import changes, tenants

_LOCK = (
    sa.select(tenants.c.origin, tenants.c.position, tenants.c.mark, tenants.c.written_at)
    .where(tenants.c.tenant == TENANT)
    .with_for_update()
)
# On SQLite, the transaction began with IMMEDIATE, which locked the whole file.
_LOCK_ON_POSTGRES = _LOCK.add_columns(sa.func.clock_timestamp(), *WRITER_SETTINGS)
_MOVE_HEAD = tenants.update().where(tenants.c.tenant == TENANT)


def insert_unless_present(connection: Connection, table: sa.Table) -> sa.Insert:
    insert = postgresql.insert(table) if connection.is_postgres else sqlite.insert(table)
    return insert.on_conflict_do_nothing()


def _new_mark() -> str:
    return secrets.token_hex(6)


class Transaction(ConnectedReader):
    """What a command works on. While it lasts, nobody else writes to the tenant.

    Writes are buffered and sent set-wise, before the next query or the commit. Records are cached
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
        self._mark = _new_mark()
        self._cache: dict[Records[Any], dict[Any, Any]] = defaultdict(dict)
        self._unsent: dict[Records[Any], dict[Any, Any]] = defaultdict(dict)
        """For each changed key, the record that the database still holds, or None."""
        self._statements: dict[sa.UpdateBase, list[Mapping[str, object]]] = defaultdict(list)
        self._deferred_for: set[str] = set()

    @classmethod
    async def begin(cls, tenant: str, connection: Connection, clock: Clock) -> "Transaction":
        reader = ConnectedReader(tenant, connection)
        asked_at = time.monotonic()
        while not (rows := await reader.rows(_LOCK_ON_POSTGRES if connection.is_postgres else _LOCK)):
            await _start_log(tenant, connection, clock.now())
        origin, position, mark, last_written_at = rows[0][:4]
        if connection.is_postgres:
            # Otherwise a gateway whose clock is still ahead would set late deadlines after a rewind.
            clock.correct(rows[0][4], asked_at)
        now = clock.now()
        # A tenant's time does not run backwards from gateway to gateway, but it follows a corrected clock.
        if now < last_written_at <= now + CLOCK_SLACK:
            now = last_written_at
        return cls(tenant, connection, Cursor(origin, position, mark), now)

    async def rows(self, statement: Statement, **parameters: object) -> Sequence[Row]:
        await self._flush()
        return await super().rows(statement, **parameters)

    async def find(self, records: Records[R], statement: Statement, **parameters: object) -> list[R]:
        found = await super().find(records, statement, **parameters)
        self._cache[records].update((records.key(record), record) for record in found)
        return found

    async def get_many(self, records: Records[R], keys: Iterable[str]) -> dict[str, R]:
        cache, wanted = self._cache[records], list(keys)
        if unknown := [key for key in wanted if key not in cache]:
            # A key with an unsent write is in the cache, so there is no need to flush.
            rows = await super().rows(records.select_by_keys, keys=unknown)
            cache.update(dict.fromkeys(unknown))
            cache.update((records.key(record), record) for record in records.decode(rows))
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
        """One of each kind, which the commands of this transaction share."""
        if make not in self._working_copies:
            self._working_copies[make] = make(self)
        copy: R = self._working_copies[make]
        return copy

    def know_absent(self, records: Records[R], keys: Iterable[str]) -> None:
        """For rows that `delete` has just removed, and that a later command may make again."""
        self._cache[records].update(dict.fromkeys(keys))

    def put(self, records: Records[R], record: R) -> R:
        """Updates a record that this transaction has read, and inserts any other."""
        key, cache = records.key(record), self._cache[records]
        self._unsent[records].setdefault(key, cache.get(key))
        cache[key] = record
        self.writes += 1
        return record

    def remove(self, records: Records[R], key: str) -> None:
        """For a key that this transaction has read."""
        cache = self._cache[records]
        self._unsent[records].setdefault(key, cache[key])
        cache[key] = None
        self.writes += 1

    def defer(self, statement: sa.UpdateBase, parameters: Mapping[str, object]) -> None:
        """Runs a statement with the next flush, together with its other uses, in order of first use."""
        self._statements[statement].append(parameters)
        self.writes += 1

    async def keep_order_for(self, entity_id: str) -> None:
        """What is deferred for this entity from now on runs after what has been deferred for it so far."""
        if entity_id in self._deferred_for:
            await self._flush()
        self._deferred_for.add(entity_id)

    async def delete(self, statement: sa.Delete, **parameters: object) -> None:
        """Only for rows that nothing else in this transaction will use: the cache does not hear of it."""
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
        """Sends all that is left. The caller commits."""
        await self._flush()
        if self.logged:
            await setwise.insert(
                self.connection, changes, [log.encode(self.tenant, each) for each in self.logged]
            )
        if self.writes:
            head = {"position": self.cursor.position, "mark": self.cursor.mark, "written_at": self.now}
            await self.connection.execute(_MOVE_HEAD, {TENANT.key: self.tenant, **head})
        # They point back here, so all that was read would stay until a collection.
        self._working_copies.clear()

    async def _flush(self) -> None:
        unsent, self._unsent = self._unsent, defaultdict(dict)
        for records, stored in unsent.items():
            await self._send(records, stored)
        statements, self._statements = self._statements, defaultdict(list)
        self._deferred_for.clear()
        for statement, uses in statements.items():
            await self.connection.execute_many(statement, uses)

    async def _send(self, records: Records[R], stored: dict[Any, R | None]) -> None:
        inserts, removed = [], []
        updates: dict[tuple[str, ...], list[dict[str, Any]]] = defaultdict(list)
        for key, before in stored.items():
            record = self._cache[records][key]
            if record is None:
                removed += [key] if before else []
            elif before is None:
                inserts.append({"tenant": self.tenant, **records.columns(record)})
            elif changed := records.changed_columns(before, record):
                updates[tuple(changed)].append(records.key_parameters(record) | changed)
        if removed:
            await self.connection.execute(records.delete_by_keys, {TENANT.key: self.tenant, "keys": removed})
        # Updates go first: one may free a unique value that an insert takes.
        for rows in updates.values():
            await setwise.update(self.connection, records, self.tenant, rows)
        if inserts:
            await setwise.insert(self.connection, records.table, inserts)


async def _start_log(tenant: str, connection: Connection, now: datetime) -> None:
    start = {"tenant": tenant, "position": 0, "mark": _new_mark()}
    head = {**start, "origin": secrets.token_hex(4), "written_at": now}
    if await connection.execute(insert_unless_present(connection, tenants), head):
        await setwise.insert(connection, changes, [{**start, "at": now}])
