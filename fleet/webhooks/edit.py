"""Puts, lists and deletes webhooks."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from muster.fleet.fleet import Fleet
from muster.model import permissions
from muster.model.callers import Caller
from muster.model.cursors import Cursor
from muster.model.errors import TRANSIENT, ErrorCode, Fault, Refusal, invalid, refusal
from muster.model.records import ABSENT, replace
from muster.model.webhooks import PutWebhook, Stream, Webhook, new_revision
from muster.outbound.allowed_hosts import parse_url
from muster.store import log
from muster.store.queries import webhooks as queries
from muster.store.queries.webhooks import WEBHOOKS
from muster.store.transaction import Transaction

CheckStream = Callable[[Caller, Stream], Awaitable[None]]
"""Refuses a stream that this caller could not subscribe to, or that has no cursor."""


class Put(NamedTuple):
    webhook: Webhook
    secret: str | None
    """Set only if this put made a secret."""


async def list_webhooks(fleet: Fleet, caller: Caller) -> list[Webhook]:
    """Lists only the webhooks that the caller may see, since a URL may hold a secret."""
    owner = None if permissions.sees_all_webhooks(caller) else caller.principal
    return await fleet.store.short_scan(caller.tenant, queries.listed, owner)


async def put_webhook(fleet: Fleet, caller: Caller, put: PutWebhook, check_stream: CheckStream) -> Put:
    put.check(fleet.limits)
    if not put.only_pauses:
        await _check(fleet, caller, put, check_stream)

    async def command(tx: Transaction) -> Put:
        stored = await tx.get(WEBHOOKS, put.name)
        _authorize(caller, put, stored)
        stream = put.stream_over(stored, fleet.limits)
        if stored is None:
            webhook = put.created(caller, stream, tx.cursor)
            if await tx.count(WEBHOOKS, ()) >= fleet.limits.webhooks:
                raise fleet.limits.exceeded("webhooks", "The number of webhooks")
            return Put(tx.put(WEBHOOKS, webhook), webhook.secrets[0].value)
        webhook = put.applied_to(stored, stream, tx.now)
        if permissions.owns_webhook(caller, stored):
            webhook = replace(webhook, token_id=caller.token_id, scopes=caller.scopes)
        # Any put ends a back-off, so that a receiver which has been mended need not wait it out.
        webhook = tx.put(WEBHOOKS, replace(webhook, revision=new_revision(), needs_attention=True))
        return Put(webhook, webhook.secrets[0].value if put.rotate_secret else None)

    done = await fleet.store.write(caller, command, [(WEBHOOKS, put.name)])
    fleet.webhooks_changed.set()
    return done.value


async def delete_webhook(fleet: Fleet, caller: Caller, name: str) -> Webhook:
    fleet.limits.check_id("name", name)

    async def command(tx: Transaction) -> Webhook:
        webhook = await tx.get(WEBHOOKS, name)
        if webhook is None:
            raise _no_such_webhook()
        if not permissions.may_stop_webhook(caller, webhook):
            raise _not_the_callers()
        tx.remove(WEBHOOKS, name)
        return webhook

    return (await fleet.store.write(caller, command, [(WEBHOOKS, name)])).value


async def _check(fleet: Fleet, caller: Caller, put: PutWebhook, check_stream: CheckStream) -> None:
    """Makes the checks that are too slow for the tenant's lock. Delivery repeats them all."""
    stored = await fleet.store.get(caller.tenant, WEBHOOKS, put.name)
    _authorize(caller, put, stored)
    if put.url is not ABSENT:
        _check_url(fleet, put.url)
    await check_stream(caller, put.stream_over(stored, fleet.limits))
    if put.after:
        await _check_cursor(fleet, caller, put.after, "is not in this tenant's retained change log")
    elif stored and stored.paused and put.paused is False:
        await _check_cursor(fleet, caller, stored.cursor, "is needed, since it fell behind the retained log")


def _check_url(fleet: Fleet, text: str) -> None:
    url = parse_url(text)
    if url is None:
        raise invalid("url", "must be an http:// or https:// address")
    if not fleet.policy.webhook_hosts.allows(url):
        host = url.netloc.decode()
        raise invalid("url", f"leads to {host}, which is not in the gateway's setting webhooks.allowed_hosts")


async def _check_cursor(fleet: Fleet, caller: Caller, cursor: Cursor, problem: str) -> None:
    try:
        await log.verify(fleet.store.reader(caller.tenant), cursor)
    except Fault as fault:
        if fault.code in TRANSIENT:
            raise
        raise invalid("after", f"{problem}. The query `{{ cursor }}` gives the log's head") from None


def _authorize(caller: Caller, put: PutWebhook, stored: Webhook | None) -> None:
    if stored is None:
        if put.url is ABSENT and put.document is ABSENT:
            raise _no_such_webhook()
    elif not (permissions.may_stop_webhook if put.only_pauses else permissions.owns_webhook)(caller, stored):
        raise _not_the_callers()


def _no_such_webhook() -> Refusal:
    return refusal(ErrorCode.NOT_FOUND, "There is no webhook with this name.")


def _not_the_callers() -> Refusal:
    message = "A webhook is its owner's to change or resume. MODERATE may only pause or delete it."
    return refusal(ErrorCode.PERMISSION_DENIED, message)
