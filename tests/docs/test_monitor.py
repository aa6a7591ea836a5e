import asyncio
import json
import sys
from contextlib import asynccontextmanager

import pytest

from tests.docs.manual import ROOT
from tests.support.programs import dead_proxy, environment, run_program
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import register, report

pytestmark = pytest.mark.heavy

MONITOR = ROOT / "examples/monitor.py"


@pytest.fixture
def cursor_file(tmp_path):
    return tmp_path / "monitor.cursor"


def variables(client):
    return {"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token} | dead_proxy()


@asynccontextmanager
async def monitoring(client, cursor_file):
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        MONITOR,
        cursor_file,
        env=environment(variables(client)),
        stdout=asyncio.subprocess.PIPE,
    )

    async def next_change():
        change = json.loads(await asyncio.wait_for(process.stdout.readline(), PATIENCE))
        return change["workerId"], change["eligibility"]["reason"]

    try:
        yield next_change
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def test_it_resumes_when_the_gateway_or_itself_restarts(embed_gateway, tmp_path, cursor_file):
    gateway = await embed_gateway(str(tmp_path / "muster.db"))
    client = await gateway.tenant().client()

    async with monitoring(client, cursor_file) as next_change:
        await eventually(cursor_file.exists)
        await register(client, "builder")
        assert await next_change() == ("builder", "NOT_READY")

        await gateway.restart()
        earlier = cursor_file.read_text()
        await report(client, "builder", 1)
        assert await next_change() == ("builder", None)
        await eventually(lambda: cursor_file.read_text() != earlier)

    await register(client, "unwatched")
    async with monitoring(client, cursor_file) as next_change:
        assert await next_change() == ("unwatched", "NOT_READY")


async def test_it_gives_up_on_a_refused_token(client, cursor_file):
    env = variables(client) | {"MUSTER_TOKEN": "unknown"}

    finished = await run_program(sys.executable, MONITOR, cursor_file, env=env, timeout=PATIENCE)

    assert (finished.returncode, finished.stderr) == (1, "The gateway refused MUSTER_TOKEN.\n")


async def test_it_gives_up_on_another_tenants_cursor(client, cursor_file):
    stranger = await client.gateway.tenant().client()
    await register(stranger)
    cursor_file.write_text((await stranger.query("{ cursor }"))["cursor"])

    finished = await run_program(
        sys.executable, MONITOR, cursor_file, env=variables(client), timeout=PATIENCE
    )

    assert finished.returncode == 1
    assert finished.stderr.startswith("CURSOR_INVALID: ")
