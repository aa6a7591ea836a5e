"""The examples that use the `muster` command, run by a shell against a gateway."""

import os

import pytest
import yaml

from tests.cli.processes import running
from tests.docs.manual import ROOT, block, blocks, calls
from tests.support.client import Client
from tests.support.gateway import MUSTER
from tests.support.programs import require_program, run_program, succeeded
from tests.support.tasks import submit, until_task
from tests.support.workers import change_many, labelled, read, register

pytestmark = pytest.mark.heavy

SCRIPTS = blocks(
    "sh", [ROOT / "docs/how-to/manage-a-fleet.md", ROOT / "docs/how-to/manage-tokens.md"]
).values()


@pytest.fixture
def run_recipe(client, tmp_path):
    async def run(words, cwd=tmp_path):
        [script] = [script for script in SCRIPTS if words in script]
        env = {
            "PATH": f"{MUSTER.parent}{os.pathsep}{os.environ['PATH']}",
            "MUSTER_URL": client.gateway.url,
            "MUSTER_TOKEN": client.token,
        }
        return succeeded(await run_program("sh", "-ec", script, env=env, cwd=cwd))

    return run


async def test_a_fleet_kept_in_git(run_recipe, client):
    await register(client, "retired", labels=[{"key": "fleet", "value": "ci"}])

    printed = await run_recipe("workers apply", cwd=ROOT)

    assert printed.count("3 created, 0 updated, 1 archived") == 2
    workers = (await client.query("{ workers { nodes { id } } }"))["workers"]["nodes"]
    assert [worker["id"] for worker in workers] == ["007", "build-01", "build-02"]


async def test_maintenance_leaves_each_status_as_it_was(run_recipe, client):
    require_program("jq")
    statuses = {"the lab's builder": "ACTIVE", "bad-disk": "PAUSED", "spare": "DISABLED"}
    for id, status in statuses.items():
        await register(client, id, labels=labelled(region="eu"))
        await change_many(client, "setWorkersStatus", {"ids": [id]}, status=status)

    printed = await run_recipe("to-resume")

    assert printed.startswith("2 workers now draining")
    assert {id: (await read(client, id, "status"))["status"] for id in statuses} == statuses


async def test_one_token_for_each_worker(run_recipe, client, tmp_path):
    await run_recipe("token create --worker")

    file = tmp_path / "agent-1.token"
    agent = Client(client.gateway, file.read_text().strip())
    assert (await agent.query("{ viewer { workerId } }"))["viewer"]["workerId"] == "agent-1"
    assert file.stat().st_mode & 0o077 == 0
    assert await read(client, "agent-1", "concurrency { maxConcurrent }") == {
        "concurrency": {"maxConcurrent": 2}
    }


async def test_a_second_tenant(run_recipe, client, tmp_path):
    (tmp_path / "muster.yaml").write_text(yaml.safe_dump({"gateway": {"database": client.gateway.database}}))

    scheduler = Client(client.gateway, (await run_recipe("--tenant")).strip())

    viewer = (await scheduler.query("{ viewer { tenant principal } }"))["viewer"]
    assert viewer == {"tenant": "research", "principal": "scheduler"}


@pytest.mark.heavy
async def test_a_worker_serves_with_its_own_token(run_recipe, client, tmp_path, monkeypatch):
    await run_recipe("token create --worker")
    (tmp_path / "agent").write_text("#!/bin/sh\necho done\n")
    (tmp_path / "agent").chmod(0o700)
    monkeypatch.chdir(tmp_path)
    agent = Client(client.gateway, (tmp_path / "agent-1.token").read_text().strip())
    [arguments] = calls("muster", block("sh", "docs/how-to/manage-tokens.md", "./agent"))

    async with running(agent, *arguments):
        await until_task(client, await submit(client), "COMPLETED")


@pytest.mark.heavy
async def test_any_program_is_a_worker(client):
    require_program("jq")
    [arguments] = calls("muster", block("sh", "docs/how-to/write-a-worker.md"))

    async with running(client, *arguments):
        assert (await until_task(client, await submit(client, "job"), "COMPLETED"))["result"] == ["job"]


async def test_applying_prints_what_is_shown(client, tmp_path):
    env = {"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token}
    before = (ROOT / "examples/fleet.csv").read_text()
    header, changed, _removed, unchanged = before.splitlines()
    after = "\n".join([header, changed.replace(",4,", ",8,").removesuffix("eu"), unchanged])

    for text in (before, after):
        (tmp_path / "fleet.csv").write_text(text)
        apply = (MUSTER, "workers", "apply", tmp_path / "fleet.csv", "--prune", "fleet=ci")
        printed = succeeded(await run_program(*apply, env=env))

    assert printed == block("text", "docs/reference/cli.md")


async def test_a_command_runs_on_the_default_pool(embed_gateway, tmp_path):
    client = await (await embed_gateway(str(tmp_path / "muster.db"))).tenant("default").client()
    env = {"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token}
    [arguments] = calls("muster", block("sh", "docs/reference/pools.md", "uname"))

    assert succeeded(await run_program(MUSTER, *arguments, env=env)).startswith(os.uname().sysname)
