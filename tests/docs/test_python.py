"""The manual's uses of the client pass strict mypy, and its whole programs are run."""

import asyncio
import json
import os
import sys
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta

import pytest

from muster.client import connect
from tests.docs.manual import ROOT, block, blocks
from tests.docs.test_tutorial import press
from tests.support.gateway import MUSTER
from tests.support.programs import environment, run_program, succeeded
from tests.support.tasks import able, submit, until_task
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import register, report

PROGRAMS = [code for code in blocks("python").values() if "muster.client" in code]


@asynccontextmanager
async def running(client, words):
    [code] = [code for code in PROGRAMS if words in code]
    env = environment({"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token})
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", code, env=env, stdin=PIPE, stdout=PIPE
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def output_of(process):
    stdout, _ = await asyncio.wait_for(process.communicate(), PATIENCE)
    assert process.returncode == 0
    return stdout.decode()


@pytest.mark.heavy
async def test_they_pass_strict_mypy(tmp_path):
    for number, code in enumerate(PROGRAMS):
        (tmp_path / f"example_{number}.py").write_text(code)
    files = [*tmp_path.iterdir(), ROOT / "examples/support_desk.py"]

    checked = await run_program(sys.executable, "-m", "mypy", "--strict", *files, cwd=tmp_path, timeout=200)

    assert f"no issues found in {len(files)} source files" in succeeded(checked)


@pytest.mark.heavy
async def test_the_first_example_of_the_readme(client):
    first = next(iter(blocks("python", [ROOT / "README.md"]).values()))
    async with running(client, first) as program:
        assert await output_of(program) == "Ticket 42 looks fine.\n"


@pytest.mark.heavy
async def test_a_schedule_is_put(client):
    async with running(client, "schedules.put") as program:
        assert await output_of(program) == "09:00:00\n"


@pytest.mark.heavy
async def test_a_trace_is_printed(client):
    async with running(client, "ConsoleSpanExporter") as program:
        spans = json.loads("[{}]".format((await output_of(program)).replace("}\n{", "},{")))

    names = {span["context"]["span_id"]: span["name"] for span in spans}
    assert {span["name"]: names.get(span["parent_id"]) for span in spans} == {
        "submit translate": None,
        "process translate": "submit translate",
        "step": "process translate",
    }


@pytest.mark.heavy
async def test_the_first_example_of_the_client(client):
    async with running(client, "waiting_on") as program:
        assert await output_of(program) == "NO_MATCHING_WORKER\n"


@pytest.mark.heavy
async def test_a_function_serves_until_it_is_signalled(client):
    async with running(client, "summarise") as program:
        done = await until_task(client, await submit(client, {"text": "two words"}), "COMPLETED")
        assert done["result"] == {"words": 2}
        await until_task(client, await submit(client, {"text": ""}, retry={"maxAttempts": 9}), "FAILED")
        program.terminate()
        assert await output_of(program) == ""


@pytest.mark.heavy
async def test_an_agent_asks_a_person_and_goes_on_with_the_answer(client):
    script = block("sh", "docs/how-to/ask-a-person.md")
    env = {
        "PATH": f"{MUSTER.parent}:{os.defpath}",
        "MUSTER_URL": client.gateway.url,
        "MUSTER_TOKEN": client.token,
    }

    async with running(client, "unanswered"), connect(client.gateway.url, client.token) as muster:
        asking = asyncio.create_task(run_program("sh", "-ec", script, env=env))
        question = await open_question(muster)
        assert (await muster.workers.get("refunds")).load == 0
        await press(client, vars(question), "approve")
        assert succeeded(await asking).splitlines()[-1] == "paid"


@pytest.mark.heavy
async def test_an_agent_goes_on_if_nobody_answers(client):
    async with running(client, "unanswered"), connect(client.gateway.url, client.token) as muster:
        task = await muster.tasks.submit(40, capabilities=["refund"])
        question = await open_question(muster)
        await muster.tasks.update(question.id, deadline=datetime.now(UTC) + timedelta(seconds=1))
        assert await asyncio.wait_for(task.result(), PATIENCE) == "unanswered"


async def open_question(muster):
    async def suspended():
        return [task async for task in muster.tasks.list(states=["SUSPENDED"])]

    [parent] = await eventually(suspended)
    [question] = [task async for task in muster.tasks.list(parent_id=parent.id)]
    return question


@pytest.mark.heavy
async def test_the_blocking_client(client):
    async with running(client, "print(task.state") as program:
        assert await output_of(program) == "QUEUED []\n"


@pytest.mark.heavy
async def test_an_audit_counts_the_pages_that_could_be_scanned(client):
    async with connect(client.gateway.url, client.token) as muster:
        await muster.workers.register("auditor", capabilities=["audit"])
        await muster.workers.register("scanner", capabilities=["scan"])
        async with (
            muster.workers.serving("auditor", function("audit")),
            muster.workers.serving("scanner", lambda run: int(run.body)),
        ):
            assert await (await muster.tasks.submit(["1", "torn", "2"], capabilities=["audit"])).result() == 3


async def test_research_takes_up_a_topic_that_is_sent(client):
    async with connect(client.gateway.url, client.token) as muster:
        await muster.workers.register("researcher")
        task = await (await muster.tasks.submit(["bees"])).send("wasps")
        async with muster.workers.serving("researcher", function("research")):
            assert await task.result() == ["BEES", "WASPS"]


def function(name):
    [code] = [code for code in PROGRAMS if f"def {name}(" in code]
    module = {}
    exec(code, module)
    return module[name]


@pytest.fixture
async def owner(embed_gateway, tmp_path):
    """Of a ready worker, in the one tenant that has a pool by default."""
    client = await (await embed_gateway(str(tmp_path / "muster.db"))).tenant("default").client()
    await register(client, "deployer", capabilities=able("deploy"))
    await report(client, "deployer", 1)
    return client


async def test_a_claim_and_a_lease_are_held(owner, capsys):
    async with connect(owner.gateway.url, owner.token) as muster:
        await function("deploy")(muster)

    assert capsys.readouterr().out == "Holding a slot of deployer\nHolding a slot on the gateway's host\n"


async def test_any_document_is_sent_and_followed(owner, capsys):
    async def prints_a_change():
        await submit(owner)  # Again and again, since the stream starts from whenever it opens.
        return "'taskState': 'QUEUED'" in capsys.readouterr().out

    async with connect(owner.gateway.url, owner.token) as muster:
        watching = asyncio.create_task(function("watch")(muster))
        try:
            await eventually(prints_a_change)
        finally:
            watching.cancel()
            with suppress(asyncio.CancelledError):
                await watching
