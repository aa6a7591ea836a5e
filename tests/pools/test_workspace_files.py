"""On real containers and SSH hosts, an agent's runs find the files of its earlier runs."""

import asyncio

import pytest

from muster.client import connect
from tests.support.gateway import MUSTER
from tests.support.programs import environment
from tests.support.sshd import running_sshd
from tests.support.waiting import eventually
from tests.support.workers import register

SLOW = 60
# Each run adds a line to a file in its home, and says what it was told and how many lines it found.
AGENT = """
found=$(cat ~/notes 2>/dev/null | wc -l)
echo note >> ~/notes
echo "new=$MUSTER_NEW_WORKSPACE found=$((found))"
"""
LAST_RUN = "query ($id: ID!) { delegation(id: $id) { run { claim { lease { machine { id host } } } } } }"
MACHINES = "{ pool { machines { id state } } }"


class Hosts:
    def __init__(self, servers):
        self._servers = servers
        first, second = servers
        first.configure_client(f'IdentityFile "{second.home.parent}/key"')
        with (first.home.parent / "known_hosts").open("a") as known:
            known.write((second.home.parent / "known_hosts").read_text())
        self.env = first.env
        hosts = [each.destination for each in servers]
        self.settings = {"worker": {"ssh_hosts": hosts, "worker_pool": {"reap_interval_ms": 500}}}

    async def destroy(self, machine):
        await next(each for each in self._servers if each.destination == machine["host"]).stop()


class Boxes:
    def __init__(self, containers):
        self._containers = containers
        self.env = containers.env
        sizing = {"max": 2, "warm": 1, "idle_reap_ms": 1, "reap_interval_ms": 500}
        self.settings = {
            "workers": {"boxes": {"driver": "docker", **containers.options}},
            "worker": {"kind": "boxes", "worker_pool": sizing},
        }

    async def destroy(self, machine):
        listed = await self._containers.run("ps", "--format={{.ID}} {{.Labels}}")
        (box,) = [line.split()[0] for line in listed.splitlines() if machine["id"] in line]
        await self._containers.run("rm", "--force", "--time=0", box)


@pytest.fixture
def go_through(start_gateway, database, cleanup):
    async def end(process):
        process.terminate()
        await process.wait()

    async def go_through(machines):
        gateway = await start_gateway(database, settings=machines.settings, env=machines.env)
        client = await gateway.tenant("default").client()
        env = environment(machines.env | {"MUSTER_URL": gateway.url, "MUSTER_TOKEN": client.token})
        await register(client, id="coder")
        command = (MUSTER, "work", "--worker", "coder", "--", "sh", "-c", AGENT)
        cleanup.push_async_callback(end, await asyncio.create_subprocess_exec(*command, env=env))
        muster = await cleanup.enter_async_context(connect(gateway.url, client.token))
        place = {"pool": "default", "workspace": "repo"}

        async def answer(work):
            return (await asyncio.wait_for((await work).result(), SLOW)).strip()

        # Between its runs, a reusable delegation is suspended.
        agent = await muster.delegations.start("coder", "begin", reusable=True, **place)
        assert await answer(muster.delegations.get(agent.id)) == "new=1 found=0"
        machine = (await client.query(LAST_RUN, id=agent.id))["delegation"]["run"]["claim"]["lease"][
            "machine"
        ]

        async def states():
            return {each["id"]: each["state"] for each in (await client.query(MACHINES))["pool"]["machines"]}

        async def both_are_idle():
            return list((await states()).values()) == ["IDLE", "IDLE"]

        await eventually(both_are_idle, SLOW)
        assert await answer(muster.delegations.send(agent.id, "go on")) == "new= found=1"

        await gateway.kill()
        await gateway.start()
        assert await answer(muster.delegations.send(agent.id, "go on")) == "new= found=2"
        assert await answer(muster.tasks.submit("review", **place)) == "new= found=3"

        await machines.destroy(machine)
        assert await answer(muster.delegations.send(agent.id, "go on")) == "new=1 found=0"
        assert await answer(muster.delegations.send(agent.id, "go on")) == "new= found=1"

    return go_through


@pytest.mark.heavy
async def test_on_ssh_hosts_files_outlast_a_suspension_and_a_restart_and_a_lost_host_is_told(
    go_through, cleanup, tmp_path
):
    await go_through(
        Hosts([await cleanup.enter_async_context(running_sshd(tmp_path / name)) for name in "ab"])
    )


async def test_in_containers_files_outlast_a_suspension_and_a_restart_and_a_lost_one_is_told(
    go_through, containers
):
    await go_through(Boxes(containers))
