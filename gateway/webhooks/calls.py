"""Signs and posts batches, within a limit on the memory and the connections that calls hold."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime
from weakref import WeakValueDictionary

import standardwebhooks

from muster.model.shares import Shares
from muster.model.webhooks import Webhook
from muster.outbound.allowed_hosts import AllowedHosts, parse_url
from muster.outbound.poster import Poster, PostFailed

BATCH_BYTES = 64 * 1024
"""Web frameworks take a body of this size by default."""

# A call counts as at least this much, so these limits are also 2,048 and 512 connections.
_CALL_BYTES = 64 * 1024
_WORKING_BYTES = 128 * 1024 * 1024
_FAILING_BYTES = 32 * 1024 * 1024
_LARGEST_NEED_BYTES = _FAILING_BYTES // 4
_POLL_SECONDS = 0.1
_START_SECONDS = 0.002


class _StartLimiter:
    """Spaces the starts of calls, or a change that wakes hundreds of webhooks would hold up every request."""

    def __init__(self) -> None:
        self._start = asyncio.Lock()
        self._groups: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()

    async def wait(self, group: object) -> None:
        """Groups are served round-robin, however many calls each has waiting."""
        async with self._groups.setdefault(group, asyncio.Lock()):
            await self._start.acquire()
        asyncio.get_running_loop().call_later(_START_SECONDS, self._start.release)


def _group(tenant: str, webhook: Webhook) -> object:
    return tenant, webhook.failing_since is None


class Calls:
    """Failing webhooks have a limit of their own, and each limit keeps a reserve for other tenants."""

    def __init__(self, hosts: AllowedHosts, seconds: float) -> None:
        self._hosts = hosts
        self._poster = Poster(seconds)
        self._starts = _StartLimiter()
        self._working, self._failing = Shares(_WORKING_BYTES), Shares(_FAILING_BYTES)

    @asynccontextmanager
    async def reserve(self, tenant: str, webhook: Webhook, size: int) -> AsyncIterator[Callable[[int], bool]]:
        """Surrounds making a batch of about `size` bytes, and posting it.

        Yields a function that takes the true size, and says whether that fits too.
        """
        shares, held = self._failing if webhook.failing_since else self._working, 0

        def grow_to(size: int) -> bool:
            nonlocal held
            # Even a body beyond the whole limit must be sent.
            needed = min(size, _LARGEST_NEED_BYTES) - held
            if needed > 0 and not shares.has_room(tenant, needed):
                return False
            shares.take(tenant, max(size - held, 0))
            held = max(size, held)
            return True

        await self._starts.wait(_group(tenant, webhook))
        while not grow_to(max(size, _CALL_BYTES)):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        try:
            yield grow_to
        finally:
            shares.give_back(tenant, held)

    async def post(self, tenant: str, webhook: Webhook, body: bytes, now: datetime) -> None:
        """Raises `PostFailed` unless the receiver has taken the webhook's pending batch."""
        url = parse_url(webhook.url)
        if url is None or not self._hosts.allows(url):
            raise PostFailed("Its host is not in the gateway's setting webhooks.allowed_hosts.")
        status = await self._poster.post(url, _headers(webhook, body, now), body, _group(tenant, webhook))
        if not 200 <= status < 300:
            note = ", and redirects are not followed" if 300 <= status < 400 else ""
            raise PostFailed(f"The receiver answered {status}{note}.")


def _headers(webhook: Webhook, body: bytes, now: datetime) -> dict[str, str]:
    assert webhook.batch_id is not None
    signers = [standardwebhooks.Webhook(secret.value) for secret in webhook.secrets_at(now)]
    return {
        "Content-Type": "application/json",
        "User-Agent": "Muster",
        "webhook-id": webhook.batch_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(signer.sign(webhook.batch_id, now, body) for signer in signers),
    }
