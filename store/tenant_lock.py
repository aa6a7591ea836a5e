"""A tenant's row, which every write locks first, and which holds the head of its log."""

import secrets
import time
from collections.abc import Sequence
from datetime import datetime

import sqlalchemy as sa

from muster.model.cursors import Cursor
from muster.store import bulk_writes
from muster.store.database.clock import CLOCK_SLACK, Clock
from muster.store.database.connection import Connection
from muster.store.database.postgres.writers import WRITER_SETTINGS
from muster.store.database.statements import Row, Use
from muster.store.reader import TENANT
from muster.store.tables import changes, tenants

_LOCK = (
    sa.select(tenants.c.origin, tenants.c.position, tenants.c.mark, tenants.c.written_at)
    .where(tenants.c.tenant == TENANT)
    .with_for_update()
)
# On SQLite, the transaction began with IMMEDIATE, which locked the whole file.
_LOCK_ON_POSTGRES = _LOCK.add_columns(sa.func.clock_timestamp(), *WRITER_SETTINGS)
_MOVE_HEAD = tenants.update().where(tenants.c.tenant == TENANT)


def new_mark() -> str:
    return secrets.token_hex(6)


async def acquire(
    tenant: str, connection: Connection, clock: Clock, queries: Sequence[Use]
) -> tuple[Cursor, datetime, list[Sequence[Row]]]:
    """Gives the head, the commit's time, and the rows that `queries` find once the lock is held."""
    lock = (_LOCK_ON_POSTGRES if connection.is_postgres else _LOCK, {TENANT.key: tenant})
    while True:
        asked_at = time.monotonic()
        rows, *found = await connection.rows_together([lock, *queries], first_waits=True)
        if rows:
            break
        await _start_log(tenant, connection, clock.now())
    origin, position, mark, last_written_at = rows[0][:4]
    if connection.is_postgres:
        # Otherwise a gateway whose clock is still ahead would set late deadlines after a rewind.
        clock.correct(rows[0][4], asked_at)
    now = clock.now()
    # A tenant's time does not run backwards from gateway to gateway, but it follows a corrected clock.
    if now < last_written_at <= now + CLOCK_SLACK:
        now = last_written_at
    return Cursor(origin, position, mark), now, found


def head_update(tenant: str, head: Cursor, now: datetime) -> bulk_writes.Write:
    row = {TENANT.key: tenant, "position": head.position, "mark": head.mark, "written_at": now}
    return bulk_writes.Write(tenants, _MOVE_HEAD, [row])


async def _start_log(tenant: str, connection: Connection, now: datetime) -> None:
    start = {"tenant": tenant, "position": 0, "mark": new_mark()}
    head = {**start, "origin": secrets.token_hex(4), "written_at": now}
    if await connection.execute(bulk_writes.insert_unless_present(connection, tenants), head):
        await bulk_writes.send(connection, [bulk_writes.insert(connection, changes, [{**start, "at": now}])])
