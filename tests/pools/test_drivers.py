"""The built-in drivers, against a real SSH server and real containers."""

import asyncio
import re
import secrets
import shlex
import time
from pathlib import Path

import pytest

from muster.fleet.pools.drivers import DriverContext, DriverError, MachineRef, load_driver
from muster.fleet.pools.drivers.conformance import CHECKS, check_driver
from muster.fleet.pools.drivers.docker import read_options
from muster.gateway.settings.pools import load_pools
from muster.model.ssh import Destination, parse_destination, ssh_command
from tests.support.programs import run_program, succeeded
from tests.support.sshd import running_sshd
from tests.support.waiting import eventually

MACHINE = MachineRef("mch_1")


def make(name, pool="default", **options):
    return load_driver(name)(DriverContext(secrets.token_hex(8), pool, options))


@pytest.fixture
def log_in_to(monkeypatch):
    return lambda server: monkeypatch.setenv("MUSTER_SSH_CONFIG", server.env["MUSTER_SSH_CONFIG"])


@pytest.fixture
async def docker(containers):
    driver = make("docker", pool='an odd, "pool"=é', **containers.options)
    yield driver
    await driver.destroy(MACHINE)


async def describe(containers, host, template):
    """Fill in a `ps` template for the container at an SSH destination."""
    listing = await containers.run("ps", f"--format={{{{.Ports}}}}|{template}")
    ports = f"127.0.0.1:{parse_destination(host).port}->22/tcp"
    return dict(line.split("|") for line in listing.splitlines())[ports]


@pytest.mark.parametrize("name", ["local", "fake"])
async def test_drivers_without_machines_conform(name):
    await check_driver(load_driver(name), {}, has_inventory=False)


async def test_static_ssh_conforms(sshd, log_in_to):
    log_in_to(sshd)
    options = {"ssh_hosts": [sshd.destination]}
    await check_driver(load_driver("static-ssh"), options, has_inventory=False, host=sshd.destination)


@pytest.mark.parametrize("check", CHECKS)
async def test_docker_conforms(containers, check):
    before = await containers.run("ps", "--all", "--quiet")
    await check_driver(load_driver("docker"), containers.options, checks=[check])
    assert set((await containers.run("ps", "--all", "--quiet")).split()) <= set(before.split())


async def test_only_a_local_machine_is_this_host():
    assert await make("local").provision(MACHINE) is None
    assert await make("fake").provision(MACHINE) == "mch_1.invalid"


@pytest.mark.parametrize(
    ("text", "destination"),
    [
        ("build_1.example", Destination("build_1.example")),
        ("ci@box", Destination("box", "ci")),
        ("ci@corp@box:2222", Destination("box", "ci@corp", 2222)),
        ("ci@[::1]:22", Destination("::1", "ci", 22)),
    ],
)
def test_destinations_are_read_and_written(text, destination):
    assert parse_destination(text) == destination
    assert str(destination) == text


@pytest.mark.parametrize(
    "text",
    ["", "-V", "-l@box", "ci@-box", "@box", "a b", "box\n", "$(id)", "box:", "box:0", "box:65536", "[:::]"],
)
def test_what_is_not_a_destination_never_reaches_ssh(text):
    with pytest.raises(ValueError, match=r"Write|Give"):
        ssh_command(text)


def test_our_ssh_config_wins_over_that_of_lorenz(monkeypatch):
    monkeypatch.setenv("LORENZ_SSH_CONFIG", "theirs")
    assert re.fullmatch(r"ssh -F theirs (-o \S+ )+-l ci -p 22 -- ::1", shlex.join(ssh_command("ci@[::1]:22")))
    monkeypatch.setenv("MUSTER_SSH_CONFIG", "ours")
    assert re.fullmatch(r"ssh -F ours (-o \S+ )+-- box", shlex.join(ssh_command("box")))


def test_host_keys_are_waived_on_loopback_alone():
    assert ssh_command("box", disposable=True) == ssh_command("box")


