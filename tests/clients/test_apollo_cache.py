"""Which uses of the schema Apollo's default cache takes in silence, and which need a type policy."""

import json
from pathlib import Path

import pytest

from tests.clients.running_example import DEVELOPMENT_CHECKS
from tests.support.programs import run_program, succeeded
from tests.support.workers import register

HERE = Path(__file__).parent


def live(selection):
    return f"subscription {{ live {{ {selection} }} }}"


# An object without an id is replaced whole, and so is a list. Apollo warns if that drops a field or an item.
LOSSY_OPERATIONS = [
    live("workers { nodes { id } }"),
    live("workers { totalCount }"),
    live("workerStats { total }"),
    live("workerStats { canBid }"),
    '{ worker(id: "builder") { id eligibility { canBid } labels { key } } }',
    '{ worker(id: "builder") { id eligibility { reason } } }',
    """mutation {
        updateWorker(input: {id: "builder", expectedVersion: 1, labels: []}) { worker { id labels { key } } }
    }""",
    '{ pool(name: "default") { min } }',
    '{ pool(name: "default") { max } }',
]
TYPE_POLICIES = {
    "WorkerConnection": {"merge": True},
    "WorkerStats": {"merge": True},
    "Eligibility": {"merge": True},
    "Worker": {"fields": {"labels": {"merge": False}}},
    "Pool": {"merge": True},
}


@pytest.fixture
async def tenant(embed_gateway, databases, cleanup):
    """The tenant of the default pool."""
    database = await cleanup.enter_async_context(databases.migrated("sqlite"))
    gateway = await embed_gateway(database, settings={"worker": {"worker_pool": {"driver": "fake"}}})
    return gateway.tenant("default")


@pytest.fixture
async def warnings_from(node, client):
    await register(client, "builder", labels=[{"key": "team", "value": "ci"}])

    async def run(operations, type_policies=None):
        plan = json.dumps({"operations": operations, "typePolicies": type_policies or {}})
        env = {"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token}
        finished = await run_program(node, DEVELOPMENT_CHECKS, HERE / "apollo_cache.mjs", plan, env=env)
        return json.loads(succeeded(finished))

    return run


async def test_two_queries_may_select_different_fields_of_a_pool(warnings_from):
    operations = ['{ pool(name: "default") { id min } }', '{ pool(name: "default") { id max } }']
    assert await warnings_from(operations) == []


async def test_live_queries_may_differ_in_their_arguments_or_in_the_fields_of_a_worker(warnings_from):
    operations = [
        live("workers { nodes { id displayName } }"),
        live("workers { nodes { id kind } }"),
        live("workers(filter: {canBid: false}) { totalCount }"),
        live("workerStats { total canBid }"),
        live("workerStats(filter: {kinds: [HUMAN]}) { total }"),
    ]
    assert await warnings_from(operations) == []


async def test_the_default_cache_warns_where_it_would_drop_a_field_or_an_item(warnings_from):
    assert await warnings_from(LOSSY_OPERATIONS) == [
        "Query.workers",
        "Query.workerStats",
        "Worker.eligibility",
        "Worker.labels",
        "Query.pool",
    ]


async def test_type_policies_end_those_warnings(warnings_from):
    assert await warnings_from(LOSSY_OPERATIONS, TYPE_POLICIES) == []
