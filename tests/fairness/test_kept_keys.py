"""Open work may keep any number of old keys. A round of pruning does not pay for them."""

from datetime import timedelta

import pytest
import sqlalchemy as sa

from muster.fleet.background.leader import TERM, Leader
from muster.fleet.retention import prune
from muster.store.queries import duties
from muster.store.queries.pruning import PAGE_ROWS
from muster.store.tables import used_keys
from tests.execution.sites import new_owner, open_site
from tests.fairness.plans import effort_of, statements_with_arguments
from tests.support.databases import sql_transaction

pytestmark = pytest.mark.heavy

DAYS = timedelta(days=2)


class Tenant:
    def __init__(self, site, leader):
        self.site, self.leader, self.owner, self.checkpoints = site, leader, new_owner(), {}

    async def submit(self, key, **fields):
        payload = await self.site.mutate(
            self.owner, "submitTask", "task { id }", key=key, selector={}, body=1, **fields
        )
        return payload["task"]["id"]

    async def cancel(self, task):
        await self.site.mutate(self.owner, "cancelTask", id=task)

    async def ended_child_of_an_open_parent(self):
        await self.site.register(self.owner, "w")
        await self.site.report(self.owner, "w", 1)
        await self.submit("parent")
        run = (await self.site.mutate(self.owner, "beginRun", "run { id }", key="k", workerId="w"))["run"]
        await self.cancel(child := await self.submit("child", parentRunId=run["id"]))
        return child

    async def keep_keys(self, keeper, count):
        """As the renewals of the last release did. They are then more than a day old."""
        clock = self.site.store.clock
        row = {"tenant": self.owner.tenant, "request": "", "result_id": keeper, "kept_by": keeper}
        rows = [
            row | {"id": f"{keeper}-{n}", "used_at": clock.time + timedelta(seconds=n)} for n in range(count)
        ]
        async with sql_transaction(self.site.database) as connection:
            await connection.execute(used_keys.insert(), rows)
        clock.time += DAYS

    async def keys_of(self, keeper):
        count = sa.select(sa.func.count()).where(
            used_keys.c.tenant == self.owner.tenant, used_keys.c.kept_by == keeper
        )
        return await self.site.store.reader(self.owner.tenant).scalar(count)

    async def prune(self):
        await prune(self.site.fleet, self.leader, self.checkpoints)

    async def efforts_of_a_round(self):
        with statements_with_arguments() as sent:
            await self.prune()
        reads = [each for each in sent if each[0].startswith("SELECT") and "used_keys" in each[0]]
        return [await effort_of(self.site.store, *each) for each in reads]


@pytest.fixture
async def tenant(database, caplog):
    async with open_site(database) as site:
        yield Tenant(site, Leader(site.store, await duties.hold(site.store, "test", TERM)))
    assert not [record.message for record in caplog.get_records("call") if record.exc_info]


@pytest.mark.parametrize("keeper", ["open work", "an open parent"])
async def test_a_round_costs_no_more_as_kept_keys_grow(tenant, keeper):
    few = await (tenant.submit("few") if keeper == "open work" else tenant.ended_child_of_an_open_parent())
    await tenant.keep_keys(few, 2 * PAGE_ROWS)
    await tenant.prune()
    before = await tenant.efforts_of_a_round()

    await tenant.keep_keys(await tenant.submit("many"), 6 * PAGE_ROWS)
    first, later = await tenant.efforts_of_a_round(), await tenant.efforts_of_a_round()

    assert max(first) < 1.5 * max(before)
    assert sum(later) < 1.5 * sum(before)
    assert await tenant.keys_of(few) == 2 * PAGE_ROWS + 1


async def test_a_key_that_expires_behind_many_kept_ones_goes_in_the_next_round(tenant):
    await tenant.keep_keys(await tenant.submit("open"), 3 * PAGE_ROWS)
    await tenant.prune()
    await tenant.cancel(ended := await tenant.submit("ended"))
    tenant.site.store.clock.time += DAYS

    await tenant.prune()

    assert await tenant.submit("ended") != ended


async def test_kept_keys_go_once_their_work_has_ended(tenant):
    lasting, ending = await tenant.submit("lasting"), await tenant.submit("ending")
    for keeper in (lasting, ending):
        await tenant.keep_keys(keeper, 2 * PAGE_ROWS)
    await tenant.prune()

    await tenant.cancel(ending)
    for _ in range(2):  # One page of the lasting keys yields nothing, which ends a round.
        await tenant.prune()

    assert (await tenant.keys_of(lasting), await tenant.keys_of(ending)) == (2 * PAGE_ROWS + 1, 0)
