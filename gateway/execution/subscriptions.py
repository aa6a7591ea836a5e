"""Serves subscriptions: executes once, and sends to many.

Subscribers that would get the same bytes, from the same position, form a cohort. Its task reads a
batch, renders it once and puts it in every member's sink. A member that falls behind leaves, keeps
only its cursor, and joins again when it has drained; cohorts that reach the same position merge.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from weakref import WeakValueDictionary

from muster.fleet.background.loops import Background
from muster.fleet.feed.feed import LiveWatch, Watch
from muster.fleet.feed.tail import MAX_BATCH
from muster.gateway.execution.live import LiveQueries
from muster.gateway.execution.operations import Operation
from muster.gateway.execution.results import Formatted, Result, errors_of
from muster.gateway.execution.subscribers import RETRY_SECONDS, Subscriber
from muster.model.changes import Batch
from muster.model.cursors import Cursor
from muster.model.errors import TRANSIENT

# Cohorts are woken a few hundred at a time. Later ones find the bytes ready.
RENDER_CACHE_SECONDS = 0.05
_POSITION = attrgetter("stamp.cursor.position")

_Rendered = tuple[Result | None, bytes]


@dataclass(eq=False)
class _Stream:
    """One subscriber's operation and filter, standing for all equal ones."""

    operation: Operation
    watch: Watch


class _Cohort:
    task: asyncio.Task[None]

    def __init__(self, stream: _Stream, cursor: Cursor) -> None:
        self.stream = stream
        self.cursor = cursor
        self.members: set[Subscriber] = set()
        self.most_changes = MAX_BATCH
        """The size of a batch. It falls when a result is too large, and then grows by one."""

    @property
    def key(self) -> tuple[_Stream, Cursor]:
        return self.stream, self.cursor


class Subscriptions:
    def __init__(
        self,
        on_render: Callable[[Batch], None] = lambda _batch: None,
        on_live_execution: Callable[[], None] = lambda: None,
    ) -> None:
        self._on_render = on_render
        self._streams: WeakValueDictionary[object, _Stream] = WeakValueDictionary()
        self._cohorts: dict[tuple[_Stream, Cursor], _Cohort] = {}
        self._renders: dict[object, asyncio.Task[_Rendered]] = {}
        self._cohort_of: dict[Subscriber, _Cohort] = {}
        self._background = Background()
        self._live = LiveQueries(self._background, on_live_execution)

    async def close(self) -> None:
        await self._background.close()

    def subscribe(self, subscriber: Subscriber, operation: Operation) -> None:
        subscriber.task = self._background.start(self._open(subscriber, operation))

    def unsubscribe(self, subscriber: Subscriber) -> None:
        if subscriber.task:
            subscriber.task.cancel()
        subscriber.task = None
        if cohort := self._cohort_of.pop(subscriber, None):
            cohort.members.remove(subscriber)
            if not cohort.members:
                cohort.task.cancel()
                del self._cohorts[cohort.key]

    async def _open(self, subscriber: Subscriber, operation: Operation) -> None:
        try:
            watch = await operation.subscribe()
            if isinstance(watch, LiveWatch):
                await self._live.follow(subscriber, operation, watch)
            _, opening = await _render(operation, Batch(watch.start))
        except Exception as error:
            subscriber.fail(errors_of(error))
            return
        subscriber.send(opening)
        self._renders.clear()  # A cached result may predate a write that this subscriber knows of.
        stream = self._streams.setdefault((operation.cohort_key, watch.wanted), _Stream(operation, watch))
        await self._join(subscriber, stream, watch.start)

    async def _join(self, subscriber: Subscriber, stream: _Stream, cursor: Cursor) -> None:
        while subscriber.sink.is_congested:
            await subscriber.sink.drained()
        cohort = self._cohorts.get((stream, cursor))
        if cohort is None:
            cohort = _Cohort(stream, cursor)
            cohort.task = self._background.start(self._serve(cohort))
            self._cohorts[cohort.key] = cohort
        cohort.members.add(subscriber)
        self._cohort_of[subscriber], subscriber.task = cohort, None

    async def _serve(self, cohort: _Cohort) -> None:
        try:
            while cohort.members:
                batch = await cohort.stream.watch.next(cohort.cursor)
                batch = batch.first(cohort.most_changes)
                result, encoded = await self._render_once(cohort.stream, batch)
                if result is None:
                    cohort.most_changes = max(len(batch.changes) // 4, 1)
                    continue
                cohort.most_changes += 1
                if result.data is None:
                    # Going on would skip these changes.
                    self._fail(cohort, result.errors)
                    return
                self._deliver(cohort, encoded, batch.cursor)
        except Exception as error:
            self._fail(cohort, errors_of(error))

    async def _render_once(self, stream: _Stream, batch: Batch) -> _Rendered:
        """Cohorts whose different filters let the same changes through share one result."""
        key = (stream.operation.cohort_key, batch.cursor, *map(_POSITION, batch.changes))
        render = self._renders.get(key) or self._start_render(key, stream.operation, batch)
        # Unshielded, one cohort could cancel it for all.
        return render.result() if render.done() else await asyncio.shield(render)

    def _start_render(self, key: object, operation: Operation, batch: Batch) -> asyncio.Task[_Rendered]:
        def end(_showing: object) -> None:
            self._on_render(batch)
            asyncio.get_running_loop().call_later(RENDER_CACHE_SECONDS, self._renders.pop, key, None)

        self._renders[key] = render = self._background.start(_render(operation, batch))
        render.add_done_callback(end)
        return render

    def _deliver(self, cohort: _Cohort, result: bytes, cursor: Cursor) -> None:
        """Sends and moves on in one step, so that a member is always exactly at its cohort's cursor."""
        self._detach_congested(cohort)
        for member in cohort.members:
            member.send(result)

        del self._cohorts[cohort.key]
        cohort.cursor = cursor
        if other := self._cohorts.get(cohort.key):
            self._cohort_of |= dict.fromkeys(cohort.members, other)
            other.members |= cohort.members
            cohort.members = set()
        elif cohort.members:
            self._cohorts[cohort.key] = cohort

    def _detach_congested(self, cohort: _Cohort) -> None:
        for member in [member for member in cohort.members if member.sink.is_congested]:
            cohort.members.remove(member)
            del self._cohort_of[member]
            member.task = self._background.start(self._join(member, cohort.stream, cohort.cursor))

    def _fail(self, cohort: _Cohort, errors: Sequence[Formatted]) -> None:
        for member in list(cohort.members):
            self.unsubscribe(member)
            member.fail(errors)


async def _render(operation: Operation, batch: Batch) -> _Rendered:
    # Retry through an outage: a late batch is better than one with null fields.
    while (result := await operation.render(batch)) and result.has(*TRANSIENT):  # noqa: ASYNC110
        await asyncio.sleep(RETRY_SECONDS)
    return result, result.encode() if result else b""
