import os

import pytest

from tests.support.directory import Directory
from tests.support.jwks import IdentityProvider


@pytest.fixture(autouse=True)
def no_inherited_variables(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@pytest.fixture
def provider():
    with IdentityProvider() as provider:
        yield provider


@pytest.fixture
def directory():
    with Directory() as directory:
        directory.put("acme", "support")
        yield directory


@pytest.fixture
def calling(embed_gateway, sqlite_database, provider):
    """Starts a gateway that calls out for keys and recipients."""

    async def start(jwks_url, recipients_url):
        settings = {
            "jwt": provider.settings | {"jwks_url": jwks_url},
            "recipients": {"url": recipients_url, "token": "directory-secret", "timeout_ms": 20_000},
        }
        return await embed_gateway(sqlite_database, settings={"gateway": settings})

    return start
