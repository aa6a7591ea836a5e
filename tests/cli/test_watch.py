import asyncio
import json
import signal
from contextlib import asynccontextmanager

import pytest

from tests.cli.names import SHOWN, UNRULY, is_inert
from tests.cli.processes import line_of, running, stop_reading
from tests.support.delegations import Desk
from tests.support.gateway import complaint
from tests.support.tasks import submit
from tests.support.waiting import PATIENCE
from tests.support.workers import register, report


@asynccontextmanager
async def watching(gateway, client, *args):
    async with running(client.via(gateway), "watch", *args) as process:
        assert (await line_of(process.stderr)).startswith("Watching after ")
        yield process


@pytest.mark.heavy
async def test_a_watch_misses_nothing_across_a_restart_and_ends_quietly_on_ctrl_c(embed_gateway, database):
    gateway = await embed_gateway(database)
    client = await gateway.tenant().client()
    async with watching(gateway, client, "readiness", "--json") as watch:
        await register(client, UNRULY)
        assert json.loads(await line_of(watch.stdout))["workerId"] == UNRULY
        # Held still, so that the next change is surely made while it is away.
        watch.send_signal(signal.SIGSTOP)
        await gateway.restart()
        await register(client, "meanwhile")
        watch.send_signal(signal.SIGCONT)
        assert json.loads(await line_of(watch.stdout))["workerId"] == "meanwhile"
        assert "Lost the gateway" in await line_of(watch.stderr)
        assert "Resumed" in await line_of(watch.stderr)
        watch.send_signal(signal.SIGINT)
        assert await asyncio.wait_for(watch.communicate(), PATIENCE) == (b"", b"")
        assert watch.returncode == 130


@pytest.mark.heavy
async def test_changes_after_a_cursor_show_as_text_until_the_pipe_closes(gateway, client):
    cursor = (await client.query("{ cursor }"))["cursor"]
    await register(client, UNRULY)
    await report(client, UNRULY, 1)
    await client.mutate("claimWorker", "cursor", key="c", workerId=UNRULY)
    await client.mutate("startDelegation", "cursor", key="d", workerId=UNRULY, body={})
    async with watching(gateway, client, "changes", "--after", cursor) as watch:
        lines = [await line_of(watch.stdout) for _ in range(5)]
        assert [line.split()[1] for line in lines] == [
            "worker",
            "readiness",
            "readiness",
            "claim",
            "delegation",
        ]
        assert all(SHOWN in line and is_inert(line) for line in lines[:4]), lines
        stop_reading(watch)
        await register(client)
        assert await asyncio.wait_for(watch.wait(), PATIENCE) == 0
        assert await watch.stderr.read() == b""


@pytest.mark.heavy
async def test_tasks_are_watched_by_their_own_command_or_by_topic(gateway, client):
    cursor = (await client.query("{ cursor }"))["cursor"]
    await register(client)
    first, second = await submit(client, title=UNRULY), await submit(client)
    await client.mutate("cancelTask", id=second["id"])
    expected = [
        f"task {first['id']} SUBMITTED (QUEUED: {SHOWN}) by owner",
        f"task {second['id']} SUBMITTED (QUEUED) by owner",
        f"task {second['id']} ENDED (CANCELLED) by owner",
    ]

    for command, lines in [
        (["tasks"], expected),
        (["changes", "--topic", "task"], expected),
        (["tasks", "--task", second["id"]], expected[1:]),
    ]:
        async with watching(gateway, client, *command, "--after", cursor) as watch:
            assert [" ".join((await line_of(watch.stdout)).split()[1:]) for _ in lines] == lines


@pytest.mark.smoke
@pytest.mark.heavy
async def test_a_watch_says_why_a_task_failed(gateway, client):
    desk, task = await Desk.open(client), await submit(client)
    run = await desk.begin()
    async with watching(gateway, client, "tasks") as watch:
        await desk.settle(run, "FAILED")
        assert f"{task['id']}  ENDED (FAILED, RUN_FAILED)" in await line_of(watch.stdout)


@pytest.mark.heavy
async def test_pools_are_watched_on_a_gateway_without_the_registry(embed_gateway, database):
    gateway = await embed_gateway(database, settings={"gateway": {"worker_registry": False}})
    client = await gateway.tenant("default").client()
    async with (
        watching(gateway, client, "leases", "--pool", "default") as leases,
        watching(gateway, client, "changes", "--topic", "pool") as pools,
    ):
        acquired = await client.query('mutation { acquireLease(input: {key: "k"}) { lease { id } } }')
        lease = acquired["acquireLease"]["lease"]
        assert (await line_of(leases.stdout)).split()[1:3] == ["lease", lease["id"]]
        await client.query('mutation { drainPool(input: {name: "default"}) { cursor } }')
        assert (await line_of(pools.stdout)).split()[1:4] == ["pool", "default", "DRAINING"]


async def test_a_watch_that_cannot_start_says_what_to_do(muster, gateway, monkeypatch):
    assert "without --after" in complaint(await muster("watch", "leases", "--after", "nonsense"))
    monkeypatch.setenv("MUSTER_URL", f"{gateway.base_url}/elsewhere")
    assert "MUSTER_URL" in complaint(await muster("watch", "changes"))
