"""Clients that press on throttles, and that pause, resume and change them."""

import asyncio

from tests.chaos.events import with_its_terms
from tests.chaos.task_workload import (
    BACKLOG,
    FAIRNESS_KEYS,
    PARENT,
    PLAIN,
    POLLED_FOR,
    SLOW,
    THROTTLE_SETS,
    days_ahead,
    naming,
    needing,
)
from tests.chaos.throttles import ACME, ANN, LIMITS, LOOSE, PAUSED, TIGHT


class ThrottleWorkload:
    def __init__(self, habits):
        self._habits = habits
        self._random = habits.random
        self._deadline = days_ahead(7)
        self._bursting = asyncio.Lock()

    async def prepare(self, caller):
        for name in LIMITS:
            await self._put(caller, name, TIGHT)

    async def submit_a_burst(self, caller, rival):
        """One burst at a time, since a calm must drain them at as little as one start a second."""
        if not self._bursting.locked():
            async with self._bursting:
                await self._burst(caller, rival)

    async def _burst(self, caller, rival):
        """More at once than their throttles allow, for several fairness keys."""
        if (await caller.insist("tasks")).answer["totalCount"] >= BACKLOG:
            return
        uses, capability = self._random.choice(THROTTLE_SETS), self._random.choice([*POLLED_FOR, "common"])
        burst = [
            self._task(uses, capability, title=title, fairnessKey=self._random.choice(FAIRNESS_KEYS))
            for title in self._random.choices([PLAIN, SLOW], k=5)
        ]
        tasks = await self._habits.submit_together(caller, rival, burst)
        for task in reversed(tasks):
            await caller.attempt("task", id=task["id"])

    async def change(self, caller):
        name = self._random.choice(list(LIMITS))
        if self._habits.chance(0.4):
            await self._put(caller, name, PAUSED)
            await asyncio.sleep(self._random.uniform(0, 1))
        await self._put(caller, name, self._random.choice([TIGHT, LOOSE]))

    async def submit_during_a_pause(self, caller, rival):
        await self._put(caller, ACME[0], PAUSED)
        fields = self._task([ACME, ANN], "left", title=PARENT)
        task = (await self._habits.keyed(caller, rival, "submitTask", "body", **fields))["task"]
        await caller.insist("task", id=task["id"])
        await self._put(caller, ACME[0], TIGHT)

    async def resume(self, caller, history):
        """A pause that got no answer may take effect after its client has resumed the throttle."""
        puts = [each for each in history.changes("throttleAction") if each["throttleAction"] == "PUT"]
        for name, setting in {each["throttleName"]: each["actor"] for each in puts}.items():
            if setting == PAUSED:
                await self._put(caller, name, TIGHT)

    async def feed_the_pollers(self, caller, use):
        """Two for different pollers, so that the second needs the news that its throttle is free."""
        await self._put(caller, use[0], TIGHT)
        for capability in POLLED_FOR:
            selector = {"capabilities": ["common", capability]}
            key, terms = self._habits.new_name(), {"selector": selector, "throttles": naming([use])}
            await caller.insist("submitTask", key=key, body=key, title=SLOW, **terms)

    async def _put(self, caller, name, setting):
        await caller.insist("putThrottle", name=name, **LIMITS[name][setting])

    def _task(self, uses, capability, **more):
        fields = {
            "selector": needing(capability),
            "throttles": naming(uses),
            "priority": 0,
            "retry": {"maxAttempts": 2, "backoffMs": 200},
            "deadline": self._deadline,
        }
        return with_its_terms(fields | more)
