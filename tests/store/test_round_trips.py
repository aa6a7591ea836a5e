"""On PostgreSQL, a commit's reads go together, and so do its writes."""

import asyncio

import pytest
import sqlalchemy as sa

from muster.model.records import replace
from muster.model.subjects import Recipient
from muster.store import tables
from muster.store.queries.subjects import RECIPIENTS
from muster.store.reader import TENANT
from muster.store.store import open_store
from tests.store.test_writer import step
from tests.support.round_trips import round_trips
from tests.support.waiting import eventually

# Statements are sent one by one until they have come together a few times.
OFTEN = range(8)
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


async def test_reads_that_are_sent_with_the_lock_see_what_its_last_holder_wrote(database):
    async with open_store(database) as one, open_store(database) as other:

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
