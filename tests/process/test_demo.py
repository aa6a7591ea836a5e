"""`muster serve --demo`."""

import re
import signal
from contextlib import aclosing

import pytest

from tests.support.client import Client
from tests.support.delegations import Desk
from tests.support.gateway import Gateway, complaint, run_cli
from tests.support.waiting import eventually

pytestmark = pytest.mark.heavy

LINK = re.compile(
    r"Muster is serving (\S+)/graphql\n"
    r"Open the dashboard: \1/#token=(\S+)\n"
    r"Or, in another tab, do a person's tasks: \1/#token=(\S+)\n"
)


@pytest.fixture(scope="module")
async def demo(tmp_path_factory):
    """Started among settings that are meant for a real gateway. The last test stops it."""
    directory = tmp_path_factory.mktemp("demo")
    (directory / "scratch").mkdir()
    env = {
        "TMPDIR": directory / "scratch",
        "MUSTER_DATABASE": directory / "real.db",
        "MUSTER_CONFIG": directory / "missing.yaml",
        "MUSTER_WORKER_REGISTRY": "false",
        "MUSTER_RETENTION_DAYS": "not a number",
        "MUSTER_PORT": 0,
    }
    async with aclosing(Gateway(directory, None, port=None, args=["--demo"], env=env)) as gateway:
        await gateway.start()
        yield gateway


@pytest.fixture(scope="module")
async def viewer(demo):
    link = await eventually(lambda: LINK.fullmatch(demo.stdout()))
    return Client(demo, link[2])


async def names_in(viewer, enum):
    data = await viewer.query(
        "query ($name: String!) { __type(name: $name) { enumValues { name } } }", name=enum
    )
    return {value["name"] for value in data["__type"]["enumValues"]}


@pytest.mark.smoke
async def test_the_fleet_shows_every_kind_of_worker_subject_and_refusal(viewer):
    workers = (await viewer.query("{ workers(first: 100) { nodes { kind subject { kind } } } }"))["workers"]
    assert {worker["kind"] for worker in workers["nodes"]} == await names_in(viewer, "WorkerKind")
    assert {worker["subject"]["kind"] for worker in workers["nodes"]} == await names_in(viewer, "SubjectKind")
    reasons = await names_in(viewer, "RefusalReason")

    async def every_reason_holds():
        stats = (await viewer.query("{ workerStats { refusals { reason count } } }"))["workerStats"]
        return {refusal["reason"] for refusal in stats["refusals"] if refusal["count"]} == reasons

    await eventually(every_reason_holds)


async def test_one_pool_has_a_queue_and_the_other_spends_under_caps_that_outlast_a_day(viewer):
    async def busy_pools():
        pools = await viewer.query("""{
            pools { driver }
            busy: pool { leases(states: [WAITING]) { totalCount } }
            capped: pool(name: "gpu") { max spend { workerSeconds dailyWorkerSeconds maxWorkerSeconds } }
        }""")
        return pools["busy"]["leases"]["totalCount"] and pools["capped"]["spend"]["workerSeconds"] and pools

    pools = await eventually(busy_pools)
    assert {pool["driver"] for pool in pools["pools"]} == {"fake"}
    spend = pools["capped"]["spend"]
    assert min(spend["dailyWorkerSeconds"], spend["maxWorkerSeconds"]) > pools["capped"]["max"] * 86_400


async def test_runs_report_usage_and_delegate_to_children(viewer):
    async def has_child_of_a_working_parent():
        data = await viewer.query("{ delegations(first: 100) { nodes { parent { usage { tokens } } } } }")
        parents = [node["parent"] for node in data["delegations"]["nodes"] if node["parent"]]
        return any(int(parent["usage"]["tokens"]) for parent in parents)

    await eventually(has_child_of_a_working_parent, timeout=60)


