"""Serves the change log to streams, live queries and waiting calls.

A reader is only a cursor. A reader near the head is served from the tenant's tail, which is kept in memory
for all readers. A reader that has fallen behind reads the table until it catches up.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Sequence

from muster.fleet.background.loops import Background, surviving, wait_at_most
from muster.fleet.feed.tail import MAX_BATCH, TAIL_LENGTH, Bookmark, Tail
from muster.model.changes import Batch, Change, ChangeFilter, Topic
from muster.model.cursors import Cursor
from muster.model.errors import Fault, FaultCode
from muster.model.records import record
from muster.store import log
from muster.store.store import Store
from muster.store.writer import Commit

POLL_SECONDS = 1
_LINGER_SECONDS = 5
LEAST_INTERVAL_MS = 50
REFRESH_SECONDS = 1.5
"""A live query is run again this often, since some changes, such as heartbeats, are not logged."""

_EVERYTHING = ChangeFilter()


class Feed:
    def __init__(self, store: Store, idle_seconds: float) -> None:
        self.idle_seconds = idle_seconds
        self._store = store
        self._tails: dict[str, Tail] = {}
        self._background = Background()
        store.writer.observers.append(self._committed)

    async def close(self) -> None:
        await self._background.close()

    def notify(self, tenant: str) -> None:
        """Says that the tenant's log may have grown."""
        if tail := self._tails.get(tenant):
            tail.poll_now.set()

    async def page(self, tenant: str, after: Cursor | None, wanted: ChangeFilter, first: int) -> Batch:
        """Reads from the log itself; without `after`, from the oldest retained change."""
        self._store.limits.check_first(first)
        wanted.check(self._store.limits)
        head = await self._store.head(tenant)
        if after is not None:
            return await log.read(self._store.reader(tenant), after, head, wanted, first)
        return await self._store.snapshot(tenant, lambda reader: log.read_oldest(reader, wanted, first))

    async def recent(
        self, tenant: str, until: Cursor | None, wanted: ChangeFilter, first: int
    ) -> list[Change]:
        """Newest first; without `until`, from the head."""
        self._store.limits.check_first(first)
        wanted.check(self._store.limits)
        until = until or await self._store.head(tenant)
        return await log.read_newest(self._store.reader(tenant), until, wanted, first)

    async def watch(self, tenant: str, after: Cursor | None, wanted: ChangeFilter) -> "Watch":
        wanted.check(self._store.limits)
        head = await self._store.head(tenant)
        if after is not None and after != head:
            await log.verify(self._store.reader(tenant), after)
        return Watch(self, tenant, after or head, wanted)

    async def newest(self, tenant: str) -> Cursor:
        """The head as this gateway knows it, which costs no statement while the tenant is followed."""
        return (await self._tail(tenant)).head

    async def next(self, tenant: str, after: Cursor, wanted: ChangeFilter, timeout: float) -> Batch:
        """The next matching changes, as soon as there are any; else, after `timeout` seconds, none."""
        bookmark, deadline = Bookmark(after, wanted), asyncio.get_running_loop().time() + timeout
        # Nearly every reader is at the head, and is then served from memory.
        if (tail := self._tails.get(tenant)) and after == tail.head:
            await tail.wait(bookmark, deadline)
            if (batch := tail.read(bookmark.cursor, wanted)) and batch.changes:
                return batch
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                while True:
                    if changes := await self._advance(tenant, bookmark):
                        return Batch(bookmark.cursor, changes)
        return Batch(bookmark.cursor)

    async def _advance(self, tenant: str, bookmark: Bookmark) -> Sequence[Change]:
        """Moves `bookmark` on and returns the matching changes. At the head, it first waits for the log."""
        try:
            tail = await self._tail(tenant)
            if bookmark.cursor == tail.head:
                await tail.wait(bookmark)
            batch = tail.read(bookmark.cursor, bookmark.wanted) or await self._catch_up(
                tenant, tail, bookmark
            )
        except Fault as fault:
            if fault.code is not FaultCode.UNAVAILABLE:
                raise
            # An outage delays a stream; it does not end it.
            await asyncio.sleep(POLL_SECONDS)
            return ()
        bookmark.cursor = batch.cursor
        return batch.changes

    async def _catch_up(self, tenant: str, tail: Tail, bookmark: Bookmark) -> Batch:
        reader, head = self._store.reader(tenant), tail.head
        if bookmark.cursor.position < head.position:
            return await log.read(reader, bookmark.cursor, head, bookmark.wanted, MAX_BATCH)
        # Another gateway gave out this cursor before our tail reached it, unless a restore has undone it.
        await log.verify(reader, bookmark.cursor)
        if tail.head == head and self._tails.get(tenant) is tail:
            tail.poll_now.set()
            await tail.wait(bookmark)
        return Batch(bookmark.cursor)

    async def _tail(self, tenant: str) -> Tail:
        tail = self._tails.get(tenant) or await self._start_tail(tenant)
        tail.last_wanted = asyncio.get_running_loop().time()
        return tail

    async def _start_tail(self, tenant: str) -> Tail:
        head = await self._store.head(tenant)
        if tenant not in self._tails:
            self._tails[tenant] = tail = Tail(head)
            tail.poll_now.set()  # For a commit that came while the head was being read.
            self._background.start(self._follow(tenant, tail))
        return self._tails[tenant]

    def _committed(self, commit: Commit) -> None:
        # This gateway's own commits reach its streams without being read back.
        tail = self._tails.get(commit.tenant)
        if tail and commit.changes and not tail.extend(commit.after, commit.changes):
            tail.poll_now.set()

    async def _follow(self, tenant: str, tail: Tail) -> None:
        loop = asyncio.get_running_loop()
        while tail.is_awaited or loop.time() - tail.last_wanted < _LINGER_SECONDS:
            await wait_at_most(POLL_SECONDS, tail.poll_now)
            tail.poll_now.clear()
            with surviving("Reading the change log"):
                await self._poll(tenant, tail)
        del self._tails[tenant]

    async def _poll(self, tenant: str, tail: Tail) -> None:
        after = tail.head
        head = await self._store.head(tenant)
        if head in (after, tail.head):
            return
        try:
            batch = await log.read_candidates(
                self._store.reader(tenant), after, head, _EVERYTHING, TAIL_LENGTH
            )
        except Fault as fault:
            if fault.code is FaultCode.UNAVAILABLE:
                raise
            tail.restart(head)
        else:
            tail.extend(after, batch.changes)
            if batch.cursor != head:
                tail.poll_now.set()


