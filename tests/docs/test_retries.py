"""The page on retrying failed tasks, done as it is written."""

import sys

import pytest

from muster.client import Failure, NotCompleted, connect
from tests.docs.manual import block, calls
from tests.support.programs import run_program, succeeded
from tests.support.tasks import read_task

PAGE = "docs/how-to/retry-failed-tasks.md"


@pytest.fixture
async def failed(client, monkeypatch):
    monkeypatch.setenv("MUSTER_URL", client.gateway.url)
    monkeypatch.setenv("MUSTER_TOKEN", client.token)

    async def refund(run):
        raise Failure("The bank is down.")

    async with connect() as muster:
        await muster.workers.register("agent")
        task = await muster.tasks.submit(40, labels={"batch": "7"})
        async with muster.workers.serving("agent", refund):
            with pytest.raises(NotCompleted):
                await task.result()
    return {"id": task.id}


async def test_the_commands_find_retry_and_cancel_a_task(client, failed, call_cli):
    script = "".join(block("sh", PAGE, words) for words in ("tasks list", "tasks retry", "tasks cancel"))
    assert "The bank is down." in succeeded(await call_cli("tasks", "show", failed["id"]))

    printed, states = [], []
    for arguments in calls("muster", script):
        printed.append(succeeded(await call_cli(*arguments)))
        states.append((await read_task(client, failed, "state"))["state"])

    assert failed["id"] in printed[0]
    assert states == ["FAILED", "FAILED", "QUEUED", "CANCELLED"]


@pytest.mark.heavy
async def test_the_client_retries_what_failed(client, failed):
    env = {"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token}

    assert succeeded(await run_program(sys.executable, "-c", block("python", PAGE), env=env)) == "1\n"
