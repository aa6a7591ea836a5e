"""`muster tasks logs`."""

import json
import re
import signal

import pytest

from tests.cli.names import SHOWN, UNRULY, is_inert
from tests.cli.processes import ending_of, line_of, running
from tests.support.delegations import Desk
from tests.support.gateway import MUSTER, complaint
from tests.support.programs import run_program, succeeded
from tests.support.tasks import read_task, submit
from tests.support.workers import register


async def running_task(client, *updates, **fields):
    desk = await Desk.open(client)
    task = await submit(client, **fields)
    run = await desk.begin()
    for update in updates:
        await desk.carry_on(run, update=update)
    return desk, task["id"], run


def without_times(text):
    return re.sub(r"(?m)^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ  ", "TIME ", text)


async def test_output_keeps_its_streams_and_any_other_update_is_one_line(muster, client):
    updates = [
        {"stdout": "one\ttw", "stderr": "warn"},
        {"stdout": "o\nthree", "skippedBytes": 0},
        {"skippedBytes": 12345, "stderr": "again\n"},
        {"done": 3},
        "two\nlines",
        0,
        {"stdout": 1},
        {"stdout": "x", "step": 2},
        {"stdout": "no line break"},
    ]
    _, task_id, run = await running_task(client, *updates)

    finished = await muster("tasks", "logs", task_id)

    assert without_times(succeeded(finished)).split("\n") == [
        "one\ttwo",
        "three",
        'TIME {"done":3}',
        r"TIME two\nlines",
        "TIME 0",
        'TIME {"stdout":1}',
        'TIME {"stdout":"x","step":2}',
        "no line break",
    ]
    assert finished.stderr == "warn\n(12,345 bytes of output skipped)\nagain\n"
    lines = succeeded(await muster("tasks", "logs", task_id, "--json")).splitlines()
    printed = [(each["run"]["id"], each["update"]) for each in map(json.loads, lines)]
    assert printed == [(run["id"], update) for update in updates]


async def test_no_update_steers_the_terminal(muster, client):
    _, task_id, _ = await running_task(client, {"stdout": UNRULY, "stderr": UNRULY}, UNRULY, [UNRULY])

    for options in ([], ["--json"]):
        finished = await muster("tasks", "logs", task_id, *options)
        assert is_inert(succeeded(finished) + finished.stderr)
    assert SHOWN in (await muster("tasks", "logs", task_id)).stdout


async def test_the_next_run_is_marked(muster, client):
    desk, task_id, run = await running_task(
        client, {"stdout": "cut o"}, retry={"maxAttempts": 2, "backoffMs": 1}
    )
    await desk.settle(run, "FAILED")
    await desk.carry_on(await desk.begin(waitMs=5000), update={"stdout": "whole\n"})

    finished = await muster("tasks", "logs", task_id)

    assert (succeeded(finished), finished.stderr) == ("cut o\nwhole\n", "(next run)\n")


async def test_silence_is_explained(muster, client, tenant, monkeypatch):
    _, task_id, _ = await running_task(client)
    queued = await submit(client, selector={"capabilities": ["gpu"]})

    assert "muster work --stream" in (await muster("tasks", "logs", task_id)).stderr
    assert "No worker matches it." in (await muster("tasks", "logs", queued["id"])).stderr
    monkeypatch.setenv("MUSTER_TOKEN", (await tenant.client("reader", scopes=["READ"])).token)
    assert complaint(await muster("tasks", "logs", task_id)).startswith("error: This token may not see")


