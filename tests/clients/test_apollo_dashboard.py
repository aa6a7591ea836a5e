"""The Apollo example that keeps a table live, through a relay that fails."""

import re
from functools import partial

import pytest

from tests.clients.running_example import QUICK_PINGS
from tests.support.waiting import eventually
from tests.support.workers import register, report

BLOCKED_WORKERS = """{
    workers(filter: {canBid: false}, orderBy: DISPLAY_NAME, first: 20) {
        nodes { id displayName eligibility { reason } }
    }
}"""


@pytest.fixture
async def start_dashboard(start_example, client):
    await register(client, "builder", displayName="Builder", labels=[{"key": "team", "value": "ci"}])
    return partial(start_example, "apollo_dashboard.mjs")


def newest_table(dashboard):
    """The rows that `console.table` last drew, whose cells are all quoted text."""
    tables = re.findall("┌.*?┘", dashboard.stdout(), re.DOTALL)
    if not tables:
        return None
    return [cells for line in tables[-1].splitlines() if (cells := re.findall("'(.*?)'", line))]


async def shows(dashboard, client, ids):
    """Wait until the table equals the same query asked afresh, which must list `ids`."""
    workers = (await client.query(BLOCKED_WORKERS))["workers"]["nodes"]
    assert [worker["id"] for worker in workers] == ids
    rows = [[worker["id"], worker["displayName"], worker["eligibility"]["reason"]] for worker in workers]
    await eventually(lambda: newest_table(dashboard) == rows)


async def test_its_table_follows_workers_that_enter_move_and_leave_with_no_warning(start_dashboard, client):
    dashboard = await start_dashboard()
    await shows(dashboard, client, ["builder"])

    await register(client, "tester", displayName="Acceptance")
    await shows(dashboard, client, ["tester", "builder"])
    await client.mutate("updateWorker", id="tester", expectedVersion=1, displayName="Smoke")
    await shows(dashboard, client, ["builder", "tester"])
    await report(client, "builder", 1)
    await shows(dashboard, client, ["tester"])
    await report(client, "tester", 1)
    await shows(dashboard, client, [])
    await client.mutate("setWorkerStatus", id="builder", expectedVersion=1, status="PAUSED")
    await shows(dashboard, client, ["builder"])

    assert dashboard.stderr() == ""


async def test_a_warning_from_its_cache_would_be_seen(start_dashboard, client):
    dashboard = await start_dashboard({"nodes { id": "nodes { labels { key } id"})
    await shows(dashboard, client, ["builder"])
    await client.mutate("updateWorker", id="builder", expectedVersion=1, labels=[])
    await eventually(lambda: "Worker.labels" in dashboard.stderr())


async def test_it_recovers_each_time_its_link_dies_in_silence(start_dashboard, client, relay):
    dashboard = await start_dashboard(QUICK_PINGS)
    ids = ["builder"]
    await shows(dashboard, client, ids)

    for newcomer in ["first", "second"]:
        relay.fall_silent()
        await register(client, newcomer, displayName=newcomer)
        relay.recover()
        ids.append(newcomer)
        await shows(dashboard, client, ids)

    assert "Reconnecting" in dashboard.stderr()


@pytest.mark.parametrize("after_handshake", [False, True])
async def test_it_recovers_from_silence_while_it_connects(start_dashboard, client, relay, after_handshake):
    relay.fall_silent(lets_handshakes_through=after_handshake)
    dashboard = await start_dashboard(QUICK_PINGS)
    await eventually(lambda: relay.failed_attempts)
    relay.recover()
    await shows(dashboard, client, ["builder"])


async def test_it_recovers_from_a_gateway_restart(start_example, embed_gateway, databases, cleanup):
    gateway = await embed_gateway(await cleanup.enter_async_context(databases.migrated("sqlite")))
    client = await gateway.tenant().client()
    dashboard = await start_example("apollo_dashboard.mjs", url=gateway.url, token=client.token)
    await shows(dashboard, client, [])

    await gateway.stop()
    await eventually(lambda: dashboard.stderr().count("Reconnecting") >= 2)  # It has found the port closed.
    await gateway.start()
    await register(client, "builder", displayName="Builder")
    await shows(dashboard, client, ["builder"])


async def test_it_stops_when_its_token_is_unknown(start_dashboard):
    dashboard = await start_dashboard(token="unknown")
    assert await dashboard.exit_status() == 1
    assert dashboard.stderr().startswith("MUSTER_TOKEN was refused.")


async def test_it_stops_when_its_token_is_revoked(start_dashboard, client):
    dashboard = await start_dashboard()
    await shows(dashboard, client, ["builder"])
    await (await client.gateway.tokens()).revoke(client.token_id)
    assert await dashboard.exit_status() == 1
    assert dashboard.stderr().startswith("MUSTER_TOKEN was refused.")


async def test_it_stops_when_its_query_is_wrong(start_dashboard):
    dashboard = await start_dashboard({"nodes { id": "nodes { colour id"})
    assert await dashboard.exit_status() == 1
    assert dashboard.stderr().startswith("Cannot query field 'colour'")
