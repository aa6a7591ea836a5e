import asyncio
import json
import os
import secrets
import signal
import sys
from pathlib import Path

import pytest

from muster.client import connect
from tests.cli.processes import line_of, running
from tests.support.client import Client
from tests.support.gateway import MUSTER, complaint, run_cli
from tests.support.programs import environment, succeeded
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import change_many, read, register, report

PROGRAM = Path(__file__).with_name("program.py")
MESSAGES = "query ($id: ID!) { delegation(id: $id) { messages { state run { id attempt outcome result } } } }"


def credentials(client):
    return {"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token}


@pytest.fixture
def start_work(cleanup):
    async def end(process):
        if process.returncode is None:
            process.kill()
        await process.wait()

    async def start(client):
        command = [MUSTER, "work", "--worker", "builder", "--ttl", "4", "--", sys.executable, "-I", PROGRAM]
        process = await asyncio.create_subprocess_exec(*command, env=environment(credentials(client)))
        cleanup.push_async_callback(end, process)
        return process

    return start


async def send(client, mutation, **fields):
    payload = await client.mutate(mutation, "delegation { id }", key=secrets.token_hex(), **fields)
    assert payload["error"] is None
    return payload["delegation"]["id"]


async def delegate(client, body, **fields):
    return await send(client, "startDelegation", workerId="builder", body=body, **fields)


async def messages(client, delegation):
    return (await client.query(MESSAGES, id=delegation))["delegation"]["messages"]


async def settled(client, delegation):
    async def runs():
        found = [message["run"] for message in await messages(client, delegation)]
        return all(run and run["outcome"] for run in found) and found

    return await eventually(runs)


async def holding(client, file):
    """Return a delegation whose command runs until `file` is removed, and that command's process id."""
    delegation = await delegate(client, {"hold": str(file)})
    return delegation, int(await eventually(lambda: file.exists() and file.read_text()))


def assert_gone(pid):
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@pytest.mark.smoke
async def test_output_and_status_settle_the_run(client, start_work):
    await register(client, "builder", maxConcurrent=3)
    await report(client, "builder", 41, ready=False)
    await start_work(client)

    async def run_of(order):
        [run] = await settled(client, await delegate(client, order))
        return run["outcome"], run["result"]

    assert await run_of({"print": '{"a": [1]}'}) == ("COMPLETED", {"a": [1]})
    failure = {"exitStatus": 3, "stderr": "", "stdout": "no luck\n"}
    assert await run_of({"print": "no luck\n", "exit": 3}) == ("FAILED", failure)
    for times, cause in [(300_000, "body_bytes"), (2_000_000, "request_bytes"), (17_000_000, "is over")]:
        outcome, result = await run_of({"print": "x", "times": times})
        assert outcome == "FAILED"
        assert cause in result["error"]
    [run] = await settled(client, await delegate(client, {}))
    assert run["result"]["environment"]["MUSTER_RUN_ID"] == run["id"]
    assert client.token not in json.dumps(run["result"])


async def test_a_frozen_process_loses_its_run_and_cannot_settle_it_later(client, start_work, tmp_path, capfd):
    await register(client, "builder")
    frozen, file = await start_work(client), tmp_path / "held"
    delegation, first_command = await holding(client, file)

    frozen.send_signal(signal.SIGSTOP)
    await start_work(client)
    await eventually(lambda: file.read_text() not in ("", str(first_command)))
    file.unlink()
    [run] = await settled(client, delegation)
    assert (run["attempt"], run["outcome"]) == (2, "COMPLETED")

    frozen.send_signal(signal.SIGCONT)
    await eventually(lambda: "its settle was refused" in capfd.readouterr().err)
    assert await settled(client, delegation) == [run]


async def test_a_worker_token_is_enough_to_work(client, start_work):
    await register(client, "builder")
    created = await run_cli("token", "create", "--worker", "builder", env=credentials(client))
    process = await start_work(Client(client.gateway, succeeded(created).strip()))

    [run] = await settled(client, await delegate(client, {"print": "done"}))
    assert (run["outcome"], run["result"]) == ("COMPLETED", "done")

    process.send_signal(signal.SIGTERM)
    assert await asyncio.wait_for(process.wait(), PATIENCE) == 0
    worker = await client.query('{ worker(id: "builder") { readiness { reason } } }')
    assert worker["worker"]["readiness"]["reason"] == "stopped"


async def test_an_abort_stops_one_command_and_sigterm_requeues_the_other(client, start_work, tmp_path):
    await register(client, "builder", maxConcurrent=2)
    process = await start_work(client)
    aborted, aborted_pid = await holding(client, tmp_path / "first")
    requeued, requeued_pid = await holding(client, tmp_path / "second")

    await send(client, "stopDelegation", id=aborted, waitMs=0)
    assert [run["outcome"] for run in await settled(client, aborted)] == ["ABORTED"]
    assert_gone(aborted_pid)

    process.send_signal(signal.SIGTERM)
    assert await asyncio.wait_for(process.wait(), PATIENCE) == 0
    assert_gone(requeued_pid)
    assert [message["state"] for message in await messages(client, requeued)] == ["QUEUED"]
    worker = await client.query('{ worker(id: "builder") { readiness { ready } concurrency { current } } }')
    assert worker["worker"] == {"readiness": {"ready": False}, "concurrency": {"current": 0}}


async def test_a_run_outlasts_a_restart_and_later_messages_get_their_own(
    database, start_gateway, start_work, tmp_path
):
    gateway = await start_gateway(database)
    client = await gateway.tenant().client()
    await register(client, "builder", maxConcurrent=2, readinessTtlSeconds=3)
    await start_work(client)
    delegation, _ = await holding(client, tmp_path / "hold")
    await send(client, "followUpDelegation", id=delegation, body={"print": "later"})

    await gateway.kill()
    await gateway.restart()
    (tmp_path / "hold").unlink()

    first, second = await settled(client, delegation)
    assert (first["outcome"], first["attempt"], len(first["result"]["bodies"])) == ("COMPLETED", 1, 1)
    assert second["result"] == "later"


async def test_a_worker_that_cannot_be_served_is_explained(tenant, client):
    await register(client, "builder")
    stranger = await tenant.client("stranger")

    for worker, remedy in [("absent", "register"), ("builder", "owner")]:
        finished = await run_cli("work", "--worker", worker, "--", "true", env=credentials(stranger))
        assert remedy in complaint(finished)


@pytest.mark.parametrize(
    ("state", "mutation", "fields"),
    [("archived", "archiveWorkers", {}), ("disabled", "setWorkersStatus", {"status": "DISABLED"})],
)
async def test_a_worker_out_of_service_says_so_first_and_works_once_resumed(client, state, mutation, fields):
    await register(client, "builder")
    await change_many(client, mutation, {"ids": ["builder"]}, **fields)

    async with running(client, "work", "--worker", "builder", "--", "echo", "1") as work:
        assert await line_of(work.stderr) == "Working as builder\n"
        assert (await line_of(work.stderr)).startswith(f"builder is {state}, ")
        only = {"ids": ["builder"], "archived": state == "archived"}
        await change_many(client, "setWorkersStatus", only, status="ACTIVE")
        [run] = await settled(client, await delegate(client, {}))
        assert run["outcome"] == "COMPLETED"


async def test_the_heartbeat_keeps_an_idle_worker_out_of_the_archive(client):
    await register(client, "builder", archiveAfterSeconds=4)
    async with connect(client.gateway.url, client.token) as api, api.workers.serving("builder", print):
        # Heard of later, so without a heartbeat it would be the second to go.
        await register(client, "silent", archiveAfterSeconds=4)

        async def archived_at(id):
            return (await read(client, id, "archivedAt"))["archivedAt"]

        await eventually(lambda: archived_at("silent"))
        assert await archived_at("builder") is None
