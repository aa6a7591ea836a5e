import pytest


@pytest.fixture
async def tenant(shared_gateway_on):
    """On one database only, since an example cannot tell them apart."""
    return (await shared_gateway_on("sqlite")).tenant()
