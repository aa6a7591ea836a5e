"""Reads schedules for one caller."""

import asyncio
from collections.abc import Awaitable
from datetime import datetime
from functools import cached_property

import orjson

from muster.fleet.paging import page_of
from muster.fleet.work.content import ContentReader
from muster.model import permissions
from muster.model.paging import Page
from muster.model.schedules import Schedule
from muster.store.queries import schedules as queries
from muster.store.queries.schedules import SCHEDULES
from muster.store.store import LONG_TEXT_ROWS


class ScheduleReader(ContentReader):
    def schedule(self, name: str) -> Awaitable[Schedule | None]:
        self.fleet.limits.check_id("name", name)
        return self._get(SCHEDULES, name)

    def schedules(self, first: int, after: str | None) -> Awaitable[Page[Schedule]]:
        self.fleet.limits.check_first(first)
        return page_of(self.fleet.store, self.tenant, SCHEDULES, (), first, after, self.head)

    async def schedule_body(self, schedule: Schedule) -> object:
        if not (schedule.body and permissions.may_see_body_of_schedule(self.caller, schedule)):
            return None
        text = schedule.body.text
        if text is None:
            await self.make_room(schedule.body.size)
            text = await self.fleet.store.related(
                self.tenant, queries.bodies_of_owner, schedule.id, schedule.owner, rows=LONG_TEXT_ROWS
            )
        return orjson.Fragment(text) if text else None

    async def next_times(self, schedule: Schedule, first: int, after: datetime | None) -> list[datetime]:
        # One request may ask for 50,000 times, some of them years apart. Others are served between any two.
        times = []
        async with self._calendar:
            for time in schedule.next_times(first, after or self.fleet.store.clock.now()):
                times.append(time)
                await asyncio.sleep(0)
        return times

    @cached_property
    def _calendar(self) -> asyncio.Lock:
        return asyncio.Lock()
