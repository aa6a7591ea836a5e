"""A Python worker as a process: forks, signals and death."""

import asyncio
import signal
import sys
from asyncio.subprocess import PIPE
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.cli.processes import line_of
from tests.client.functions import reasons_of, result_of
from tests.support.programs import environment
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import read
from tests.transport.wire import on_sqlite_alone
from tests.work.services import signal_service

pytestmark = [pytest.mark.heavy, on_sqlite_alone]

both_kinds = pytest.mark.parametrize("kind", ["plain", "async"])


@pytest.fixture
async def start(muster, client, cleanup):
    await muster.workers.register("bot")

    async def start(kind, drain=0):
        argv = [sys.executable, Path(__file__).with_name("unruly_worker.py"), kind, str(drain)]
        env = environment({"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token})
        process = await asyncio.create_subprocess_exec(*argv, env=env, stdout=PIPE)
        cleanup.push_async_callback(process.wait)
        cleanup.callback(lambda: process.returncode is None and signal_service(process.pid, signal.SIGKILL))
        return process

    return start


@both_kinds
async def test_forks_and_pools_leave_the_worker_serving(muster, start, kind):
    bodies = {"pool": 3, "fork": 3, "terminate_a_child": -signal.SIGTERM}
    tasks = [await muster.tasks.submit(body) for body in list(bodies) * 10]
    worker = await start(kind)

    assert [await result_of(task) for task in tasks] == list(bodies.values()) * 10
    worker.terminate()
    assert await asyncio.wait_for(worker.wait(), PATIENCE) == 0


@pytest.mark.parametrize(("kind", "body"), [("plain", "block"), ("async", "block"), ("async", "swallow")])
async def test_one_signal_hands_back_a_function_that_will_not_stop(muster, client, start, kind, body):
    task, worker = await muster.tasks.submit(body), await start(kind)
    await line_of(worker.stdout)

    worker.terminate()

    assert await asyncio.wait_for(worker.wait(), PATIENCE) == 0
    assert await reasons_of(client, task) == ["HANDED_BACK"]


async def test_a_second_signal_ends_the_drain_and_the_process(muster, client, start):
    task, worker = await muster.tasks.submit("swallow"), await start("async", drain=600)
    await line_of(worker.stdout)

    worker.send_signal(signal.SIGINT)
    await eventually(lambda: readiness_is(client, "stopped"))
    assert await reasons_of(client, task) == [None]
    worker.send_signal(signal.SIGINT)

    assert await asyncio.wait_for(worker.wait(), PATIENCE) == 0
    assert await reasons_of(client, task) == ["HANDED_BACK"]


async def readiness_is(client, reason):
    return (await read(client, "bot", "readiness { reason }"))["readiness"]["reason"] == reason


@both_kinds
async def test_a_signal_to_the_whole_service_uses_no_attempt(muster, client, start, kind):
    task, worker = await muster.tasks.submit("command"), await start(kind, drain=60)
    await line_of(worker.stdout)

    signal_service(worker.pid, signal.SIGTERM)

    assert await asyncio.wait_for(worker.wait(), PATIENCE) == 0
    assert await reasons_of(client, task) == ["HANDED_BACK"]


async def test_a_worker_that_is_killed_stops_being_ready_within_a_minute(muster, client, start):
    worker = await start("plain")
    await result_of(await muster.tasks.submit("pool"))

    worker.kill()

    readiness = (await read(client, "bot", "readiness { ready expiresAt }"))["readiness"]
    assert readiness["ready"]
    assert datetime.fromisoformat(readiness["expiresAt"]) < datetime.now(UTC) + timedelta(minutes=1)
