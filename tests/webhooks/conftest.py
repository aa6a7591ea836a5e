from contextlib import aclosing

import pytest

from tests.support.gateway import Gateway
from tests.support.webhooks import allowing, receiving


@pytest.fixture(scope="package")
async def posting_gateway(databases, backend, tmp_path_factory):
    settings = allowing("127.0.0.1", "localhost", log_level="debug", limits={"webhooks": 200})
    async with (
        databases.migrated(backend) as database,
        aclosing(Gateway(tmp_path_factory.mktemp("gateway"), database, settings=settings)) as gateway,
    ):
        await gateway.start()
        yield gateway
        assert "Traceback" not in gateway.stderr()


@pytest.fixture
async def receiver():
    async with receiving() as receiver:
        yield receiver


@pytest.fixture
async def tenant(posting_gateway, receiver):
    """Its webhooks are deleted before the receiver gives up its port."""
    tenant = posting_gateway.tenant()
    yield tenant
    moderator = await tenant.client("moderator")
    names = [each["name"] for each in (await moderator.query("{ webhooks { name } }"))["webhooks"]]
    calls = [f'w{n}: deleteWebhook(input: {{name: "{name}"}}) {{ secret }}' for n, name in enumerate(names)]
    await moderator.query(f"mutation {{ __typename {' '.join(calls)} }}")
