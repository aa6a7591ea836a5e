"""A hundred tasks are in flight while the gateway, the proxy and the workers fail in turn."""

import asyncio
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest

from muster.client import connect
from muster.client.transport import Timeouts
from tests.support.gateway import MUSTER
from tests.support.programs import environment
from tests.support.relay import open_relay
from tests.support.waiting import eventually
from tests.work.services import signal_service

pytestmark = pytest.mark.heavy

SLOTS = {"python-1": 45, "python-2": 45, "command": 10}
# It prints the number that is its body.
COMMAND = """while [ ! -e "$0" ]; do sleep 0.5; done; sed 's/.*"body":\\([0-9]*\\).*/\\1/'"""
RUNS = "{ tasks(first: 100) { nodes { runs { id endReason } } } }"


async def test_every_task_completes(start_gateway, database, cleanup, tmp_path):
    gateway = await start_gateway(database)
    client = await gateway.tenant().client()
    relay = await cleanup.enter_async_context(open_relay(gateway.port))
    muster = await cleanup.enter_async_context(connect(relay.url, client.token))
    muster.transport.timeouts = Timeouts(stream_silence=15)  # Or a dead stream would take 75 s to seem so.
    finish, workers = tmp_path / "finish", {}

    async def start(worker_id):
        argv = [sys.executable, Path(__file__).with_name("waiting_worker.py"), worker_id, finish]
        if worker_id == "command":
            argv = [MUSTER, "work", "--worker", worker_id, "--ttl", "15", "--", "sh", "-c", COMMAND, finish]
        env = environment({"MUSTER_URL": relay.url, "MUSTER_TOKEN": client.token})
        workers[worker_id] = process = await asyncio.create_subprocess_exec(*argv, env=env)
        cleanup.push_async_callback(process.wait)
        cleanup.callback(lambda: process.returncode is None and process.kill())

    async def runs():
        return [run for task in (await client.query(RUNS))["tasks"]["nodes"] for run in task["runs"]]

    async def until_all_run(after=0):
        async def all_run():
            found = await runs()
            return len(found) >= 100 + after and sum(run["endReason"] is None for run in found) == 100

        await eventually(all_run, timeout=90)

    async def proxy_fails(failure, *arguments):
        before = relay.failed_attempts
        failure(*arguments)
        await eventually(lambda: relay.failed_attempts > before + 20)
        relay.recover()

    for worker_id, slots in SLOTS.items():
        await muster.workers.register(worker_id, max_concurrent=slots)
        await start(worker_id)
    tasks = await asyncio.gather(*(muster.tasks.submit(n) for n in range(100)))
    results = asyncio.gather(*(task.result() for task in tasks))
    await until_all_run()

    await gateway.restart()
    await proxy_fails(relay.answer_with, 500)
    workers["python-1"].terminate()
    signal_service(workers["command"].pid, signal.SIGTERM)
    for worker_id in ("python-1", "command"):
        assert await workers[worker_id].wait() == 0
        await start(worker_id)
    await until_all_run(after=55)

    await proxy_fails(relay.cut)
    await gateway.kill()
    workers["python-2"].kill()
    await gateway.start()
    await start("python-2")
    await until_all_run(after=100)

    await proxy_fails(relay.fall_silent)
    finish.touch()

    assert await asyncio.wait_for(results, 120) == list(range(100))
    reasons = Counter(run["endReason"] for run in await runs())
    assert reasons.keys() == {"DONE", "HANDED_BACK", "RUN_LOST"}
    assert reasons["DONE"] == 100
    assert [process.returncode for process in workers.values()] == [None] * 3
