"""A task that has been taken is listed as a delegation too."""

from tests.support.delegations import Desk
from tests.support.tasks import submit

LISTED = "query ($has: Boolean) { delegations(filter: {hasTask: $has}) { totalCount nodes { id } } }"


async def test_the_delegations_of_tasks_are_told_from_the_others(client):
    desk = await Desk.open(client)
    await submit(client)
    of_task = (await desk.begin())["delegation"]["id"]
    other = (await desk.start())["id"]

    for has_task, expected in [(True, [of_task]), (False, [other]), (None, [of_task, other])]:
        listed = (await client.query(LISTED, has=has_task))["delegations"]
        assert listed == {"totalCount": len(expected), "nodes": [{"id": each} for each in expected]}
