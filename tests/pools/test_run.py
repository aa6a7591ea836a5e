"""`muster run`: locally, over SSH and in a container from a warm pool."""

import asyncio
import os
import signal
from contextlib import aclosing, suppress
from pathlib import Path

import pytest

from muster.client import Outage, RequestError, connect
from muster.model.errors import SetupError
from tests.support.client import Client
from tests.support.gateway import MUSTER, Gateway, complaint
from tests.support.programs import Finished, environment, free_port
from tests.support.waiting import PATIENCE, eventually

pytestmark = pytest.mark.heavy

MODES = ["local", "ssh", "container"]
ARGUMENTS = ["a  b", "it's", '"q"', "$HOME", "$(id)", "`id`", "one\ntwo\n", "", "*", "\\n", "é;", "--pool"]
LEASE_CHANGES = """
    subscription ($pool: String) { leaseChanges(pool: $pool) { cursor changes { leaseId leaseState } } }
"""
MACHINE_CHANGES = """
    subscription {
        changes(filter: {topics: [MACHINE]}) {
            cursor changes { ... on MachineChanged { machine { id } machineState } }
        }
    }
"""
LEASE = "query ($id: ID!) { lease(id: $id) { state expiresAt machine { id host state } } }"
# A child in the background ignores SIGINT, so that ending the command alone would leave it behind.
LINGER = 'sleep 100 & echo "$MUSTER_LEASE_ID $MUSTER_TOKEN"; read line'


def local_pool(**settings):
    return {"worker_pool": {"driver": "local", **settings}}


@pytest.fixture(scope="module")
async def gateway(tmp_path_factory, sshd, containers):
    folder = tmp_path_factory.mktemp("gateway")
    settings = {
        "workers": {"boxes": {"driver": "docker", **containers.options}},
        "pools": {
            "local": local_pool(),
            "ssh": {"ssh_hosts": [sshd.destination]},
            "container": {"kind": "boxes", "worker_pool": {"warm": 1}},
            "stranded": {"ssh_hosts": [sshd.destination]},
            "full": local_pool(),
            "brief": local_pool(stale_heartbeat_ms=3000),
            "pretend": {"worker_pool": {"driver": "fake"}},
        },
    }
    gateway = Gateway(folder, str(folder / "muster.db"), settings=settings, env=sshd.env)
    async with aclosing(gateway):
        await gateway.start()
        yield gateway


@pytest.fixture(scope="module")
async def client(gateway):
    return await gateway.tenant("default").client()


class Run:
    def __init__(self, process):
        self.process = process

    async def line(self):
        line = await asyncio.wait_for(self.process.stdout.readline(), PATIENCE)
        assert line, await self.finished()
        return line.decode().strip()

    async def finished(self, stdin=None):
        """With no `stdin`, its input stays open, like a terminal's."""
        if stdin is not None:
            self.process.stdin.write(stdin)
            self.process.stdin.close()
        async with asyncio.timeout(PATIENCE):
            stdout, stderr = await asyncio.gather(self.process.stdout.read(), self.process.stderr.read())
            return Finished(await self.process.wait(), stdout.decode(), stderr.decode())

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)

    async def aclose(self):
        if self.process.returncode is None:
            self.process.kill()
        await self.finished(b"")


