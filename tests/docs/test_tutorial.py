"""The tutorial, followed from top to bottom at default settings."""

import asyncio
import os
import re
import signal
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager, suppress

from tests.docs.manual import ROOT, block, blocks
from tests.support.client import Client
from tests.support.gateway import MUSTER
from tests.support.programs import environment
from tests.support.waiting import PATIENCE, eventually

PAGE = "docs/tutorial.md"
ASK, FIRST_AGENT, FAILING_AGENT, ASKING_AGENT = blocks("python", [ROOT / PAGE]).values()
TASKS = "{ tasks(orderBy: OLDEST) { nodes { id title state choices waitingOn { reason } } } }"


class Reader:
    """Someone with the tutorial's folder and terminals."""

    def __init__(self, gateway, folder):
        [token] = re.findall(r"^mst_\S+", gateway.output(), re.MULTILINE)
        self.client = Client(gateway, token)
        self._folder = folder
        self._env = environment({"MUSTER_URL": gateway.url, "PATH": os.defpath, "PYTHONUNBUFFERED": "1"})
        self._set_up = block("sh", PAGE, "activate").replace("=TOKEN", f"={token}")
        (folder / ".venv").symlink_to(MUSTER.parents[1])
        (folder / "ask.py").write_text(ASK)

    @asynccontextmanager
    async def terminal(self, typed):
        shell = await asyncio.create_subprocess_exec(
            *("sh", "-ec", self._set_up + typed),
            env=self._env,
            cwd=self._folder,
            stdout=PIPE,
            start_new_session=True,
        )
        try:
            yield shell
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            await shell.wait()

    def typing(self, words):
        return self.terminal(block("sh", PAGE, words))

    @asynccontextmanager
    async def agent(self, code):
        """Gives a list, which has what the agent printed once it has been stopped."""
        (self._folder / "agent.py").write_text(code)
        printed = []
        async with self.terminal("exec python agent.py") as agent:
            yield printed
            agent.send_signal(signal.SIGTERM)
            printed += (await rest_of(agent)).splitlines()

    async def tasks(self):
        return (await self.client.query(TASKS))["tasks"]["nodes"]


async def next_line(shell):
    return (await asyncio.wait_for(shell.stdout.readline(), PATIENCE)).decode().strip()


async def rest_of(shell):
    stdout, _ = await asyncio.wait_for(shell.communicate(), PATIENCE)
    assert shell.returncode == 0
    return stdout.decode()


async def press(person, task, choice):
    """Does what the dashboard's button does."""
    await person.mutate("reportWorkerReadiness", "cursor", id="approver", fence=1, ready=True)
    begun = await person.mutate("beginRun", "run { id }", key="click", workerId="approver", taskId=task["id"])
    settled = await person.mutate(
        "settleRun", "cursor", id=begun["run"]["id"], outcome="COMPLETED", result=choice
    )
    assert settled["error"] is None


async def test_the_desk_grows_from_a_first_task_to_an_approval(start_gateway, tmp_path):
    gateway = await start_gateway(None)
    reader = Reader(gateway, tmp_path)

    async with reader.typing("ask.py 40") as asking:
        [task] = await eventually(reader.tasks)
        assert (task["title"], task["waitingOn"]) == ("Refund 40", {"reason": "NO_MATCHING_WORKER"})
        async with reader.agent(FIRST_AGENT):
            assert "We will refund 40 euros.\n" in await rest_of(asking)

    async with reader.agent(FAILING_AGENT) as printed, reader.typing("ask.py 60") as asking:
        assert await rest_of(asking) == "We will refund 60 euros.\n"
    assert printed == ["Drafting"]

    async with reader.typing("workers register") as registering:
        person = Client(gateway, (await rest_of(registering)).strip().rpartition("#token=")[2])

    async def is_suspended():
        return "SUSPENDED" in [task["state"] for task in await reader.tasks()]

    async with reader.typing("ask.py 500") as asking:
        async with reader.agent(ASKING_AGENT):
            assert await next_line(asking) == "We will refund 20 euros."
            await eventually(is_suspended)
        async with reader.agent(ASKING_AGENT) as printed:
            [question] = [task for task in await reader.tasks() if task["choices"]]
            await press(person, question, "approve")
            assert await rest_of(asking) == "We will refund 500 euros.\n"
    assert printed == []
