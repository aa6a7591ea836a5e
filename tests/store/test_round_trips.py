"""On PostgreSQL, a commit's reads go together, and so do its writes."""

import asyncio
import itertools
from contextlib import nullcontext
from datetime import timedelta
from operator import methodcaller

import pytest
import sqlalchemy as sa

from muster.model.records import replace
from muster.model.subjects import Recipient
from muster.store import tables
from muster.store.queries.subjects import RECIPIENTS
from muster.store.reader import TENANT
from muster.store.store import open_store
from tests.execution.sites import new_owner, open_site
from tests.store.test_writer import step
from tests.support.pgbouncer import running_pgbouncer
from tests.support.round_trips import relayed, round_trips
from tests.support.waiting import eventually

# Near the database, statements are sent one by one until they have come together a few times.
OFTEN = range(8)
KEYS = map(str, itertools.count())
WAITING_FOR_A_LOCK = sa.text(
    "SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
)


@pytest.fixture
def backend():
    return "postgres"


async def test_a_lone_commit_takes_few_round_trips(database):
    assert await round_trips(database) == {
        "reportWorkerReadiness": 4,
        "submitTask": 4,
        "beginRun": 4,
        "continueRun": 4,
        "settleRun": 4,
    }


async def submit(site, owner, body, **fields):
    fields = {"selector": {"ids": ["w"]}} | fields
    await site.mutate(owner, "submitTask", key=next(KEYS), body=body, **fields)


async def begin(site, owner):
    begun = await site.mutate(owner, "beginRun", "run { id task { body } }", key=next(KEYS), workerId="w")
    return begun["run"]


async def owner_of_a_worker_that_has_polled(site):
    owner = new_owner()
    await site.register(owner, "w")
    await site.report(owner, "w", 1)
    await submit(site, owner, "first")
    await begin(site, owner)
    return owner


async def test_submissions_polls_and_settlements_share_the_round_trips_of_one_commit(database):
    async with relayed(database) as (link, address), open_site(address) as site:
        owner, runs, counts = await owner_of_a_worker_that_has_polled(site), [], []
        for _ in range(3):
            await submit(site, owner, "backlog")
        for _ in OFTEN:
            before = link.sends
            done = await asyncio.gather(
                *(begin(site, owner) for _ in range(3)),
                *(submit(site, owner, "more") for _ in range(3)),
                *(site.mutate(owner, "settleRun", id=run["id"], outcome="COMPLETED") for run in runs),
            )
            runs = done[:3]
            counts.append(link.sends - before)

    assert counts[-1] == 4


async def test_far_from_the_database_even_a_new_combination_of_statements_is_joined(database):
    async with relayed(database, delay=0.001) as (link, address), open_site(address) as site:
        owner = new_owner()
        await site.register(owner, "w")
        before = link.sends
        await submit(site, owner, "first")

        # Each statement is new, and takes another round trip to prepare. One by one, they would take over 20.
        assert link.sends - before <= 12


@pytest.mark.parametrize("way", [nullcontext, running_pgbouncer])
async def test_a_poll_takes_the_best_task_though_its_worker_last_took_from_another_queue(database, way):
    async with way(database) as address, open_site(address) as site:
        owner = await owner_of_a_worker_that_has_polled(site)
        await submit(site, owner, "usual")
        await submit(site, owner, "urgent", selector={"ids": ["w", "other"]}, priority=1)

        assert [(await begin(site, owner))["task"]["body"] for _ in range(2)] == ["urgent", "usual"]


@pytest.mark.parametrize(("asked_at", "locked_at", "taken"), [(0, 2, "lasting"), (2, 0, "brief")])
async def test_a_poll_judges_deadlines_by_the_time_of_its_commit(database, asked_at, locked_at, taken):
    async with open_site(database) as site, open_store(database, clock=site.store.clock) as other:
        owner, clock = await owner_of_a_worker_that_has_polled(site), site.store.clock
        await submit(site, owner, "brief", deadline=(clock.now() + timedelta(minutes=1)).isoformat())
        await submit(site, owner, "lasting")

        async def while_a_poll_waits(_tx):
            poll = asyncio.create_task(begin(site, owner))
            await eventually(lambda: other.database.read(lambda each: each.rows(WAITING_FOR_A_LOCK)))
            clock.time += timedelta(minutes=locked_at - asked_at)
            return poll

        clock.time += timedelta(minutes=asked_at)
        poll = (await other.writer.submit(owner.tenant, while_a_poll_waits)).value

        assert (await poll)["task"]["body"] == taken


async def test_a_run_that_ends_in_the_commit_that_repeats_its_poll_leaves_no_token(database):
    async with open_site(database) as site:
        owner = await owner_of_a_worker_that_has_polled(site)
        for key in map("poll-{}".format, OFTEN):
            await submit(site, owner, "job")
            run = (await site.mutate(owner, "beginRun", "run { id }", key=key, workerId="w"))["run"]
            await asyncio.gather(
                site.mutate(owner, "beginRun", key=key, workerId="w"),
                site.mutate(owner, "settleRun", id=run["id"], outcome="COMPLETED"),
            )

            its_tokens = sa.select(tables.tokens.c.id).where(tables.tokens.c.run_id == run["id"])
            assert not await site.store.database.read(methodcaller("rows", its_tokens))


@pytest.mark.parametrize("way", [nullcontext, running_pgbouncer])
async def test_reads_that_are_sent_with_the_lock_see_what_its_last_holder_wrote(database, way):
    async with way(database) as address, open_store(database) as one, open_store(address) as other:

        async def until_the_other_waits(tx):
            counted = await step("first")(tx)
            waiting.append(other.writer.submit("acme", step("second"), needs=[(RECIPIENTS, "counter")]))
            await eventually(lambda: one.database.read(lambda each: each.rows(WAITING_FOR_A_LOCK)))
            return counted

        for _ in OFTEN:
            waiting = []
            first = await one.writer.submit("acme", until_the_other_waits)
            assert (await waiting[0]).value == first.value + 1


async def test_a_deferred_statement_sees_the_rows_of_its_own_commit(database):
    c = tables.recipients.c
    double = tables.recipients.update().where(c.tenant == TENANT).values(current=c.current * 2)

    async def command(tx):
        tx.put(RECIPIENTS, replace(Recipient("desk", True), current=3))
        tx.defer(double, {TENANT.key: tx.tenant})

    async with open_store(database) as store:
        tenants = [f"tenant-{number}" for number in OFTEN]
        await asyncio.gather(*(store.writer.submit(tenant, command) for tenant in tenants))

        assert {(await store.get(tenant, RECIPIENTS, "desk")).current for tenant in tenants} == {6}
