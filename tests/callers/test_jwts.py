"""JWTs, checked against a real JWKS endpoint."""

import asyncio
import json
import secrets
import time
from contextlib import aclosing

import pytest
from jwt.utils import base64url_encode

from tests.streams.feeds import READINESS
from tests.support.client import Client, StreamError
from tests.support.gateway import Gateway
from tests.support.jwks import IdentityProvider, new_key
from tests.support.waiting import eventually
from tests.support.workers import register
from tests.transport.wire import VIEWER, close_frame, code_of, on_sqlite_alone

# What is changed in a valid JWT, and a word that its refusal must have.
FLAWS = {
    "another issuer": ({"iss": "another-issuer"}, "`iss`"),
    "no issuer": ({"iss": None}, "`iss`"),
    "another audience": ({"aud": "another-service"}, "`aud`"),
    "other audiences": ({"aud": ["must", "muster-staging", {}]}, "`aud`"),
    "an audience among words": ({"aud": "not muster"}, "`aud`"),
    "an audience that is an object": ({"aud": {"muster": True}}, "`aud`"),
    "no audience": ({"aud": None}, "`aud`"),
    "expired": ({"exp": 1_000_000_000}, "has expired"),
    "no expiry": ({"exp": None}, "`exp`"),
    "an expiry that is no time": ({"exp": "soon"}, "malformed"),
    "not yet valid": ({"nbf": 4_000_000_000}, "`nbf`"),
    "another key under a published id": ({"key": new_key()}, "signature"),
    "an unpublished key": ({"key": new_key(), "key_id": "unpublished"}, "does not publish"),
    "another algorithm than the key's": ({"algorithm": "PS256"}, "`alg`"),
    "a shared secret": ({"key": "s" * 32, "algorithm": "HS256"}, "`alg`"),
    "unsigned": ({"key": "", "algorithm": "none"}, "`alg`"),
    "no principal": ({"sub": None}, "`sub`"),
    "an empty principal": ({"sub": ""}, "`sub`"),
    "no tenant": ({"tenant": None}, "`tenant`"),
    "an empty tenant": ({"tenant": ""}, "`tenant`"),
    "a tenant that is no string": ({"tenant": ["acme"]}, "`tenant`"),
    "a tenant that no database can hold": ({"tenant": "ac\x00me"}, "`tenant`"),
}


@pytest.fixture(scope="module")
def provider():
    with IdentityProvider() as provider:
        yield provider


@pytest.fixture(scope="module")
async def gateway(provider, tmp_path_factory):
    directory = tmp_path_factory.mktemp("gateway")
    settings = {"gateway": {"jwt": provider.settings}}
    async with aclosing(Gateway(directory, str(directory / "muster.db"), settings=settings)) as gateway:
        await gateway.start()
        yield gateway


@pytest.fixture
def bearer(gateway, provider):
    return lambda **changes: Client(gateway, provider.sign(**changes))


async def test_a_jwt_and_a_token_of_one_principal_are_the_same_caller(bearer, tenant):
    worker = await register(bearer(tenant=tenant.name, sub="owner", scope="write"))
    by_token = await tenant.client("owner")
    updated = await by_token.mutate("updateWorker", id=worker["id"], expectedVersion=1, maxConcurrent=1)
    assert (worker["owningPrincipal"], updated["error"]) == ("owner", None)


@pytest.mark.parametrize(
    "scope", ["read dispatch", ["READ", "Dispatch"], "openid read dispatch email"], ids=str
)
async def test_scopes_come_as_words_or_as_a_list(bearer, scope):
    viewer = (await bearer(scope=scope).query(VIEWER))["viewer"]
    assert viewer == {"tenant": "acme", "principal": "dispatcher", "scopes": ["READ", "DISPATCH"]}


@pytest.mark.parametrize("scope", [None, "", "openid", "readonly"])
async def test_a_jwt_with_no_scope_of_ours_may_do_nothing(bearer, scope):
    answer = await bearer(scope=scope).request(VIEWER)

    assert code_of(answer) == "FORBIDDEN"
    assert "gives no scope. Check `jwt.scope_claim` and `jwt.scope_map`" in answer["errors"][0]["message"]


@on_sqlite_alone
async def test_a_gateway_without_jwt_settings_says_so(embed_gateway, database, provider):
    gateway = await embed_gateway(database)

    response = await Client(gateway, provider.sign()).post(VIEWER)

    assert (response.status_code, "takes no JWTs" in response.text) == (401, True)
    assert "unknown" in (await Client(gateway, "mst_mistyped.").post(VIEWER)).text


