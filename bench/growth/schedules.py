"""Schedules that all fall due at one instant."""

import asyncio
import time
from datetime import timedelta

from bench.growth.figures import Figures
from muster.fleet import jobs
from muster.model.callers import Caller
from muster.model.changes import ScheduleAction, ScheduleChanged
from muster.store.writer import Commit
from tests.execution.sites import Site, new_owner

_AT_ONCE = 100
_LEAD_SECONDS = 3  # Long enough for the jobs to start before the schedules are due.
_PATIENCE_SECONDS = 120
_ZONES = ("UTC", "Europe/Berlin", "America/New_York", "Australia/Sydney")


async def _put(site: Site, owner: Caller, number: int) -> None:
    task = {"selector": {"capabilities": [f"job-{number % 10}"]}, "body": {"customer": number}}
    zone = _ZONES[number % len(_ZONES)]
    await site.mutate(owner, "putSchedule", name=f"s{number}", cron="0 * * * *", timeZone=zone, task=task)


async def _longest_wait(site: Site, caller: Caller, done: asyncio.Event) -> float:
    """Of a caller who submits a task and reads it back, twenty times a second."""
    waits: list[float] = []
    while not done.is_set():
        began = time.perf_counter()
        made = await site.mutate(caller, "submitTask", "task { id }", key=str(began), selector={}, body=1)
        await site.query(caller, "query ($id: ID!) { task(id: $id) { state } }", id=made["task"]["id"])
        waits.append(time.perf_counter() - began)
        await asyncio.sleep(0.05)
    return max(waits)


async def schedules(site: Site, size: int) -> Figures:
    """N schedules due at once"""
    owner, clock = new_owner(), site.store.clock
    due_at = (clock.time + timedelta(hours=1)).replace(minute=0)
    for start in range(0, size, _AT_ONCE):
        await asyncio.gather(*(_put(site, owner, number) for number in range(start, start + _AT_ONCE)))

    fired_at: list[float] = []
    done = asyncio.Event()

    def note(commit: Commit) -> None:
        fired_at.extend(
            time.perf_counter()
            for each in commit.changes
            if isinstance(each, ScheduleChanged) and each.schedule_action is ScheduleAction.FIRED
        )
        if len(fired_at) >= size:
            done.set()

    site.store.writer.observers.append(note)
    zero = time.perf_counter() + _LEAD_SECONDS
    clock.now = lambda: due_at + timedelta(seconds=time.perf_counter() - zero)
    async with jobs.running(site.fleet), asyncio.timeout(_PATIENCE_SECONDS):
        own, other = await asyncio.gather(*(_longest_wait(site, each, done) for each in (owner, new_owner())))
    assert len(fired_at) == size
    return {
        "from due to the last": fired_at[-1] - zero,
        "own tenant's longest": own,
        "another's longest": other,
    }