async def test_tasks_queue_retry_escalate_and_wait_for_a_person(demo, viewer):
    document = """{ tasks(first: 100, orderBy: OLDEST) { nodes {
        state failures waitingOn { reason } history { ... on TaskChanged { taskAction } }
    } } }"""
    seen = set()

    async def has_shown_it_all():
        for task in (await viewer.query(document))["tasks"]["nodes"]:
            seen.update(change["taskAction"] for change in task["history"])
            seen.add(task["waitingOn"] and task["waitingOn"]["reason"])
            seen.add(task["state"] == "COMPLETED" and task["failures"] and "retried")
        return seen >= {"NO_ELIGIBLE_WORKER", "NO_MATCHING_WORKER", "retried", "ESCALATED", "SUSPENDED"}

    await eventually(has_shown_it_all, timeout=60)

    person = Desk(Client(demo, LINK.fullmatch(demo.stdout())[3]), "duty-manager-1")
    waiting = await person.client.query('{ tasks(filter: {search: "refund"}) { nodes { id choices } } }')
    question = waiting["tasks"]["nodes"][0]
    assert question["choices"] == ["Approve", "Decline"]
    taking = {"key": "k", "workerId": person.worker_id, "taskId": question["id"]}
    run = (await person.client.mutate("beginRun", "run { id }", **taking))["run"]
    settled = await person.client.mutate("settleRun", id=run["id"], outcome="COMPLETED", result="Approve")
    assert settled["error"] is None

    async def results_of_refunds():
        found = await viewer.query('{ tasks(filter: {search: "refund order"}) { nodes { result } } }')
        return [task["result"] for task in found["tasks"]["nodes"] if task["result"]]

    assert await eventually(results_of_refunds) == [{"refunded": True, "answer": "Approve"}]


async def test_customers_take_turns_under_throttles_beside_a_workspace_and_a_schedule(viewer):
    document = """{
        throttles { name maxRunning rate { count } }
        schedules { nodes { lastTask { title } } }
        calls: tasks(first: 40, orderBy: OLDEST, filter: {search: "summarise call"}) {
            nodes { fairnessKey startedAt usage { costMicros } }
        }
        migrations: tasks(first: 1, orderBy: OLDEST, filter: {search: "migrate"}) {
            nodes { runs { isNewWorkspace } }
        }
    }"""

    async def once_all_have_happened():
        data = await viewer.query(document)
        started = {each["fairnessKey"] for each in data["calls"]["nodes"] if each["startedAt"]}
        runs = [run for each in data["migrations"]["nodes"] for run in each["runs"]]
        return len(started) == 3 and len(runs) == 2 and data["schedules"]["nodes"][0]["lastTask"] and data

    data = await eventually(once_all_have_happened, timeout=75)

    calls = sorted(data["calls"]["nodes"], key=lambda each: each["startedAt"] or "never")
    assert {each["fairnessKey"] for each in calls[:12]} == {"acme", "globex", "initech"}
    assert any(int(each["usage"]["costMicros"]) for each in calls)
    assert data["migrations"]["nodes"][0]["runs"] == [{"isNewWorkspace": True}, {"isNewWorkspace": False}]
    assert data["throttles"] == [
        {"name": "model-calls", "maxRunning": None, "rate": {"count": 6}},
        {"name": "per-customer", "maxRunning": 2, "rate": None},
    ]


async def test_the_viewer_can_edit_disable_stop_and_drain_and_the_fleet_goes_on(viewer):
    async def change(mutation, **fields):
        assert (await viewer.mutate(mutation, "cursor", **fields))["error"] is None

    await change("updateWorker", id="coding-agent-1", expectedVersion=1, displayName="Renamed")
    await change("setWorkerStatus", id="coding-agent-1", expectedVersion=2, status="DISABLED")
    for delegation in (await viewer.query("{ delegations { nodes { id } } }"))["delegations"]["nodes"]:
        await viewer.mutate("stopDelegation", "cursor", key=delegation["id"], id=delegation["id"], waitMs=0)

    async with viewer.subscribe(
        'subscription { leaseChanges(pool: "default") { cursor changes { leaseState refusal } } }'
    ) as leases:
        await change("drainPool", name="default")
        await leases.until(lambda lease: lease["refusal"] == "POOL_DISABLED")
        await change("resumePool", name="default")
        await leases.until(lambda lease: lease["leaseState"] == "ACTIVE")


async def test_ctrl_c_exits_cleanly_and_leaves_no_database(demo, viewer):
    assert list(demo.directory.glob("scratch/*/demo.db"))
    assert await demo.stop(signal.SIGINT) == 0
    assert not re.search("WARNING|ERROR|Traceback", demo.stderr()), demo.stderr()
    assert viewer.token not in demo.stderr()
    assert {path.name for path in demo.directory.rglob("*")} == {"scratch", "stdout", "stderr"}


@pytest.mark.parametrize("option", ["--database", "--config"])
async def test_the_demo_refuses_a_real_database_or_settings_file(option, tmp_path):
    finished = await run_cli("serve", "--demo", "--port", "0", option, "real", cwd=tmp_path)
    assert f"takes no {option}" in complaint(finished)
    assert not list(tmp_path.iterdir())
