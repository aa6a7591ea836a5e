"""The runner that the client commands share, on each kind of machine."""

import asyncio
import os
import select
import signal
import sys
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import pytest

from muster.runner.commands import running
from muster.runner.targets import Target, Unreachable
from tests.support.programs import require_program
from tests.support.waiting import PATIENCE, eventually


async def start_container(containers):
    name = (await containers.run("run", "--detach", "--publish=127.0.0.1::22", containers.image)).strip()
    return name, Target("root@" + (await containers.run("port", name, "22")).strip(), disposable=True)


@pytest.fixture(scope="module")
async def container(containers):
    name, target = await start_container(containers)
    yield target
    await containers.run("rm", "--force", "--time=0", name)


@pytest.fixture(params=["here", "ssh", pytest.param("container", marks=pytest.mark.heavy)])
def target(request, monkeypatch):
    if request.param == "here":
        return Target()
    machine = request.getfixturevalue("sshd" if request.param == "ssh" else "containers")
    monkeypatch.setenv("MUSTER_SSH_CONFIG", machine.env["MUSTER_SSH_CONFIG"])
    if request.param == "ssh":
        return Target(machine.destination)
    return request.getfixturevalue("container")


async def outcome(target, *argv, stdin=b"", environment=None, most_bytes=-1):
    async with (
        asyncio.timeout(PATIENCE),
        running(target, argv, environment or {}, stdin=stdin, capture=True) as command,
    ):
        return await command.wait(most_bytes)


@contextmanager
def piped(descriptor):
    """Make one of this process's own streams a pipe, and give the end that its reader would have."""
    saved = os.dup(descriptor)
    reading, writing = os.pipe()
    os.dup2(writing, descriptor)
    os.close(writing)
    try:
        with os.fdopen(reading, "rb") as reader:
            yield reader
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)


async def test_binary_input_comes_back_as_captured_output(target):
    data = bytes(range(256)) * 4096
    finished = await outcome(target, "cat", stdin=data)
    assert (finished.status, finished.stdout) == (0, data)


@pytest.mark.heavy
async def test_a_command_may_leave_its_input_unread_and_a_process_behind(target):
    finished = await outcome(target, "sh", "-c", "sleep 60 & echo done; exit 255", stdin=b"x" * 1_000_000)
    assert (finished.status, finished.stdout) == (255, b"done\n")


async def test_output_that_is_opened_again_by_name_loses_nothing(target):
    script = "echo first; echo second > /dev/stdout; echo third >&2; echo fourth > /dev/stderr"
    finished = await outcome(target, "sh", "-c", script)
    assert (finished.stdout, finished.stderr) == (b"first\nsecond\n", b"third\nfourth\n")


@pytest.mark.heavy
@pytest.mark.parametrize("target", ["here", "ssh"], indirect=True)
async def test_output_through_a_filter_that_outlives_the_command_is_kept(target):
    script = "exec > >(result=$(cat); sleep 0.1; echo $result); echo done"
    assert (await outcome(target, require_program("bash"), "-c", script)).stdout == b"done\n"


@pytest.mark.heavy
@pytest.mark.parametrize("target", ["here", "ssh"], indirect=True)
async def test_a_daemon_that_keeps_the_output_open_does_not_hold_the_run(target):
    script = (
        "import subprocess; print(subprocess.Popen(['sleep', '60'], start_new_session=True).pid); exit(3)"
    )
    finished = await outcome(target, sys.executable, "-c", script)
    os.kill(int(finished.stdout), signal.SIGKILL)
    assert finished.status == 3


async def test_output_past_the_limit_is_dropped_as_it_comes(target):
    tracemalloc.start()
    try:
        finished = await outcome(target, "sh", "-c", "echo first; head -c 50000000 /dev/zero", most_bytes=5)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (finished.status, finished.stdout) == (0, b"first")
    assert peak < 5_000_000


async def test_errors_are_passed_on_whole_and_their_end_is_kept(target, capfd):
    errors = "".join(f"{number}\n" for number in range(1, 30_001))
    finished = await outcome(target, "sh", "-c", "seq 30000 >&2")
    assert (finished.stdout, finished.stderr) == (b"", errors[-2000:].encode())
    assert capfd.readouterr().err == errors


