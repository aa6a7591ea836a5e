"""A task's labels go when it does."""

import asyncio
from datetime import timedelta

import pytest
import sqlalchemy as sa

from muster.fleet import retention
from muster.fleet.background.leader import TERM, Leader
from muster.store import tables
from muster.store.queries import duties
from tests.execution.sites import new_owner, open_site
from tests.support.delegations import keyed


@pytest.mark.parametrize("ended", [1, 50], ids=["in one commit", "in several"])
async def test_only_the_labels_of_pruned_tasks_are_pruned(database, ended):
    labels = [{"key": f"key-{number}", "value": "v"} for number in range(64)]
    async with open_site(database) as site:
        owner = new_owner()

        async def submit():
            fields = keyed({"selector": {}, "body": "job", "labels": labels})
            return (await site.mutate(owner, "submitTask", "task { id }", **fields))["task"]["id"]

        for task_id in await asyncio.gather(*(submit() for _ in range(ended))):
            await site.mutate(owner, "cancelTask", id=task_id)
        await site.register(owner, "later")
        site.store.clock.time += timedelta(days=63)
        kept = await submit()

        await retention.prune(site.fleet, Leader(site.store, await duties.hold(site.store, "test", TERM)))

        reader = site.store.reader(owner.tenant)
        assert [row[0] for row in await reader.rows(sa.select(tables.work.c.id))] == [kept]
        assert [row[0] for row in await reader.rows(sa.select(tables.task_labels.c.task_id))] == [kept] * 64
