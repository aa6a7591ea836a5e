"""Receipts, the summary, listing, history, lifecycles and cancelling."""

import pytest

from tests.support.delegations import Desk, code_of, of_messages
from tests.support.workers import register, report
from tests.workers import steps


def summary(delegation):
    marks = (delegation[f"{which}Message"] for which in ("accepted", "applied", "pending"))
    return delegation["state"], *(mark and mark["sequence"] for mark in marks)


async def test_the_summary_follows_a_conversation(desk):
    receipt = await desk.try_start({"task": ["é", 1]})
    delegation = receipt["delegation"]
    assert [receipt["message"]] == delegation["messages"]
    assert (receipt["message"]["state"], receipt["message"]["body"]) == ("QUEUED", {"task": ["é", 1]})
    assert delegation["watermark"] == receipt["cursor"]
    assert summary(delegation) == ("STARTING", 1, None, 1)

    await desk.follow_up(delegation)
    run = await desk.begin()
    assert (run["attempt"], of_messages(run, "sequence")) == (1, [1, 2])
    await desk.follow_up(delegation)
    assert summary(await desk.read(delegation)) == ("ACTIVE", 3, 2, 3)
    assert await desk.begin() is None, "a delegation has one open run at most"

    assert of_messages(await desk.carry_on(run, takeMessages=False), "sequence") == [1, 2]
    renewed = await desk.carry_on(run)
    assert of_messages(renewed, "state") == ["APPLIED"] * 3
    assert renewed["claim"]["expiresAt"] > run["claim"]["expiresAt"]

    settled = await desk.settle(run, result={"ok": True})
    assert (settled["result"], settled["claim"]["state"]) == ({"ok": True}, "RELEASED")
    assert of_messages(settled, "state") == ["SETTLED"] * 3
    assert summary(await desk.read(delegation)) == ("IDLE", 3, 3, None)


async def test_a_repeated_settle_converges_and_a_different_one_is_too_late(desk):
    _, run = await desk.running()
    assert await desk.settle(run, result=1) == await desk.settle(run, result=1)
    assert code_of(await desk.try_settle(run, result=2)) == "ENDED"
    assert code_of(await desk.try_carry_on(run)) == "ENDED"


async def test_history_is_oldest_first_and_pages_as_messages_do(desk):
    delegation, run = await desk.running()
    await desk.carry_on(run, update="halfway")
    await desk.settle(run)
    await desk.follow_up(delegation)
    await desk.stop(delegation)
    history = await desk.history(delegation)
    assert [change["delegationAction"] for change in history] == [
        *("STARTED", "MESSAGE_QUEUED", "RUN_BEGUN", "MESSAGES_APPLIED", "RUN_UPDATED", "RUN_SETTLED"),
        *("MESSAGE_QUEUED", "STOP_REQUESTED", "MESSAGE_CANCELLED", "SEALED"),
    ]
    pages = f"""history(after: "{history[3]["cursor"]}", first: 1) {{ ... on DelegationChanged {{ update }} }}
        messages(afterSequence: 1) {{ sequence }}"""
    expected = {"history": [{"update": "halfway"}], "messages": [{"sequence": 2}]}
    assert await desk.read(delegation, pages) == expected


async def test_listing_filters_and_pages(client, desk, child_desk):
    document = """query ($filter: DelegationFilter, $first: Int! = 50, $after: String) {
        delegations(filter: $filter, first: $first, after: $after) {
            nodes { id } totalCount pageInfo { endCursor hasNextPage }
        }
    }"""

    async def listed(**variables):
        page = (await client.query(document, **variables))["delegations"]
        return [node["id"] for node in page["nodes"]], page

    active, run = await desk.running()
    waiting, child = await desk.start(), await child_desk.start(parentRunId=run["id"])
    for wanted, expected in [
        ({"workerId": desk.worker_id}, [active, waiting]),
        ({"parentId": active["id"]}, [child]),
        ({"workerId": desk.worker_id, "states": ["STARTING"]}, [waiting]),
        ({"states": []}, []),
    ]:
        assert (await listed(filter=wanted))[0] == sorted(each["id"] for each in expected)

    first_ids, first = await listed(first=2)
    last_ids, last = await listed(after=first["pageInfo"]["endCursor"])
    assert first_ids + last_ids == sorted(each["id"] for each in (active, waiting, child))
    assert first["totalCount"] == 3
    assert [page["pageInfo"]["hasNextPage"] for page in (first, last)] == [True, False]
    assert await client.error_code(document, first=101) == "LIMIT_EXCEEDED"


