"""Pruning, copies and outages of the database, and a change of leader."""

import shutil

import pytest
import sqlalchemy as sa

from muster.fleet.background.leader import Leader
from muster.fleet.webhooks.progress import WebhookProgress
from muster.model.errors import Fault, FaultCode, Refusal
from muster.store.queries import duties
from tests.support.databases import sql_transaction
from tests.support.statements import on_each_statement
from tests.support.waiting import eventually
from tests.support.webhooks import allowing, create, listed, put, submit, try_put, until_webhook


@pytest.mark.heavy
async def test_a_quiet_webhook_keeps_up_with_pruning_and_a_dead_one_stops(receiver, embed_gateway, database):
    settings = allowing(retention_days=3 / 86_400, prune_interval_ms=100)
    client = await (await embed_gateway(database, settings=settings)).tenant().client()
    receiver.answer = lambda path: 200 if path == "/quiet" else 500
    throttles = "subscription { changes(filter: {topics: [THROTTLE]}) { changes { actor } } }"
    await create(client, f"{receiver.url}quiet", "quiet", throttles)
    await create(client, receiver.url)
    await submit(client)

    stopped = await until_webhook(client, lambda webhook: webhook["paused"])

    assert stopped["lastError"] == "It fell behind the retained change log. Resume it with `after`."
    assert stopped["failingSince"]
    assert (await try_put(client, paused=False))["error"]["field"] == "after"
    await client.gateway.restart()
    await client.mutate("putThrottle", name="any", maxRunning=1)
    await eventually(lambda: receiver.taken("/quiet"))

    receiver.answer = 200
    await put(client, paused=False, after=(await client.query("{ cursor }"))["cursor"])
    await receiver.until_tasks(await submit(client))


async def test_a_copy_of_the_database_calls_no_receiver_until_it_is_told_to(
    receiver, embed_gateway, tmp_path
):
    original = await embed_gateway(str(tmp_path / "original.db"), settings=allowing())
    client = await original.tenant().client()
    await create(client, receiver.url)
    await original.stop()
    copy = await embed_gateway(str(shutil.copy(original.database, tmp_path / "copy.db")), settings=allowing())
    client = client.via(copy)
    tasks = await submit(client)

    stopped = (await listed(client))["hook"]
    assert (stopped["paused"], receiver.calls) == (True, [])
    assert "is a copy" in stopped["lastError"]

    await put(client, paused=False)
    await receiver.until_tasks(tasks)


async def test_a_batch_waits_for_a_read_that_fails_and_has_no_holes(receiver, embed_gateway, database):
    client = await (await embed_gateway(database, settings=allowing())).tenant().client()
    document = "subscription { taskChanges { changes { task { body } } } }"
    await create(client, receiver.url, document=document, paused=True)
    await submit(client, body="x" * 5_000)
    failures = []

    def fail_reading_the_body(sent):
        if sent.sql.startswith("SELECT work.id, work.body") and len(failures) < 2:
            failures.append(sent)
            raise Fault(FaultCode.UNAVAILABLE, "The database is away.")

    with on_each_statement(fail_reading_the_body):
        await put(client, paused=False)
        [call] = await receiver.until_calls(1)

    assert len(failures) == 2
    assert call.changes == [{"task": {"body": "x" * 5_000}}]


async def test_a_gateway_that_has_lost_the_duties_moves_no_cursor(receiver, embed_gateway, database):
    gateway = await embed_gateway(database, settings=allowing())
    tenant, store = gateway.tenant(), gateway.app.service.fleet.store
    client = await tenant.client()
    receiver.answer = "hang"
    await create(client, receiver.url)
    before = await listed(client)
    await submit(client)
    [call] = await receiver.until_calls(1)
    earlier = Leader(store, await duties.fence(store.across_tenants()))

    async with sql_transaction(database) as connection:
        await connection.execute(sa.text("UPDATE duties SET fence = fence + 1"))

    with pytest.raises(Refusal, match="has become the leader"):
        await WebhookProgress(earlier, tenant.name, "hook").end_batch(call.id)
    assert await listed(client) == before
    assert [each.id for each in await receiver.until_calls(2)] == [call.id] * 2
