"""Walks every root field: each needs a token and its scope, and shows nothing of another tenant."""

from contextlib import AsyncExitStack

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


class World:
    """A populated tenant, and its owner's tokens."""

    def __init__(self, tenant, owner, things):
        self.tenant = tenant
        self.owner = owner
        self.things = things
        self._callers = {}

    @classmethod
    async def create(cls, gateway, pools):
        tenant = gateway.tenant()
        owner = await tenant.client()
        return cls(tenant, owner, await populate(owner, pools))

    def call(self, kind, field):
        return document(kind, field, self.things)

    async def everything(self):
        return await self.owner.query(fill(EVERYTHING, self.things))

    async def caller_with(self, scopes):
        scopes = frozenset(scopes)
        if scopes not in self._callers:
            self._callers[scopes] = await self.tenant.client(scopes=scopes)
        return self._callers[scopes]

    async def caller_without(self, scopes):
        """A caller with every scope that must not be enough. Each scope includes READ."""
        served = {value["name"] for value in (await self.owner.query(SCOPES))["__type"]["enumValues"]}
        return await self.caller_with([] if scopes == "READ" else served - set(scopes.split()))


@pytest.fixture(scope="module")
def pools(pool_gateway):
    """The pools declared so far on this gateway."""
    return {}


@pytest.fixture(scope="module")
async def untouched(pool_gateway, pools):
    """The target of every call that must change nothing."""
    return await World.create(pool_gateway, pools)


@pytest.fixture(scope="module")
async def scratch(pool_gateway, pools):
    """Its twin, for the calls that are let through. No test depends on what they leave."""
    return await World.create(pool_gateway, pools)


async def test_every_served_root_field_has_a_case(untouched):
    roots = (await untouched.owner.query(ROOT_FIELDS))["__schema"]
    served = {(kind, field["name"]) for kind, root in roots.items() for field in root["fields"]}
    assert served == {(kind, field) for kind, cases in CASES.items() for field in cases}


@each_request
async def test_a_field_needs_a_token_and_its_scope(pool_gateway, untouched, scratch, kind, field):
    scopes, call = CASES[kind][field].scopes, untouched.call(kind, field)
    lacking = await untouched.caller_without(scopes)
    before = await untouched.everything()

    assert await Client(pool_gateway, "unknown").error_code(call) == "UNAUTHENTICATED"
    async with lacking.socket() as socket:
        for answer in (await lacking.request(call), await execute(socket, call)):
            assert code_of(answer) == "FORBIDDEN"
            assert answer.get("data") in (None, {field: None})
    assert await untouched.everything() == before

    for scope in scopes.split():
        admitted = await scratch.caller_with([scope, *CASES[kind][field].also.split()])
        assert (await admitted.query(scratch.call(kind, field)))[field] is not None


@each_request
async def test_a_field_neither_shows_nor_touches_another_tenant(
    pool_gateway, untouched, scratch, kind, field
):
    before = await untouched.everything()
    namesake = await pool_gateway.tenant().client()

    seen = (await namesake.query(untouched.call(kind, field)))[field]

    assert seen == CASES[kind][field].stranger_sees
    assert await untouched.everything() == before
    if field == "usage":  # It counts only the runs that have ended.
        await scratch.owner.query(scratch.call("mutation", "settleRun"))
    at_home = (await scratch.owner.query(scratch.call(kind, field)))[field]
    assert at_home != seen, "the case cannot tell the two tenants apart"


@each_stream
@on_each_transport
async def test_a_stream_needs_its_scope(untouched, field, transport):
    scopes, call = SUBSCRIPTIONS[field].scopes, untouched.call("subscription", field)
    lacking = await untouched.caller_without(scopes)
    with pytest.raises(StreamError) as refusal:
        async with getattr(lacking, transport)(call):
            pass
    assert refusal.value.code == "FORBIDDEN"

    async with getattr(await untouched.caller_with(scopes.split()), transport)(call) as stream:
        assert stream.opening == {"changes": []}


@on_each_transport
async def test_no_stream_carries_anything_of_another_tenant(pool_gateway, pools, transport):
    clients = {name: await pool_gateway.tenant().client(name) for name in ("owner", "stranger")}
    async with AsyncExitStack() as stack:
        streams = {
            (name, field): await stack.enter_async_context(
                getattr(client, transport)(document("subscription", field, {}))
            )
            for name, client in clients.items()
            for field in SUBSCRIPTIONS
        }
        for client in clients.values():
            await populate(client, pools)
        for (name, field), stream in streams.items():
            assert await stream.take(1) == [{"actor": name}], field
