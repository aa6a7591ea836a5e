"""Each time makes one task, whichever gateway is the leader and whatever the clock does."""

import asyncio
import secrets
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from muster.fleet.background.leader import TERM, Leader
from muster.fleet.clock_jumps import ClockJumps
from muster.fleet.schedules import fire
from muster.model.callers import Caller, Scope
from muster.store.queries import duties
from tests.execution.sites import open_site
from tests.operations.probes import scrape
from tests.support.schedules import HISTORY, JOB, count_tasks, create, times_of
from tests.support.statements import statements_sent
from tests.support.waiting import eventually

SECOND, MINUTE = timedelta(seconds=1), timedelta(minutes=1)
START = datetime(2030, 1, 1, 12, 0, 30, tzinfo=UTC)
EVERY_MINUTE = "* * * * *"


@pytest.mark.heavy
@pytest.mark.parametrize("backend", ["postgres"], indirect=True)
async def test_three_gateways_make_one_task_for_each_time_as_the_duties_change_hands(
    clock, embed_gateway, database
):
    settings = {"gateway": {"public_metrics": True}}
    gateways = [await embed_gateway(database, settings=settings) for _ in range(3)]
    client, names = await gateways[0].tenant().client(), [f"s{number}" for number in range(30)]
    await asyncio.gather(*(create(client, name, "0 * * * *", overlap="ALLOW") for name in names))

    async def on_duty():
        return [each for each in gateways if (await scrape(each))("muster_holds_duties")]

    async def have_fired(rounds):
        return await count_tasks(client) >= rounds * len(names)

    for rounds, hour in enumerate((13, 14, 15), 1):
        leader, *_ = await eventually(on_duty)
        clock.set(f"2030-01-01T{hour}:00:00")
        await leader.restart()
        await eventually(lambda rounds=rounds: have_fired(rounds))

    expected = [(f"2030-01-01T{hour}:00:00+00:00", "FIRED") for hour in (13, 14, 15)]
    assert [await times_of(client, name) for name in names] == [expected] * len(names)
    assert await count_tasks(client) == 3 * len(names)


steps = st.one_of(
    st.tuples(st.just("wait"), st.sampled_from([1, 29, 60, 60, 61, 600, -1, -60, -125, -660])),
    st.tuples(st.just("sweep"), st.lists(st.integers(0, 2), min_size=1, max_size=3)),
    st.tuples(
        st.just("put"), st.sampled_from([{}, {"paused": True}, {"paused": False}, {"cron": "*/2 * * * *"}])
    ),
    st.tuples(st.just("remake"), st.none()),
)


class Trial:
    """Three gateways that all believe that they are the leader, as just after a change of hands."""

    def __init__(self, sites, fence):
        self.sites, self.fence = sites, fence
        self.owner = Caller(secrets.token_hex(6), "owner", tuple(Scope))
        self.set_time(START)

    def set_time(self, time):
        self.now = time
        for site in self.sites:
            site.store.clock.time = time

    async def wait(self, seconds):
        self.set_time(self.now + seconds * SECOND)

    async def sweep(self, numbers):
        on_duty = [Leader(self.sites[number].store, self.fence) for number in numbers]
        on_duty[0].uptime.note_write(self.now - 1.5 * SECOND)
        on_duty[0].uptime.note_write(self.now)
        await ClockJumps().look(on_duty[0])
        await asyncio.gather(*map(fire.sweep, on_duty))

    async def put(self, fields):
        fields = {"name": "s", "cron": EVERY_MINUTE, "task": JOB, "overlap": "ALLOW"} | fields
        await self.sites[0].mutate(self.owner, "putSchedule", **fields)

    async def remake(self, _):
        await self.delete()
        await self.put({})

    async def delete(self):
        await self.sites[1].mutate(self.owner, "deleteSchedule", name="s")

    async def play(self, steps):
        await self.put({})
        for name, argument in steps:
            await getattr(self, name)(argument)
        # Whatever went before, it then keeps time again.
        await self.put({"paused": False})
        await self.sweep([0])
        coming = (self.now + 2 * MINUTE).replace(second=0)
        for time in (coming - MINUTE, coming):
            self.set_time(time)
            await self.sweep([0, 1, 2])

        document = f'{{ schedule(name: "s") {{ {HISTORY} }} tasks {{ totalCount }} }}'
        found = await self.sites[2].query(self.owner, document)
        await self.delete()
        fired = Counter(each["dueAt"] for each in found["schedule"]["history"] if each["submittedTask"])
        assert set(fired.values()) == {1}
        assert fired.total() == found["tasks"]["totalCount"]
        assert coming.isoformat() in fired


@pytest.mark.heavy
async def test_no_time_makes_two_tasks_and_a_schedule_always_goes_on(database, cleanup):
    sites = [await cleanup.enter_async_context(open_site(database)) for _ in range(3)]
    fence, loop = await duties.hold(sites[0].store, "trial", TERM), asyncio.get_running_loop()

    @settings(
        max_examples=40,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.lists(steps, min_size=8, max_size=20))
    def check(drawn):
        asyncio.run_coroutine_threadsafe(Trial(sites, fence).play(drawn), loop).result()

    await asyncio.to_thread(check)


@pytest.mark.parametrize("has_keys", [False, True])
async def test_the_statements_of_a_commit_do_not_grow_with_its_firings(database, has_keys):
    async with open_site(database) as site:
        fence = await duties.hold(site.store, "trial", TERM)

        async def statements_for(count):
            trial = Trial([site], fence)
            await site.mutate(trial.owner, "putThrottle", name="each", maxRunning=1)
            for name in map(str, range(count)):
                terms = (
                    {"fairnessKey": name, "throttles": [{"name": "each", "key": name}]} if has_keys else {}
                )
                await trial.put({"name": name, "overlap": "SKIP", "task": JOB | terms})
            await trial.wait(60)
            with statements_sent(lambda sent: sent.tenant == trial.owner.tenant) as sent:
                await fire.sweep(Leader(site.store, fence))
            tasks = await site.query(trial.owner, "{ tasks { totalCount } }")
            assert tasks["tasks"]["totalCount"] == count
            return len(sent)

        assert await statements_for(40) == await statements_for(2)
