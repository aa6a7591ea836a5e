import pytest

from tests.support.delegations import Desk


@pytest.fixture
async def desk(client):
    return await Desk.open(client)


@pytest.fixture
async def child_desk(client):
    return await Desk.open(client)
