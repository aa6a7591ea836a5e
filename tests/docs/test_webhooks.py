"""The page on webhooks, done as it is written."""

import asyncio
import json
import os
import re
import sys
from asyncio.subprocess import PIPE

import pytest
import yaml

from tests.docs.manual import block, calls
from tests.support.delegations import Desk
from tests.support.gateway import MUSTER, complaint
from tests.support.programs import environment, free_port, run_program, succeeded
from tests.support.tasks import submit
from tests.support.waiting import PATIENCE
from tests.support.webhooks import TASKS, create, listed, receiving

PAGE = "docs/how-to/notify-a-backend.md"


@pytest.fixture
async def tenant(embed_gateway, tmp_path):
    gateway = await embed_gateway(str(tmp_path / "muster.db"), settings=yaml.safe_load(block("yaml", PAGE)))
    return gateway.tenant()


@pytest.fixture
async def client(tenant, monkeypatch):
    client = await tenant.client(scopes=["DISPATCH"])
    monkeypatch.setenv("MUSTER_URL", client.gateway.url)
    monkeypatch.setenv("MUSTER_TOKEN", client.token)
    return client


@pytest.mark.heavy
async def test_the_receiver_hears_of_a_tasks_end_and_not_of_its_childs(client, tenant):
    desk = await Desk.open(await tenant.client())
    port = str(free_port())
    script = block("sh", PAGE, "--url").replace("9000", port)
    path = f"{MUSTER.parent}{os.pathsep}{os.environ['PATH']}"
    env = {"PATH": path, "MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token}
    secret = succeeded(await run_program("sh", "-ec", script, env=env)).strip()
    code = block("python", PAGE).replace("9000", port)
    receiver = await asyncio.create_subprocess_exec(
        sys.executable, "-c", code, env=environment({"WEBHOOK_SECRET": secret}), stdout=PIPE
    )
    try:
        task = (await submit(desk.client))["id"]
        run = await desk.begin()
        child = await submit(desk.client, parentRunId=run["id"])
        await desk.client.mutate("cancelTask", id=child["id"])
        await desk.settle(run, "FAILED")

        assert await asyncio.wait_for(receiver.stdout.readline(), PATIENCE) == f"{task} FAILED\n".encode()
        forged = {"webhook-id": "1", "webhook-timestamp": "1", "webhook-signature": "v1,AAAA"}
        answer = await client.gateway.http.post(f"http://127.0.0.1:{port}/", json={}, headers=forged)
        assert answer.status_code == 401
    finally:
        receiver.kill()
        await receiver.communicate()


async def test_the_commands_operate_one(client, call_cli, cleanup):
    url = (await cleanup.enter_async_context(receiving())).url
    old_secret = await create(client, url, "ended")

    table, secret, paused, resumed, deleted = [
        succeeded(await call_cli(*arguments)) for arguments in calls("muster", block("sh", PAGE, "pause"))
    ]

    assert re.search(rf"ended +owner +{url} +active", table)
    assert re.fullmatch(r"whsec_\S+\n", secret)
    assert secret.strip() != old_secret
    assert (paused, resumed, deleted) == ("ended is paused.\n", "ended is active.\n", "ended is deleted.\n")
    assert await listed(client) == {}


async def test_the_command_prints_json_and_names_the_setting_that_refuses(client, call_cli):
    put = ("webhooks", "put", "hook", "-", "--paused", "--variables", '{"a": 1}', "--json", "--url")

    refused = await call_cli(*put, "http://localhost/", stdin=TASKS)
    made = json.loads(succeeded(await call_cli(*put, "http://127.0.0.1/", stdin=TASKS)))

    assert "webhooks.allowed_hosts" in complaint(refused)
    assert made.pop("secret").startswith("whsec_")
    assert [made] == json.loads(succeeded(await call_cli("webhooks", "list", "--json")))
    assert {"hook": made} == await listed(client)