async def test_a_command_goes_on_when_nobody_reads_our_errors(target):
    with piped(2) as reader:
        reader.close()
        finished = await outcome(target, "sh", "-c", "seq 100000 >&2 && echo done")
    assert (finished.status, finished.stdout) == (0, b"done\n")
    assert finished.stderr.endswith(b"\n100000\n")


@pytest.mark.parametrize("target", ["here", "ssh"], indirect=True)
async def test_a_command_that_shares_our_output_ends_when_nobody_reads_it(target):
    with piped(1) as reader:
        reader.close()
        async with asyncio.timeout(PATIENCE), running(target, ["yes"], {}, stdin=b"") as command:
            assert (await command.wait()).status == 128 + signal.SIGPIPE


async def test_output_that_is_not_captured_is_passed_on_whole(target, capfd):
    async with asyncio.timeout(PATIENCE), running(target, ["seq", "200000"], {}, stdin=b"") as command:
        await command.wait()
        assert capfd.readouterr().out == "".join(f"{number}\n" for number in range(1, 200_001))


async def test_the_last_words_of_a_command_that_is_left_are_passed_on(target, capfd):
    argv = ["sh", "-c", 'trap "echo bye >&2; exit" TERM; echo up >&2; while :; do sleep 0.05; done']
    async with asyncio.timeout(PATIENCE), running(target, argv, {}, stdin=b"", capture=True):
        await eventually(lambda: capfd.readouterr().err)
    assert capfd.readouterr().err.endswith("bye\n")


@pytest.mark.parametrize("name", ["MUSTER_TOKEN", "MUSTER_TOKEN_FILE", "MUSTER_RUN_TOKEN"])
async def test_a_command_has_only_the_tokens_that_it_is_given(target, name, monkeypatch):
    monkeypatch.setenv(name, "ours")
    argv = ["sh", "-c", f"echo ${{{name}-none}}"]
    assert (await outcome(target, *argv)).stdout == b"none\n"
    assert (await outcome(target, *argv, environment={name: "its own"})).stdout == b"its own\n"


async def test_death_by_a_signal_is_reported_as_a_shell_would(target):
    assert (await outcome(target, "sh", "-c", "kill -KILL $$")).status == 128 + signal.SIGKILL


async def test_stop_asks_the_command_to_end(target, capfd):
    argv = ["sh", "-c", 'trap "exit 7" TERM; echo up; sleep 60 & wait']
    async with asyncio.timeout(PATIENCE), running(target, argv, {}, stdin=b"") as command:
        await eventually(lambda: capfd.readouterr().out)
        command.stop()
        assert (await command.wait()).status == 7


@pytest.mark.heavy
@pytest.mark.parametrize("target", ["ssh"], indirect=True)
async def test_stop_kills_a_command_that_will_not_end(target, capfd):
    argv = ["sh", "-c", 'trap "" TERM; echo $$; exec sleep 60']
    async with asyncio.timeout(PATIENCE), running(target, argv, {}, stdin=b"") as command:
        pid = int(await eventually(lambda: capfd.readouterr().out))
        command.stop()
        assert (await command.wait()).status == 128 + signal.SIGKILL
    await eventually(lambda: not Path(f"/proc/{pid}/cwd").exists())


@pytest.mark.parametrize("target", ["ssh"], indirect=True)
async def test_stop_does_not_wait_for_a_reader_that_has_stalled(target, monkeypatch):
    monkeypatch.setattr("muster.runner.commands.LONGEST_STOP_SECONDS", 0.2)
    with piped(1):
        async with asyncio.timeout(PATIENCE), running(target, ["yes"], {}, stdin=b"") as command:
            await eventually(lambda: select.select([], [1], [], 0)[1] == [])
            command.stop()
            assert (await command.wait()).status > 128


async def test_a_machine_that_goes_away_under_a_command_is_unreachable(containers, monkeypatch):
    monkeypatch.setenv("MUSTER_SSH_CONFIG", containers.env["MUSTER_SSH_CONFIG"])
    name, target = await start_container(containers)
    async with asyncio.timeout(PATIENCE), running(target, ["sleep", "60"], {}, stdin=b"") as command:
        await containers.run("rm", "--force", "--time=0", name)
        with pytest.raises(Unreachable, match="was lost"):
            await command.wait()