@pytest.fixture
def start_run(client, sshd, containers, cleanup):
    async def start(pool, *command, options=(), env=None):
        login = containers.env if pool == "container" else sshd.env
        caller = {"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token}
        process = await asyncio.create_subprocess_exec(
            *(MUSTER, "run", "--pool", pool, *options, "--", *command),
            env=environment(login | caller | (env or {})),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        return await cleanup.enter_async_context(aclosing(Run(process)))

    return start


async def lease_of(client, lease_id):
    return (await client.query(LEASE, id=lease_id))["lease"]


def command_lines():
    """Those of every live process, containers' too."""
    lines = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            lines.append(path.read_bytes().decode(errors="replace"))
    return lines


def processes_under(lease_id):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if f"MUSTER_LEASE_ID={lease_id}".encode() in path.read_bytes():
                found.append(path.parent.name)
    return found


async def lingering(start_run, pool):
    """Start a command that waits for input, and return it with its lease's id and token."""
    run = await start_run(pool, "sh", "-c", LINGER)
    lease_id, token = (await run.line()).split()
    assert processes_under(lease_id)
    return run, lease_id, token


@pytest.mark.parametrize("mode", MODES)
async def test_arguments_streams_and_status_pass_unchanged_and_a_subscriber_sees_each_step(
    mode, start_run, client
):
    script = 'printf "%s\\0" "$MUSTER_LEASE_ID" "$MUSTER_URL" "$(cat)" "$@"; echo complaint >&2; exit 255'
    async with client.subscribe(LEASE_CHANGES, pool=mode) as stream:
        run = await start_run(mode, "sh", "-c", script, "sh", *ARGUMENTS)
        finished = await run.finished(b"typed\nin")
        assert (finished.returncode, finished.stderr) == (255, "complaint\n")
        lease_id, *printed, _ = finished.stdout.split("\0")
        assert printed == [client.gateway.url, "typed\nin", *ARGUMENTS]
        for state in ("ACTIVE", "RELEASED"):
            change = await stream.until(lambda change: change["leaseState"] != "WAITING")
            assert change == {"leaseId": lease_id, "leaseState": state}
    # The command's own 255 says nothing against the machine.
    assert (await lease_of(client, lease_id))["machine"]["state"] == "IDLE"


@pytest.mark.parametrize("mode", MODES)
async def test_a_command_holds_only_its_leases_token_and_ctrl_c_ends_both(mode, start_run, client):
    run, lease_id, token = await lingering(start_run, mode)
    assert token != client.token
    assert not [line for line in command_lines() if token in line or client.token in line]
    as_command = Client(client.gateway, token)
    assert (await lease_of(as_command, lease_id))["state"] == "ACTIVE"
    assert await as_command.error_code("{ pools { name } }") == "FORBIDDEN"

    run.press_ctrl_c()

    assert await run.finished() == Finished(130, "", "")
    assert (await lease_of(client, lease_id))["state"] == "RELEASED"
    assert processes_under(lease_id) == []


async def test_signals_reach_a_remote_command_and_a_second_ctrl_c_stops_it(start_run):
    script = (
        'trap "echo usr1" USR1; trap "echo int" INT; trap "exit 7" TERM; echo up; '
        "while :; do sleep 0.1; done 2>/dev/null"
    )
    run = await start_run("ssh", "sh", "-c", script)
    assert await run.line() == "up"
    run.process.send_signal(signal.SIGUSR1)
    assert await run.line() == "usr1"
    run.press_ctrl_c()
    assert await run.line() == "int"
    run.press_ctrl_c()
    assert (await run.finished()).returncode == 7


async def test_a_remote_command_does_not_outlive_a_killed_run(start_run, client):
    run, lease_id, _ = await lingering(start_run, "ssh")
    run.process.kill()
    await eventually(lambda: not processes_under(lease_id))
    assert (await client.mutate("releaseLease", id=lease_id))["error"] is None


async def test_a_queued_run_leaves_the_queue_on_ctrl_c_or_at_its_timeout(start_run, client):
    held = await client.mutate("acquireLease", "lease { id }", key="fill", pool="full")
    async with client.subscribe(LEASE_CHANGES, pool="full") as stream:
        run = await start_run("full", "echo", "ran", options=["--group", "nightly", "--priority", "3"])
        [queued] = await stream.take(1)
        assert queued["leaseState"] == "WAITING"
        asked = await client.query("query ($id: ID!) { lease(id: $id) { group } }", id=queued["leaseId"])
        assert asked["lease"]["group"] == "nightly"
        run.press_ctrl_c()
        assert await run.finished() == Finished(130, "", "")
        assert await stream.take(1) == [queued | {"leaseState": "RELEASED"}]

        finished = await (await start_run("full", "echo", "ran", options=["--timeout", "0"])).finished()
        assert finished.returncode == 125
        assert "full" in complaint(finished)
        await stream.until(lambda change: change["leaseState"] == "REFUSED")
    assert (await lease_of(client, held["lease"]["id"]))["state"] == "ACTIVE"


async def test_a_run_renews_through_a_restart_and_stops_when_its_lease_is_lost(start_run, client, gateway):
    run, lease_id, _ = await lingering(start_run, "brief")
    await gateway.kill()
    await gateway.restart()

    expiries = set()

    async def renewed_twice():
        expiries.add((await lease_of(client, lease_id))["expiresAt"])
        return len(expiries) > 2

    await eventually(renewed_twice)
    assert processes_under(lease_id)

    moderator = await gateway.tenant("default").client("moderator")
    ended = await moderator.mutate("releaseLease", "lease { state }", id=lease_id)
    finished = await run.finished()
    assert finished.returncode == 125
    assert f"{lease_id} was lost: it is {ended['lease']['state']}" in complaint(finished)
    assert processes_under(lease_id) == []


async def test_a_machine_that_ssh_cannot_reach_is_poisoned(start_run, client, tmp_path):
    config = tmp_path / "ssh_config"
    config.write_text("ProxyCommand sh -c 'echo No route to host >&2'\n")
    async with (
        client.subscribe(LEASE_CHANGES, pool="stranded") as leases,
        client.subscribe(MACHINE_CHANGES) as machines,
    ):
        run = await start_run("stranded", "echo", "ran", env={"MUSTER_SSH_CONFIG": config})
        finished = await run.finished()
        assert finished.returncode == 125
        assert "Cannot reach" in complaint(finished)
        released = await leases.until(lambda change: change["leaseState"] == "RELEASED")
        machine_id = (await lease_of(client, released["leaseId"]))["machine"]["id"]
        await machines.until(
            lambda change: (
                change["machine"]["id"] == machine_id and change["machineState"] in ("DEGRADED", "DESTROYING")
            )
        )


@pytest.mark.smoke
async def test_a_fake_pool_runs_nothing_and_leases_nothing(start_run, client):
    assert "no real machines" in complaint(await (await start_run("pretend", "echo", "ran")).finished())
    assert await client.query('{ pool(name: "pretend") { leases { totalCount } } }') == {
        "pool": {"leases": {"totalCount": 0}}
    }


@pytest.mark.smoke
async def test_a_missing_program_is_named_and_its_lease_released(start_run, client):
    async with client.subscribe(LEASE_CHANGES, pool="local") as stream:
        finished = await (await start_run("local", "no-such-program")).finished()
        assert finished.returncode == 127
        assert "no-such-program" in complaint(finished)
        await stream.until(lambda change: change["leaseState"] == "RELEASED")


async def test_the_client_says_what_to_put_right(gateway, client, monkeypatch):
    closed = f"http://127.0.0.1:{free_port()}/graphql"
    for url, token, kind, advice in [
        (gateway.url, "", SetupError, "muster token create"),
        (gateway.url, "two\nlines", SetupError, "token holds"),
        (gateway.url, "unknown", RequestError, "Set MUSTER_TOKEN"),
        (gateway.url.removeprefix("http://"), client.token, SetupError, "Set MUSTER_URL"),
        (f"{gateway.base_url}/elsewhere", client.token, SetupError, "Set MUSTER_URL"),
        (closed, client.token, Outage, "muster serve"),
    ]:
        monkeypatch.setenv("MUSTER_URL", url)
        with pytest.raises(kind, match=advice):
            async with connect(token=token) as api:
                await api.execute("{ cursor }")
