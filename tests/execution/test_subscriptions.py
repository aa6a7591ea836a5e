"""Shared work stays invisible: cohorts join only like subscribers, and batched reads are never stale."""

import asyncio
import json
from dataclasses import replace

import pytest

from muster.fleet.feed import tail
from muster.gateway.execution import subscriptions
from muster.gateway.execution.operations import Operation, Request
from muster.gateway.execution.subscribers import QueuedSink, Subscriber
from muster.gateway.execution.subscriptions import Subscriptions
from muster.model.callers import Scope
from tests.execution.sites import new_owner, open_site
from tests.support.waiting import eventually

READINESS = """subscription($filter: ReadinessFilter, $brief: Boolean! = false) {
    readinessChanges(filter: $filter) { changes { workerId readiness @skip(if: $brief) { reason } } }
}"""
FENCE = "query($id: ID!) { worker(id: $id) { readiness { fence } } }"


class Listener:
    def __init__(self):
        self.results = []
        self.subscriber = Subscriber(QueuedSink(self._receive), b"", b"", self._fail)

    async def _receive(self, message):
        self.results.append(json.loads(message))

    def _fail(self, errors):
        self.results.append({"data": None, "errors": errors})

    async def changes(self, count=1):
        """Wait for at least `count` changes, and return all that have come."""

        def received():
            found = [
                change
                for each in self.results
                for batch in each["data"].values()
                for change in batch["changes"]
            ]
            return found if len(found) >= count else None

        return await eventually(received)


@pytest.fixture(scope="module")
async def site(databases, backend):
    async with databases.migrated(backend) as database, open_site(database) as site:
        yield site


@pytest.fixture
async def owner(site):
    owner = new_owner()
    await site.register(owner, "first")
    await site.register(owner, "second")
    return owner


@pytest.fixture
async def listen(site):
    served = Subscriptions()

    async def listen(caller, document=READINESS, **variables):
        listener = Listener()
        served.subscribe(listener.subscriber, await site.engine.prepare(caller, Request(document, variables)))
        await eventually(lambda: listener.results)
        return listener

    listen.subscriptions = served
    yield listen
    await served.close()


@pytest.fixture
def executed(monkeypatch):
    """The batches of changes that have been executed."""
    batches, render = [], Operation.render

    def counting(operation, batch):
        if batch.changes:
            batches.append(batch)
        return render(operation, batch)

    monkeypatch.setattr(Operation, "render", counting)
    return batches


def change(worker_id, reason=None):
    return {"workerId": worker_id, "readiness": {"reason": reason}}


async def test_like_subscribers_share_one_execution(site, owner, listen, executed):
    listeners = [await listen(replace(owner, principal=f"watcher-{number}")) for number in range(5)]

    await site.report(owner, "first", 1)

    assert [await each.changes() for each in listeners] == [[change("first")]] * 5
    assert len(executed) == 1


async def test_a_subscriber_that_catches_up_joins_its_like(site, owner, listen, executed):
    document = "subscription($after: Cursor) { readinessChanges(after: $after) { changes { workerId } } }"
    start = str(await site.store.head(owner.tenant))
    early = await listen(owner, document)
    await site.report(owner, "first", 1)
    await early.changes()
    late = await listen(owner, document, after=start)
    await late.changes()
    executed.clear()

    await site.report(owner, "second", 1)

    assert await early.changes(2) == await late.changes(2) == [{"workerId": "first"}, {"workerId": "second"}]
    assert len(executed) == 1


async def test_a_cohort_outlives_the_subscriber_that_began_it(site, owner, listen):
    founder, follower = await listen(owner), await listen(owner)

    listen.subscriptions.unsubscribe(founder.subscriber)
    await site.report(owner, "first", 1)

    assert await follower.changes() == [change("first")]
    assert len(founder.results) == 1


async def test_tenants_are_never_mixed(site, listen):
    owners = [new_owner(), new_owner()]
    for owner in owners:
        await site.register(owner, "first")
    listeners = [await listen(owner) for owner in owners]

    for owner in owners:
        await site.report(owner, "first", 1, reason=owner.tenant)

    assert [await each.changes() for each in listeners] == [[change("first", each.tenant)] for each in owners]


async def test_filters_and_directives_are_never_mixed(site, owner, listen):
    everything = await listen(owner)
    filtered = await listen(owner, filter={"workerIds": ["second"]})
    brief = await listen(owner, brief=True)

    await site.report(owner, "first", 1)
    await site.report(owner, "second", 1)

    assert await everything.changes(2) == [change("first"), change("second")]
    assert await filtered.changes() == [change("second")]
    assert await brief.changes(2) == [{"workerId": "first"}, {"workerId": "second"}]


