"""The commands that change workers by their ids or by a filter."""

import asyncio
import json

import pytest

from tests.cli.processes import line_of, running
from tests.support.gateway import complaint
from tests.support.programs import succeeded
from tests.support.tasks import submit
from tests.support.waiting import PATIENCE
from tests.support.workers import register, report

IN_EU = [{"key": "zone", "value": "eu"}]
COMMANDS = ["pause", "disable", "drain --deadline 1m", "archive"]


async def field_of(client, field, *ids):
    document = f"query ($id: ID!) {{ worker(id: $id) {{ {field} }} }}"
    return [(await client.query(document, id=id))["worker"][field] for id in ids]


async def busy_worker(client, id):
    """Returns its claim's id."""
    await register(client, id, labels=IN_EU)
    await report(client, id, 1)
    return (await client.mutate("claimWorker", "claim { id }", key=id, workerId=id, ttlSeconds=600))["claim"][
        "id"
    ]


@pytest.fixture
async def without_moderate(muster, tenant, monkeypatch):
    monkeypatch.setenv("MUSTER_TOKEN", (await tenant.client(scopes=["WRITE"])).token)


@pytest.mark.parametrize("command", [*COMMANDS, "resume", "adopt"])
async def test_it_takes_ids_or_filters(muster, command):
    for options, cause in [
        ([], "or a filter"),
        (["--search="], "blank"),
        (["--search= "], "blank"),
        (["--search=", "--label=b"], "blank"),
        (["a", "--label=b"], "not both"),
    ]:
        finished = await muster("workers", *command.split(), *options)
        assert cause in complaint(finished)
        assert finished.returncode == 2


@pytest.mark.usefixtures("without_moderate")
@pytest.mark.parametrize("command", COMMANDS)
async def test_an_id_that_is_missing_or_skipped_is_named_and_the_rest_are_changed(
    muster, tenant, client, command
):
    await register(client, "a")
    await register(client, "b")
    await register(await tenant.client("other"), "theirs")

    finished = await muster("workers", *command.split(), "a", "missing", "theirs", "b")

    assert finished.returncode == 1
    assert [line.split()[0] for line in finished.stdout.splitlines()] == ["a", "b"]
    missing, theirs = finished.stderr.splitlines()
    assert "missing" in missing
    assert "theirs" in theirs
    assert [status == "ACTIVE" for status in await field_of(client, "status", "a", "b", "theirs")] == [
        False,
        False,
        True,
    ]


@pytest.mark.usefixtures("without_moderate")
@pytest.mark.parametrize("command", COMMANDS)
async def test_a_filter_changes_its_matches_and_fails_if_any_is_skipped(muster, tenant, client, command):
    await register(client, "eu", labels=IN_EU)
    await register(client, "elsewhere")
    await register(await tenant.client("other"), "theirs", labels=IN_EU)

    finished = await muster("workers", *command.split(), "--label", "zone=eu", "--json")

    assert (finished.returncode, json.loads(finished.stdout)) == (
        1,
        {"changed": 1, "unchanged": 0, "skipped": 1},
    )
    assert "moderate" in finished.stderr
    assert [status == "ACTIVE" for status in await field_of(client, "status", "eu", "elsewhere")] == [
        False,
        True,
    ]
    succeeded(await muster("workers", *command.split(), "--label", "zone=eu", "--owner", "owner"))


async def test_one_id_prints_a_worker_and_several_a_list(muster, client):
    await register(client, "a")
    await register(client, "b")
    assert succeeded(await muster("workers", "pause", "a")) == "a is paused.\n"
    assert json.loads(succeeded(await muster("workers", "disable", "a", "--json")))["status"] == "DISABLED"
    workers = json.loads(succeeded(await muster("workers", "resume", "a", "b", "a", "--json")))
    assert [(worker["id"], worker["status"]) for worker in workers] == [("a", "ACTIVE"), ("b", "ACTIVE")]


async def test_the_archived_are_adopted_and_brought_back(muster, tenant, client):
    other = await tenant.client("other")
    for id in "ab":
        await register(other, id)
    succeeded(await muster("workers", "archive", "a", "b"))

    assert succeeded(await muster("workers", "adopt", "a")) == "a is yours.\n"
    assert await field_of(client, "owningPrincipal", "a", "b") == ["owner", "other"]
    succeeded(await muster("workers", "resume", "a"))
    assert succeeded(await muster("workers", "resume", "--archived")).startswith("1 worker now active")
    assert await field_of(client, "archivedAt", "a", "b") == [None, None]


