"""A program that cannot be run stops its worker, and fails no work."""

import asyncio

import pytest

from tests.cli.processes import line_of, running
from tests.support.client import Client
from tests.support.gateway import complaint, run_cli
from tests.support.pools import succeeded_with
from tests.support.tasks import read_task, submit, until_task
from tests.support.waiting import PATIENCE
from tests.support.workers import read, register
from tests.transport.wire import on_sqlite_alone
from tests.work.test_work import credentials

pytestmark = [on_sqlite_alone, pytest.mark.usefixtures("backend")]

WORK = ("work", "--worker", "builder")


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("./missing", "no such file"),
        ("no-such-program", "on PATH"),
        ("./plain", "not an executable file"),
        ("./", "not an executable file"),
    ],
)
async def test_it_fails_before_it_registers_or_takes_work(client, tmp_path, program, cause):
    (tmp_path / "plain").touch()
    task = await submit(client)

    said = complaint(await run_cli(*WORK, "--register", "--", program, env=credentials(client), cwd=tmp_path))

    assert f"Cannot run `{program}`" in said
    assert cause in said
    assert await read(client, "builder", "id") is None
    assert await read_task(client, task, "state runs { id }") == {"state": "QUEUED", "runs": []}


async def test_a_token_that_cannot_list_pools_needs_remote_for_a_program_that_is_elsewhere(client):
    await register(client, "builder")
    secret = succeeded_with(await client.mutate("createWorkerToken", "secret", workerId="builder"), "secret")
    bearer = Client(client.gateway, secret)

    assert "--remote" in complaint(await run_cli(*WORK, "--", "./missing", env=credentials(bearer)))

    async with running(bearer, *WORK, "--remote", "--", "./missing"):
        for _ in range(2):  # Work that leases no machine does not end such a worker.
            failed = await until_task(client, await submit(client), "FAILED")
            assert "Cannot run `./missing`" in failed["result"]["error"]


async def test_it_only_warns_if_a_pool_has_other_hosts(embed_gateway, tmp_path):
    driver = {"driver": "tests.support.folder_drivers:Folders", "root": str(tmp_path)}
    settings = {"worker": {"kind": "far"}, "workers": {"far": driver}}
    gateway = await embed_gateway(str(tmp_path / "muster.db"), settings=settings)

    async with running(await gateway.tenant("default").client(), *WORK, "--register", "--", "./far") as work:
        assert "Cannot run `./far`" in await line_of(work.stderr)
        assert await line_of(work.stderr) == "Working as builder\n"


@pytest.mark.parametrize("script", [b"#!/no/such/interpreter\n", b"#!/bin/sh\r\n", b"echo no first line\n"])
async def test_a_fault_that_shows_only_on_running_hands_the_work_back(client, tmp_path, script):
    (program := tmp_path / "job").write_bytes(script)
    program.chmod(0o700)
    tasks = [await submit(client) for _ in range(3)]

    async with running(client, *WORK, "--register", "--", program) as work:
        _, said = await asyncio.wait_for(work.communicate(), PATIENCE)

    assert work.returncode == 1
    assert f"Cannot run `{program}`" in said.decode()
    for task in tasks:
        assert await read_task(client, task, "state failures") == {"state": "QUEUED", "failures": 0}
