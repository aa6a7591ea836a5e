"""The tasks that 0.2 left open go on, by what it stored and its API does not show."""

import asyncio
from functools import partial

import pytest

from muster.client import connect
from tests.support.tasks import read_task, until_task
from tests.support.waiting import PATIENCE, eventually
from tests.upgrade.fixture import VIEWER, Fixture, repeat
from tests.upgrade.fixture.v0_2.refunds import refund
from tests.upgrade.fixture.v0_2.scenario import DAY, USAGE
from tests.upgrade.release import V0_2
from tests.upgrade.reopened import reopened

pytestmark = pytest.mark.heavy

FIXTURE = Fixture(V0_2)


@pytest.fixture
async def site(backend, tmp_path):
    async with reopened(FIXTURE, backend, tmp_path) as site:
        yield site


@pytest.fixture
def owner(site):
    return site.client("owner")


@pytest.fixture
def tasks(site):
    return {title: {"id": task_id} for title, task_id in site.recorded["tasks"].items()}


@pytest.fixture
def runs(site):
    """The id of each task's newest run."""
    return site.recorded["runs"]


async def accepted(client, mutation, selection="", /, **fields):
    answer = await client.mutate(mutation, selection, **fields)
    assert answer["error"] is None, answer
    return answer


async def begin(client, task, worker="agent", **fields):
    selection = "run { id attempt messages { kind body } claim { id } }"
    fields |= {"key": task["id"], "taskId": task["id"], "workerId": worker, "waitMs": PATIENCE * 500}
    return (await accepted(client, "beginRun", selection, **fields))["run"]


def ids(page):
    return [each["id"] for each in page["nodes"]]


async def until_read(client, task, selection, expected):
    async def has_come():
        return await read_task(client, task, selection) == expected

    await eventually(has_come)


def test_the_fixture_holds_every_kind_of_work(backend):
    recorded = FIXTURE.recording(backend)
    tasks, delegations = (recorded["everything"][noun]["nodes"] for noun in ("tasks", "delegations"))
    reasons = "DONE RUN_FAILED RUN_LOST TIMED_OUT BUDGET_SPENT DEADLINE_PASSED CANCELLED"

    def holds(records, field, values):
        return {each[field] for each in records if each and each.get(field)} == set(values.split())

    assert holds(tasks, "state", "QUEUED RUNNING SUSPENDED COMPLETED FAILED CANCELLED EXPIRED")
    assert holds(tasks, "endReason", reasons)
    assert holds(recorded["views"]["runs"]["answer"].values(), "endReason", f"{reasons} HANDED_BACK")
    assert holds(delegations, "state", "STARTING ACTIVE IDLE STOPPING STOPPED COMPLETED FAILED CANCELLED")
    waits = [task["waitingOn"] for task in tasks]
    assert holds(waits, "reason", "NOT_DUE NO_MATCHING_WORKER NO_ELIGIBLE_WORKER NO_MACHINE NOT_TAKEN")


async def test_a_python_parent_that_the_release_suspended_finishes_with_the_children_that_it_had(
    site, owner, tasks
):
    children = site.recorded["views"]["a Python parent's children"]
    approval = await begin(owner, tasks["refund: approval"], "approver")
    before = await owner.query(children["document"], **children["variables"])
    await accepted(owner, "settleRun", id=approval["id"], outcome="COMPLETED", result="Yes")

    async with (
        connect(owner.gateway.url, owner.token) as muster,
        muster.workers.serving("refunds", refund),
        asyncio.timeout(PATIENCE),
    ):
        result = await (await muster.tasks.get(tasks["refund"]["id"])).result()

    assert result == {
        "order": {"did": {"find": 40}},
        "audit": {"did": {"audit": {"did": {"find": 40}}}},
        "notices": [{"did": f"Tell the {whom}"} for whom in ("shop", "bank", "buyer")],
        "approval": "Yes",
    }
    now = await owner.query(children["document"], **children["variables"])
    assert ids(now["tasks"]) == ids(children["answer"]["tasks"])
    assert ids(now["delegations"]) == ids(before["delegations"])


async def test_open_runs_go_on_with_the_tokens_that_they_had(site, owner, tasks, runs):
    run, parent = site.client("run"), site.client("parent's run")

    taken = await accepted(run, "continueRun", "run { messages { body } }", key="later", id=runs["running"])
    await accepted(run, "settleRun", id=runs["running"], outcome="FAILED", usage=USAGE)
    retry = await begin(site.client("worker"), tasks["running"])
    await accepted(site.client("worker"), "settleRun", id=retry["id"], outcome="COMPLETED", result="Done")

    assert taken["run"]["messages"][1:] == [{"body": "One more thing"}]
    assert await run.error_code(VIEWER) == "UNAUTHENTICATED"
    assert await read_task(
        owner, tasks["running"], "state failures result delegation { usage { tokens } }"
    ) == {
        "state": "COMPLETED",
        "failures": 1,
        "result": "Done",
        "delegation": {"usage": {"tokens": USAGE["tokens"]}},
    }

    await accepted(owner, "settleRun", id=runs["running child"], outcome="COMPLETED", result="Was running")
    queued = await begin(owner, tasks["queued child"], "spare")
    await accepted(owner, "settleRun", id=queued["id"], outcome="COMPLETED", result="Was queued")
    selection = "run { messages { kind body } delegation { committed { tokens } } }"
    heard = (await accepted(parent, "continueRun", selection, key="later", id=runs["parent"]))["run"]

    assert [message["body"] for message in heard["messages"] if message["kind"] == "CHILD_COMPLETION"][
        1:
    ] == [*("Second", None, "Was running", "Was queued")]
    # What the ended children spent, and the share that the orphan still holds.
    assert heard["delegation"]["committed"] == {"tokens": "9"}

    for title, state in {
        "cancelling": "CANCELLED",
        "expired, still running": "EXPIRED",
        "past its drain's deadline": "QUEUED",
    }.items():
        await accepted(owner, "settleRun", id=runs[title], outcome="ABORTED")
        assert await read_task(owner, tasks[title], "state failures") == {"state": state, "failures": 0}


