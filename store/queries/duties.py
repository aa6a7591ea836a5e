"""Leader election: the expiring, fenced row that lets one gateway at a time run the background jobs."""

from datetime import timedelta

import sqlalchemy as sa

from muster.store.bulk_writes import insert_unless_present
from muster.store.database.connection import Connection
from muster.store.reader import Reader
from muster.store.store import Store
from muster.store.tables import duties

_NAME = "background"
_ROW = duties.c.name == _NAME
# A trigger refuses a holder without this prefix, which shuts out gateways from before revision 0012.
_PREFIX = "gateway:"
_FENCE = sa.select(duties.c.fence).where(_ROW)
# A term that ends this much too late began before the clock was put back. No statement waits as long.
_FAR_AHEAD = timedelta(seconds=30)


async def hold(store: Store, holder: str, term: timedelta) -> int | None:
    """Takes or extends the term. Returns the fence, which rises with each new leader, or None on a loss."""
    holder = _PREFIX + holder

    async def take(connection: Connection) -> int | None:
        now = store.clock.now()
        is_mine = duties.c.holder == holder
        is_over = (duties.c.expires_at <= now) | (duties.c.expires_at > now + term + _FAR_AHEAD)
        extend = (
            duties.update()
            .where(_ROW, is_mine | is_over)
            .values(
                holder=holder, expires_at=now + term, fence=duties.c.fence + sa.case((is_mine, 0), else_=1)
            )
        )
        first = insert_unless_present(connection, duties).values(
            name=_NAME, holder=holder, expires_at=now + term, fence=1
        )
        # Not by RETURNING, which SQLite lacks before 3.35.
        if not (await connection.execute(extend) or await connection.execute(first)):
            return None
        fence: int | None = await connection.scalar(_FENCE.where(is_mine))
        return fence

    return await store.database.autocommit(take)


async def fence(reader: Reader) -> int:
    current: int = await reader.scalar(_FENCE)
    return current


async def give_up(store: Store, holder: str) -> None:
    """Lets another gateway take over without waiting out the term."""
    is_mine = duties.c.holder == _PREFIX + holder
    end = duties.update().where(_ROW, is_mine).values(expires_at=store.clock.now())
    await store.database.autocommit(lambda connection: connection.execute(end))
