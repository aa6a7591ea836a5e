"""`muster work` as a service: registering, draining, signals, logs, and its commands' own tokens."""

import asyncio
import os
import signal

import pytest

from tests.cli.processes import line_of, running
from tests.support.gateway import MUSTER, complaint, run_cli
from tests.support.programs import environment
from tests.support.tasks import read_task, submit, until_task
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import read, register
from tests.transport.wire import on_sqlite_alone
from tests.work.services import signal_service

pytestmark = [on_sqlite_alone, pytest.mark.usefixtures("backend")]

UNTIL_REMOVED = 'touch "$0"; while [ -e "$0" ]; do sleep 0.05; done; echo done'


def work(client, *options, script, argument="sh"):
    return running(client, "work", "--worker", "builder", *options, "--", "sh", "-c", script, argument)


async def reasons_of(client, task):
    return [run["endReason"] for run in (await read_task(client, task, "runs { endReason }"))["runs"]]


async def exit_status(process):
    return await asyncio.wait_for(process.wait(), PATIENCE)


async def test_it_registers_its_worker_and_later_brings_it_up_to_date(client):
    for options, capability in [(["--name", "Builder"], "linux"), ([], "arm")]:
        async with work(client, "--register", "--capability", capability, *options, script="echo 1"):
            await until_task(
                client, await submit(client, selector={"capabilities": [capability]}), "COMPLETED"
            )

    worker = await read(client, "builder", "displayName capabilities { ref }")
    assert worker == {"displayName": "Builder", "capabilities": [{"ref": "arm"}]}


async def test_options_for_registering_are_not_ignored():
    assert "--register" in complaint(await run_cli("work", "--worker", "w", "--label", "a=b", "--", "true"))


async def test_a_failure_with_no_output_gives_its_status_and_the_end_of_its_errors(client):
    async with work(client, "--register", script="seq 5000 >&2; echo 'disk full' >&2; exit 3"):
        result = (await until_task(client, await submit(client), "FAILED"))["result"]

    assert result["exitStatus"] == 3
    assert result["stderr"].endswith("5000\ndisk full\n")
    assert len(result["stderr"]) == 2000


async def test_a_failure_with_output_that_no_gateway_would_take_keeps_its_status_and_errors(client):
    script = r"seq 100000; printf 'caf\351\0' >&2; exit 3"
    async with work(client, "--register", script=script):
        result = (await until_task(client, await submit(client), "FAILED"))["result"]

    assert "limits.body_bytes" in result.pop("error")
    assert result == {"exitStatus": 3, "stderr": r"caf\xe9\x00"}


async def test_the_end_of_its_errors_begins_with_a_whole_character(client):
    script = "yes € | head -n 1000 | tr -d '\\n' >&2; exit 1"
    async with work(client, "--register", script=script):
        assert (await until_task(client, await submit(client), "FAILED"))["result"]["stderr"] == "€" * 666


async def test_output_that_is_not_utf_8_fails_a_task_once(client):
    task = await submit(client, retry={"maxAttempts": 3, "backoffMs": 1})
    async with work(client, "--register", script=r"printf 'caf\351'"):
        assert "not UTF-8" in (await until_task(client, task, "FAILED"))["result"]["error"]

    assert await reasons_of(client, task) == ["RUN_FAILED"]


async def test_a_drain_lets_a_command_finish(client, tmp_path):
    hold, task = tmp_path / "hold", await submit(client)
    async with work(client, "--register", "--drain", "600", script=UNTIL_REMOVED, argument=hold) as process:
        await eventually(hold.exists)
        process.terminate()
        while "Draining" not in await line_of(process.stderr):
            pass
        hold.unlink()
        assert await exit_status(process) == 0
    assert await reasons_of(client, task) == ["DONE"]


async def test_a_second_signal_ends_a_drain(client, tmp_path):
    hold, task = tmp_path / "hold", await submit(client)
    async with work(client, "--register", "--drain", "600", script=UNTIL_REMOVED, argument=hold) as process:
        await eventually(hold.exists)
        process.terminate()
        while "Draining" not in await line_of(process.stderr):
            pass
        process.send_signal(signal.SIGINT)
        assert await exit_status(process) == 0
    assert await reasons_of(client, task) == ["HANDED_BACK"]


@pytest.mark.parametrize("drain", ["0", "600"])
async def test_a_signal_for_the_whole_service_hands_its_runs_back(client, tmp_path, drain):
    await register(client, "builder", maxConcurrent=6)
    tasks = [await submit(client) for _ in range(6)]
    script = 'touch "$0/$MUSTER_RUN_ID"; exec sleep 600'
    async with work(client, "--drain", drain, script=script, argument=tmp_path) as process:
        await eventually(lambda: len(list(tmp_path.iterdir())) == 6)
        signal_service(process.pid, signal.SIGTERM)
        assert await exit_status(process) == 0
    assert [await reasons_of(client, task) for task in tasks] == [["HANDED_BACK"]] * 6


async def test_a_command_that_is_killed_by_itself_fails(client):
    async with work(client, "--register", script="kill -TERM $$"):
        assert (await until_task(client, await submit(client), "FAILED"))["result"]["exitStatus"] == 143


async def test_jobs_run_when_the_reader_of_its_log_has_gone(client, cleanup):
    await register(client, "builder")
    reading, writing = os.pipe()
    process = await asyncio.create_subprocess_exec(
        *(MUSTER, "work", "--worker", "builder", "--", "sh", "-ec", "echo noise >&2; echo 7"),
        env=environment({"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token}),
        stdout=writing,
        stderr=writing,
    )
    cleanup.callback(lambda: process.returncode is None and process.kill())
    os.close(writing)
    await asyncio.to_thread(os.read, reading, 1)
    os.close(reading)

    for _ in range(2):
        assert (await until_task(client, await submit(client), "COMPLETED"))["result"] == 7
    process.terminate()
    assert await exit_status(process) == 0


async def test_a_command_submits_a_child_with_its_runs_token(client):
    script = 'if grep -q parent; then "$0" tasks submit child --wait; else echo "$MUSTER_TASK_ID"; fi'
    async with work(client, "--register", "--max-concurrent", "2", script=script, argument=MUSTER):
        parent = await until_task(client, await submit(client, "parent"), "COMPLETED")

    child = await read_task(client, {"id": parent["result"].strip()}, "body parent { id }")
    assert child == {"body": "child", "parent": parent["delegation"]}
    assert await reasons_of(client, parent) == ["DONE"]