async def test_waiting_tasks_keep_their_places_messages_and_losses(site, owner, tasks):
    async def next_title(key):
        selection = "run { delegation { task { title } } }"
        run = (await accepted(owner, "beginRun", selection, key=key, workerId="spare"))["run"]
        return run and run["delegation"]["task"]["title"]

    suspended = (await read_task(owner, tasks["suspended"], "delegation { id }"))["delegation"]
    await accepted(owner, "followUpDelegation", key="when", id=suspended["id"], body="When")
    for client, title, worker, body in (
        (owner, "suspended", "agent", "When"),
        (owner, "woken", "agent", "Now"),
        (site.client("stranger"), "reserved", "next", "Go on"),
    ):
        assert (await begin(client, tasks[title], worker))["messages"] == [{"kind": "INPUT", "body": body}]

    await accepted(owner, "releaseClaim", id=(await begin(owner, tasks["lost twice"]))["claim"]["id"])
    assert (await until_task(owner, tasks["lost twice"], "FAILED"))["endReason"] == "RUN_LOST"

    order = [await next_title(f"next-{number}") for number in range(11)]
    assert order == [
        *("first", "orphan", "queued child", "child of a delegation", "drained off", "second", "third"),
        *("will expire", "the contractor's", "last", None),
    ]


async def test_a_submission_that_differs_is_still_told_apart(site):
    requests = [request for request in site.recorded["requests"] if request["mutation"] == "submitTask"]
    answers = [await repeat(site.gateway, site.recorded["tokens"], request, body=7) for request in requests]

    assert {answer["error"]["code"] for answer in answers} == {"IDEMPOTENCY_CONFLICT"}


async def test_the_timers_that_the_release_set_fire(site, owner, tasks):
    until = partial(until_read, owner)
    await site.gateway.stop()
    site.clock.step(DAY + 600)
    await site.gateway.start()

    await until(tasks["will expire"], "state", {"state": "EXPIRED"})
    escalated = {"priority": 6, "selector": {"kinds": ["HUMAN"]}}
    await until(tasks["escalating"], "priority selector { kinds }", escalated)
    for title, state in {"will time out": "FAILED", "on a draining worker": "QUEUED"}.items():
        await until(tasks[title], "runs { abortRequested }", {"runs": [{"abortRequested": True}]})
        await accepted(owner, "settleRun", id=site.recorded["runs"][title], outcome="ABORTED")
        assert await read_task(owner, tasks[title], "state") == {"state": state}
    for title, attempt in {"delayed": 1, "backing off": 2}.items():
        assert (await begin(owner, tasks[title]))["attempt"] == attempt
    for token in ("expiring", "expiring worker"):
        assert await site.client(token).error_code(VIEWER) == "UNAUTHENTICATED"


async def test_stored_tasks_are_found_by_each_of_their_labels(owner):
    document = """query ($filter: TaskFilter) {
        tasks(filter: $filter, first: 500) { nodes { id labels { key value } } }
    }"""
    stored = (await owner.query(document))["tasks"]["nodes"]
    labels = [label for task in stored for label in task["labels"]]

    assert {"key": "team", "value": "billing ☃"} in labels
    for label in labels:
        wanted = {"labels": [{"key": label["key"], "values": [label["value"]]}]}
        found = (await owner.query(document, filter=wanted))["tasks"]["nodes"]
        assert found == [task for task in stored if label in task["labels"]]


@pytest.mark.parametrize("has_parent", [False, True])
async def test_the_changes_that_the_release_logged_are_filtered_by_parent(owner, has_parent):
    everything = """{ changes(filter: {topics: [TASK]}, first: 500) {
        changes { cursor ... on TaskChanged { task { parent { id } } } }
    } }"""
    stream = """subscription ($after: Cursor, $has: Boolean) {
        taskChanges(after: $after, hasParent: $has) { changes { cursor } }
    }"""
    first, *later = (await owner.query(everything))["changes"]["changes"]
    expected = [{"cursor": each["cursor"]} for each in later if bool(each["task"]["parent"]) == has_parent]

    async with owner.subscribe(stream, after=first["cursor"], has=has_parent) as replayed:
        assert await replayed.take(len(expected)) == expected != []
