"""The settings that say how to read a JWT, from a file and from variables."""

import json
import time

import pytest
import yaml

from muster.gateway.settings.gateway import Settings
from muster.model.errors import SetupError
from tests.support.client import Client
from tests.transport.wire import VIEWER

REQUIRED = {"jwks_url": "https://login.example/jwks", "issuer": "https://login.example/", "audience": "a"}


@pytest.fixture(params=["file", "variables"])
def put(request, monkeypatch):
    """Puts settings in variables, or else returns them for the file."""

    def in_variables(jwt):
        for key, value in jwt.items():
            text = value if isinstance(value, str) else json.dumps(value)
            monkeypatch.setenv(f"MUSTER_JWT_{key.upper()}", text)
        return {}

    return in_variables if request.param == "variables" else dict


@pytest.fixture
def reader(put, trusting, provider):
    """Starts a gateway. Its function gives the viewer of a JWT with some claims, or the error's message."""

    async def start(**jwt):
        gateway = await trusting(**put(jwt))

        async def read(**claims):
            answer = await Client(gateway, provider.sign(**claims)).request(VIEWER)
            return answer["errors"][0]["message"] if "errors" in answer else answer["data"]["viewer"]

        return read

    return start


def viewer(tenant="acme", principal="dispatcher", scopes=("READ",)):
    return {"tenant": tenant, "principal": principal, "scopes": list(scopes)}


async def test_a_list_is_a_path_to_a_nested_claim(reader):
    read = await reader(
        tenant_claim=["https://example.com/org", "id"],
        scope_claim=["realm_access", "roles"],
        scope_map={"read": "read", "write": "write"},
        default_tenant="main",
    )

    nested = {"https://example.com/org": {"id": "initech"}, "realm_access": {"roles": ["write"]}}
    assert await read(**nested) == viewer("initech", scopes=["READ", "WRITE"])
    assert await read(realm_access={"roles": ["read"]}) == viewer("main")
    assert "READ scope" in await read(realm_access=["read"])
    assert "names a tenant" in await read(**nested | {"https://example.com/org": "initech"})


async def test_a_name_with_dots_is_one_claim_and_never_a_path(reader):
    read = await reader(
        tenant_claim="https://example.com/tenant",
        scope_claim="app.roles",
        scope_map={"read": "read", "admin": "admin"},
    )

    tenant = {"https://example.com/tenant": "initech"}
    assert await read(**tenant, **{"app.roles": ["read"]}) == viewer("initech")
    assert "READ scope" in await read(**tenant, app={"roles": ["admin"]})


async def test_with_a_map_only_its_names_grant_scopes(reader):
    read = await reader(scope_map={"muster/read": "read", "Night Shift": ["dispatch", "MODERATE"]})

    assert await read(scope="openid muster/read admin") == viewer()
    assert await read(scope=["Night Shift", {}]) == viewer(scopes=["READ", "DISPATCH", "MODERATE"])
    assert "READ scope" in await read(scope="read MUSTER/READ Night Shift")


async def test_the_audience_may_be_one_of_several_in_another_claim(reader):
    read = await reader(audience=["console", "robots"], audience_claim="client_id")

    assert await read(aud=None, client_id="console") == await read(client_id="robots") == viewer()
    assert "`client_id`" in await read(aud="console")
    assert "`client_id`" in await read(aud="console", client_id="another")


@pytest.mark.parametrize("audience", ["318204", "true", "a,b c", "[staging]"])
async def test_an_audience_that_looks_like_something_else_is_one_name(reader, audience):
    read = await reader(audience=audience)
    assert await read(aud=audience) == viewer()
    assert "`aud`" in await read(aud="a")


async def test_another_claim_may_name_the_principal(reader):
    read = await reader(principal_claim="oid")
    assert await read(oid="ada") == await read(oid="ada", sub=None) == viewer(principal="ada")
    assert "`oid`" in await read()


async def test_required_claims_must_have_their_values(reader):
    read = await reader(required_claims={"token_use": "access", "email_verified": True})

    assert await read(token_use="access", email_verified=True) == viewer()
    assert "`token_use`" in await read(token_use="id", email_verified=True)
    assert "`email_verified`" in await read(token_use="access", email_verified="false")
    assert "`email_verified`" in await read(token_use="access")


async def test_the_leeway_can_be_turned_off(reader):
    read = await reader(nbf_leeway_ms=0)
    assert "`nbf`" in await read(nbf=int(time.time()) + 20)


def load(tmp_path, jwt):
    (tmp_path / "muster.yaml").write_text(yaml.safe_dump({"gateway": {"jwt": REQUIRED | jwt}}))
    return Settings.load(tmp_path / "muster.yaml")


@pytest.mark.parametrize("claim", ["roles", "scp", ["realm_access", "roles"]], ids=str)
def test_another_scope_claim_needs_a_map(put, tmp_path, claim):
    with pytest.raises(SetupError, match=r"gateway\.jwt: .*`scope_map`"):
        load(tmp_path, put({"scope_claim": claim}))


def test_the_default_scope_claim_needs_no_map_though_it_is_named(put, tmp_path):
    assert load(tmp_path, put({"scope_claim": "scope"})).jwt.scope_claim == ("scope",)


def test_a_map_in_a_variable_replaces_the_files_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("MUSTER_JWT_SCOPE_MAP", '{"staff": "read"}')
    assert load(tmp_path, {"scope_map": {"root": "admin"}}).jwt.scope_map == {"staff": ("READ",)}


def test_the_issuers_names_keep_their_spelling_under_a_camel_case_key(tmp_path):
    jwt = load(tmp_path, {"scopeMap": {"fleetViewer": "read"}, "requiredClaims": {"isStaff": True}}).jwt
    assert (jwt.scope_map, jwt.required_claims) == ({"fleetViewer": ("READ",)}, {"isStaff": True})


@pytest.mark.parametrize(
    ("key", "value", "remedy"),
    [
        ("audience", [], "must not be empty"),
        ("audience", ["a", 1], "must be text"),
        ("scope_claim", [], "must not be empty"),
        ("scope_claim", ["realm_access", ["roles"]], "must be text"),
        ("scope_map", {"staff": "reed"}, "'READ', 'WRITE'"),
        ("scope_map", {"staff": None}, "a name, or a list of names"),
        ("scope_map", {}, "must not be empty"),
        ("scope_map", None, "in a variable, a JSON object"),
        ("scope_map", "staff=read", "in a variable, a JSON object"),
        ("required_claims", ["token_use"], "in a variable, a JSON object"),
        ("required_claims", {"ver": 2.0}, "must be text in quotes, `true` or `false`"),
        ("nbf_leeway_ms", "30s", "must be a whole number"),
        ("nbf_leeway_ms", -1, "greater than or equal to 0"),
        ("nbf_leeway_ms", 3_600_000, "less than or equal to 300000"),
    ],
    ids=str,
)
def test_a_bad_value_is_refused_with_its_key_and_a_remedy(put, tmp_path, key, value, remedy):
    with pytest.raises(SetupError) as refusal:
        load(tmp_path, put({key: value}))

    [line] = str(refusal.value).splitlines()
    assert f"gateway.jwt.{key}" in line
    assert remedy in line
