"""Clients whose tasks share a few workspaces. The pollers serve them like any others."""

import asyncio

from tests.chaos.events import with_its_terms
from tests.chaos.history import POOL
from tests.chaos.task_workload import BACKLOG, FLAKY, PARENT, PLAIN, POLLED_FOR, days_ahead, needing

# More than the pool has machines, so that some share one.
NAMES = ["north", "south", "east", "west"]


class WorkspaceWorkload:
    def __init__(self, habits):
        self._habits = habits
        self._random = habits.random
        self._deadline = days_ahead(7)

    async def submit(self, caller, rival):
        """Two at once, which race for the machine. One that is not due keeps it from being reaped."""
        if (await caller.insist("tasks")).answer["totalCount"] >= BACKLOG:
            return
        name = self._random.choice(NAMES)
        keeper = await self._submit(caller, rival, name, PLAIN, notBefore=days_ahead(5))
        for title in (PLAIN, self._random.choice([FLAKY, PARENT])):
            task = await self._submit(caller, rival, name, title)
        await caller.attempt("task", id=task["id"])
        await asyncio.sleep(self._random.uniform(0, 2))
        await caller.insist("cancelTask", id=keeper["id"])

    async def _submit(self, caller, rival, name, title, **more):
        fields = {
            "title": title,
            "selector": needing(self._random.choice(POLLED_FOR)),
            "pool": POOL,
            "workspace": name,
            "priority": 0,
            "escalations": [],
            "retry": {"maxAttempts": 2, "backoffMs": 200},
            "deadline": self._deadline,
        }
        fields = with_its_terms(fields | more)
        return (await self._habits.keyed(caller, rival, "submitTask", "body", **fields))["task"]
