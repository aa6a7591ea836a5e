"""The background job that keeps a sender running for each webhook that is not paused."""

import asyncio
from dataclasses import dataclass
from typing import NoReturn

from muster.fleet.background.leader import Leader
from muster.fleet.background.loops import Background, surviving, wait_at_most
from muster.fleet.fleet import Fleet
from muster.fleet.webhooks import progress
from muster.gateway.execution.engine import Engine
from muster.gateway.webhooks.calls import Calls
from muster.gateway.webhooks.sender import Sender

_REST_SECONDS = 0.05
_OUTAGE_SECONDS = 1


@dataclass
class _Running:
    sender: Sender
    task: asyncio.Task[None]
    revision: str | None = None


async def deliver(fleet: Fleet, engine: Engine, leader: Leader) -> None:
    await _Delivery(fleet, engine).run(leader)


class _Delivery:
    def __init__(self, fleet: Fleet, engine: Engine) -> None:
        self._fleet = fleet
        self._engine = engine
        self._calls = Calls(fleet.policy.webhook_hosts, fleet.policy.webhook_seconds)
        self._background = Background()
        self._running: dict[str, dict[str, _Running]] = {}
        """By tenant, and then by name."""
        self._changed_tenants: set[str] = set()
        """A tenant stays here through an outage, which may hide that its commit went through."""

    async def run(self, leader: Leader) -> NoReturn:
        changed = self._fleet.webhooks_changed
        self._changed_tenants.update(await progress.tenants_to_attend(leader, all_active=True))
        try:
            while True:
                await leader.for_each(list(self._changed_tenants), self._attend)
                await asyncio.sleep(_REST_SECONDS)
                await wait_at_most(_OUTAGE_SECONDS if self._changed_tenants else None, changed)
                changed.clear()
                with surviving("Finding the webhooks that have changed"):
                    self._changed_tenants.update(await progress.tenants_to_attend(leader, all_active=False))
        finally:
            await self._background.close()

    async def _attend(self, leader: Leader, tenant: str) -> None:
        revisions = await leader.write_or_defer(tenant, progress.attend)
        if revisions is None:
            return
        known = self._running.get(tenant, {})
        running = {name: each for name, each in known.items() if not each.task.done()}
        for name in revisions.keys() - running.keys():
            sender = Sender(
                self._fleet, self._engine, self._calls, progress.WebhookProgress(leader, tenant, name)
            )
            running[name] = _Running(sender, self._background.start(sender.run()), revisions[name])
        for name, each in running.items():
            if each.revision != revisions.get(name):
                each.revision = revisions.get(name)
                each.sender.wake()
        self._running[tenant] = running
        self._changed_tenants.discard(tenant)
