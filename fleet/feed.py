"""Serves the change log to streams and to waiting callers.

A reader is only a cursor. One that is near the head is served from the tenant's tail, which this
gateway keeps once for all of them; one that has fallen behind reads the log until it catches up.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import TypeVar

from muster.fleet.background import Tasks, surviving
from muster.model.changes import Batch, Change, ChangeFilter
from muster.model.cursors import Cursor
from muster.model.errors import Fault, FaultCode
from muster.model.records import record
from muster.store import log
from muster.store.store import Store
from muster.store.writer import Commit

T = TypeVar("T")

MAX_BATCH = 200
POLL_SECONDS = 1
_TAIL_LENGTH = 4_096
_LINGER_SECONDS = 5
_EVERYTHING = ChangeFilter()


class _Tail:
    """A gap-free run of a tenant's newest changes: those after `_start`, up to `head`."""

    def __init__(self, head: Cursor) -> None:
        self.head = head
        self._start = head
        self._changes: list[Change] = []
        self.rung = asyncio.Event()
        self.waiters: set[asyncio.Future[None]] = set()
        self.last_wanted = asyncio.get_running_loop().time()

    def extend(self, after: Cursor, changes: Sequence[Change]) -> bool:
        """Adds what is new among the changes that follow `after`. False if they do not join on."""
        known = self.head.position - after.position
        if known >= len(changes):
            return False
        if known < 0 or self.head != (changes[known - 1].cursor if known else after):
            return False
        self._changes.extend(changes[known:])
        if len(self._changes) > 2 * _TAIL_LENGTH:
            self._start = self._changes[-_TAIL_LENGTH - 1].cursor
            del self._changes[:-_TAIL_LENGTH]
        self._move_to(changes[-1].cursor)
        return True

    def restart(self, head: Cursor) -> None:
        """Forgets the run. Its readers go to the log, which replays to them or refuses their cursors."""
        self._start, self._changes = head, []
        self._move_to(head)

    def read(self, after: Cursor, wanted: ChangeFilter) -> Batch | None:
        """None if `after` is not in the run."""
        index = after.position - self._start.position
        if not 0 <= index <= len(self._changes):
            return None
        if after != (self._changes[index - 1].cursor if index else self._start):
            return None
        found = []
        for change in self._changes[index:]:
            if wanted.matches(change):
                found.append(change)
                if len(found) == MAX_BATCH:
                    return Batch(change.cursor, found)
        return Batch(self.head, found)

    def _move_to(self, head: Cursor) -> None:
        self.head = head
        for waiter in self.waiters:
            if not waiter.done():
                waiter.set_result(None)