@pytest.mark.parametrize("flaw", FLAWS)
async def test_a_flawed_jwt_is_refused_with_the_cause(gateway, bearer, flaw):
    changes, cause = FLAWS[flaw]
    client = bearer(**changes)
    response = await client.post(VIEWER)
    assert (response.status_code, code_of(response.json())) == (401, "UNAUTHENTICATED")
    assert cause in response.text
    assert client.token not in gateway.output() + response.text


@pytest.mark.parametrize(
    "header",
    [{"crit": ["s3cret"]}, {"crit": ["s3cret\ud800"]}, {"kid": ["s3cret"]}, {"alg": ["s3cret"]}],
    ids=ascii,
)
async def test_a_refusal_quotes_nothing_of_an_odd_header(gateway, provider, header):
    header = {"alg": "RS256", "kid": provider.published[0]["kid"]} | header
    token = base64url_encode(json.dumps(header).encode()).decode() + ".e30.c2ln"
    response = await Client(gateway, token).post(VIEWER)
    assert response.status_code == 401
    assert "s3cret" not in gateway.output() + response.text


async def test_the_issuers_clock_may_be_ahead_but_expiry_is_exact(bearer):
    now = int(time.time())
    await bearer(nbf=now + 20, iat=now + 20).query(VIEWER)
    assert await bearer(nbf=now + 90).error_code(VIEWER) == "UNAUTHENTICATED"
    assert "has expired" in (await bearer(exp=now - 1).post(VIEWER)).text


@pytest.mark.parametrize(
    "changes", [{"aud": ["account", "muster"]}, {"exp": 10**400}], ids=["two audiences", "an endless life"]
)
async def test_an_unusual_jwt_is_accepted(bearer, changes):
    await bearer(**changes).query(VIEWER)


async def test_a_jwt_with_a_thousand_groups_works_on_every_transport(bearer):
    client = bearer(groups=[secrets.token_hex(18) for _ in range(1000)])
    assert len(client.token) > 50_000
    await client.query(VIEWER)
    async with client.subscribe(READINESS) as by_socket, client.sse(READINESS) as by_events:
        assert by_socket.cursor
        assert by_events.cursor


async def test_the_key_set_is_not_fetched_for_each_request(bearer, provider):
    earlier = provider.fetches
    strangers = []
    for _ in range(10):
        await bearer().query(VIEWER)
        strangers.append(asyncio.create_task(bearer(key_id=secrets.token_hex(4)).error_code(VIEWER)))
    assert set(await asyncio.gather(*strangers)) == {"UNAUTHENTICATED"}
    assert provider.fetches - earlier < 5


async def test_a_key_published_just_after_a_fetch_works_at_its_first_use(bearer, provider):
    earlier = bearer()
    await earlier.query(VIEWER)
    for _ in range(2):
        provider.rotate()
        await bearer().query(VIEWER)
    await earlier.query(VIEWER)


async def test_expiry_ends_idle_streams(bearer):
    client = bearer(exp=int(time.time()) + 3)
    async with client.socket() as socket, client.sse(READINESS) as events:
        await socket.subscribe(READINESS)
        assert (await close_frame(socket)).code == 4403
        with pytest.raises(StreamError) as ending:
            await events.next_batch()
    assert ending.value.code == "UNAUTHENTICATED"


@on_sqlite_alone
async def test_claims_can_be_renamed_and_a_provider_can_come_up_late(embed_gateway, database):
    with IdentityProvider() as provider:
        provider.outage = (503, "")
        jwt = provider.settings | {"tenant_claim": "org", "scope_claim": "permissions"}
        jwt["scope_map"] = {"read": "read", "admin": "admin"}
        gateway = await embed_gateway(database, settings={"gateway": {"jwt": jwt}})
        client = Client(gateway, provider.sign(org="initech", permissions=["read"], scope="admin"))
        by_token = await gateway.tenant().client()

        refused, served = await asyncio.gather(client.request(VIEWER), by_token.request(VIEWER))
        assert code_of(refused) == "UNAVAILABLE"
        assert "errors" not in served
        provider.outage = None

        async def viewer():
            return (await client.request(VIEWER)).get("data")

        assert await eventually(viewer) == {
            "viewer": {"tenant": "initech", "principal": "dispatcher", "scopes": ["READ"]}
        }
