import pytest

from tests.support.jwks import IdentityProvider


@pytest.fixture
def provider():
    with IdentityProvider() as provider:
        yield provider


@pytest.fixture
def trusting(provider, embed_gateway, sqlite_database):
    """Starts a gateway that trusts `provider`, with further settings under `jwt`."""

    async def start(**jwt):
        settings = {"gateway": {"jwt": provider.settings | jwt}}
        return await embed_gateway(sqlite_database, settings=settings)

    return start