@pytest.mark.parametrize(
    ("name", "options", "complaint"),
    [
        ("local", {"image": "a"}, "unknown option `image`. Remove it: this driver takes no options"),
        ("static-ssh", {"ssh_hosts": "box"}, "`ssh_hosts` is not a list"),
        ("static-ssh", {"ssh_hosts": ["box", "-V"]}, "`ssh_hosts`, entry 2: not an SSH destination"),
        ("docker", {}, "`image` is missing"),
        ("docker", {"imgae": "a"}, "unknown option `imgae`. Remove it: this driver takes `image`"),
        ("docker", {"image": "--help"}, "`image` is not"),
        ("docker", {"image": 3}, "`image` is not"),
        ("docker", {"image": "a", "user": "-V"}, "`user` is not"),
        ("docker", {"image": "a", "ssh_user": None}, "`ssh_user` is not"),
        ("docker", {"image": "a", "user": "a", "ssh_user": "b"}, "Keep one"),
        ("docker", {"image": "a", "sshUser": "-V"}, "`sshUser` is not"),
        ("docker", {"image": "a", "ssh_user": "a", "sshUser": "b"}, "`ssh_user` and `sshUser` are one"),
        ("docker", {"image": "a", "command": " "}, "`command` is not"),
        ("docker", {"image": "a", "command": ["docker", 1]}, "`command` is not"),
        ("docker", {"image": "a", "command": "docker 'a"}, "`command` has an unfinished quote"),
    ],
)
def test_a_wrong_option_is_refused_by_name(name, options, complaint):
    with pytest.raises(ValueError, match=re.escape(complaint)):
        make(name, **options)


@pytest.mark.parametrize("key", ["user", "ssh_user", "sshUser"])
def test_a_settings_file_names_the_account_in_a_container_in_any_spelling(key, tmp_path):
    file = tmp_path / "muster.yaml"
    file.write_text(
        f"worker:\n  kind: box\nworkers:\n  box:\n    driver: docker\n    image: a\n    {key}: ci\n"
    )

    [pool] = load_pools(file)

    assert read_options(pool.settings.recipe.options).user == "ci"


async def test_an_ssh_host_passes_only_while_it_answers_with_its_known_key(tmp_path, log_in_to):
    driver = make("static-ssh")
    async with running_sshd(tmp_path) as sshd:
        log_in_to(sshd)
        machine = MachineRef("mch_1", sshd.destination)
        await sshd.stop()
        with pytest.raises(DriverError, match="Connection refused"):
            await driver.probe(machine)
        await sshd.start()
        await driver.probe(machine)
        (tmp_path / "known_hosts").write_text("")
        with pytest.raises(DriverError, match="Host key verification failed"):
            await driver.probe(machine)


async def test_static_ssh_needs_a_host_from_the_pool():
    with pytest.raises(DriverError, match="`ssh_hosts`"):
        await make("static-ssh").provision(MACHINE)


async def test_a_cancelled_call_kills_its_program_and_what_that_started(tmp_path):
    record = tmp_path / "pids"
    driver = make(
        "docker", image="a", command=["sh", "-c", 'sleep 60 & echo $$ $! > "$0"; wait', str(record)]
    )
    call = asyncio.create_task(driver.list([]))
    pids = await eventually(lambda: record.exists() and record.read_text().split())
    assert len(pids) == 2
    assert all(map(is_running, pids))
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await eventually(lambda: not any(map(is_running, pids)))


async def test_a_call_that_is_cancelled_as_its_program_starts_kills_what_that_started(tmp_path):
    record = tmp_path / "pids"
    driver = make(
        "docker", image="a", command=["sh", "-c", 'sleep 60 & echo $$ $! > "$0"; wait', str(record)]
    )
    call = asyncio.create_task(driver.list([]))
    while not (pids := record.exists() and record.read_text().split()):
        await asyncio.sleep(0)
        time.sleep(0.1)  # noqa: ASYNC251  # Holds the event loop, so that the program is ahead of it.
    call.cancel()

    await eventually(lambda: call.cancelled() and not any(map(is_running, pids)), timeout=10)


