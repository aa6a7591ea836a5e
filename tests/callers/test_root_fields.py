"""Walks every root field: each needs a token and its scope, and shows nothing of another tenant."""

import pytest

from tests.callers.root_fields import CASES, EVERYTHING, SUBSCRIPTIONS, document, fill, populate
from tests.support.client import Client, StreamError
from tests.transport.wire import code_of, execute, on_each_transport

pytest_plugins = ["tests.support.pools"]

ROOT_FIELDS = """{
    __schema {
        query: queryType { ...names }
        mutation: mutationType { ...names }
        subscription: subscriptionType { ...names }
    }
}
fragment names on __Type { fields(includeDeprecated: true) { name } }
"""
SCOPES = '{ __type(name: "Scope") { enumValues { name } } }'

each_request = pytest.mark.parametrize(
    ("kind", "field"), [(kind, field) for kind in ("query", "mutation") for field in CASES[kind]]
)
each_stream = pytest.mark.parametrize("field", SUBSCRIPTIONS)


@pytest.fixture
def gateway(pool_gateway):
    """`populate` declares a pool, which takes a gateway with a settings file."""
    return pool_gateway


@pytest.fixture
async def things(client):
    return await populate(client)


async def caller_without(scopes, tenant, client):
    """A caller with every scope that must not be enough. Each scope includes READ."""
    served = {value["name"] for value in (await client.query(SCOPES))["__type"]["enumValues"]}
    return await tenant.client(scopes=[] if scopes == "READ" else served - set(scopes.split()))


async def test_every_served_root_field_has_a_case(client):
    roots = (await client.query(ROOT_FIELDS))["__schema"]
    served = {(kind, field["name"]) for kind, root in roots.items() for field in root["fields"]}
    assert served == {(kind, field) for kind, cases in CASES.items() for field in cases}


@each_request
async def test_a_field_needs_a_token_and_its_scope(gateway, tenant, client, things, kind, field):
    scopes, call = CASES[kind][field].scopes, document(kind, field, things)
    before = await client.query(fill(EVERYTHING, things))

    assert await Client(gateway, "unknown").error_code(call) == "UNAUTHENTICATED"
    lacking = await caller_without(scopes, tenant, client)
    async with lacking.socket() as socket:
        for answer in (await lacking.request(call), await execute(socket, call)):
            assert code_of(answer) == "FORBIDDEN"
            assert answer.get("data") in (None, {field: None})
    assert await client.query(fill(EVERYTHING, things)) == before

    for scope in scopes.split():
        admitted = await tenant.client(scopes=[scope])
        assert (await admitted.query(call))[field] is not None


@each_request
async def test_a_field_neither_shows_nor_touches_another_tenant(gateway, client, things, kind, field):
    call = document(kind, field, things)
    before = await client.query(fill(EVERYTHING, things))
    namesake = await gateway.tenant().client()

    seen = (await namesake.query(call))[field]

    assert seen == CASES[kind][field].stranger_sees
    assert await client.query(fill(EVERYTHING, things)) == before
    assert (await client.query(call))[field] != seen, "the case cannot tell the two tenants apart"


@each_stream
@on_each_transport
async def test_a_stream_needs_its_scope(tenant, client, things, field, transport):
    scopes, call = SUBSCRIPTIONS[field].scopes, document("subscription", field, things)
    lacking = await caller_without(scopes, tenant, client)
    with pytest.raises(StreamError) as refusal:
        async with getattr(lacking, transport)(call):
            pass
    assert refusal.value.code == "FORBIDDEN"

    async with getattr(await tenant.client(scopes=scopes.split()), transport)(call) as stream:
        assert stream.opening == {"changes": []}


@each_stream
@on_each_transport
async def test_a_stream_carries_nothing_of_another_tenant(gateway, client, field, transport):
    call = document("subscription", field, {})
    stranger = await gateway.tenant().client("stranger")
    async with getattr(client, transport)(call) as ours, getattr(stranger, transport)(call) as theirs:
        await populate(client)
        assert await ours.take(1) == [{"actor": "owner"}]
        await populate(stranger)
        assert await theirs.take(1) == [{"actor": "stranger"}]
