"""A gateway passes over what a newer one has written to their database."""

import pytest
from sqlalchemy import text

from muster.model.cursors import Cursor
from tests.support.databases import sql_transaction
from tests.support.tasks import submit
from tests.support.workers import register, report

CHANGES = "subscription ($after: Cursor) { changes(after: $after) { cursor changes { cursor } } }"
PAGE = """query ($after: Cursor, $first: Int!) {
    changes(after: $after, first: $first) { cursor changes { cursor } }
}"""


@pytest.fixture
async def start(client):
    """The cursor after the registration of `builder`."""
    await register(client, "builder")
    return (await client.query("{ cursor }"))["cursor"]


async def log_a_new_topic(tenant, entity_id="builder"):
    """Commit one change as a newer gateway would, and return its cursor."""
    move_head = """UPDATE tenants SET position = position + 1, mark = '0123456789ab' WHERE tenant = :tenant
        RETURNING origin, position, mark"""
    append = """INSERT INTO changes (tenant, position, mark, at, actor, topic, entity_id, payload)
        SELECT tenant, position, mark, written_at, 'owner', 'WEATHER', :entity_id, '{"sky":"CLEAR"}'
        FROM tenants WHERE tenant = :tenant"""
    async with sql_transaction(tenant.gateway.database) as connection:
        head = (await connection.execute(text(move_head), {"tenant": tenant.name})).one()
        await connection.execute(text(append), {"tenant": tenant.name, "entity_id": entity_id})
    return str(Cursor(*head))


async def log_a_known_topic(client, fence):
    return (await report(client, "builder", fence, ready=fence % 2 == 1))["cursor"]


def cursors(changes):
    return [change["cursor"] for change in changes]


async def test_a_live_stream_skips_a_topic_that_it_does_not_know(tenant, client, start):
    async with client.subscribe(CHANGES) as socket, client.sse(CHANGES) as events:
        for fence in (1, 2, 3):
            await log_a_new_topic(tenant)
            known = await log_a_known_topic(client, fence)

            assert cursors(await socket.take(1)) == cursors(await events.take(1)) == [known]


async def test_a_stream_resumes_before_or_at_an_unknown_change(tenant, client, start):
    first = await log_a_known_topic(client, 1)
    unknown = await log_a_new_topic(tenant)
    second = await log_a_known_topic(client, 2)

    async with client.subscribe(CHANGES, after=start) as stream:
        assert cursors(await stream.take(2)) == [first, second]
    async with client.subscribe(CHANGES, after=unknown) as stream:
        assert cursors(await stream.take(1)) == [second]


@pytest.mark.parametrize("first", [1, 100])
async def test_paging_through_the_log_gets_past_unknown_changes(tenant, client, start, first):
    await log_a_new_topic(tenant)
    await log_a_new_topic(tenant)
    known = await log_a_known_topic(client, 1)
    head = await log_a_new_topic(tenant)

    seen, after = [], start
    while after != head:
        page = (await client.query(PAGE, after=after, first=first))["changes"]
        assert page["cursor"] != after
        seen, after = seen + cursors(page["changes"]), page["cursor"]

    assert seen == [known]


async def test_unknown_changes_of_a_task_do_not_shorten_a_page_of_recent_ones(tenant, client):
    newest = "query ($id: ID!) { recentChanges(first: 1, filter: {entityIds: [$id]}) { __typename } }"
    task = await submit(client)
    await log_a_new_topic(tenant, task["id"])

    assert await client.query(newest, id=task["id"]) == {"recentChanges": [{"__typename": "TaskChanged"}]}


async def test_a_history_leaves_out_unknown_changes(tenant, client, start):
    started = await client.mutate("startDelegation", "delegation { id }", key="k", workerId="builder", body=1)
    delegation = started["delegation"]["id"]
    histories = """query ($id: ID!) {
        worker(id: "builder") { history(first: 2) { cursor } }
        delegation(id: $id) { history { cursor } }
    }"""
    before = await client.query(histories, id=delegation)

    await log_a_new_topic(tenant, "builder")
    await log_a_new_topic(tenant, delegation)

    assert await client.query(histories, id=delegation) == before
    assert all(entity["history"] for entity in before.values())


async def test_a_scope_that_it_does_not_know_opens_nothing(tenant):
    reader, nobody = await tenant.client(), await tenant.client()
    async with sql_transaction(tenant.gateway.database) as connection:
        await connection.execute(
            text("UPDATE tokens SET scopes = :scopes WHERE id = :id"),
            [
                {"id": reader.token_id, "scopes": '["READ","FORECAST"]'},
                {"id": nobody.token_id, "scopes": '["FORECAST"]'},
            ],
        )

    assert await reader.query("{ viewer { scopes } }") == {"viewer": {"scopes": ["READ"]}}
    assert await nobody.error_code("{ cursor }") == "FORBIDDEN"
