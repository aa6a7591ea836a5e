"""What the leader stores as it delivers. None of it is logged, or webhooks would hear of it."""

from collections.abc import Awaitable, Callable
from datetime import datetime

from muster.fleet.background.leader import Leader
from muster.fleet.tokens import is_revoked, revocation_notice
from muster.model.changes import Batch, Change, ChangeFilter
from muster.model.cursors import Cursor
from muster.model.ids import new_id
from muster.model.records import record, replace
from muster.model.webhooks import Webhook
from muster.store import log
from muster.store.queries import webhooks as queries
from muster.store.queries.tokens import TOKENS
from muster.store.queries.webhooks import WEBHOOKS
from muster.store.transaction import Transaction

_CHANGES_PER_READ = 500


async def tenants_to_attend(leader: Leader, *, all_active: bool) -> list[str]:
    return await leader.store.tenants(queries.HAS_WEBHOOKS if all_active else queries.HAS_CHANGED_WEBHOOKS)


async def attend(tx: Transaction) -> dict[str, str]:
    """Pauses the webhooks of revoked tokens. Gives the revision of each that is to be delivered, by name."""
    for webhook in await tx.find(WEBHOOKS, queries.CHANGED):
        tx.put(WEBHOOKS, replace(await _unless_revoked(tx, webhook), needs_attention=False))
    return await queries.active_revisions(tx)


async def _unless_revoked(tx: Transaction, webhook: Webhook) -> Webhook:
    if webhook.paused or not await is_revoked(tx, webhook.token_id):
        return webhook
    return webhook.stopped(revocation_notice(webhook.token_id), tx.now)


@record
class WebhookProgress:
    """Stores one webhook's progress, and returns the stored row. A write is dropped if `seen` is stale."""

    leader: Leader
    tenant: str
    name: str

    async def current(self) -> Webhook | None:
        store = self.leader.store
        webhook = await store.get(self.tenant, WEBHOOKS, self.name)
        token = (
            await store.get(self.tenant, TOKENS, webhook.token_id) if webhook and webhook.token_id else None
        )
        if webhook and token and token.revoked_at:
            return await self._change(webhook, lambda stored, _now: stored)
        return webhook

    async def pending_batch(self, webhook: Webhook, wanted: ChangeFilter) -> Batch:
        assert webhook.batch_until is not None
        reader, cursor = self.leader.store.reader(self.tenant), webhook.cursor
        changes: list[Change] = []
        while cursor != webhook.batch_until:
            part = await log.read(reader, cursor, webhook.batch_until, wanted, _CHANGES_PER_READ)
            changes += part.changes
            cursor = part.cursor
        return Batch(cursor, changes)

    def skip_to(self, seen: Webhook, until: Cursor) -> Awaitable[Webhook | None]:
        """Moves the cursor over a stretch of the log in which nothing matched."""
        return self._change(seen, lambda stored, _now: stored.moved_to(until))

    async def begin_batch(self, seen: Webhook, until: Cursor) -> Webhook | None:
        """Gives None unless this very batch is now pending, and may be posted."""
        batch_id = new_id("whb_")
        webhook = await self._change(
            seen, lambda stored, _now: replace(stored, batch_id=batch_id, batch_until=until)
        )
        return webhook if webhook and webhook.batch_id == batch_id and not webhook.paused else None

    async def end_batch(self, batch_id: str) -> Webhook | None:
        """Records a delivery, even if a put came during the call, so that the batch is not sent again."""

        async def command(tx: Transaction) -> Webhook | None:
            stored = await tx.get(WEBHOOKS, self.name)
            if stored is None or stored.batch_id != batch_id or stored.batch_until is None:
                return stored
            moved = stored.moved_to(stored.batch_until)
            return tx.put(WEBHOOKS, moved if moved.paused else moved.mended())

        return await self.leader.write(self.tenant, command, [(WEBHOOKS, self.name)])

    def fail(self, seen: Webhook, reason: str) -> Awaitable[Webhook | None]:
        return self._change(seen, lambda stored, now: stored.failed(reason, now))

    def stop(self, seen: Webhook, reason: str) -> Awaitable[Webhook | None]:
        return self._change(seen, lambda stored, now: stored.stopped(reason, now))

    async def _change(self, seen: Webhook, change: Callable[[Webhook, datetime], Webhook]) -> Webhook | None:
        async def command(tx: Transaction) -> Webhook | None:
            stored = await tx.get(WEBHOOKS, self.name)
            if stored is None:
                return None
            webhook = await _unless_revoked(tx, stored)
            if not webhook.paused and webhook.delivery_state == seen.delivery_state:
                webhook = change(webhook, tx.now)
            return stored if webhook == stored else tx.put(WEBHOOKS, webhook)

        return await self.leader.write(self.tenant, command, [(WEBHOOKS, self.name)])
