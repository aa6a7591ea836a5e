"""A client that keeps schedules going through each storm, and puts, pauses and triggers them meanwhile."""

import asyncio
from datetime import UTC, datetime

from tests.chaos.events import with_its_terms
from tests.chaos.history import SCHEDULED
from tests.chaos.outcome import read_log
from tests.chaos.task_workload import FLAKY, PLAIN, POLLED_FOR, needing
from tests.support.waiting import eventually

OVERLAPS = {"eager-0": "ALLOW", "eager-1": "ALLOW", "patient-0": "SKIP", "patient-1": "SKIP"}
EAGER = [name for name, overlap in OVERLAPS.items() if overlap == "ALLOW"]


class ScheduleWorkload:
    def __init__(self, habits):
        self._habits = habits
        self._random = habits.random

    async def bring_a_time(self, caller, rival, clock, history, reader):
        """Steps the clock to the next minute for good, since a short run might see none begin."""
        await self._put_all(caller)
        clock.step(60 - datetime.now(UTC).second)

        async def have_fired():
            await read_log(history, reader)
            return {each["scheduleName"] for each in history.changes("dueAt") if each["dueAt"]} == set(
                OVERLAPS
            )

        await eventually(have_fired)
        await self._trigger(caller, rival)

    async def keep_going(self, caller, rival):
        """They rest in a calm, or the log would never end."""
        await self._put_all(caller)
        while not self._habits.finishing:
            await asyncio.sleep(self._random.uniform(0.2, 1.5))
            name = self._random.choice(list(OVERLAPS))
            if self._habits.chance(0.3):
                await self._trigger(caller, rival)
            elif self._habits.chance(0.3):
                await caller.insist("putSchedule", name=name, paused=True)
            await self._put(caller, name)
        for name in OVERLAPS:
            await caller.insist("putSchedule", name=name, paused=True)

    async def _trigger(self, caller, rival):
        await self._habits.keyed(caller, rival, "triggerSchedule", name=self._random.choice(EAGER))

    async def _put_all(self, caller):
        for name in OVERLAPS:
            await self._put(caller, name)

    async def _put(self, caller, name):
        task = {
            "body": SCHEDULED + name,
            "title": self._random.choice([PLAIN, FLAKY]),
            "selector": needing(self._random.choice(POLLED_FOR)),
            "priority": self._random.randint(-1, 2),
        }
        fields = {"cron": "* * * * *", "overlap": OVERLAPS[name], "paused": False}
        await caller.insist("putSchedule", name=name, task=with_its_terms(task), **fields)