@record
class Watch:
    """The source of a stream: a verified cursor to start from, and a filter."""

    feed: Feed
    tenant: str
    start: Cursor
    wanted: ChangeFilter

    def next(self, after: Cursor) -> Awaitable[Batch]:
        return self.feed.next(self.tenant, after, self.wanted, self.feed.idle_seconds)

    async def __aiter__(self) -> AsyncIterator[Batch]:
        batch = Batch(self.start)
        while True:
            yield batch
            batch = await self.next(batch.cursor)


@record
class LiveWatch:
    """The source of a live query. It tells only that the log has grown, and not what changed."""

    feed: Feed
    tenant: str
    interval_seconds: float

    async def newest(self) -> Cursor:
        """A query that starts now sees at least this."""
        return await self.feed.newest(self.tenant)

    async def wait_past(self, seen: Cursor, timeout: float) -> None:
        """Returns once the log has gone past `seen`, or else after `timeout` seconds."""
        with contextlib.suppress(Fault):  # A cursor that a restore has undone counts as a change too.
            if timeout > 0 and await self.newest() == seen:
                await self.feed.next(self.tenant, seen, _EVERYTHING, timeout)

    async def wait_for_task(self, task_id: str, seen: Cursor) -> None:
        """Returns once that task has changed since `seen`."""
        wanted, batch = ChangeFilter((Topic.TASK,), frozenset({task_id})), Batch(seen)
        with contextlib.suppress(Fault):
            while not batch.changes:
                batch = await self.feed.next(self.tenant, batch.cursor, wanted, self.feed.idle_seconds)

    async def __aiter__(self) -> AsyncIterator[Batch]:
        """For a stock GraphQL executor, which answers at every event. The gateway does not use this."""
        while True:
            seen = await self.newest()
            yield Batch(seen)
            await asyncio.sleep(self.interval_seconds)
            await self.wait_past(seen, REFRESH_SECONDS - self.interval_seconds)
