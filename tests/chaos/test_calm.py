"""A calm, and the checks after it, blame the gateways for all that they did wrong and for nothing else."""

import asyncio
import time
from random import Random

import pytest

from tests.chaos.caller import PRINCIPALS, Caller
from tests.chaos.calm import Calm
from tests.chaos.checkers import abandoned_places_lapse, violations
from tests.chaos.deployment import TENANT, deployed
from tests.chaos.faults import AHEAD_SECONDS, HOUR
from tests.chaos.habits import Habits
from tests.chaos.history import FULL_POOL, POLLERS, History
from tests.chaos.outcome import read_log, read_the_rest
from tests.chaos.run import fill_the_pool
from tests.chaos.task_workload import needing
from tests.chaos.weather import PLACE_SECONDS
from tests.chaos.workload import DONE, POLL_MS, Workload
from tests.support.waiting import PATIENCE, eventually

pytestmark = pytest.mark.heavy

POLL = {"key": "poll", "workerId": POLLERS[0], "ttlSeconds": 60}
AT_ONCE = 0


class Scene:
    """The workload's workers on SQLite, with no client at work."""

    async def set_up(self, deployment):
        self.deployment, [self.gateway] = deployment, deployment.gateways
        self.reader = await self.gateway.tenant(TENANT).client()
        self.history = History(start=await fill_the_pool(self.reader))
        tokens = {name: (await self.gateway.tenant(TENANT).client(name)).token for name in PRINCIPALS}
        self.caller, self.poller = (Caller(self.history, deployment.ports, tokens, Random(1)) for _ in "ab")
        self.workload = Workload(Habits(Random(1)))
        await self.workload.prepare(self.caller)
        self.calm = Calm(self.history, self.reader, self.workload.throttles, self.caller)

    async def submit(self, key, **fields):
        call = await self.caller.insist("submitTask", key=key, body=key, selector=needing("left"), **fields)
        return call.answer["task"]["id"]

    async def until_logged(self, field, value):
        async def is_logged():
            await read_log(self.history, self.reader)
            return any(change[field] == value for change in self.history.changes(field))

        await eventually(is_logged)

    async def failing_checkers(self):
        await read_the_rest(self.history, self.reader, self.deployment)
        return [name for name, found in violations(self.history).items() if found]


@pytest.fixture
async def scene():
    async with deployed("sqlite") as deployment:
        await (scene := Scene()).set_up(deployment)
        yield scene
        scene.caller.disconnect()
        scene.poller.disconnect()


async def test_the_place_of_a_killed_poll_outlasts_a_calm_and_then_lapses(scene):
    task_id = await scene.submit("in vain", pool=FULL_POOL)
    poll = asyncio.create_task(scene.poller.attempt("beginRun", waitMs=POLL_MS, **POLL))
    await scene.until_logged("leaseState", "WAITING")
    await scene.gateway.kill()
    await poll
    await scene.gateway.start()
    await scene.caller.insist("cancelTask", id=task_id)

    assert await scene.calm.is_quiet_by(AT_ONCE)
    assert await scene.failing_checkers() == ["abandoned_places_lapse"]

    scene.deployment.clock.step(PLACE_SECONDS)
    assert await scene.calm.is_quiet_by(time.monotonic() + PATIENCE, [abandoned_places_lapse])
    assert await scene.failing_checkers() == []


async def test_a_run_that_begins_after_its_calm_is_late_and_not_lost(scene):
    assert await scene.calm.is_quiet_by(AT_ONCE)
    scene.calm.move_on()
    await scene.workload.feed_a_poller(scene.caller, POLLERS[0])
    assert not await scene.calm.is_quiet_by(AT_ONCE)

    begun = await scene.poller.insist("beginRun", **POLL)
    await scene.poller.insist("settleRun", id=begun.answer["run"]["id"], **DONE)

    assert await scene.failing_checkers() == ["calms_end_in_time"]


async def test_a_key_outlasts_a_pruning_while_the_clock_is_ahead(scene):
    old = await scene.submit("old")
    await scene.caller.insist("cancelTask", id=old)
    scene.deployment.clock.step(2 * HOUR)
    fresh = await scene.submit("fresh")
    await scene.caller.insist("cancelTask", id=fresh)

    scene.deployment.clock.step(AHEAD_SECONDS)
    await scene.gateway.restart()  # A gateway prunes when it takes up the duties.

    async def has_pruned():
        return await scene.submit("old") != old

    await eventually(has_pruned)
    assert await scene.submit("fresh") == fresh
