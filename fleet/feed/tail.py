"""The newest changes of one tenant, kept in memory for all of this gateway's readers."""

import asyncio
import math
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from muster.model.changes import Batch, Change, ChangeFilter
from muster.model.cursors import Cursor

MAX_BATCH = 200
TAIL_LENGTH = 4_096
_TAIL_BYTES = 8 * 1024 * 1024
# Each reader's filter is tried on each change. After this many tries, other work gets the event loop.
TRIES_AT_ONCE = 10_000
_TRIES_PER_WAKING = 50
_TICK_SECONDS = 0.02


@dataclass(eq=False, slots=True)
class Bookmark:
    """Where a reader has got to, and what it is looking for."""

    cursor: Cursor
    wanted: ChangeFilter

    @property
    def only_entity(self) -> str | None:
        ids = self.wanted.entity_ids
        return next(iter(ids)) if ids and len(ids) == 1 else None


class _SharedTimers:
    """Readers whose deadlines fall in one tick share a timer, since a timer costs more than a wake-up."""

    def __init__(self) -> None:
        self._sleepers: dict[int, set[asyncio.Future[None]]] = {}

    def at(self, deadline: float) -> set[asyncio.Future[None]]:
        """The set of futures that is woken at `deadline`. The caller adds its own."""
        tick = math.ceil(deadline / _TICK_SECONDS)
        if tick not in self._sleepers:
            self._sleepers[tick] = set()
            asyncio.get_running_loop().call_at(tick * _TICK_SECONDS, self._wake, tick)
        return self._sleepers[tick]

    def _wake(self, tick: int) -> None:
        for waiter in self._sleepers.pop(tick):
            if not waiter.done():
                waiter.set_result(None)


class Tail:
    """A tenant's newest changes, with no gap: those after `_start`, up to `head`."""

    def __init__(self, head: Cursor) -> None:
        self.head = head
        self._start = head
        self._changes: list[Change] = []
        self._bytes_since_cut = 0
        self.poll_now = asyncio.Event()
        """Set when the log may have grown past `head`."""
        self._timers = _SharedTimers()
        self._at_head: dict[Bookmark, asyncio.Future[None]] = {}
        self._by_entity: dict[str, dict[Bookmark, asyncio.Future[None]]] = {}
        """Readers at the head that follow one entity. Other changes touch neither them nor their cursors."""
        self._to_filter: OrderedDict[Bookmark, asyncio.Future[None]] = OrderedDict()
        self._loop = asyncio.get_running_loop()
        self.last_wanted = self._loop.time()

    @property
    def is_awaited(self) -> bool:
        return bool(self._at_head or self._by_entity or self._to_filter)

    def extend(self, after: Cursor, changes: Sequence[Change]) -> bool:
        """Adds what is new among the changes that follow `after`. False if they do not join on."""
        known = self.head.position - after.position
        if known >= len(changes):
            return False
        if known < 0 or self.head != (changes[known - 1].cursor if known else after):
            return False
        new = changes[known:]
        self._make_room(new)
        self._changes.extend(new)
        self._move_head(new[-1].cursor, {change.entity_id for change in new})
        return True

    def _move_head(self, head: Cursor, entity_ids: Iterable[str]) -> None:
        is_filtering = bool(self._to_filter)
        for entity_id in entity_ids:
            for bookmark, waiter in self._by_entity.pop(entity_id, {}).items():
                bookmark.cursor, self._to_filter[bookmark] = self.head, waiter
        self.head = head
        self._to_filter.update(self._at_head)
        self._at_head.clear()
        if not is_filtering:
            # One reader is woken first, so that readers who want the same answer find it already built.
            self._filter(_TRIES_PER_WAKING)

    def _filter(self, most_tries: int) -> None:
        """Wakes the readers whose filters match a new change, and moves the others to the head."""
        tries = 0
        while self._to_filter and tries < most_tries:
            bookmark, waiter = self._to_filter.popitem(last=False)
            new = self._after(bookmark.cursor)
            tries += len(new or ())
            if new is not None and not any(map(bookmark.wanted.matches, new)):
                bookmark.cursor = self.head
                self._put_at_head(bookmark, waiter)
            elif not waiter.done():
                tries += _TRIES_PER_WAKING
                waiter.set_result(None)
        if self._to_filter:
            self._loop.call_soon(self._filter, TRIES_AT_ONCE)

    def _put_at_head(self, bookmark: Bookmark, waiter: asyncio.Future[None]) -> None:
        # A reader that is ahead of this tail waits for any move.
        if (entity_id := bookmark.only_entity) and bookmark.cursor == self.head:
            self._by_entity.setdefault(entity_id, {})[bookmark] = waiter
        else:
            self._at_head[bookmark] = waiter

    def _remove(self, bookmark: Bookmark) -> None:
        self._at_head.pop(bookmark, None)
        self._to_filter.pop(bookmark, None)
        if (entity_id := bookmark.only_entity) and self._by_entity.get(entity_id, {}).pop(bookmark, None):
            bookmark.cursor = self.head
            if not self._by_entity[entity_id]:
                del self._by_entity[entity_id]

    def _make_room(self, new: Sequence[Change]) -> None:
        """Drops the oldest changes. A reader that still needs them reads the table."""
        self._bytes_since_cut += sum(change.extra_bytes for change in new)
        if self._bytes_since_cut > _TAIL_BYTES:
            self._start, self._changes, self._bytes_since_cut = self.head, [], 0
        elif len(self._changes) > 2 * TAIL_LENGTH:
            self._start = self._changes[-TAIL_LENGTH - 1].cursor
            del self._changes[:-TAIL_LENGTH]

    def restart(self, head: Cursor) -> None:
        """Empties the tail. Its readers go to the table, which replays to them or refuses their cursors."""
        self._start, self._changes = head, []
        self._move_head(head, list(self._by_entity))

    def _after(self, cursor: Cursor) -> list[Change] | None:
        index = cursor.position - self._start.position
        if not 0 <= index <= len(self._changes):
            return None
        if cursor != (self._changes[index - 1].cursor if index else self._start):
            return None
        return self._changes[index:]

    def read(self, after: Cursor, wanted: ChangeFilter) -> Batch | None:
        """None if `after` is not in the tail."""
        later = self._after(after)
        if later is None:
            return None
        found = []
        for change in later:
            if wanted.matches(change):
                found.append(change)
                if len(found) == MAX_BATCH:
                    return Batch(change.cursor, found)
        return Batch(self.head, found)

    async def wait(self, bookmark: Bookmark, deadline: float | None = None) -> None:
        """Returns when a change may match `bookmark`, which is moved past those that do not."""
        waiter = self._loop.create_future()
        self._put_at_head(bookmark, waiter)
        sleepers = set() if deadline is None else self._timers.at(deadline)
        sleepers.add(waiter)
        try:
            await waiter
        finally:
            sleepers.remove(waiter)
            self._remove(bookmark)
            self.last_wanted = self._loop.time()
