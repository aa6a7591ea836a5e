"""Delivers one webhook's batches in order, each until the receiver takes it.

A batch's id and bounds are stored before its first try, and the cursor moves only after a 2xx. So whichever
gateway tries next sends the same changes under the same id.
"""

import asyncio
import logging
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from muster.fleet.fleet import Fleet
from muster.fleet.webhooks.progress import WebhookProgress
from muster.gateway.execution.engine import BadStream, Engine
from muster.gateway.execution.results import Result
from muster.gateway.webhooks.calls import BATCH_BYTES, Calls
from muster.model.changes import Batch, ChangeFilter
from muster.model.errors import TRANSIENT, Fault, FaultCode, Refusal
from muster.model.limits import storable
from muster.model.webhooks import Stream, Webhook, retry_seconds
from muster.outbound.poster import PostFailed

log = logging.getLogger(__name__)

BATCH_CHANGES = 100
_CHECKPOINT_SECONDS = 300
_OUTAGE_SECONDS = 1
_REASON_LENGTH = 500
_LOST_CURSOR = (FaultCode.CURSOR_EXPIRED, FaultCode.CURSOR_INVALID)
_FELL_BEHIND = "It fell behind the retained change log. Resume it with `after`."


class Sender:
    def __init__(self, fleet: Fleet, engine: Engine, calls: Calls, progress: WebhookProgress) -> None:
        self._fleet = fleet
        self._engine = engine
        self._calls = calls
        self._progress = progress
        self._tenant = progress.tenant
        self._failures = 0
        self._most_changes = BATCH_CHANGES
        self._body_bytes = 0
        """The size of the current batch. A body that does not fit is dropped, and rendered again later."""
        self._delivered_id: str | None = None
        self._filter: tuple[Stream, ChangeFilter] | None = None
        self._has_checkpointed = False
        self._is_woken = False
        self._wait: asyncio.Timeout | None = None

    def wake(self) -> None:
        """Says that the webhook was put. A wait ends at once, but a call is seen through."""
        self._is_woken = True
        if self._wait and not self._wait.expired():
            self._wait.reschedule(0)

    async def run(self) -> None:
        """Returns once the webhook is paused or deleted."""
        while True:
            if self._is_woken:
                self._is_woken, self._failures = False, 0
            try:
                webhook = await self._progress.current()
                if webhook and not webhook.paused:
                    await self._deliver_until_changed(webhook)
                elif not self._is_woken:
                    return
            except (Fault, Refusal) as error:  # The database is away, or another gateway now leads.
                log.debug("Webhook %r will be tried again: %s", self._progress.name, error)
                await asyncio.sleep(_OUTAGE_SECONDS)
            except Exception:
                log.exception("Webhook %r failed, and will be tried again", self._progress.name)
                await self._back_off()

    async def _deliver_until_changed(self, webhook: Webhook) -> None:
        """Returns when the webhook must be read again."""
        current: Webhook | None = webhook
        while current and not (current.paused or self._is_woken):
            current = await self._step(current)

    async def _step(self, webhook: Webhook) -> Webhook | None:
        """Gives the webhook as it is now stored, if that is known."""
        try:
            if webhook.batch_id is None:
                return await self._send_next(webhook)
            return await self._send_again(webhook)
        except BadStream as error:
            reason = f"Its document failed: {error}"
        except Fault as fault:
            if fault.code in _LOST_CURSOR:
                return await self._stop(webhook)
            raise
        await self._fail(webhook, reason)
        await self._back_off()
        return None

    async def _send_next(self, webhook: Webhook) -> Webhook | None:
        batch = await self._next_batch(webhook)
        if not batch.changes:
            if self._is_woken:
                return None
            self._has_checkpointed = True
            if batch.cursor == webhook.cursor:
                return None
            return await self._progress.skip_to(webhook, batch.cursor)
        async with self._calls.reserve(self._tenant, webhook, self._body_bytes) as grow_to:
            batch = batch.first(self._most_changes)
            while (body := await self._render(webhook, webhook.stream, batch, BATCH_BYTES)) is None:
                self._most_changes = len(batch.changes) // 2
                batch = batch.first(self._most_changes)
            self._most_changes = min(self._most_changes + 1, BATCH_CHANGES)
            self._body_bytes = len(body)
            if not grow_to(len(body)):
                return None
            pending = await self._progress.begin_batch(webhook, batch.cursor)
            if pending is None:
                return None
            await self._post(pending, body)
            del body  # Or it would be kept through the back-off.
        return await self._conclude(pending)

    async def _send_again(self, webhook: Webhook) -> Webhook | None:
        if webhook.batch_id != self._delivered_id:
            async with self._calls.reserve(self._tenant, webhook, self._body_bytes) as grow_to:
                body = await self._render_pending(webhook)
                self._body_bytes = len(body)
                if not grow_to(len(body)):
                    return None
                # The webhook may have been paused or moved while this waited and rendered.
                current = await self._progress.current()
                if current is None or current.paused or current.delivery_state != webhook.delivery_state:
                    return None
                await self._post(webhook, body)
                del body
        return await self._conclude(webhook)

    async def _post(self, webhook: Webhook, body: bytes) -> None:
        try:
            await self._calls.post(self._tenant, webhook, body, self._fleet.store.clock.now())
        except PostFailed as failure:
            await self._fail(webhook, str(failure))
        else:
            self._delivered_id, self._failures, self._body_bytes = webhook.batch_id, 0, 0

    async def _conclude(self, webhook: Webhook) -> Webhook | None:
        if webhook.batch_id and webhook.batch_id == self._delivered_id:
            return await self._progress.end_batch(webhook.batch_id)
        await self._back_off()
        return None

    async def _next_batch(self, webhook: Webhook) -> Batch:
        """The next changes; or none, once it is time to store the cursor."""
        feed, wanted = self._fleet.feed, await self._filter_of(webhook, webhook.stream)
        # A cursor is stored well before the log is pruned up to it, also by gateways that restart often.
        seconds = min(_CHECKPOINT_SECONDS, self._fleet.policy.retention.total_seconds() / 8)
        if not self._has_checkpointed:
            seconds = min(seconds, feed.idle_seconds)
        async with self._until_woken():
            return await feed.next(self._tenant, webhook.cursor, wanted, seconds)
        return Batch(webhook.cursor)

    async def _filter_of(self, webhook: Webhook, stream: Stream) -> ChangeFilter:
        """Only the filter is kept of a document between batches, since a parsed one may be large."""
        if self._filter is None or self._filter[0] != stream:
            watch = await self._engine.watch_stored(webhook.caller(self._tenant), stream)
            self._filter = stream, watch.wanted
        return self._filter[1]

    async def _render_pending(self, webhook: Webhook) -> bytes:
        stream, limits = webhook.batch_stream or webhook.stream, self._fleet.limits
        batch = await self._progress.pending_batch(webhook, await self._filter_of(webhook, stream))
        # Linked records may have grown since the first try, but the batch can no longer be split.
        body = await self._render(webhook, stream, batch, limits.answer_bytes)
        if body is None:
            raise BadStream(limits.describe("answer_bytes", "The size of the batch"))
        return body

    async def _render(self, webhook: Webhook, stream: Stream, batch: Batch, most_bytes: int) -> bytes | None:
        """None where several changes pass `most_bytes` together."""
        operation = await self._engine.prepare_stored(webhook.caller(self._tenant), stream)
        result = await operation.render(batch, most_bytes)
        if result is None:
            return None
        _check_is_whole(result)
        body = result.encode()
        return None if len(body) > most_bytes and len(batch.changes) > 1 else body

    async def _fail(self, webhook: Webhook, reason: str) -> None:
        reason = storable(reason[:_REASON_LENGTH])
        if webhook.failing_since is None:
            log.warning("Webhook %r of tenant %r is failing: %r", webhook.name, self._tenant, reason)
        if webhook.failing_since is None or reason != webhook.last_error:
            await self._progress.fail(webhook, reason)

    async def _stop(self, webhook: Webhook) -> Webhook | None:
        stored = await self._progress.stop(webhook, _FELL_BEHIND)
        if stored and stored.last_error == _FELL_BEHIND:
            log.warning("Webhook %r of tenant %r has stopped: %s", webhook.name, self._tenant, _FELL_BEHIND)
        return stored

    async def _back_off(self) -> None:
        self._failures += 1
        async with self._until_woken():
            await asyncio.sleep(retry_seconds(self._failures, random.random()))  # noqa: S311

    @asynccontextmanager
    async def _until_woken(self) -> AsyncIterator[None]:
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if self._is_woken else None) as wait:
                self._wait = wait
                try:
                    yield
                finally:
                    self._wait = None


def _check_is_whole(result: Result) -> None:
    """A late batch is better than one with null fields that another try would fill."""
    if result.has(*TRANSIENT):
        raise Fault(FaultCode.UNAVAILABLE, "The batch could not be read.")
    if result.data is None or result.has(FaultCode.INTERNAL):
        raise BadStream(result.errors[0]["message"])
