"""Queued work, and the endings and times of tasks, in `/metrics`."""

import asyncio
from datetime import timedelta

import pytest

from muster.model.metrics import Waiting
from muster.store.database.clock import Clock, PostgresClock
from muster.store.queries import metrics as queries
from tests.execution.sites import new_owner, open_site
from tests.fairness.plans import effort_of, statements_with_arguments
from tests.operations.probes import get, scrape
from tests.support.delegations import Desk, keyed
from tests.support.tasks import submit
from tests.workers.steps import accepted

NOBODY = {"capabilities": ["unheard-of"]}
HOUR = timedelta(hours=1)


@pytest.fixture
def clock(monkeypatch):
    """Stands still, but for what is added to its `time`."""

    class Still:
        time = Clock().now()

    for kind in (Clock, PostgresClock):
        monkeypatch.setattr(kind, "now", lambda _: Still.time)
    return Still


def queued(total, kind, **labels):
    names = ("muster_queued_work", "muster_queued_work_oldest_seconds")
    return [total(name, kind=kind, **labels) for name in names]


async def test_a_throttle_has_its_totals_over_all_keys(embed_gateway, database):
    gateway = await embed_gateway(database, settings={"gateway": {"public_metrics": True}})
    client = await gateway.tenant("busy").client()
    for name, most in (("customer", 1), ("held", 0)):
        await client.mutate("putThrottle", name=name, maxRunning=most)
    for key in "aab":
        await submit(client, throttles=[{"name": "customer", "key": key}])
    await (await Desk.open(client)).begin()

    total = await scrape(gateway)

    names = [f"muster_throttle_{each}" for each in ("running", "queued", "paused")]
    assert [total(name, tenant="busy", throttle="customer") for name in names] == [1, 2, 0]
    assert [total(name, tenant="busy", throttle="held") for name in names] == [0, 0, 1]


async def test_queued_work_is_what_is_due_and_each_piece_counts_once(embed_gateway, database, clock):
    gateway = await embed_gateway(database, settings={"gateway": {"public_metrics": True}})
    client = await gateway.tenant("busy").client()
    desk, other_desk = await Desk.open(client, id="first"), await Desk.open(client, id="second")
    await submit(client)
    await desk.settle(await desk.begin(), "ABORTED", requeue=True)  # Now it has a delegation that waits.
    await submit(client, selector={"ids": ["second"]}, priority=1)
    await other_desk.begin(ttlSeconds=3600)
    clock.time += timedelta(seconds=20)
    await desk.start()
    clock.time += timedelta(seconds=10)
    await desk.start()
    await submit(client, selector=NOBODY)
    for selector in (NOBODY, {"ids": ["first"]}):
        await submit(client, selector=selector, notBefore=(clock.time + HOUR).isoformat())
    await submit(await gateway.tenant("quiet").client())

    total = await scrape(gateway)

    assert queued(total, "TASK", tenant="busy") == [2, 30]
    assert queued(total, "DELEGATION", tenant="busy") == [2, 10]
    assert [queued(total, kind, tenant="quiet") for kind in ("TASK", "DELEGATION")] == [[1, 0], [0, 0]]


@pytest.mark.parametrize(("due", "later"), [(3, 2), (1, 0), (0, 1)], ids=["both", "due", "not due"])
async def test_a_backlog_is_counted_exactly_and_without_a_pass_if_either_side_is_small(database, due, later):
    """Each side has two tasks, and in each round gains that many crowds."""
    crowd, owner, efforts = 20, new_owner(), []
    async with open_site(database) as site:
        now = site.store.clock.now()

        async def add(count, **fields):
            fields |= {"selector": {}, "body": "job"}
            await asyncio.gather(*(site.mutate(owner, "submitTask", **keyed(fields)) for _ in range(count)))

        await add(2)
        await add(2, notBefore=(now + HOUR).isoformat())
        for rounds in (1, 2):
            await add(due * crowd)
            await add(later * crowd, notBefore=(now + HOUR).isoformat())
            with statements_with_arguments() as sent:
                found = await queries.due_tasks(site.store.reader(""), [owner.tenant], now, few=crowd)
            assert found == {owner.tenant: Waiting(2 + rounds * due * crowd, now)}
            efforts.append(await effort_of(site.store, *sent[-1]))

    if not (due and later):
        assert efforts[1] - efforts[0] < crowd / 2


async def test_endings_and_times_are_counted_once_for_each_task(embed_gateway, database, clock):
    gateway = await embed_gateway(database)
    client = await gateway.tenant().client()
    desk = await Desk.open(client)

    async def run_for(seconds, outcome, **fields):
        run = await desk.begin(ttlSeconds=3600)
        clock.time += timedelta(seconds=seconds)
        await desk.settle(run, outcome, **fields)

    await submit(client)
    clock.time += timedelta(seconds=60)
    await run_for(4, "ABORTED", requeue=True)
    await run_for(8, "COMPLETED")
    await submit(client)
    await run_for(1, "FAILED")
    accepted(await client.mutate("cancelTask", "cursor", id=(await submit(client))["id"]))

    total = await scrape(gateway, client.headers)

    for reason in ("DONE", "RUN_FAILED", "CANCELLED"):
        assert total("muster_tasks_ended_total", reason=reason) == 1
    assert total("muster_tasks_ended_total") == 3
    for name, seconds, buckets in (("wait", 60, [1, 1, 1, 2, 2]), ("run", 13, [0, 1, 1, 2, 2])):
        series = f"muster_task_{name}_seconds"
        assert [total(f"{series}_count"), total(f"{series}_sum")] == [2, seconds]
        assert [total(f"{series}_bucket", le=le) for le in ("0.1", "1.0", "10.0", "60.0", "+Inf")] == buckets


async def test_an_ending_counts_on_one_gateway_and_for_its_own_tenant(embed_gateway, database):
    private = await embed_gateway(database)
    public = await embed_gateway(database, settings={"gateway": {"public_metrics": True}})
    client, stranger = await private.tenant("ours").client(), await private.tenant("theirs").client()
    for gateway in (private, public, public):
        accepted(await client.via(gateway).mutate("cancelTask", "cursor", id=(await submit(client))["id"]))
    reader = await private.tenant("ours").client(scopes=["READ"])

    totals = [await scrape(private, reader.headers), await scrape(public)]
    strangers = (await get(private, "/metrics", stranger.headers)).text

    assert [total("muster_tasks_ended_total", tenant="ours") for total in totals] == [1, 2]
    assert '"ours"' not in strangers
    assert 'muster_tasks_ended_total{reason="CANCELLED",tenant="theirs"} 0.0' in strangers
