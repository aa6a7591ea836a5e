"""The recipes that use the `muster` command, run by a shell against a gateway."""

import os

import pytest
import yaml

from tests.docs.manual import ROOT, blocks
from tests.support.client import Client
from tests.support.gateway import MUSTER
from tests.support.programs import require_program, run_program, succeeded
from tests.support.workers import change_many, labelled, read, register

SCRIPTS = blocks("sh", [ROOT / "docs/recipes.md", ROOT / "docs/tokens.md"]).values()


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

    printed = await run_recipe("workers drain")

    assert printed.startswith("2 workers now draining")
    assert {id: (await read(client, id, "status"))["status"] for id in statuses} == statuses


async def test_one_token_for_each_agent(run_recipe, client, tmp_path):
    await run_recipe("token create --worker")

    file = tmp_path / "agent-1.token"
    agent = Client(client.gateway, file.read_text().strip())
    assert (await agent.query("{ viewer { workerId } }"))["viewer"]["workerId"] == "agent-1"
    assert file.stat().st_mode & 0o077 == 0
    assert await read(client, "agent-1", "readinessTtlSeconds") == {"readinessTtlSeconds": 60}


async def test_a_second_tenant(run_recipe, client, tmp_path):
    (tmp_path / "muster.yaml").write_text(yaml.safe_dump({"gateway": {"database": client.gateway.database}}))

    scheduler = Client(client.gateway, (await run_recipe("--tenant")).strip())

    viewer = (await scheduler.query("{ viewer { tenant principal } }"))["viewer"]
    assert viewer == {"tenant": "research", "principal": "scheduler"}
