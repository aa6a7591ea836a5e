"""What live queries cost, and how they meet slow readers and outages."""

import asyncio
import gc
import json
import weakref
from types import SimpleNamespace

import pytest

from muster.fleet.feed import feed
from muster.gateway.execution import live
from muster.gateway.execution.operations import Request
from muster.gateway.execution.subscribers import Subscriber
from muster.gateway.execution.subscriptions import Subscriptions
from muster.model.errors import Fault, FaultCode
from tests.execution.sites import new_owner, open_site
from tests.support.live import live_document
from tests.support.waiting import eventually

TOTAL = "{ workerStats { total } }"


class Reader:
    """A sink that keeps the totals that it is sent."""

    def __init__(self):
        self.totals = []
        self.sent_at = []
        self.errors = []
        self.is_reading = asyncio.Event()
        self.is_reading.set()

    def put(self, message):
        self.totals.append(json.loads(message)["data"]["live"]["workerStats"]["total"])
        self.sent_at.append(asyncio.get_running_loop().time())

    @property
    def is_congested(self):
        return not self.is_reading.is_set()

    async def drained(self):
        await self.is_reading.wait()


class Stage:
    def __init__(self, site):
        self.site = site
        self.owner = new_owner()
        self.subscriptions = Subscriptions(on_live_execution=self._count)
        self.executions = 0
        self.subscribers = []
        self.operations = weakref.WeakSet()

    def _count(self):
        self.executions += 1

    async def subscribe(self, count=1, interval_ms=50):
        request = Request(live_document(TOTAL, interval_ms))
        operations = [await self.site.engine.prepare(self.owner, request) for _ in range(count)]
        self.operations.update(operations)
        readers = [Reader() for _ in operations]
        for reader, operation in zip(readers, operations, strict=True):
            self.subscribers.append(Subscriber(reader, b"", b"", reader.errors.extend))
            self.subscriptions.subscribe(self.subscribers[-1], operation)
        await eventually(lambda: all(reader.totals for reader in readers))
        return readers

    async def register(self, name):
        await self.site.register(self.owner, name)


@pytest.fixture
async def stage(database, monkeypatch):
    """Only the log brings an execution."""
    monkeypatch.setattr(live, "REFRESH_SECONDS", 3_600)
    async with open_site(database) as site:
        stage = Stage(site)
        yield stage
        await stage.subscriptions.close()


async def test_a_thousand_subscribers_share_each_execution(stage):
    readers = await stage.subscribe(1_000)
    await stage.register("a")

    await eventually(lambda: all(reader.totals == [0, 1] for reader in readers))
    assert stage.executions == 2


async def test_an_end_users_query_runs_again_only_when_its_task_changes(stage):
    site, owner, users = stage.site, stage.owner, Stage(stage.site)
    task = (await site.mutate(owner, "submitTask", "task { id }", key="k", selector={}, body=1))["task"]["id"]
    made = await site.mutate(owner, "createTaskToken", "secret", taskId=task)
    token = await site.fleet.tokens.find(made["secret"])
    request, states = Request(live_document(f'{{ task(id: "{task}") {{ state }} }}', 50)), []
    user = Subscriber(SimpleNamespace(is_congested=False, put=states.append), b"", b"", states.extend)
    users.subscriptions.subscribe(user, await site.engine.prepare(token.caller, request))
    (monitor,) = await stage.subscribe()

    for total in (1, 2, 3):
        await stage.register(f"w{total}")
        await eventually(lambda total=total: monitor.totals[-1] == total)
    await site.mutate(owner, "cancelTask", id=task)

    await eventually(lambda: b"CANCELLED" in states[-1])
    assert users.executions == 2
    await users.subscriptions.close()


async def test_answers_are_an_interval_apart_and_the_last_is_the_present_one(stage):
    (reader,) = await stage.subscribe(interval_ms=200)
    for number in range(30):
        await stage.register(f"w{number}")

    await eventually(lambda: reader.totals[-1] == 30)
    assert min(map(float.__sub__, reader.sent_at[1:], reader.sent_at)) > 0.199


async def test_an_idle_query_is_executed_again_but_sends_nothing(stage, monkeypatch):
    monkeypatch.setattr(live, "REFRESH_SECONDS", 0.05)
    (reader,) = await stage.subscribe()

    await eventually(lambda: stage.executions > 3)
    assert reader.totals == [0]


async def test_a_slow_reader_skips_to_the_newest_answer_and_holds_nobody_up(stage):
    slow, quick = await stage.subscribe(2)
    slow.is_reading.clear()
    for count, name in enumerate("abc", 1):
        await stage.register(name)
        await eventually(lambda count=count: quick.totals[-1] == count)

    slow.is_reading.set()

    await eventually(lambda: slow.totals == [0, 3])
    assert quick.totals == [0, 1, 2, 3]


async def test_nothing_is_executed_or_kept_for_those_who_do_not_read_or_have_left(stage):
    (slow,) = await stage.subscribe()
    await stage.subscribe(interval_ms=60)
    stage.subscriptions.unsubscribe(stage.subscribers[1])
    slow.is_reading.clear()
    elsewhere = Stage(stage.site)
    elsewhere.owner = stage.owner
    (later,) = await elsewhere.subscribe(interval_ms=200)

    await stage.register("a")

    await eventually(lambda: later.totals == [0, 1])
    await elsewhere.subscriptions.close()
    gc.collect()
    assert len(stage.operations) == 1
    assert stage.executions == 2


async def test_an_outage_delays_the_answer_and_does_not_end_the_stream(stage, monkeypatch):
    (reader,) = await stage.subscribe()

    async def fail(_work):
        raise Fault(FaultCode.UNAVAILABLE, "The database is away.")

    with monkeypatch.context() as outage:
        outage.setattr(stage.site.store.database, "read", fail)
        await stage.register("a")
        await eventually(lambda: stage.executions > 2)

    await eventually(lambda: reader.totals == [0, 1])
    assert reader.errors == []


async def test_a_stock_executor_gets_an_event_for_each_move(stage):
    events = aiter(feed.LiveWatch(stage.site.fleet.feed, stage.owner.tenant, 0.05))
    first = await anext(events)
    await stage.register("a")

    assert (await anext(events)).cursor.position > first.cursor.position
    await events.aclose()
