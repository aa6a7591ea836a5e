"""Commands and probes over ssh, whatever the config says, the login prints or the server turns away."""

import asyncio
import getpass
import socket
from contextlib import aclosing
from pathlib import Path

import pytest

from muster.fleet.pools.drivers import DriverContext, DriverError, MachineRef, load_driver
from muster.model.ssh import LoginRetries, ssh_command
from muster.runner.commands import running
from muster.runner.targets import Target, Unreachable
from tests.pools.test_commands import outcome
from tests.support.gateway import MUSTER, Gateway
from tests.support.links import open_link
from tests.support.programs import Finished, free_port, require_program, run_program, succeeded
from tests.support.sshd import running_sshd
from tests.support.waiting import PATIENCE, eventually

MACHINE_STATES = (
    "{ changes(filter: {topics: [MACHINE]}) { changes { ... on MachineChanged { machineState } } } }"
)
NOISY_LOGIN = "echo Welcome; printf 'no newline'; head -c 100000 /dev/zero >&2"


@pytest.fixture
async def sshd(tmp_path, monkeypatch):
    """One of the test's own, since it changes the config and the home."""
    async with running_sshd(tmp_path / "sshd") as sshd:
        monkeypatch.setenv("MUSTER_SSH_CONFIG", sshd.env["MUSTER_SSH_CONFIG"])
        yield sshd


@pytest.fixture
def link_to(cleanup):
    """Gives a link to an sshd, and the destination at its near end."""

    async def link_to(sshd, delay=0):
        link = await cleanup.enter_async_context(open_link(sshd.port, delay))
        sshd.configure_client(f"HostKeyAlias [127.0.0.1]:{sshd.port}")
        return link, f"{getpass.getuser()}@127.0.0.1:{link.port}"

    return link_to


@pytest.fixture
async def noisy_sshd(tmp_path, monkeypatch):
    """It prints first, as a `.bashrc` may, whatever the account's shell is."""
    settings = f'ForceCommand {NOISY_LOGIN}; eval "$SSH_ORIGINAL_COMMAND"'
    async with running_sshd(tmp_path / "sshd", settings) as sshd:
        monkeypatch.setenv("MUSTER_SSH_CONFIG", sshd.env["MUSTER_SSH_CONFIG"])
        yield sshd


async def probe(host):
    driver = load_driver("static-ssh")(DriverContext("test", "default", {}))
    await asyncio.wait_for(driver.probe(MachineRef("mch_1", host)), PATIENCE)


def reading_until_told(host, folder):
    """A command that makes the file `up`, and prints `done` once the file `end` exists."""
    script = f"cd {folder}; touch up; until [ -e end ]; do sleep 0.05; done; echo done"
    return running(Target(host), ["sh", "-c", script], {}, stdin=b"", capture=True)


@pytest.mark.parametrize(
    "config",
    [
        ["RemoteCommand echo hello"],
        ["RequestTTY force"],
        ["SessionType none"],
        ["StdinNull yes"],
        ["ForkAfterAuthentication yes"],
        ["PermitLocalCommand yes", "LocalCommand cat"],
        ["LogLevel DEBUG3"],
        ["IgnoreUnknown UseKeychain", "UseKeychain yes"],
        ["ExitOnForwardFailure yes", "LocalForward 127.0.0.1:{taken} 127.0.0.1:{taken}"],
        ["ExitOnForwardFailure yes", "RemoteForward 127.0.0.1:{taken} 127.0.0.1:{taken}"],
        ["ExitOnForwardFailure yes", "DynamicForward 127.0.0.1:{taken}"],
    ],
    ids=lambda config: config[-1].split()[0],
)
async def test_a_config_meant_for_logging_in_by_hand_does_no_harm(sshd, config):
    sshd.configure_client(*(line.format(taken=sshd.port) for line in config))
    finished = await outcome(Target(sshd.destination), "sh", "-c", "cat; exit 3", stdin=b"typed\n")
    assert (finished.status, finished.stdout, finished.stderr) == (3, b"typed\n", b"")
    await probe(sshd.destination)


