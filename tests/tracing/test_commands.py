"""`TRACEPARENT`, to and from other programs."""

import asyncio
import sys

import pytest

from muster.client import connect
from tests.client.functions import result_of
from tests.support.containers import container_engine
from tests.support.gateway import MUSTER
from tests.support.programs import environment, run_program, succeeded
from tests.support.sshd import running_sshd
from tests.support.tasks import submit
from tests.tracing.spans import SAMPLED, STALE, TRACE_ID, context_of

SAY_TRACE = 'printf %s "${TRACEPARENT-none} ${TRACESTATE-none}"'
TRACED_MUSTER = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from muster.cli import main

trace.set_tracer_provider(TracerProvider())
main()
"""
FAMILY = """
import sys
from muster.client import connect_sync

def parent(run):
    run.step("draft", str)
    return run.tasks.submit("check", capabilities=["child"]).id

with connect_sync() as muster, muster.workers.serving("parent", parent):
    print(muster.tasks.submit("job", capabilities=["parent"]).result())
print([name for name in sys.modules if "opentelemetry" in name and sys.modules[name]])
"""


def credentials(client):
    return {"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token}


@pytest.fixture
def start_work(cleanup):
    """Starts a worker that has a trace of its own, and gives what has a task done by it."""

    async def end(process):
        process.terminate()
        await process.wait()

    async def start(client, script, program=(MUSTER,), env=None):
        stale = {"TRACEPARENT": STALE, "TRACESTATE": "vendor=stale"}
        command = (*program, "work", "--worker", "shell", "--register", "--", "sh", "-c", script)
        env = environment(credentials(client) | stale | (env or {}))
        cleanup.push_async_callback(end, await asyncio.create_subprocess_exec(*command, env=env))
        muster = await cleanup.enter_async_context(connect(client.gateway.url, client.token))

        async def do(**fields):
            task = await submit(client, selector={"ids": ["shell"]}, **fields)
            return await result_of(await muster.tasks.get(task["id"]), 60)

        return do

    return start


@pytest.fixture
def check_machine(start_gateway, start_work, tmp_path):
    async def check(settings, env):
        gateway = await start_gateway(str(tmp_path / "muster.db"), settings=settings, env=env)
        do = await start_work(await gateway.tenant("default").client(), SAY_TRACE, env=env)

        assert await do(pool="default", traceContext=SAMPLED) == f"{SAMPLED} none"
        assert await do(pool="default") == "none none"

    return check


@pytest.mark.heavy
async def test_a_command_gets_its_tasks_trace_and_never_the_workers(client, start_work):
    do = await start_work(client, SAY_TRACE)

    assert await do(traceContext=SAMPLED) == f"{SAMPLED} none"
    assert await do() == "none none"


async def test_so_does_one_over_ssh(check_machine, cleanup, tmp_path):
    sshd = await cleanup.enter_async_context(running_sshd(tmp_path / "sshd"))
    await check_machine({"worker": {"ssh_hosts": [sshd.destination]}}, sshd.env)


@pytest.fixture
async def containers(cleanup):
    return await cleanup.enter_async_context(container_engine())


async def test_so_does_one_in_a_container(containers, check_machine):
    workers = {"boxes": {"driver": "docker", **containers.options}}
    await check_machine({"workers": workers, "worker": {"kind": "boxes"}}, containers.env)


@pytest.mark.heavy
async def test_with_an_sdk_a_command_and_its_child_are_under_the_runs_span(client, start_work):
    script = f'echo "$TRACEPARENT"; "{MUSTER}" tasks submit --capability child'
    do = await start_work(client, script, program=(sys.executable, "-c", TRACED_MUSTER))

    given, child_id = (await do(traceContext=SAMPLED)).split()

    assert given.startswith(f"00-{TRACE_ID}-")
    assert given != SAMPLED
    assert await context_of(client, child_id) == given


@pytest.mark.parametrize(("given", "stored"), [(SAMPLED, SAMPLED), ("", None), ("00-torn", None)])
async def test_a_shell_submits_in_its_trace(client, call_cli, monkeypatch, given, stored):
    for name, value in (credentials(client) | {"TRACEPARENT": given}).items():
        monkeypatch.setenv(name, value)

    assert await context_of(client, succeeded(await call_cli("tasks", "submit")).strip()) == stored


@pytest.mark.heavy
@pytest.mark.usefixtures("muster")
@pytest.mark.parametrize(
    "first_line", ["", "import sys; sys.modules['opentelemetry'] = None"], ids=["unused", "absent"]
)
async def test_without_opentelemetry_none_of_it_is_imported_and_the_trace_goes_on(client, first_line):
    env = credentials(client) | {"TRACEPARENT": SAMPLED}
    finished = await run_program(sys.executable, "-c", first_line + FAMILY, env=env)

    child_id, imported = succeeded(finished).splitlines()
    assert (await context_of(client, child_id), imported) == (SAMPLED, "[]")