@pytest.mark.heavy
@pytest.mark.parametrize(("outcome", "status"), [("COMPLETED", 0), ("FAILED", 3)])
async def test_following_exits_by_the_outcome(muster, client, outcome, status):
    desk, task_id, run = await running_task(client, {"stdout": "before\n"})
    said = f"error: {task_id} is FAILED (its run failed).\n" if status else ""

    async with running(client, "tasks", "logs", "-f", task_id) as following:
        assert await line_of(following.stdout) == "before\n"
        await desk.carry_on(run, update={"stdout": "after\n"})
        await desk.settle(run, outcome)
        assert await ending_of(following) == (status, "after\n", said)

    assert (await muster("tasks", "logs", "-f", task_id)).returncode == status
    assert succeeded(await muster("tasks", "logs", task_id)) == "before\nafter\n"


async def test_following_has_no_gap_or_repeat_though_the_gateway_is_killed(start_gateway, database):
    gateway = await start_gateway(database)
    client = await gateway.tenant().client()
    lines = [f"{number}\n" for number in range(140)]
    desk, task_id, run = await running_task(client)

    async def write(some):
        for line in some:
            await desk.carry_on(run, update={"stdout": line})

    await write(lines[:110])  # More than a page of history.
    async with running(client, "tasks", "logs", "-f", task_id) as following:
        printed = [await line_of(following.stdout) for _ in range(110)]
        await write(lines[110:120])
        printed += [await line_of(following.stdout) for _ in range(10)]
        await gateway.kill()
        assert "Lost the gateway" in await line_of(following.stderr)
        following.send_signal(signal.SIGSTOP)  # So that it surely misses what comes next.
        await gateway.start()
        await write(lines[120:130])
        following.send_signal(signal.SIGCONT)
        await write(lines[130:])
        await desk.settle(run)
        status, rest, _ = await ending_of(following)

    assert (status, "".join(printed) + rest) == (0, "".join(lines))


@pytest.mark.heavy
async def test_ctrl_c_ends_the_following_but_not_the_task(client):
    _, task_id, _ = await running_task(client, {"stdout": "begun\n"})

    async with running(client, "tasks", "logs", "-f", task_id) as following:
        await line_of(following.stdout)
        following.send_signal(signal.SIGINT)
        assert await ending_of(following) == (130, "", "")
    assert (await read_task(client, {"id": task_id}))["state"] == "RUNNING"


@pytest.mark.heavy
async def test_a_reader_that_has_seen_enough_is_no_failure(client):
    _, task_id, _ = await running_task(client, *3 * [{"stdout": "line\n" * 30_000}])
    env = {"MUSTER_URL": client.gateway.url, "MUSTER_TOKEN": client.token}

    script = f"set -o pipefail; '{MUSTER}' tasks logs -f {task_id} | head -1"
    finished = await run_program("bash", "-c", script, env=env)

    assert (succeeded(finished), finished.stderr) == ("line\n", "")


@pytest.mark.heavy
async def test_an_operator_follows_a_running_commands_output(client, tmp_path):
    await register(client, "w")
    task_id = (await submit(client))["id"]
    go_on = tmp_path / "go-on"
    script = f"""
        echo compiling é; echo careful >&2
        until [ -e '{go_on}' ]; do sleep 0.05; done
        seq 100000; exit 7
    """

    async with (
        running(client, "work", "--worker", "w", "--stream", "--", "sh", "-c", script),
        running(client, "tasks", "logs", "-f", task_id) as following,
    ):
        try:
            assert await line_of(following.stdout) == "compiling é\n"
            assert (await read_task(client, {"id": task_id}))["state"] == "RUNNING"
        finally:
            go_on.touch()
        status, stdout, stderr = await ending_of(following)

    # `seq` writes more than an update holds, and every byte is either printed or counted.
    skipped = [int(each.replace(",", "")) for each in re.findall(r"\(([\d,]+) bytes of output", stderr)]
    assert len(stdout) + sum(skipped) == sum(len(f"{number}\n") for number in range(1, 100_001))
    assert stdout.endswith("\n99999\n100000\n")
    assert "careful" in stderr.splitlines()
    assert (status, stderr.splitlines()[-1]) == (3, f"error: {task_id} is FAILED (its run failed).")
