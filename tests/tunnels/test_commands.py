"""`muster run` and `muster work` wait for the tunnels, and tell their command where they are."""

import asyncio
import json
import sys
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from muster.runner import tunnels
from tests.cli.processes import line_of, running
from tests.support.forking import ForkedMuster
from tests.support.gateway import complaint, run_cli
from tests.support.programs import environment, succeeded
from tests.support.tasks import submit, until_task
from tests.support.waiting import PATIENCE, eventually
from tests.support.workers import register
from tests.tunnels.sites import ask_through, greeting_at

CALLER = (sys.executable, "-I", Path(__file__).with_name("caller.py"))
NO_FORWARDING = "AllowTcpForwarding no"


def credentials(client):
    return {"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token}


async def muster_run(client, script):
    return await run_cli("run", "--", "sh", "-c", script, env=credentials(client))


def wait_briefly():
    tunnels.WAIT_SECONDS = 1


@pytest.fixture
def start_briefly_waiting(cleanup, tmp_path):
    """Starts a `muster` that gives tunnels a second. Returns it, and a function that reads its errors."""

    def start(client, *args):
        stderr = tmp_path / "stderr"
        stderr.touch()
        files = {"stdout": tmp_path / "stdout", "stderr": stderr}
        env = environment(credentials(client))
        process = ForkedMuster(args, cwd=tmp_path, env=env, patch=wait_briefly, **files)
        cleanup.push_async_callback(process.wait)
        cleanup.callback(process.kill)
        return process, stderr.read_text

    return start


@pytest.mark.heavy
async def test_run_gives_a_remote_command_its_tunnels(sqlite, hosts, open_site, start_service):
    await hosts.add("build")
    mcp = await start_service("mcp")
    site = await open_site(sqlite, ssh_hosts=["build"], tunnels={"gateway": True, "my_mcp": mcp})
    script = "echo $MUSTER_URL $MUSTER_TUNNEL_GATEWAY $MUSTER_TUNNEL_MY_MCP $MUSTER_TOKEN; read line"

    async with running(site.client, "run", "--", "sh", "-c", script) as process:
        url, to_gateway, to_mcp, token = (await line_of(process.stdout)).split()

        assert url == f"http://{to_gateway}/graphql" != site.gateway.url
        assert (await ask_through(urlsplit(url).port, token)).status_code == 200
        assert to_mcp != mcp
        assert await greeting_at(int(to_mcp.removeprefix("127.0.0.1:"))) == "mcp"


async def test_without_the_gateways_tunnel_the_url_is_left_alone(sqlite, hosts, open_site):
    await hosts.add("build")
    site = await open_site(sqlite, ssh_hosts=["build"], tunnels={"mcp": "127.0.0.1:7000"})

    assert succeeded(await muster_run(site.client, "echo $MUSTER_URL")) == f"{site.gateway.url}\n"


async def test_a_local_command_is_given_the_targets_themselves(sqlite, open_site):
    site = await open_site(
        sqlite, tunnels={"gateway": "balancer:80", "db": "db.example:5432", "six": "[::1]:7"}
    )

    said = succeeded(await muster_run(site.client, 'echo "$MUSTER_URL $MUSTER_TUNNEL_DB $MUSTER_TUNNEL_SIX"'))

    assert said.split() == [site.gateway.url, "db.example:5432", "[::1]:7"]


async def test_a_command_in_a_container_calls_back(sqlite, containers, open_site, monkeypatch):
    monkeypatch.setenv("MUSTER_SSH_CONFIG", containers.env["MUSTER_SSH_CONFIG"])
    profiles = {"box": {"driver": "docker", **containers.options}}
    site = await open_site(sqlite, profiles=profiles, kind="box", tunnels={"gateway": True})
    script = """wget -q -O - --header "Authorization: Bearer $MUSTER_TOKEN" \
        --header 'Content-Type: application/json' \
        --post-data '{"query": "{ viewer { tenant } }"}' $MUSTER_URL"""

    assert json.loads(succeeded(await muster_run(site.client, script))) == {
        "data": {"viewer": {"tenant": "default"}}
    }


@pytest.mark.heavy
async def test_overlapping_runs_share_a_tunnel_and_a_token_dies_with_its_run(
    database, hosts, open_site, tmp_path
):
    await hosts.add("build")
    site = await open_site(database, ssh_hosts=["build"], tunnels={"gateway": True})
    await register(site.client, "builder", maxConcurrent=2)

    async def begun(hold):
        task = await submit(site.client, str(hold), pool="default")
        await eventually(hold.exists)
        return task, json.loads(hold.read_text())

    async def called_back(task, hold):
        hold.unlink()
        return (await until_task(site.client, task, "COMPLETED"))["result"]["data"]["node"]["id"]

    async with running(site.client, "work", "--worker", "builder", "--", *CALLER):
        first, of_first = await begun(tmp_path / "first")
        connections = await hosts.connections()
        second, of_second = await begun(tmp_path / "second")
        ask = partial(ask_through, urlsplit(of_first["MUSTER_URL"]).port, of_first["MUSTER_RUN_TOKEN"])

        assert of_first["MUSTER_URL"] == of_second["MUSTER_URL"] != site.gateway.url
        assert (await ask()).status_code == 200
        assert await called_back(first, tmp_path / "first") == of_first["MUSTER_RUN_ID"]
        assert (await ask()).status_code == 401
        assert await hosts.connections() == connections
        assert len(connections) == 1
        assert await called_back(second, tmp_path / "second") == of_second["MUSTER_RUN_ID"]


async def test_run_gives_up_a_machine_whose_tunnel_stays_shut(
    sqlite, hosts, open_site, start_briefly_waiting, tmp_path
):
    await hosts.add("strict", NO_FORWARDING)
    site = await open_site(sqlite, ssh_hosts=["strict"], tunnels={"gateway": True})
    await site.until(await site.acquire(), lambda tunnel: tunnel["error"])

    process, stderr = start_briefly_waiting(site.client, "run", "--", "touch", tmp_path / "ran")

    assert await asyncio.wait_for(process.wait(), PATIENCE) == 125
    assert (
        "The tunnel `gateway` to strict did not open within 1 s. The machine's SSH server refuses" in stderr()
    )
    assert not (tmp_path / "ran").exists()
    [machine] = (await site.client.query("{ pool { machines { state activeLeases } } }"))["pool"]["machines"]
    assert machine == {"state": "DEGRADED", "activeLeases": 1}


async def test_work_gives_up_a_machine_whose_tunnel_stays_shut(
    sqlite, hosts, open_site, start_briefly_waiting, tmp_path
):
    await hosts.add("strict", NO_FORWARDING)
    site = await open_site(sqlite, ssh_hosts=["strict"], tunnels={"gateway": True})
    await register(site.client, "builder")
    await submit(site.client, pool="default")

    _, stderr = start_briefly_waiting(
        site.client, "work", "--worker", "builder", "--", "touch", tmp_path / "ran"
    )

    await eventually(lambda: "lost its machine. The tunnel `gateway` to strict did not open" in stderr())
    assert not (tmp_path / "ran").exists()


async def test_run_ends_when_its_lease_is_revoked_while_it_waits(sqlite, hosts, open_site):
    await hosts.add("strict", NO_FORWARDING)
    site = await open_site(sqlite, ssh_hosts=["strict"], tunnels={"gateway": True})
    waiting = asyncio.create_task(muster_run(site.client, "echo ran"))

    async def leases():
        return (await site.client.query("{ pool { leases(states: [ACTIVE]) { nodes { id } } } }"))["pool"][
            "leases"
        ]["nodes"]

    [lease] = await eventually(leases)
    await site.until(lease, lambda tunnel: tunnel["error"])
    await site.release(lease)

    assert f"The lease {lease['id']} " in complaint(await waiting)
