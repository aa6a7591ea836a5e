"""The filters of `muster tasks list`, and `retry` and `cancel` by ids or by those filters."""

import asyncio
import json

import pytest

from muster.client import Failure, connect
from tests.cli.processes import ending_of, running
from tests.support.delegations import Desk
from tests.support.gateway import complaint
from tests.support.programs import succeeded
from tests.support.tasks import SUBMIT_MANY, read_task, submit, until_task
from tests.support.waiting import eventually
from tests.support.workers import labelled

BATCH = labelled(batch="7")


async def listed(muster, *options):
    printed = succeeded(await muster("tasks", "list", "--json", "--order-by=oldest", *options))
    return [each["id"] for each in json.loads(printed)]


async def ended(desk, outcome, **fields):
    task = await submit(desk.client, **fields)
    await desk.settle(await desk.begin(taskId=task["id"]), outcome)
    return task["id"]


async def states_of(client, *ids):
    return [(await read_task(client, {"id": each}))["state"] for each in ids]


@pytest.mark.heavy
async def test_300_failed_tasks_are_found_and_run_again_with_one_command(muster, client):
    inputs = [{"key": str(number), "selector": {}, "body": number} for number in range(310)]
    await client.query(SUBMIT_MANY, inputs=inputs)
    is_mended, done = asyncio.Event(), []

    async def job(run):
        if run.body < 300 and not is_mended.is_set():
            raise Failure("The provider is down.")
        done.append(run.body)

    async def is_idle():
        document = "{ tasks(filter: {states: [QUEUED, RUNNING]}) { totalCount } }"
        return (await client.query(document))["tasks"]["totalCount"] == 0

    failed = ["--state=failed", "--end-reason=run_failed", "--ended-after=1h"]
    async with connect(client.gateway.url, client.token) as api:
        await api.workers.register("w", max_concurrent=16)
        async with api.workers.serving("w", job):
            await eventually(is_idle, timeout=60)
            is_mended.set()
            printed = succeeded(await muster("tasks", "retry", *failed, "--dry-run"))
            assert printed == "300 tasks would be retried, 0 skipped.\n"
            assert len(await listed(muster, *failed, "--limit=1000")) == 300

            async with running(client, "tasks", "retry", *failed) as retrying:
                assert await ending_of(retrying) == (0, "300 tasks retried, 0 skipped.\n", "")
            await eventually(is_idle, timeout=60)

    assert sorted(done) == list(range(310))
    assert len(await listed(muster, "--state=completed", "--limit=1000")) == 310


async def test_list_finds_tasks_by_how_when_and_where_they_ended(muster, client):
    one, other = await Desk.open(client), await Desk.open(client)
    failed, completed = await ended(one, "FAILED"), await ended(other, "COMPLETED")
    first_end = (await read_task(client, {"id": failed}, "endedAt"))["endedAt"]
    parent = (await submit(client))["id"]
    child = (await submit(client, parentRunId=(await other.begin())["id"]))["id"]

    for options, expected in {
        "--end-reason run_failed": [failed],
        "--end-reason run_failed --end-reason done": [failed, completed],
        "--ended-after 1h": [failed, completed],
        f"--ended-after {first_end}": [completed],
        "--ended-before 1h": [],
        "--ended-after 1h --ended-before 0": [failed, completed],
        "--submitted-after 1h": [failed, completed, parent, child],
        "--submitted-after 0": [],
        f"--worker {other.worker_id}": [completed, parent],
        "--definition-version absent": [],
        f"--parent {parent}": [child],
        f"--parent {child}": [],
        "--has-parent": [child],
        "--no-parent": [failed, completed, parent],
    }.items():
        assert await listed(muster, *options.split()) == expected, options
    assert "RUN_FAILED" in succeeded(await muster("tasks", "list"))


@pytest.mark.parametrize("command", ["cancel", "retry"])
async def test_no_slip_comes_to_mean_every_task(muster, client, command):
    failed = await ended(await Desk.open(client), "FAILED")
    queued = (await submit(client))["id"]

    for arguments, cause in [
        ([], "give one or more ids"),
        (["--dry-run"], "give one or more ids"),
        ([failed, "--state=queued"], "not both"),
        (["--search="], "blank"),
        (["--search= ", "--submitted-after=1h"], "blank"),
        (["--label="], "empty"),
        (["--worker="], "empty"),
        (["--parent="], "empty"),
        (["--ended-after="], "--ended-after"),
        ([""], "error"),
    ]:
        assert cause in complaint(await muster("tasks", command, *arguments)), arguments
    assert await states_of(client, failed, queued) == ["FAILED", "QUEUED"]


