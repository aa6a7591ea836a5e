"""`Query.recentChanges` reads the log backwards."""

from tests.streams.feeds import head, logged, register_many
from tests.support.tasks import submit
from tests.support.workers import register

RECENT = """query ($upTo: Cursor, $first: Int! = 50, $filter: ChangeFilter) {
    recentChanges(upTo: $upTo, first: $first, filter: $filter) { __typename cursor }
}"""


async def recent(client, field="cursor", **variables):
    return [change[field] for change in (await client.query(RECENT, **variables))["recentChanges"]]


async def test_it_is_the_log_in_reverse_from_any_change(client):
    assert await recent(client) == []
    await register_many(client, 4)
    cursors = [change["cursor"] for change in await logged(client)]

    assert await recent(client) == cursors[::-1]
    assert await recent(client, upTo=cursors[5], first=3) == [cursors[5], cursors[4], cursors[3]]


async def test_it_includes_tasks_and_filters_before_it_counts(client):
    await submit(client)
    await register(client, "first")
    await register_many(client, 3)

    assert (await recent(client, "__typename"))[-1] == "TaskChanged"
    assert await recent(client, "__typename", first=1, filter={"topics": ["TASK"]}) == ["TaskChanged"]
    of_one = await recent(client, "__typename", filter={"entityIds": ["first"]})
    assert of_one == ["ReadinessChanged", "WorkerChanged"]
    assert await recent(client, filter={"topics": []}) == []


async def test_it_refuses_another_tenants_cursor_and_too_long_a_page(client, gateway):
    foreign = await head(await gateway.tenant().client())

    assert await client.error_code(RECENT, upTo=foreign) == "CURSOR_INVALID"
    assert await client.error_code(RECENT, first=501) == "LIMIT_EXCEEDED"
