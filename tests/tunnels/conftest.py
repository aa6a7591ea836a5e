import asyncio

import pytest

from tests.support.containers import container_engine
from tests.tunnels.hosts import Hosts
from tests.tunnels.sites import Site


@pytest.fixture
async def hosts(tmp_path, cleanup, monkeypatch):
    hosts = Hosts(tmp_path, cleanup)
    monkeypatch.setenv("MUSTER_SSH_CONFIG", str(hosts.config))
    return hosts


@pytest.fixture(scope="module")
async def containers():
    async with container_engine() as containers:
        yield containers


@pytest.fixture
async def sqlite(databases, cleanup):
    """For a test in which storage plays no part."""
    return await cleanup.enter_async_context(databases.migrated("sqlite"))


@pytest.fixture
def open_site(hosts, embed_gateway):
    """Starts a gateway whose default pool has these keys of `worker`."""

    async def open_site(database, start=embed_gateway, profiles=None, **worker):
        return await Site.on(await start(database, settings={"worker": worker, "workers": profiles}))

    return open_site


@pytest.fixture
def start_service(cleanup):
    """Starts a target that says its name to each caller, and then waits. Returns its address."""

    async def start(name, host="127.0.0.1"):
        async def greet(reader, writer):
            try:
                writer.write(f"{name}\n".encode())
                await reader.read()
            finally:
                writer.close()

        server = await asyncio.start_server(greet, host, 0)
        cleanup.callback(server.close)
        port = server.sockets[0].getsockname()[1]
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    return start
