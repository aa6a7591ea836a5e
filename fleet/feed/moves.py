"""What a live query follows: not the changes, but only that the log has moved."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from muster.fleet.feed.feed import Feed
from muster.model.changes import Batch, ChangeFilter, Topic
from muster.model.cursors import Cursor
from muster.model.errors import Fault
from muster.model.records import record

LEAST_INTERVAL_MS = 50
REFRESH_SECONDS = 1.5
"""Some things move with no entry in the log, such as a heartbeat. They must be shown within 2 s."""

_EVERYTHING = ChangeFilter()


@record
class Moves:
    feed: Feed
    tenant: str
    interval_seconds: float

    async def newest(self) -> Cursor:
        """A query that starts now sees at least this."""
        return await self.feed.newest(self.tenant)

    async def past(self, seen: Cursor, patience: float) -> None:
        """Returns once the log has gone past `seen`, or else after `patience` seconds."""
        with contextlib.suppress(Fault):  # A place that a restore has undone is a move too.
            if patience > 0 and await self.newest() == seen:
                await self.feed.next(self.tenant, seen, _EVERYTHING, patience)

    async def of_task(self, task_id: str, seen: Cursor) -> None:
        """Returns once that task has changed since `seen`."""
        wanted, batch = ChangeFilter((Topic.TASK,), frozenset({task_id})), Batch(seen)
        with contextlib.suppress(Fault):
            while not batch.changes:
                batch = await self.feed.next(self.tenant, batch.cursor, wanted, self.feed.idle_seconds)

    async def __aiter__(self) -> AsyncIterator[Batch]:
        """For a stock executor, which answers at every event. The gateway paces and compares by itself."""
        while True:
            seen = await self.newest()
            yield Batch(seen)
            await asyncio.sleep(self.interval_seconds)
            await self.past(seen, REFRESH_SECONDS - self.interval_seconds)
