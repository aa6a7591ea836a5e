"""Earlier releases: their command against today's gateway, and the tables that they left."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from tests.support.client import Client
from tests.support.gateway import complaint, run_cli
from tests.support.programs import environment, run_program, succeeded
from tests.support.waiting import PATIENCE, eventually
from tests.upgrade.fixture import Fixture
from tests.upgrade.release import LATEST, V0_1, create_token, install_release

pytestmark = pytest.mark.heavy

FIXTURE = Fixture(LATEST)


@pytest.fixture(scope="module")
async def release(tmp_path_factory):
    return await install_release(tmp_path_factory.mktemp("release"))


async def test_tables_that_the_release_made_while_it_overlooked_the_schema_are_not_abandoned(
    databases, cleanup, start_gateway, tmp_path
):
    database = await cleanup.enter_async_context(databases.empty("postgres")) + "?schema=muster"
    token = await create_token(await install_release(tmp_path, V0_1), database, "owner", *V0_1.every_scope)

    assert "write ?schema=public" in complaint(await run_cli("serve", "--port", "0", "--database", database))

    gateway = await start_gateway(database.replace("schema=muster", "schema=public"))
    assert await Client(gateway, token).query("{ workerStats { total } }") == {"workerStats": {"total": 0}}


@pytest.fixture
async def today(databases, cleanup, start_gateway):
    gateway = await start_gateway(await cleanup.enter_async_context(databases.empty("sqlite")))
    return await gateway.tenant("default").client()


@asynccontextmanager
async def running(*command, env):
    process = await asyncio.create_subprocess_exec(
        *command, env=environment(env), stdout=asyncio.subprocess.PIPE
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def test_the_released_command_works_against_todays_gateway(release, today):
    env = {"MUSTER_URL": today.gateway.url, "MUSTER_TOKEN": today.token}

    async def muster(*args):
        return succeeded(await run_program(release, *args, env=env))

    start = json.loads(await muster("query", "{ cursor }"))["cursor"]
    assert await muster("workers", "register", "ci", "--id", "builder") == "builder is registered.\n"
    assert await muster("workers", "pause", "builder") == "builder is paused.\n"
    assert "PAUSED" in await muster("workers", "list")
    assert await muster("workers", "resume", "builder") == "builder is active.\n"
    assert await muster("run", "--", "echo", "leased") == "leased\n"

    started = await today.mutate("startDelegation", "message { id }", key="k", workerId="builder", body="Go")

    async def settled_run():
        document = "query ($id: ID!) { node(id: $id) { ... on Message { run { outcome result } } } }"
        run = (await today.query(document, id=started["message"]["id"]))["node"]["run"]
        return run and run["outcome"] and run

    async with running(release, "work", "--worker", "builder", "--", "echo", "42", env=env) as worker:
        assert await eventually(settled_run) == {"outcome": "COMPLETED", "result": 42}
        worker.terminate()
        assert await asyncio.wait_for(worker.wait(), PATIENCE) == 0

    log = (await FIXTURE.read_log(today, start))["changes"]
    async with (
        running(release, "watch", "changes", "--after", start, env=env) as watcher,
        asyncio.timeout(PATIENCE),
    ):
        topics = [(await watcher.stdout.readline()).decode().split()[1] for _ in log]
    assert topics == [change["__typename"].removesuffix("Changed").lower() for change in log]
