"""`Fleet`: the store, settings and shared services that every use case is given."""

import asyncio
from collections.abc import Callable
from dataclasses import field
from datetime import timedelta

from muster.fleet.feed.feed import Feed
from muster.fleet.prefetch import PrefetchHints
from muster.fleet.tokens import Tokens
from muster.fleet.wakeups.waiters import Waiters
from muster.model.errors import Error
from muster.model.records import record
from muster.model.tunnels import Address
from muster.outbound.allowed_hosts import AllowedHosts
from muster.store.store import Store
from muster.subjects.directory import Directory


@record
class Policy:
    worker_registry: bool = True
    retention: timedelta = timedelta(days=62)
    idle_batch_seconds: float = 30
    recipient_poll_seconds: float = 2
    prune_seconds: float = 60
    expiry_grace: timedelta = timedelta(seconds=10)
    webhook_hosts: AllowedHosts = field(default_factory=AllowedHosts)
    webhook_seconds: float = 15


class Fleet:
    """A use case is a function that takes this first, and bears the name that the API gives it."""

    def __init__(
        self, store: Store, directory: Directory, policy: Policy, address: Address | None = None
    ) -> None:
        self.store = store
        self.limits = store.limits
        self.directory = directory
        self.policy = policy
        self.address = address
        """This gateway's address, as its own host sees it. None if another server embeds it."""
        self.tokens = Tokens(store)
        self.feed = Feed(store, policy.idle_batch_seconds)
        self.waiters = Waiters(store, self.feed)
        self.prefetch_hints = PrefetchHints()
        self.webhooks_changed = asyncio.Event()
        """Wakes the delivery of webhooks, if this gateway is the leader."""
        self.refusal_observers: list[Callable[[Error], None]] = []
        """Told of each refusal that a caller is given."""

    async def close(self) -> None:
        await self.waiters.close()
        await self.feed.close()