class Feed:
    def __init__(self, store: Store, idle_seconds: float) -> None:
        self.idle_seconds = idle_seconds
        self._store = store
        self._tails: dict[str, _Tail] = {}
        self._tasks = Tasks()
        self._waits: set[asyncio.Timeout] = set()
        self._is_stopping = False
        store.writer.observers.append(self._committed)

    async def close(self) -> None:
        await self._tasks.close()

    def ring(self, tenant: str) -> None:
        """Says that the tenant's log may have grown."""
        if tail := self._tails.get(tenant):
            tail.rung.set()

    async def page(self, tenant: str, after: Cursor | None, wanted: ChangeFilter, first: int) -> Batch:
        """Reads from the log itself; without `after`, from the oldest retained change."""
        self._store.limits.check_first(first)
        wanted.check(self._store.limits)
        head = await self._store.head(tenant)
        if after is not None:
            return await log.read(self._store.reader(tenant), after, head, wanted, first)
        return await self._store.snapshot(tenant, lambda reader: log.read_oldest(reader, wanted, first))

    async def watch(self, tenant: str, after: Cursor | None, wanted: ChangeFilter) -> "Watch":
        wanted.check(self._store.limits)
        head = await self._store.head(tenant)
        if after is not None and after != head:
            await log.verify(self._store.reader(tenant), after)
        return Watch(self, tenant, after or head, wanted)

    async def next(self, tenant: str, after: Cursor, wanted: ChangeFilter, patience: float) -> Batch:
        """The next matching changes, as soon as there are any; else, after `patience` seconds, none."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(patience):
                while True:
                    batch = await self._advance(tenant, after, wanted)
                    if batch.changes:
                        return batch
                    after = batch.cursor
        return Batch(after)

    async def wait(self, tenant: str, after: Cursor, wanted: ChangeFilter, patience: float) -> Cursor | None:
        """For a waiting caller: the position after the next matching changes, or None on a time-out."""
        batch = Batch(after)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0 if self._is_stopping else None) as interruption:
                self._waits.add(interruption)
                try:
                    batch = await self.next(tenant, after, wanted, patience)
                finally:
                    self._waits.remove(interruption)
        if self._is_stopping:
            raise Fault(FaultCode.UNAVAILABLE, "This gateway is shutting down. Ask again to go on waiting.")
        return batch.cursor if batch.changes else None

    async def until(
        self,
        tenant: str,
        after: Cursor,
        wanted: ChangeFilter,
        patience: float,
        look: Callable[[], Awaitable[T | None]],
    ) -> T | None:
        """Looks again after each matching change, until `look` finds something or `patience` seconds pass."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + patience
        while reached := await self.wait(tenant, after, wanted, deadline - loop.time()):
            if (found := await look()) is not None:
                return found
            after = reached
        return None

    def end_waits(self) -> None:
        """Sends waiting callers away, so that they do not hold up a shutdown."""
        self._is_stopping = True
        for wait in self._waits:
            if not wait.expired():
                wait.reschedule(0)

    async def _advance(self, tenant: str, after: Cursor, wanted: ChangeFilter) -> Batch:
        """Reads past `after`, or waits until that may be possible."""
        try:
            tail = self._tails.get(tenant) or await self._start_tail(tenant)
            tail.last_wanted = asyncio.get_running_loop().time()
            batch = tail.read(after, wanted)
            if batch is None:
                return await self._catch_up(tenant, tail, after, wanted)
        except Fault as fault:
            if fault.code is not FaultCode.UNAVAILABLE:
                raise
            # An outage delays a stream; it does not end it.
            await asyncio.sleep(POLL_SECONDS)
            return Batch(after)
        if batch.cursor == after:
            await self._wait(tail)
        return batch

    async def _catch_up(self, tenant: str, tail: _Tail, after: Cursor, wanted: ChangeFilter) -> Batch:
        reader = self._store.reader(tenant)
        if after.position < tail.head.position:
            return await log.read(reader, after, tail.head, wanted, MAX_BATCH)
        # Another gateway gave out this cursor before our tail reached it, unless a restore has undone it.
        head = tail.head
        await log.verify(reader, after)
        if tail.head == head and self._tails.get(tenant) is tail:
            tail.rung.set()
            await self._wait(tail)
        return Batch(after)

    async def _wait(self, tail: _Tail) -> None:
        loop = asyncio.get_running_loop()
        waiter: asyncio.Future[None] = loop.create_future()
        tail.waiters.add(waiter)
        try:
            await waiter
        finally:
            tail.waiters.remove(waiter)
            tail.last_wanted = loop.time()

    async def _start_tail(self, tenant: str) -> _Tail:
        head = await self._store.head(tenant)
        if tenant not in self._tails:
            self._tails[tenant] = tail = _Tail(head)
            tail.rung.set()  # For a commit that came while the head was being read.
            self._tasks.start(self._follow(tenant, tail))
        return self._tails[tenant]

    def _committed(self, commit: Commit) -> None:
        # This gateway's own commits reach its streams without being read back.
        tail = self._tails.get(commit.tenant)
        if tail and commit.changes and not tail.extend(commit.after, commit.changes):
            tail.rung.set()

    async def _follow(self, tenant: str, tail: _Tail) -> None:
        loop = asyncio.get_running_loop()
        while tail.waiters or loop.time() - tail.last_wanted < _LINGER_SECONDS:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await tail.rung.wait()
            tail.rung.clear()
            with surviving("Reading the change log"):
                await self._poll(tenant, tail)
        del self._tails[tenant]

    async def _poll(self, tenant: str, tail: _Tail) -> None:
        after = tail.head
        head = await self._store.head(tenant)
        if head in (after, tail.head):
            return
        try:
            batch = await log.read(self._store.reader(tenant), after, head, _EVERYTHING, _TAIL_LENGTH)
        except Fault as fault:
            if fault.code is FaultCode.UNAVAILABLE:
                raise
            tail.restart(head)
        else:
            tail.extend(after, batch.changes)
            if batch.cursor != head:
                tail.rung.set()


@record
class Watch:
    """A stream: a verified place to start from, and what to let through."""

    feed: Feed
    tenant: str
    start: Cursor
    wanted: ChangeFilter

    async def next(self, after: Cursor) -> Batch:
        return await self.feed.next(self.tenant, after, self.wanted, self.feed.idle_seconds)

    async def __aiter__(self) -> AsyncIterator[Batch]:
        batch = Batch(self.start)
        while True:
            yield batch
            batch = await self.next(batch.cursor)