@pytest.mark.parametrize(
    ("lifecycle", "outcome", "disposition", "state"),
    [
        ("REUSABLE", "COMPLETED", "COMPLETED", "IDLE"),
        ("REUSABLE", "FAILED", None, "IDLE"),
        ("ASSIGNMENT", "COMPLETED", "WAITING", "IDLE"),
        ("ASSIGNMENT", "COMPLETED", "COMPLETED", "COMPLETED"),
        ("ASSIGNMENT", "FAILED", None, "FAILED"),
    ],
)
async def test_the_lifecycle_decides_what_a_settled_run_leaves(desk, lifecycle, outcome, disposition, state):
    delegation, run = await desk.running(lifecycle=lifecycle)
    assert (await desk.settle(run, outcome, disposition=disposition))["delegation"]["state"] == state
    error = (await desk.try_follow_up(delegation))["error"]
    assert (error and error["code"]) == (None if state == "IDLE" else "ENDED")


async def test_an_assignment_is_not_complete_until_its_newest_message_is_applied(desk):
    delegation, run = await desk.running(lifecycle="ASSIGNMENT")
    await desk.follow_up(delegation)
    assert (await desk.settle(run, disposition="COMPLETED"))["delegation"]["state"] == "STARTING"
    last = await desk.settle(await desk.begin(), disposition="COMPLETED")
    assert (last["delegation"]["state"], of_messages(last, "body")) == ("COMPLETED", ["next"])


@pytest.mark.parametrize(("lifecycle", "state"), [("REUSABLE", "IDLE"), ("ASSIGNMENT", "CANCELLED")])
async def test_cancelling_withdraws_a_queued_message_and_aborts_an_applied_one(desk, lifecycle, state):
    queued = await desk.start(lifecycle=lifecycle)
    withdrawn = await desk.cancel(queued["messages"][0])
    assert (withdrawn["state"], of_messages(withdrawn, "state")) == (state, ["CANCELLED"])
    assert await desk.begin() is None

    _, run = await desk.running(lifecycle=lifecycle)
    assert (await desk.cancel(run["messages"][0]))["state"] == "ACTIVE"
    assert (await desk.carry_on(run))["abortRequested"]
    aborted = await desk.settle(run, "ABORTED")
    assert (aborted["delegation"]["state"], of_messages(aborted, "state")) == (state, ["CANCELLED"])


async def test_an_unready_worker_gets_its_messages_later_and_a_disabled_or_unpinned_one_none(client):
    desk = Desk(client, (await register(client))["id"])
    assert code_of(await desk.try_begin()) == "REFUSED"
    await desk.start()
    assert code_of(await desk.try_begin()) == "REFUSED"
    worker = (await report(client, desk.worker_id, 1))["worker"]
    assert of_messages(await desk.begin(), "body") == ["first"]

    await steps.set_status(client, await steps.read(client, worker["id"]), "DISABLED")
    unpinned = Desk(client, (await register(client, kind="AI_AGENT"))["id"])
    assert [code_of(await each.try_start()) for each in (desk, unpinned)] == ["REFUSED"] * 2
    assert code_of(await Desk(client, "missing").try_start()) == "NOT_FOUND"


async def test_re_pinning_leaves_open_delegations_and_their_later_runs_on_the_old_pin(client):
    old_pin, new_pin = await steps.publish(client), await steps.publish(client, version="2", content="Again.")
    desk = await Desk.open(client, kind="AI_AGENT", definition=old_pin)
    old = await desk.start()
    await steps.re_pin(client, await steps.read(client, desk.worker_id), new_pin)
    new = await desk.start()
    for delegation, version in [(old, "1"), (new, "2")]:
        assert (await desk.read(delegation))["definition"] == {"version": version}
        assert (await desk.begin())["claim"]["definition"] == {"version": version}


async def test_a_delegations_life_runs_only_while_it_is_idle(embed_gateway, database):
    gateway = await embed_gateway(database, settings={"gateway": {"limits": {"delegation_life_ms": 300}}})
    client = await gateway.tenant().client()
    desk, helper = await Desk.open(client), await Desk.open(client)
    running, _ = await desk.running()
    parent, run = await desk.running()
    child = await helper.start(parentRunId=run["id"], reportToParent=False)
    await desk.settle(run)
    idle, run = await desk.running()
    queued = await desk.start()

    await desk.settle(run)

    await desk.until(idle, "STOPPED")
    assert code_of(await desk.try_follow_up(idle)) == "ENDED"
    states = [(await desk.read(each))["state"] for each in (running, queued, child, parent)]
    assert states == ["ACTIVE", "STARTING", "STARTING", "IDLE"]
    await helper.stop(child)
    await desk.until(parent, "STOPPED")