async def test_a_misspelt_option_is_named_and_nothing_runs_without_it(sshd, tmp_path):
    sshd.configure_client("StrictHostKeyCheking yes")

    with pytest.raises(Unreachable, match="stricthostkeycheking"):
        await outcome(Target(sshd.destination), "touch", str(tmp_path / "ran"))
    with pytest.raises(DriverError, match="stricthostkeycheking"):
        await probe(sshd.destination)

    assert not (tmp_path / "ran").exists()


async def test_an_option_that_ssh_is_too_old_for_is_left_out(sshd, tmp_path, monkeypatch):
    older = tmp_path / "bin/ssh"
    older.parent.mkdir()
    older.write_text(
        '#!/bin/sh\ncase "$*" in *SessionType*|*StdinNull*|*ForkAfter*) exit 255; esac\n'
        f'exec {require_program("ssh")} "$@"\n'
    )
    older.chmod(0o755)
    monkeypatch.setenv("PATH", str(older.parent), prepend=":")

    succeeded(await run_program(*ssh_command(sshd.destination), "true"))


async def test_the_end_of_one_run_spares_another_under_a_config_that_shares_connections(
    sshd, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # A socket's path must be short.
    sshd.configure_client("ControlMaster auto", "ControlPath shared")
    first = running(Target(sshd.destination), ["sleep", "60"], {}, stdin=b"")
    async with asyncio.timeout(PATIENCE):
        await first.__aenter__()
        async with reading_until_told(sshd.destination, tmp_path) as second:
            await eventually((tmp_path / "up").exists)
            await first.__aexit__(None, None, None)
            (tmp_path / "end").touch()
            assert (await second.wait()).stdout == b"done\n"


async def test_a_connection_that_the_user_has_open_is_joined(sshd, tmp_path, monkeypatch, cleanup):
    """As for a host that asks for a second factor."""
    monkeypatch.chdir(tmp_path)
    sshd.configure_client("ControlMaster auto", "ControlPath shared")
    program, *arguments = ssh_command(sshd.destination)
    own = await asyncio.create_subprocess_exec(program, "-M", "-N", *arguments)
    cleanup.push_async_callback(own.wait)
    cleanup.callback(own.terminate)
    await eventually((tmp_path / "shared").exists)
    await sshd.stop()

    assert (await outcome(Target(sshd.destination), "echo", "joined")).stdout == b"joined\n"
    await probe(sshd.destination)


async def test_a_forwarding_in_the_config_serves_the_command_and_does_not_hold_the_run(sshd, tmp_path):
    near_port = free_port()
    with socket.create_server(("127.0.0.1", 0)) as service, socket.socket() as user:
        service.setblocking(False)
        sshd.configure_client(f"RemoteForward 127.0.0.1:{near_port} 127.0.0.1:{service.getsockname()[1]}")
        async with asyncio.timeout(10), reading_until_told(sshd.destination, tmp_path) as command:
            user.connect(("127.0.0.1", near_port))
            served, _ = await asyncio.get_running_loop().sock_accept(service)
            (tmp_path / "end").touch()
            await command.wait()
        served.close()


async def test_both_connections_log_out_of_a_server_that_is_slow_to_end_a_session(tmp_path, monkeypatch):
    async with running_sshd(tmp_path, 'ForceCommand (eval "$SSH_ORIGINAL_COMMAND"); sleep 0.2') as sshd:
        monkeypatch.setenv("MUSTER_SSH_CONFIG", sshd.env["MUSTER_SSH_CONFIG"])
        await outcome(Target(sshd.destination), "true")
        await eventually(lambda: sshd.log().count("disconnected by user") == 2)


async def test_what_a_login_prints_is_not_captured(noisy_sshd):
    finished = await outcome(Target(noisy_sshd.destination), "sh", "-c", "echo out; echo error >&2")
    assert (finished.stdout, finished.stderr) == (b"out\n", b"error\n")


async def test_what_a_login_prints_is_not_passed_on(noisy_sshd, capfd):
    argv = ["sh", "-c", "echo out; echo error >&2"]
    async with running(Target(noisy_sshd.destination), argv, {}, stdin=b"") as command:
        await asyncio.wait_for(command.wait(), PATIENCE)
    assert capfd.readouterr() == ("out\n", "error\n")


async def test_what_a_login_prints_does_not_hide_a_lost_connection(noisy_sshd, link_to, tmp_path):
    link, host = await link_to(noisy_sshd)
    async with asyncio.timeout(PATIENCE), reading_until_told(host, tmp_path) as command:
        await eventually((tmp_path / "up").exists)
        link.forget()
        (tmp_path / "end").touch()
        with pytest.raises(Unreachable, match="was lost"):
            await command.wait()


@pytest.mark.parametrize("log_level", ["INFO", "QUIET"])
async def test_a_login_that_is_turned_away_is_tried_again_and_the_command_runs_once(
    sshd, link_to, tmp_path, log_level
):
    sshd.configure_client(f"LogLevel {log_level}")
    link, host = await link_to(sshd)
    link.hang_ups = 5
    finished = await outcome(Target(host), "tee", "-a", str(tmp_path / "runs"), stdin=b"ran\n")
    assert (finished.status, (tmp_path / "runs").read_text()) == (0, "ran\n")
    assert link.connections == 5 + 2


async def test_a_probe_that_is_turned_away_is_tried_again(sshd, link_to):
    link, host = await link_to(sshd)
    link.hang_ups = 3
    await probe(host)
    assert link.connections == 3 + 1


async def test_a_host_that_is_down_is_reported_within_seconds(sshd):
    await sshd.stop()
    with pytest.raises(Unreachable, match="Connection refused"):
        await asyncio.wait_for(outcome(Target(sshd.destination), "true"), 10)


@pytest.mark.parametrize("log_level", ["INFO", "QUIET"])
async def test_a_key_that_is_refused_is_not_offered_again(sshd, link_to, log_level):
    sshd.configure_client(f"LogLevel {log_level}")
    link, host = await link_to(sshd)
    Path(sshd.env["MUSTER_SSH_CONFIG"]).with_name("key.pub").unlink()
    with pytest.raises(DriverError, match="Permission denied"):
        await probe(host)
    assert link.connections == 1
    with pytest.raises(Unreachable, match="Permission denied"):
        await outcome(Target(host), "true")
    assert link.connections <= 1 + 2


@pytest.mark.parametrize(
    ("complaint", "seconds"),
    [
        ("kex_exchange_identification: read: Connection reset by peer", 30),
        ("ssh_exchange_identification: Connection closed by remote host", 30),
        ("ssh: Could not resolve hostname box: Temporary failure in name resolution", 2),
        ("stdio forwarding failed kex_exchange_identification: Connection closed by remote host", 2),
        ("ci@jump: Permission denied (publickey). Connection closed by UNKNOWN port 65535", 0),
        ("Host key verification failed.", 0),
    ],
)
def test_how_long_a_login_is_tried_depends_on_why_it_failed(complaint, seconds):
    patience = LoginRetries(if_busy=30, if_down=2)
    tried_again = [elapsed for elapsed in range(60) if patience.next_pause(complaint, elapsed)]
    assert tried_again == list(range(seconds))


@pytest.mark.heavy
async def test_thirty_runs_at_once_reach_a_default_server_over_a_slow_link(sshd, link_to, tmp_path, cleanup):
    _, host = await link_to(sshd, delay=0.15)
    settings = {"worker": {"ssh_hosts": [host], "max_concurrent_agents_per_host": 30}}
    gateway = Gateway(tmp_path, str(tmp_path / "muster.db"), settings=settings, env=sshd.env)
    await cleanup.enter_async_context(aclosing(gateway))
    await gateway.start()
    client = await gateway.tenant("default").client()
    env = {"MUSTER_URL": gateway.url, "MUSTER_TOKEN": client.token}

    runs = [run_program(MUSTER, "run", "--", "echo", number, env=env, timeout=120) for number in range(30)]

    assert await asyncio.gather(*runs) == [Finished(0, f"{number}\n", "") for number in range(30)]
    assert "past MaxStartups" in sshd.log(), "the server was never busy, so this proves nothing"
    changes = await client.query(MACHINE_STATES)
    states = {change["machineState"] for change in changes["changes"]["changes"]}
    assert states == {"PROVISIONING", "IDLE", "LEASED"}
