"""Detects a running gateway of any release, even through a pooler.

While any gateway runs, the leader's term in `duties` keeps changing: it is renewed, or taken over.
"""

import asyncio
import time
from datetime import datetime, timedelta

import sqlalchemy as sa

from muster.store.database.clock import Clock
from muster.store.database.connection import Connection
from muster.store.database.database import Database
from muster.store.tables import duties

TERM_END = sa.select(duties.c.expires_at).where(duties.c.name == "background")
_POSTGRES_TIMES = sa.select(sa.func.clock_timestamp(), sa.func.pg_postmaster_start_time())
# By this long after a term, every other gateway has tried four times to become the leader.
_TAKE_OVER = timedelta(seconds=3)
# A whole term and the take-over. Only a clock that was put back leaves a term that ends later.
_LONGEST_WATCH_SECONDS = 6


class GatewayRunning(Exception):
    """A gateway is running on the database."""


async def require_no_gateway(database: Database) -> datetime | None:
    """Watches for as long as a gateway may have been silent. Returns the end of the last term, if any.

    The caller must hold no lock that would keep a gateway from renewing.
    """
    give_up_at = time.monotonic() + _LONGEST_WATCH_SECONDS
    first, may_be_running = await database.read(_look)
    while may_be_running and time.monotonic() < give_up_at:
        await asyncio.sleep(0.1)
        latest, may_be_running = await database.read(_look)
        if latest != first:
            raise GatewayRunning
    return first


async def _look(connection: Connection) -> tuple[datetime | None, bool]:
    rows = await connection.rows(TERM_END)
    if not rows:
        return None, False
    [(term_end,)] = rows
    if not connection.is_postgres:
        return term_end, Clock().now() <= term_end + _TAKE_OVER
    # No gateway could renew while the server was down.
    [(now, up_since)] = await connection.rows(_POSTGRES_TIMES)
    return term_end, now <= max(term_end, up_since) + _TAKE_OVER
