import asyncio

import pytest
from sqlalchemy import select

from muster.store.tables import tenants
from tests.chaos.autopsy import examine
from tests.chaos.deployment import TENANT, deployed
from tests.chaos.history import History
from tests.support.databases import sql_transaction
from tests.support.waiting import eventually
from tests.support.workers import register

pytestmark = pytest.mark.heavy


async def test_it_shows_a_write_that_waits_for_a_lock_at_both_ends():
    async with deployed("postgres") as deployment:
        client = await deployment.gateways[0].tenant(TENANT).client()

        async def shows_the_wait():
            found = await examine(deployment, History())
            is_blocked = any("'wait_event': 'transactionid'" in line for line in found["PostgreSQL"])
            return is_blocked and any("> Registrar.register " in line for line in found["gateway 0"])

        assert not await shows_the_wait()
        async with sql_transaction(deployment.cluster.url()) as rival:
            await rival.execute(select(tenants).with_for_update())
            registering = asyncio.create_task(register(client, "builder"))
            await eventually(shows_the_wait)
        await registering