@pytest.mark.heavy
async def test_a_drain_waits_through_a_restart_for_workers_that_no_longer_match(embed_gateway, database):
    gateway = await embed_gateway(database)
    client = await gateway.tenant().client()
    claim = await busy_worker(client, "busy")

    async with running(client, "workers", "drain", "--status=active", "--deadline=1h", "--wait") as drain:
        assert await line_of(drain.stderr) == "Waiting for busy.\n"
        await gateway.stop()
        assert "Lost the gateway" in await line_of(drain.stderr)
        await gateway.start()
        assert await line_of(drain.stderr) == "The gateway is back.\n"
        await client.mutate("releaseClaim", id=claim)
        assert await line_of(drain.stderr) == "Drained 1 worker.\n"
        assert await asyncio.wait_for(drain.wait(), PATIENCE) == 0


@pytest.mark.heavy
async def test_a_wait_fails_when_the_drain_is_called_off(muster, client):
    await busy_worker(client, "busy")

    async with running(client, "workers", "drain", "busy", "--deadline=1h", "--wait") as drain:
        assert await line_of(drain.stderr) == "Waiting for busy.\n"
        assert "Drain deadline" in succeeded(await muster("workers", "show", "busy"))
        succeeded(await muster("workers", "resume", "busy"))
        assert "`busy` is active" in await line_of(drain.stderr)
        assert await asyncio.wait_for(drain.wait(), PATIENCE) == 1


async def test_a_wait_for_a_filter_that_matches_nothing_fails(muster):
    command = ("workers", "drain", "--label=zone=ue", "--deadline=1m")
    succeeded(await muster(*command))
    assert "Nothing was drained" in complaint(await muster(*command, "--wait"))


@pytest.mark.parametrize("which", ["off", "--label=zone=eu"])
async def test_a_disabled_worker_fails_a_drain_only_while_it_holds_something(muster, client, which):
    claim = await busy_worker(client, "off")
    succeeded(await muster("workers", "disable", "off"))
    command = ("workers", "drain", which, "--deadline=1m", "--wait")

    holding = await muster(*command)
    await client.mutate("releaseClaim", id=claim)
    idle = await muster(*command)

    assert (holding.returncode, "Skipped" in holding.stderr) == (1, True)
    assert (idle.returncode, idle.stderr) == (0, "Drained 1 worker.\n")
    assert await field_of(client, "status", "off") == ["DISABLED"]


@pytest.mark.parametrize("deadline", ["soon", "10", "-1", "99999d"])
async def test_a_bad_deadline_is_named(muster, deadline):
    assert "--deadline" in complaint(await muster("workers", "drain", "a", f"--deadline={deadline}"))


@pytest.mark.parametrize("command", COMMANDS)
async def test_a_dry_run_says_what_would_be_stranded_and_changes_nothing(muster, client, command):
    await register(client, "a", labels=IN_EU)
    await submit(client, selector={"labels": [{"key": "zone", "values": ["eu"]}]})

    by_id = succeeded(await muster("workers", *command.split(), "a", "--dry-run"))
    by_filter = succeeded(await muster("workers", *command.split(), "--label=zone", "--dry-run", "--json"))

    counts, verdict, _, queue = by_id.splitlines()
    assert counts == "1 worker, with 0 open runs."
    assert verdict == "1 task would be left with no active worker."
    assert queue.split() == ["1", "label", "zone=eu"]
    assert json.loads(by_filter)["strandedTasks"] == 1
    assert await field_of(client, "status", "a") == ["ACTIVE"]


async def test_a_dry_run_names_a_missing_id_and_needs_a_choice_of_workers(muster, client):
    await register(client, "a")

    finished = await muster("workers", "pause", "a", "missing", "--dry-run")

    assert finished.returncode == 1
    assert "`missing`" in finished.stderr
    assert "No queued task would be left" in finished.stdout
    assert "or a filter" in complaint(await muster("workers", "pause", "--dry-run"))
