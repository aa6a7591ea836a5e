"""Lets the background jobs sleep until their work is nearly due."""

import asyncio
from collections.abc import Callable
from datetime import timedelta

from muster.store.queries.due_rows import any_tenant
from muster.store.reader import Condition
from muster.store.store import Store

# Deadlines are polled for, since renewals and heartbeats log no change. A deadline is at least a second away
# when it is set, so a look sees it in time. `fleet.jobs` sets the alarm itself for a task's shorter delay.
LOOK_SECONDS = 1
AHEAD_SECONDS = 1.25


class Lookahead:
    """Looks ahead for all the jobs, in one statement."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._alarms: dict[Condition, asyncio.Event] = {}
        self._found: set[Condition] = set()

    def alarm(self, having: Condition, event: asyncio.Event | None = None) -> asyncio.Event:
        """An event that each look sets if some tenant will soon meet `having`, which may use `now`."""
        return self._alarms.setdefault(having, event or asyncio.Event())

    def watch(self, having: Condition) -> Callable[[], bool]:
        """Gives a function that tells whether the last look found a tenant that meets `having`."""
        self.alarm(having)
        return lambda: having in self._found

    async def look(self) -> None:
        soon = self._store.clock.now() + timedelta(seconds=AHEAD_SECONDS)
        [answers] = await self._store.across_tenants().rows(any_tenant(tuple(self._alarms)), now=soon)
        self._found = {having for having, is_near in zip(self._alarms, answers, strict=True) if is_near}
        for having in self._found:
            self._alarms[having].set()
