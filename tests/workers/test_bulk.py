"""Setting the status of many workers, archiving them and adopting them."""

import pytest

from tests.support.claims import take_claim
from tests.support.delegations import Desk, code_of, of_messages
from tests.support.workers import apply, change_many, labelled, listed, read, register, report

IN_EUROPE = {"labels": [{"key": "zone", "values": ["eu"]}]}
ACTIONS = "history { ... on WorkerChanged { workerAction fields { field } } }"


async def test_it_changes_the_callers_own_skips_the_rest_and_is_safe_to_repeat(tenant):
    owner, other, moderator = [
        await tenant.client(*caller) for caller in (("owner", ["WRITE"]), ("other",), ("chief", ["MODERATE"]))
    ]
    await apply(owner, *({"id": f"w{number}", "labels": labelled(zone="eu")} for number in range(450)))
    await apply(owner, {"id": "elsewhere"})
    await apply(other, {"id": "foreign", "labels": labelled(zone="eu")})
    await change_many(owner, "setWorkersStatus", {"ids": ["w0"]}, status="DISABLED")

    async def pause(client):
        return await change_many(client, "setWorkersStatus", IN_EUROPE, status="PAUSED", note="Repairs")

    assert [await pause(client) for client in (owner, owner, moderator)] == [(449, 2), (0, 2), (1, 1)]
    assert await listed(owner, {"statuses": ["ACTIVE"]}) == ["elsewhere"]
    assert await read(owner, "w1", "statusNote recordVersion") == {
        "statusNote": "Repairs",
        "recordVersion": 2,
    }


async def test_a_change_that_takes_workers_out_of_the_filter_misses_none(client):
    await apply(client, *({"id": f"w{number}"} for number in range(400)))

    assert await change_many(client, "archiveWorkers", {"statuses": ["ACTIVE"]}) == (400, 0)


@pytest.mark.parametrize(
    "wanted",
    [{}, {"ids": None}, {"search": " "}, {"capabilities": [], "labels": [], "search": "", "archived": False}],
)
@pytest.mark.parametrize(
    ("mutation", "fields"),
    [
        ("setWorkersStatus", {"status": "PAUSED"}),
        ("drainWorkers", {"deadlineSeconds": 1}),
        ("archiveWorkers", {}),
        ("adoptWorkers", {}),
    ],
)
async def test_a_filter_with_no_condition_is_refused(client, mutation, fields, wanted):
    error = (await client.mutate(mutation, filter=wanted, **fields))["error"]

    assert (error["code"], error["field"]) == ("INVALID_INPUT", "filter")
    assert await change_many(client, mutation, wanted | {"ids": []}, **fields) == (0, 0)


async def test_an_archived_worker_leaves_lists_and_counts_but_keeps_its_id_and_history(client):
    for name in "ab":
        await register(client, name)
        await report(client, name, 1)

    assert await change_many(client, "archiveWorkers", {"ids": ["a"]}) == (1, 0)

    assert (await listed(client), await listed(client, {"archived": True})) == (["b"], ["a"])
    assert await client.query("{ workers { totalCount } workerStats { total refusals { count } } }") == {
        "workers": {"totalCount": 1},
        "workerStats": {"total": 1, "refusals": []},
    }
    found = await read(client, "a", f"status archivedAt {ACTIONS}")
    assert (found["status"], bool(found["archivedAt"])) == ("DISABLED", True)
    assert found["history"][1] == {
        "workerAction": "STATUS_SET",
        "fields": [{"field": "status"}, {"field": "archivedAt"}],
    }
    assert (await take_claim(client, filter={}))["worker"]["id"] == "b"


async def test_its_owner_brings_it_back_by_registering_or_by_setting_it_active(tenant, client):
    worker = {"id": "a", "kind": "QUEUE", "subject": {"kind": "EXTERNAL_SYSTEM", "ref": "a"}}
    await register(client, **worker, displayName="Old", maxConcurrent=1)

    async def comes_back(returning):
        await change_many(client, "archiveWorkers", {"ids": ["a"]})
        await returning
        return await listed(client, {"statuses": ["ACTIVE"]}) == ["a"]

    assert await comes_back(register(client, **worker, displayName="Old", maxConcurrent=1))
    assert await comes_back(change_many(client, "setWorkersStatus", {"archived": True}, status="ACTIVE"))
    assert await comes_back(register(client, **worker, displayName="New"))
    assert await read(client, "a", "displayName archivedAt concurrency { maxConcurrent }") == {
        "displayName": "New",
        "archivedAt": None,
        "concurrency": {"maxConcurrent": None},
    }
    assert not await comes_back((await tenant.client("other")).mutate("registerWorker", **worker))