async def test_the_arguments_of_nested_fields_are_never_mixed(site, owner, listen):
    document = """subscription($first: Int!) {
        readinessChanges { changes { worker { history(first: $first) { cursor } } } }
    }"""
    listeners = [await listen(owner, document, first=first) for first in (1, 2)]

    await site.report(owner, "first", 1)

    assert [len((await each.changes())[0]["worker"]["history"]) for each in listeners] == [1, 2]


async def test_rights_are_never_mixed(site, owner, listen):
    document = """subscription {
        changes(filter: {topics: DELEGATION}) { changes { ... on DelegationChanged { message { body } } } }
    }"""
    stranger = replace(owner, principal="stranger", scopes=(Scope.READ,))
    callers = [
        replace(stranger, principal=owner.principal),
        stranger,
        replace(stranger, scopes=(Scope.READ, Scope.MODERATE)),
    ]
    await site.report(owner, "first", 1)
    listeners = [await listen(caller, document) for caller in callers]

    await site.mutate(owner, "startDelegation", key="start", workerId="first", body="private")

    queued = [(await each.changes(2))[1]["message"] for each in listeners]
    assert queued == [{"body": "private"}, {"body": None}, {"body": "private"}]


async def test_a_caller_without_the_scope_cannot_join_a_cohort(site, owner, listen):
    allowed, refused = await listen(owner), await listen(replace(owner, scopes=()))

    await site.report(owner, "first", 1)

    assert await allowed.changes() == [change("first")]
    assert [each["errors"][0]["extensions"]["code"] for each in refused.results] == ["FORBIDDEN"]


async def read_fence(site, caller, worker_id="first"):
    return int((await site.query(caller, FENCE, id=worker_id))["worker"]["readiness"]["fence"])


async def test_batched_reads_never_mix_tenants(site):
    owners = {fence: new_owner() for fence in (1, 2, 3)}
    for fence, owner in owners.items():
        await site.register(owner, "first")
        await site.report(owner, "first", fence)

    assert await asyncio.gather(*(read_fence(site, owner) for owner in owners.values())) == list(owners)


async def test_a_read_does_not_join_a_fetch_from_before_a_write(site, owner, monkeypatch):
    read, fetched, released = site.store.database.read, asyncio.Event(), asyncio.Event()

    async def hold_the_first(work):
        rows = await read(work)
        if not fetched.is_set():
            fetched.set()
            await released.wait()
        return rows

    monkeypatch.setattr(site.store.database, "read", hold_the_first)
    before = asyncio.create_task(read_fence(site, owner))
    await eventually(fetched.is_set)
    await site.report(owner, "first", 1)

    after = asyncio.create_task(read_fence(site, owner))
    await site.store.ping()  # Gives the second read time to start while the first is held.
    released.set()

    assert await asyncio.gather(before, after) == [0, 1]


async def test_reads_see_every_acknowledged_write_under_load(site, owner):
    acknowledged = {"first": 0, "second": 0}
    last = 20

    async def write(worker_id):
        for fence in range(1, last + 1):
            await site.report(owner, worker_id, fence)
            acknowledged[worker_id] = fence
            assert await read_fence(site, owner, worker_id) == fence

    async def read(worker_id):
        while (known := acknowledged[worker_id]) < last:
            assert await read_fence(site, owner, worker_id) >= known

    async with asyncio.TaskGroup() as group:
        for worker_id in acknowledged:
            for work in (write, read, read, read, read):
                group.create_task(work(worker_id))


async def test_different_filters_share_an_execution_though_they_wake_apart(
    site, owner, listen, executed, monkeypatch
):
    monkeypatch.setattr(tail, "TRIES_AT_ONCE", 1)
    monkeypatch.setattr(subscriptions, "RENDER_CACHE_SECONDS", 60)
    listeners = [await listen(owner, filter={"workerIds": ["first", f"other-{n}"]}) for n in range(20)]

    await site.report(owner, "first", 1)

    assert [await each.changes() for each in listeners] == [[change("first")]] * 20
    assert len(executed) == 1


async def test_a_newcomer_is_never_given_what_was_read_before_it_came(site, owner, listen, monkeypatch):
    monkeypatch.setattr(subscriptions, "RENDER_CACHE_SECONDS", 60)
    document = """subscription($after: Cursor) {
        readinessChanges(after: $after) { changes { worker { readiness { fence } } } }
    }"""
    start = str(await site.store.head(owner.tenant))
    early = await listen(owner, document)
    await site.report(owner, "first", 1)
    await early.changes()
    await site.report(owner, "first", 2)  # Only its fence differs, so nothing is logged.

    late = await listen(owner, document, after=start)

    assert await late.changes() == [{"worker": {"readiness": {"fence": "2"}}}]
