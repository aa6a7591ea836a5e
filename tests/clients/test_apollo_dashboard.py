"""The Apollo example, copied into a project and run through a connection that the test can cut."""

import asyncio
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from muster.fleet.tokens import Tokens
from muster.store.store import open_store
from tests.support.programs import environment
from tests.support.waiting import PATIENCE
from tests.support.workers import register, report

HERE = Path(__file__).parent


class Relay:
    """Passes TCP connections on to a local port. While it is down, it hangs up on them."""

    def __init__(self, port):
        self.down = False
        self.turned_away = asyncio.Event()
        self._port = port
        self._writers = []

    async def serve(self, reader, writer):
        if self.down:
            writer.close()
            self.turned_away.set()
            return
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", self._port)
        self._writers += [writer, upstream_writer]
        await asyncio.gather(copy(reader, upstream_writer), copy(upstream_reader, writer))

    def cut(self):
        self.down = True
        for writer in self._writers:
            writer.close()


async def copy(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


@pytest.fixture
def relay(client):
    return Relay(client.gateway.port)


@pytest.fixture
async def dashboard(node, client, relay, tmp_path):
    """The running example, in a tenant with one worker that is ready."""
    await register(client, "builder")
    await report(client, "builder", 1)
    script = shutil.copy(HERE.parents[1] / "examples/apollo_dashboard.mjs", tmp_path)
    (tmp_path / "node_modules").symlink_to(HERE / "node_modules")
    async with await asyncio.start_server(relay.serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/graphql"
        env = environment({"MUSTER_URL": url, "MUSTER_TOKEN": client.token})
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
        process = await asyncio.create_subprocess_exec(node, script, env=env, **pipes)
        yield process
        if process.returncode is None:
            process.kill()
        print(await process.communicate())  # pytest shows it if the test failed.
        relay.cut()


async def next_line(process):
    return (await asyncio.wait_for(process.stdout.readline(), PATIENCE)).decode().strip()


async def test_it_resumes_from_the_newest_cursor_when_the_socket_drops(dashboard, client, relay):
    assert await next_line(dashboard) == "builder: can bid"
    await register(client, "before")
    assert await next_line(dashboard) == "before: NOT_READY"

    relay.cut()
    await register(client, "during")
    await asyncio.wait_for(relay.turned_away.wait(), PATIENCE)
    relay.down = False
    assert await next_line(dashboard) == "during: NOT_READY"

    await report(client, "during", 1)
    assert await next_line(dashboard) == "during: can bid"


async def test_it_gives_up_when_its_token_is_revoked(dashboard, client):
    assert await next_line(dashboard) == "builder: can bid"
    async with open_store(client.gateway.database) as store:
        await Tokens(store).revoke(client.token_id)
    assert "4403" in await next_line(dashboard)
    assert await asyncio.wait_for(dashboard.wait(), PATIENCE) == 1