def is_running(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("no-such-engine", "docker ps failed: cannot run `no-such-engine`: No such file or directory"),
        ("env KEY=secret sh -c 'echo down >&2; exit 3'", "docker ps failed with status 3: down"),
    ],
)
async def test_a_broken_engine_is_an_error_and_not_an_empty_pool(command, complaint):
    driver = make("docker", image="a", command=command)
    for call in (lambda: driver.list([]), lambda: driver.destroy(MACHINE)):
        with pytest.raises(DriverError) as raised:
            await call()
        assert str(raised.value) == complaint


async def test_a_container_takes_a_login_as_soon_as_it_is_provisioned(docker, containers, log_in_to):
    log_in_to(containers)
    host = await docker.provision(MACHINE)
    login = await run_program(*ssh_command(host, disposable=True), "hostname")
    assert succeeded(login).strip() == await describe(containers, host, "{{.ID}}")
    assert login.stderr == ""


async def test_a_stopped_container_is_listed_fails_its_probe_and_is_replaced(docker, containers):
    host = await docker.provision(MACHINE)
    container = await describe(containers, host, "{{.ID}}")
    with pytest.raises(DriverError, match="no longer at"):
        await docker.probe(MachineRef(MACHINE.id, "root@127.0.0.1:1"))
    await containers.run("stop", container)
    assert list(await docker.list([])) == [MACHINE.id]
    with pytest.raises(DriverError, match="exited"):
        await docker.probe(MachineRef(MACHINE.id, host))
    assert await describe(containers, await docker.provision(MACHINE), "{{.ID}}") != container


async def test_provision_replaces_a_container_that_was_created_and_never_started(containers):
    # As when `run` dies halfway.
    script = 'for word; do shift; [ "$word" = run ] && word=create; [ "$word" = --detach ] && continue; '
    script += 'set -- "$@" "$word"; done; "$@" && [ "$word" != "$0" ]'
    context = DriverContext(secrets.token_hex(8), "default", containers.options | {"ssh_user": "ci"})
    dying = context.options | {"command": ["sh", "-c", script, containers.image, *containers.command]}
    with pytest.raises(DriverError, match="docker run failed"):
        await load_driver("docker")(DriverContext(context.deployment, "default", dying)).provision(MACHINE)
    ours = f"--filter=label=muster.deployment={context.deployment}"
    [created] = (await containers.run("ps", "--all", "--quiet", ours, "--filter=status=created")).split()

    driver = load_driver("docker")(context)
    host = await driver.provision(MACHINE)
    assert host.startswith("ci@127.0.0.1:")
    [replacement] = (await containers.run("ps", "--all", "--quiet", ours)).split()
    assert await describe(containers, host, "{{.ID}}") == replacement != created
    await driver.destroy(MACHINE)


async def test_a_container_that_has_our_name_without_our_labels_is_left_alone(docker, containers):
    name = await describe(containers, await docker.provision(MACHINE), "{{.Names}}")
    await docker.destroy(MACHINE)
    await containers.run("create", f"--name={name}", containers.image)
    assert not await docker.list([MACHINE])
    await docker.destroy(MACHINE)
    assert name in (await containers.run("ps", "--all", "--format={{.Names}}")).split()
    await containers.run("rm", name)


async def test_provision_waits_for_a_greeting_and_fails_when_the_container_exits(containers):
    await containers.build_image("localhost/silent", "until [ -e /tmp/quit ]; do sleep 0.05; done; exit 7")
    driver = make("docker", image="localhost/silent", command=shlex.join(containers.command))
    provision = asyncio.create_task(driver.provision(MACHINE))
    container = await eventually(
        lambda: containers.run("ps", "--quiet", "--filter=ancestor=localhost/silent")
    )
    with pytest.raises(DriverError, match="no SSH server answers"):
        await driver.probe(MACHINE)
    assert not provision.done()
    await containers.run("exec", "--detach", container.strip(), "touch", "/tmp/quit")
    with pytest.raises(DriverError, match="exited with status 7"):
        await provision
    await driver.destroy(MACHINE)
    assert not await driver.list([])
