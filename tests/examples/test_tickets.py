"""A web application, an agent and a reviewer, each in a process of its own."""

import asyncio
import shutil
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from pathlib import Path

import httpx

from tests.cli.processes import line_of
from tests.support.programs import environment, free_port, run_program, succeeded
from tests.support.waiting import PATIENCE, eventually

TICKETS = Path(__file__).parents[2] / "examples" / "tickets"


async def test_the_agent_drafts_once_and_waits_for_a_person_across_restarts(start_gateway, database, cleanup):
    gateway = await start_gateway(database)
    client, port = await gateway.tenant().client(), free_port()
    env = environment({"MUSTER_URL": gateway.url, "MUSTER_TOKEN": client.token, "PYTHONDONTWRITEBYTECODE": 1})
    web = await cleanup.enter_async_context(
        httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False)
    )

    async def start(*args, **options):
        process = await asyncio.create_subprocess_exec(
            sys.executable, *args, cwd=TICKETS, env=env, stdin=PIPE, stdout=PIPE, **options
        )
        cleanup.push_async_callback(process.communicate)
        cleanup.callback(lambda: process.returncode is None and process.kill())
        return process

    async def stop(process):
        process.send_signal(signal.SIGINT)
        assert await asyncio.wait_for(process.wait(), PATIENCE) == 0
        return (await process.stdout.read()).decode()

    async def open_ticket(number):
        with suppress(httpx.ConnectError):
            return (await web.post("/tickets", json={"id": number, "question": "Why?"})).json()["task"]

    async def answer_is(wanted):
        return (await web.get(f"/answers/{task_id}")).json() == wanted

    await start("-m", "flask", "--app", "web", "run", "--port", str(port), stderr=DEVNULL)
    agent = await start("agent.py")
    task_id = await eventually(lambda: open_ticket(42))
    assert await open_ticket(42) == task_id
    assert (await web.post("/tickets", json={"id": "soon"})).status_code == 422
    await eventually(lambda: answer_is({"state": "SUSPENDED"}))

    assert await stop(agent) == "Drafting an answer to ticket 42\n"
    await gateway.restart()
    agent, reviewer = await start("agent.py"), await start("reviewer.py")
    reviewer.stdin.write(b"\n")

    await eventually(lambda: answer_is({"ticket_id": 42, "text": "You asked: Why? Please restart it."}))
    await open_ticket(43)
    for _ in range(4):  # Until it asks about the second draft.
        await line_of(reviewer.stdout)
    assert await asyncio.gather(stop(agent), stop(reviewer)) == ["Drafting an answer to ticket 43\n", ""]


async def test_the_agents_own_test_is_short_and_passes_and_all_pass_strict_mypy(tmp_path):
    folder = shutil.copytree(TICKETS, tmp_path / "tickets")

    assert len((folder / "test_agent.py").read_text().splitlines()) < 20
    assert "1 passed" in succeeded(await run_program(sys.executable, "-m", "pytest", cwd=folder))
    checked = await run_program(sys.executable, "-m", "mypy", "--strict", ".", cwd=folder, timeout=200)
    assert "no issues found in 5 source files" in succeeded(checked)
