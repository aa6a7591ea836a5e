"""Tells the other gateways that a tenant's log has grown, by PostgreSQL's LISTEN and NOTIFY.

A notification carries no changes and may be lost, so every gateway also polls the log.
"""

import asyncio
import contextlib
import zlib
from collections.abc import Callable
from typing import NoReturn

import sqlalchemy as sa
from ulid import ULID

from muster.store.database.connection import Connection
from muster.store.database.database import Database, Unavailable
from muster.store.database.postgres.primary import DRIVER_ERRORS

_CHANNEL = "muster_changes"
_NOTIFY = sa.select(
    sa.func.pg_notify(sa.bindparam("channel", type_=sa.Text), sa.bindparam("payload", type_=sa.Text))
)
# NOTIFY takes a lock on the whole database, so a burst of commits shares its notifications.
REST_SECONDS = 0.02
_RECONNECT_SECONDS = 1
KEEPALIVE_SECONDS = 10
_ANSWER_SECONDS = 3


def _channel_of(schema: str | None) -> str:
    """A channel spans the database, and its name has no room for a schema's."""
    return f"{_CHANNEL}_{zlib.crc32(schema.encode()):x}" if schema and schema != "public" else _CHANNEL


class Notifier:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._channel = _channel_of(database.schema)
        self._sender = str(ULID())
        self._grown: set[str] = set()
        self._due = asyncio.Event()

    def notify(self, tenant: str) -> None:
        self._grown.add(tenant)
        self._due.set()

    async def keep_sending(self) -> NoReturn:
        while True:
            await self._due.wait()
            self._due.clear()
            with contextlib.suppress(Unavailable):
                await self._database.autocommit(self._send)
            await asyncio.sleep(REST_SECONDS)

    async def _send(self, connection: Connection) -> None:
        tenants, self._grown = self._grown, set()
        for tenant in tenants:
            await connection.rows(_NOTIFY, {"channel": self._channel, "payload": f"{self._sender} {tenant}"})

    async def keep_listening(self, on_notice: Callable[[str], None]) -> NoReturn:
        def heard(_connection: object, _pid: int, _channel: str, payload: object) -> None:
            sender, _, tenant = str(payload).partition(" ")
            if sender != self._sender:
                on_notice(tenant)

        while True:
            with contextlib.suppress(*DRIVER_ERRORS):
                await self._listen(heard)
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def _listen(self, heard: Callable[[object, int, str, object], None]) -> NoReturn:
        connection = await self._database.primary.connect(command_timeout=_ANSWER_SECONDS)
        closed = asyncio.Event()
        try:
            connection.add_termination_listener(lambda _connection: closed.set())
            await connection.add_listener(self._channel, heard)
            while True:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(closed.wait(), KEEPALIVE_SECONDS)
                # A listener that only listens never learns that its connection is dead.
                await connection.execute("SELECT 1")
        finally:
            connection.terminate()
