"""Which machines a database may destroy. Every row is copied with it, so it also notes where it was."""

import secrets
from datetime import datetime

import orjson
import sqlalchemy as sa
from pydantic import TypeAdapter

from muster.model.records import record
from muster.store.bulk_writes import insert_unless_present
from muster.store.database.address import SqliteAddress
from muster.store.database.connection import Connection
from muster.store.database.sqlite import checkpoint
from muster.store.reader import Reader
from muster.store.store import Store
from muster.store.tables import duties

NOWHERE = ""
"""A location that no database has."""

# The ownership is stored as a row of `duties`, which every release has. The row never expires.
_NAME = "machines"
IS_THE_ROW = duties.c.name == _NAME
STORED = sa.select(duties.c.holder).where(IS_THE_ROW)
# A physical standby has all three numbers of its primary. Loading a dump makes the table anew.
POSTGRES_LOCATION = sa.text(
    "SELECT concat_ws('/', system_identifier, d.oid, CAST(to_regclass('duties') AS oid))"
    " FROM pg_control_system(), pg_database d WHERE datname = current_database()"
)


@record
class Ownership:
    location: str
    suffix: str = ""
    """After a tenant's origin, it makes the `deployment` that drivers label machines with."""
    former_suffix: str | None = None
    """The suffix of the database that this one was copied or moved from."""
    has_foreign_rows: bool = False
    """Machine rows of that database have yet to be written off."""

    def is_settled_at(self, location: str) -> bool:
        return self.location == location and not self.has_foreign_rows

    @property
    def suffix_of_rows(self) -> str | None:
        return self.former_suffix if self.has_foreign_rows else self.suffix

    def copied_to(self, location: str, suffix: str | None = None) -> "Ownership":
        suffix = _new_suffix() if suffix is None else suffix
        return Ownership(location, suffix, self.suffix_of_rows, has_foreign_rows=True)

    def moved_to(self, location: str) -> "Ownership":
        return Ownership(location, self.suffix_of_rows or "")


def _new_suffix() -> str:
    return secrets.token_hex(4)


decode = TypeAdapter(Ownership).validate_json


def as_row(ownership: Ownership, now: datetime) -> dict[str, object]:
    return {"name": _NAME, "holder": _encode(ownership), "fence": 0, "expires_at": now}


def _encode(ownership: Ownership) -> str:
    return orjson.dumps(ownership).decode()


def sqlite_location(address: SqliteAddress) -> str:
    """Not the path or the device, which differ between containers and between boots."""
    return str(address.path.stat().st_ino)


async def location(store: Store) -> str:
    address = store.database.address

    async def find(connection: Connection) -> str:
        if isinstance(address, SqliteAddress):
            return sqlite_location(address)
        return str(await connection.scalar(POSTGRES_LOCATION))

    return await store.database.read(find)


async def read(reader: Reader) -> Ownership | None:
    """None until a gateway has noted it. Releases up to 0.2 did not."""
    stored = await reader.scalar(STORED)
    return decode(stored) if stored else None


async def first(reader: Reader, location: str) -> Ownership:
    """Earlier releases label machines with no suffix. A database that was never served may be a template."""
    was_served = await reader.rows(sa.select(duties.c.name).limit(1))
    return Ownership(location, "" if was_served else _new_suffix())


async def change(store: Store, before: Ownership | None, after: Ownership) -> None:
    """Does nothing if another process has changed it since `before` was read."""

    async def write(connection: Connection) -> None:
        if before is None:
            await connection.execute(
                insert_unless_present(connection, duties), as_row(after, store.clock.now())
            )
            return
        stored = await connection.scalar(STORED.with_for_update())
        if stored and decode(stored) == before:
            await connection.execute(duties.update().where(IS_THE_ROW).values(holder=_encode(after)))

    await store.database.write(write)
    if not store.database.is_postgres:
        await store.database.write(checkpoint)  # A copy that is made without the -wal file needs it too.
