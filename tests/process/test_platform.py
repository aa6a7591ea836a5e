"""What every build of Python and PostgreSQL must do. `make test-platforms` runs it on several."""

import asyncio
import socket

from muster.client import connect
from tests.support.gateway import MUSTER
from tests.support.programs import environment, run_program, succeeded
from tests.transport.wire import VIEWER


async def test_the_installed_command_serves_and_a_task_is_finished(start_gateway, empty_database):
    gateway = await start_gateway(empty_database, program=MUSTER)
    token = (await gateway.tenant().client()).token
    env = {"MUSTER_URL": gateway.url, "MUSTER_TOKEN": token}
    work = ("work", "--register", "--worker", "parrot", "--capability", "repeat", "--", "cat")
    worker = await asyncio.create_subprocess_exec(MUSTER, *work, env=environment(env))
    try:
        submit = ("tasks", "submit", "hello", "--capability", "repeat", "--wait")
        printed = succeeded(await run_program(MUSTER, *submit, env=env))
    finally:
        worker.terminate()
        await worker.wait()

    assert '"hello"' in printed
    async with connect(gateway.url, token) as muster:
        assert [task.state async for task in muster.tasks.list()] == ["COMPLETED"]
    assert (worker.returncode, await gateway.stop()) == (0, 0)
    assert "Warning" not in gateway.stderr()


async def test_it_serves_on_a_python_built_for_older_kernels(embed_gateway, tmp_path, monkeypatch):
    monkeypatch.delattr(socket, "TCP_NOTSENT_LOWAT", raising=False)

    gateway = await embed_gateway(str(tmp_path / "muster.db"))

    assert (await (await gateway.tenant().client()).query(VIEWER))["viewer"]["principal"] == "owner"
