"""Each provider's block in the manual, with tokens of the shape that the provider documents."""

import re
import time

import pytest
import yaml

from tests.docs.manual import ROOT
from tests.support.client import Client
from tests.transport.wire import VIEWER

MANUAL = (ROOT / "docs/how-to/sign-in-with-jwts.md").read_text()
BLOCKS = dict(re.findall(r"^### (.+?)\n.*?^```yaml\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL))
OPERATOR = ["READ", "DISPATCH", "MODERATE"]
UUID = "5f1c2a9e-7b0d-4c36-9a51-0e8d3b6f4a27"

AUTH0 = {"iss": "https://acme.eu.auth0.com/", "sub": "auth0|64f1c0"}
KEYCLOAK = {"iss": "https://login.example/realms/acme", "sub": UUID, "azp": "console", "sid": "9d2e"}
ENTRA = {
    "iss": "https://login.microsoftonline.com/aaaabbbb-0000-cccc-1111-dddd2222eeee/v2.0",
    "tid": "aaaabbbb-0000-cccc-1111-dddd2222eeee",
    "sub": "Zk3pairwise",
    "oid": UUID,
    "ver": "2.0",
}
OKTA = {"iss": "https://acme.okta.com/oauth2/aus1example", "ver": 1}
COGNITO = {"iss": "https://cognito-idp.eu-west-1.amazonaws.com/eu-west-1_Example", "sub": UUID}

# A person's access token, and its tenant and principal. Each also has a role `admin` that is not Muster's.
PEOPLE = {
    "Auth0": (
        AUTH0
        | {
            "aud": ["https://muster.example", "https://acme.eu.auth0.com/userinfo"],
            "azp": "console",
            "scope": "openid profile",
            "permissions": ["operate:fleet", "admin"],
            "https://muster.example/tenant": "initech",
        },
        ("initech", "auth0|64f1c0"),
    ),
    "Keycloak": (
        KEYCLOAK
        | {
            "typ": "Bearer",
            "aud": ["muster", "account"],
            "scope": "openid profile email",
            "realm_access": {"roles": ["default-roles-acme", "offline_access", "muster-operator", "admin"]},
            "resource_access": {"account": {"roles": ["manage-account", "view-profile"]}},
        },
        ("default", UUID),
    ),
    "Entra ID": (
        ENTRA
        | {
            "aud": "00001111-aaaa-2222-bbbb-3333cccc4444",
            "azp": "console",
            "scp": "access_as_user",
            "roles": ["Muster.Operator", "admin"],
        },
        ("default", UUID),
    ),
    "Okta": (
        OKTA
        | {
            "aud": "api://muster",
            "sub": "ada@acme.example",
            "uid": "00u1ada",
            "cid": "0oa1console",
            "scp": ["openid", "muster.operate", "admin"],
        },
        ("default", "ada@acme.example"),
    ),
    "Cognito": (
        COGNITO
        | {
            "token_use": "access",
            "client_id": "1example23456789",
            "scope": "openid muster/operate shop/admin",
            "cognito:groups": ["admin"],
            "username": "ada",
        },
        ("default", UUID),
    ),
}
# By client credentials.
PROGRAMS = {
    "Auth0": AUTH0 | {"sub": "bot@clients", "aud": "https://muster.example", "permissions": ["read:fleet"]},
    "Keycloak": KEYCLOAK | {"typ": "Bearer", "aud": "muster", "realm_access": {"roles": ["muster-viewer"]}},
    "Entra ID": ENTRA | {"aud": "00001111-aaaa-2222-bbbb-3333cccc4444", "roles": ["Muster.Viewer"]},
    "Okta": OKTA | {"aud": "api://muster", "sub": "0oa1bot", "cid": "0oa1bot", "scp": ["muster.read"]},
    "Cognito": COGNITO | {"token_use": "access", "client_id": "2example34567890", "scope": "muster/read"},
}
ID_TOKENS = {
    "Auth0": AUTH0 | {"aud": "console", "nonce": "n"},
    # An audience mapper can add to ID tokens too.
    "Keycloak": KEYCLOAK | {"typ": "ID", "aud": ["console", "muster"]},
    "Entra ID": ENTRA | {"aud": "console", "roles": ["Muster.Operator"]},
    "Okta": OKTA | {"aud": "0oa1console", "sub": "00u1ada", "amr": ["pwd"]},
    "Cognito": COGNITO | {"token_use": "id", "aud": "1example23456789", "cognito:username": "ada"},
}


@pytest.mark.parametrize("name", sorted(BLOCKS | PEOPLE))
async def test_a_providers_block_admits_its_access_tokens_and_not_its_id_tokens(name, provider, trusting):
    if name == "Entra ID":
        del provider.published[0]["alg"]  # Its keys name none.
    block = yaml.safe_load(BLOCKS[name])["gateway"]["jwt"]
    gateway = await trusting(**block | {"jwks_url": provider.settings["jwks_url"]})

    def bearer(claims):
        now = int(time.time())
        return Client(gateway, provider.sign_exactly(claims | {"iat": now, "exp": now + 600}))

    claims, (tenant, principal) = PEOPLE[name]
    viewer = (await bearer(claims).query(VIEWER))["viewer"]
    assert viewer == {"tenant": tenant, "principal": principal, "scopes": OPERATOR}
    assert (await bearer(PROGRAMS[name]).query(VIEWER))["viewer"]["scopes"] == ["READ"]
    assert await bearer(ID_TOKENS[name]).error_code(VIEWER) == "UNAUTHENTICATED"