async def test_a_filter_passes_over_the_tasks_that_need_no_change(muster, client):
    desk = await Desk.open(client)
    ids = [await ended(desk, outcome, labels=BATCH) for outcome in ("COMPLETED", "FAILED")]
    ids += [(await submit(client, labels=labels))["id"] for labels in (BATCH, [])]

    async def printed(*arguments):
        return succeeded(await muster("tasks", *arguments, "--label=batch=7"))

    assert await printed("cancel", "--dry-run") == "1 task would be cancelled, 0 skipped.\n"
    assert await printed("cancel") == "1 task cancelled, 0 skipped.\n"
    assert await states_of(client, *ids) == ["COMPLETED", "FAILED", "CANCELLED", "QUEUED"]
    assert json.loads(await printed("retry", "--json")) == {"changed": 2, "skipped": 0}
    assert await states_of(client, *ids) == ["COMPLETED", "QUEUED", "QUEUED", "QUEUED"]
    again = await muster("tasks", "retry", "--label=batch=7")
    assert (succeeded(again), again.stderr) == ("", "No task that can be retried matches.\n")


async def test_a_task_of_another_submitter_is_skipped_and_fails_the_command(muster, tenant, monkeypatch):
    me, other = [await tenant.client(name, scopes=["READ", "DISPATCH"]) for name in ("me", "other")]
    mine, theirs = [(await submit(each))["id"] for each in (me, other)]
    monkeypatch.setenv("MUSTER_TOKEN", me.token)

    assert "MODERATE" in complaint(await muster("tasks", "cancel", theirs, "--dry-run"))
    finished = await muster("tasks", "cancel", "--state=queued")
    assert (finished.returncode, finished.stdout) == (1, "1 task cancelled, 1 skipped.\n")
    assert "MODERATE" in finished.stderr
    assert await states_of(me, mine, theirs) == ["CANCELLED", "QUEUED"]
    await other.mutate("cancelTask", id=theirs)
    assert "MODERATE" in complaint(await muster("tasks", "retry", theirs))


async def test_ids_each_get_a_line_and_a_dry_run_changes_nothing(muster, client):
    desk = await Desk.open(client)
    failed, completed = await ended(desk, "FAILED"), await ended(desk, "COMPLETED")
    queued = (await submit(client))["id"]

    assert succeeded(await muster("tasks", "retry", failed, "--dry-run")) == f"{failed} would be retried.\n"
    assert (
        succeeded(await muster("tasks", "cancel", queued, "--dry-run")) == f"{queued} would be cancelled.\n"
    )
    assert await states_of(client, failed, queued) == ["FAILED", "QUEUED"]

    finished = await muster("tasks", "retry", failed, failed, completed, queued)
    assert finished.stdout == f"{failed} is retried.\n{queued} is open, and needs no retry.\n"
    assert finished.stderr.startswith(f"error: {completed}: It has completed.")
    assert finished.returncode == 1
    tasks = json.loads(succeeded(await muster("tasks", "retry", failed, queued, "--json")))
    assert [each["state"] for each in tasks] == ["QUEUED", "QUEUED"]


async def test_a_child_comes_back_only_with_its_parent(muster, client):
    desk = await Desk.open(client)
    parent = await submit(client)
    run = await desk.begin()
    child = await submit(client, parentRunId=run["id"])
    await desk.settle(run, "FAILED")
    await until_task(client, child, "CANCELLED")

    assert f"It is a child of {parent['id']}." in complaint(await muster("tasks", "retry", child["id"]))
    both = ["tasks", "retry", child["id"], parent["id"]]
    assert succeeded(await muster(*both, "--dry-run")).count("would be retried") == 2
    succeeded(await muster(*both))
    assert await states_of(client, parent["id"], child["id"]) == ["QUEUED", "QUEUED"]