@pytest.mark.parametrize("status", ["PAUSED", "DISABLED"])
@pytest.mark.parametrize("way", ["applying", "registering", "registering anew"])
async def test_it_comes_back_with_the_status_and_note_that_it_had(client, status, way):
    worker = {"id": "a", "kind": "QUEUE", "subject": {"kind": "EXTERNAL_SYSTEM", "ref": "a"}}
    await register(client, **worker)

    async def archive_and_return():
        await change_many(client, "archiveWorkers", {"ids": ["a"]})
        assert await change_many(client, "archiveWorkers", {"archived": True}) == (0, 0)
        if way == "applying":
            await apply(client, worker)
        else:
            await register(client, **worker, displayName="New" if way == "registering anew" else None)
        return await read(client, "a", "status statusNote archivedAt")

    await change_many(client, "setWorkersStatus", {"ids": ["a"]}, status=status, note="Bad disk")
    assert await archive_and_return() == {"status": status, "statusNote": "Bad disk", "archivedAt": None}

    await change_many(client, "archiveWorkers", {"ids": ["a"]})
    await change_many(client, "setWorkersStatus", {"archived": True}, status="ACTIVE")
    assert await archive_and_return() == {"status": "ACTIVE", "statusNote": None, "archivedAt": None}


async def test_one_that_is_disabled_in_the_archive_comes_back_disabled(client):
    await apply(client, {"id": "a"})
    await change_many(client, "archiveWorkers", {"ids": ["a"]})
    await change_many(client, "setWorkersStatus", {"archived": True}, status="DISABLED")

    await apply(client, {"id": "a"})

    assert await listed(client, {"statuses": ["DISABLED"]}) == ["a"]


async def test_adoption_is_logged_and_leaves_an_ownerless_worker_so(tenant, client):
    await client.mutate("putRecipient", ref="desk")
    await register(client, kind="QUEUE", subject={"kind": "RECIPIENT", "ref": "desk"})
    await register(client, "a")
    heir, both = await tenant.client("heir", ["WRITE", "MANAGE_ACCESS"]), {"ids": ["a", "desk"]}

    assert [await change_many(heir, "adoptWorkers", both) for _ in range(2)] == [(1, 1), (0, 1)]

    found = await read(client, "a", f"owningPrincipal {ACTIONS}")
    assert found["owningPrincipal"] == "heir"
    assert found["history"][0] == {"workerAction": "UPDATED", "fields": [{"field": "owningPrincipal"}]}
    assert code_of(await report(client, "a", 1)) == "PERMISSION_DENIED"


async def test_work_follows_the_new_owner_and_the_old_one_keeps_only_its_own_runs(tenant):
    boss, third = await tenant.client("boss", ["DISPATCH"]), await tenant.client("third", ["WRITE"])
    old = await Desk.open(await tenant.client("old", ["WRITE"]))
    new = old.seen_by(await tenant.client("new", ["WRITE", "MANAGE_ACCESS"]))
    helper = await Desk.open(third)
    delegation = await old.seen_by(boss).start("begun")
    run = await old.begin()
    child = await helper.seen_by(old.client).start("for the child", parentRunId=run["id"])
    await old.seen_by(boss).follow_up(delegation, "waiting")

    await change_many(new.client, "adoptWorkers", {"ids": [old.worker_id]})

    assert (await old.settle(run, result="done"))["result"] == "done"
    assert of_messages(await old.read(delegation), "body") == ["begun", None]
    assert of_messages(await new.read(delegation), "body") == ["begun", "waiting"]
    assert [of_messages(await desk.read(child), "body") for desk in (old, new)] == [[None], ["for the child"]]
    assert code_of(await old.try_follow_up(child)) == "PERMISSION_DENIED"
    await new.follow_up(child)
    assert code_of(await old.try_begin()) == "PERMISSION_DENIED"
    assert of_messages(await new.begin(), "body") == ["waiting"]
