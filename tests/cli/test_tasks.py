"""`muster tasks`."""

import json
import os
import re
import signal
from datetime import datetime, timedelta

import pytest

from muster.client import connect
from tests.cli.names import SHOWN, UNRULY, is_inert
from tests.cli.processes import ending_of, line_of, running
from tests.docs.manual import ROOT, blocks
from tests.support.delegations import Desk, of_messages
from tests.support.gateway import MUSTER, complaint
from tests.support.programs import run_program, succeeded
from tests.support.relay import open_relay
from tests.support.tasks import able, read_task, submit, until_task
from tests.support.waiting import eventually
from tests.support.workers import labelled, register, report


async def submitted(muster, *args, **options):
    return {"id": succeeded(await muster("tasks", "submit", *args, **options)).strip()}


async def shown(muster, task):
    lines = succeeded(await muster("tasks", "show", task["id"])).splitlines()
    return dict(line.strip().split(maxsplit=1) for line in lines)


async def listed(muster, *options):
    return [each["id"] for each in json.loads(succeeded(await muster("tasks", "list", "--json", *options)))]


async def id_told_by(process):
    return re.fullmatch(r"Submitted (\S+)\.\n", await line_of(process.stderr))[1]


async def test_submit_sends_every_option(muster, client):
    options = """
        --capability gpu --worker-label zone=eu --worker-label zone=us --kind human --worker w --owner owner
        --title Build --label team=web --priority -2 --not-before 1h --deadline 2h --attempts 3 --json
    """
    task = json.loads(succeeded(await muster("tasks", "submit", *options.split())))

    expected = {"title": "Build", "labels": labelled(team="web"), "priority": -2, "maxAttempts": 3}
    assert {name: task[name] for name in expected} == expected
    window = datetime.fromisoformat(task["deadline"]) - datetime.fromisoformat(task["notBefore"])
    assert round(window / timedelta(minutes=1)) == 60
    rows = await shown(muster, task)
    assert rows["For"] == "capability gpu, label zone=eu or us, id w, kind HUMAN, owner owner"
    assert rows["Waiting"] == f"It is not due until {task['notBefore'][:19]}Z."


async def test_show_has_the_fairness_key_and_the_workspace(muster, embed_gateway, database, monkeypatch):
    gateway = await embed_gateway(database)
    monkeypatch.setenv("MUSTER_URL", gateway.url)
    monkeypatch.setenv("MUSTER_TOKEN", (await gateway.tenant("default").client()).token)
    rows = await shown(
        muster, await submitted(muster, "--fairness-key=acme", "--pool=default", "--workspace=a")
    )

    assert (rows["Fairness"], rows["Workspace"]) == ("key  acme", "a")


async def test_submit_gives_choices_and_show_has_them(muster):
    task = await submitted(muster, "--choice=approve", "--choice=no, never")

    assert (await shown(muster, task))["Choices"] == '"approve", "no, never"'


async def test_a_body_is_json_or_text_and_a_key_finds_its_task_again(muster, client):
    for arguments, body in [([], {}), (['{"a": [1]}'], {"a": [1]}), (["007"], "007"), (["-"], "a\nb\n")]:
        task = await submitted(muster, *arguments, stdin="a\nb\n")
        assert (await read_task(client, task))["body"] == body
    assert await submitted(muster, "--key=k") == await submitted(muster, "--key=k")


@pytest.mark.parametrize("option", ["--deadline=2h", "--not-before=1h"])
async def test_a_key_finds_its_task_again_though_a_duration_has_since_moved_on(muster, option):
    first = await submitted(muster, "--key=k", option)

    assert await submitted(muster, "--key=k", option) == first
    assert "key" in complaint(await muster("tasks", "submit", "--key=k", option.replace("h", "m")))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["submit", "{a: 1}"], "begins like JSON"),
        (["submit", "null"], "null"),
        (["submit", "18446744073709551617"], "18446744073709551617 is beyond 64 bits"),
        (["submit", '{"order": 18446744073709551617}'], "18446744073709551617 is beyond 64 bits"),
        (["submit", "--label=team"], "KEY=VALUE"),
        (["submit", "--deadline=2030-01-31T09:00"], "--deadline"),
        (["submit", "--not-before=10"], "--not-before"),
        (["submit", "--deadline=4000d"], "deadline"),
        (["submit", "--deadline=0"], "--deadline"),
        (["submit", "--not-before=4000d"], "ten years"),
        (["submit", "--not-before=2h", "--deadline=1h"], "before the `deadline`"),
        (["submit", "--pool=absent"], "pool"),
        (["submit", "--workspace=repo"], "needs a `pool`"),
        (["submit", "--throttle=customer="], "throttles.key"),
        (["submit", "--capability=gpu=v1"], "without its hash"),
        (["list", "--for-worker=absent"], "no worker `absent`"),
        (["list", "--worker=absent"], "no worker `absent`"),
        (["list", "--parent=absent"], "no task `absent`"),
        (["list", "--end-reason=bored"], "--end-reason"),
        (["list", "--ended-after=yesterday"], "--ended-after"),
        (["list", "--ended-after=1h", "--ended-before=2h"], "counts back from now"),
        (["show", "absent"], "muster tasks list"),
        (["logs", "absent"], "muster tasks list"),
        (["logs", "-f", "absent"], "muster tasks list"),
        (["send", "absent"], "BODY"),
        (["send", "absent", "hello"], "task"),
        (["send", "absent", "{a: 1}"], "begins like JSON"),
        (["send", "absent", "null"], "null"),
        (["update", "absent"], "something to change"),
        (["update", "absent", "--priority=1"], "muster tasks list"),
        (["update", "absent", "--label=a=1", "--label=a=2"], "two values"),
        (["update", "absent", "--label=a=1", "--remove-label=a"], "both name `a`"),
        (["retry", "absent"], "muster tasks list"),
        (["retry", "--worker=absent"], "no worker `absent`"),
        (["cancel", "absent", "--dry-run"], "muster tasks list"),
    ],
)
async def test_bad_input_is_named(muster, arguments, cause):
    assert cause in complaint(await muster("tasks", *arguments))


async def test_submit_gives_up_at_once_where_no_gateway_has_answered(muster, gateway, monkeypatch):
    async with open_relay(gateway.port) as relay:
        relay.cut()
        monkeypatch.setenv("MUSTER_URL", relay.url)
        assert "MUSTER_URL" in complaint(await muster("tasks", "submit", "--wait"))
        assert relay.failed_attempts == 1


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("outcome", "result", "status", "printed"),
    [
        ("COMPLETED", {"a": 1}, 0, '{\n  "a": 1\n}\n'),
        ("COMPLETED", None, 0, ""),
        ("FAILED", "a\tb\n\x1b[2J\n", 3, "a\tb\n\\x1b[2J\n"),
    ],
)
async def test_a_wait_prints_the_result_and_exits_by_the_outcome(client, outcome, result, status, printed):
    desk = await Desk.open(client)
    async with running(client, "tasks", "submit", "--wait") as waiting:
        await id_told_by(waiting)
        await desk.settle(await desk.begin(), outcome, result=result)
        assert (await ending_of(waiting))[:2] == (status, printed)


@pytest.mark.heavy
async def test_a_wait_tells_a_cancellation_from_an_expiry(muster, client):
    async with running(client, "tasks", "submit", "--wait", "--json") as waiting:
        await client.mutate("cancelTask", id=await id_told_by(waiting))
        status, stdout, _ = await ending_of(waiting)
    assert (status, json.loads(stdout)["state"]) == (4, "CANCELLED")

    expired = await muster("tasks", "submit", "--wait", "--deadline=3s")
    assert "is EXPIRED (its deadline passed)" in complaint(expired)
    assert expired.returncode == 5


async def test_a_run_that_passes_the_timeout_fails_the_task(muster, client):
    desk = await Desk.open(client)
    task = await submitted(muster, "--timeout=1s")
    run = await desk.begin()

    async def is_asked_to_abort():
        return (await desk.carry_on(run))["abortRequested"]

    await eventually(is_asked_to_abort)
    await desk.settle(run, "ABORTED")
    rows = await shown(muster, task)
    assert (rows["State"], rows["Failures"]) == ("FAILED (its run timed out)", "1 of 1")
    assert (rows["Worker"], rows["Runs"]) == (desk.worker_id, f"ABORTED on {desk.worker_id}")


@pytest.mark.heavy
async def test_a_wait_outlasts_a_restart(embed_gateway, database):
    gateway = await embed_gateway(database)
    client = await gateway.tenant().client()

    async with running(client, "tasks", "submit", "--capability=gpu", "--wait") as waiting:
        task_id = await id_told_by(waiting)
        assert await line_of(waiting.stderr) == f"{task_id} is QUEUED. No worker matches it.\n"
        await gateway.stop()
        assert "Lost the gateway" in await line_of(waiting.stderr)
        await gateway.start()
        desk = await Desk.open(client, capabilities=able("gpu"))
        await desk.settle(await desk.begin(), result="done")
        assert (await ending_of(waiting))[:2] == (0, "done\n")


@pytest.mark.heavy
async def test_ctrl_c_ends_the_wait_but_not_the_task(client):
    async with running(client, "tasks", "submit", "--wait") as waiting:
        task = {"id": await id_told_by(waiting)}
        assert "is QUEUED" in await line_of(waiting.stderr)
        waiting.send_signal(signal.SIGINT)
        assert await ending_of(waiting) == (130, "", "")
    assert (await read_task(client, task))["state"] == "QUEUED"


async def test_show_says_why_a_task_waits(muster, client):
    task = await submit(client, selector={"capabilities": ["gpu"]})
    assert (await shown(muster, task))["Waiting"] == "No worker matches it."
    await register(client, "w", capabilities=able("gpu"))
    assert (await shown(muster, task))["Waiting"].endswith("can take work now: 1 not ready.")
    await report(client, "w", 1)
    assert "has not asked" in (await shown(muster, task))["Waiting"]
    await Desk(client, "w").begin()
    assert "Waiting" not in await shown(muster, task)


async def test_show_says_that_a_pool_is_in_the_way(muster, embed_gateway, database, monkeypatch):
    client = await (await embed_gateway(database)).tenant("default").client()
    monkeypatch.setenv("MUSTER_URL", client.gateway.url)
    monkeypatch.setenv("MUSTER_TOKEN", client.token)
    await Desk.open(client)
    task = await submitted(muster, "--pool=default")
    await client.query('mutation { drainPool(input: {name: "default"}) { cursor } }')

    assert (await shown(muster, task))["Waiting"] == "Its pool is disabled or draining."


async def test_unruly_text_shows_as_text_and_a_body_only_to_its_audience(muster, tenant, monkeypatch):
    task = await submitted(
        muster, json.dumps(UNRULY), "--title", UNRULY, "--label", f"k={UNRULY}", "--capability", UNRULY
    )
    outputs = [succeeded(await muster("tasks", *args)) for args in (["list"], ["show", task["id"]])]
    assert [output.count(SHOWN) for output in outputs] == [3, 4]
    assert all(map(is_inert, outputs))

    monkeypatch.setenv("MUSTER_TOKEN", (await tenant.client("reader", scopes=["READ"])).token)
    assert (await shown(muster, task))["Body"] == "(not shown to this token)"


async def test_list_filters_and_orders(muster, client, monkeypatch):
    await register(client, "w")
    plain = (await submit(client, title="Refund"))["id"]
    urgent = (await submit(client, selector={"capabilities": ["gpu"]}, priority=1))["id"]
    ended = (await submit(client, labels=labelled(team="web")))["id"]
    await client.mutate("cancelTask", id=ended)

    for options, expected in {
        "": [ended, urgent, plain],
        "--order-by oldest --limit 2": [plain, urgent],
        "--order-by queue --state queued": [urgent, plain],
        "--label team=web": [ended],
        "--search refund": [plain],
        "--for-worker w": [ended, plain],
    }.items():
        assert await listed(muster, *options.split()) == expected, options
    monkeypatch.setenv("MUSTER_TOKEN", succeeded(await muster("token", "create", "--worker=w")))
    assert await listed(muster, "--state=queued") == [plain]


async def test_list_pages_and_says_when_it_stops_short(muster, client):
    inputs = [{"key": str(number), "selector": {}, "body": 1} for number in range(102)]
    await client.query("mutation ($i: [SubmitTaskInput!]!) { submitTasks(inputs: $i) { cursor } }", i=inputs)

    assert len(set(await listed(muster, "--limit=101"))) == 101
    assert "Raise --limit" in (await muster("tasks", "list")).stderr
    assert (await muster("tasks", "list", "--limit=102")).stderr == ""


async def test_cancel_names_what_it_cannot_cancel_and_cancels_the_rest(muster, client):
    desk = await Desk.open(client)
    taken = (await submit(client))["id"]
    await desk.begin()
    queued = (await submit(client))["id"]

    finished = await muster("tasks", "cancel", taken, "absent", queued)

    assert (finished.returncode, finished.stdout) == (
        1,
        f"{taken} is asked to stop.\n{queued} is cancelled.\n",
    )
    assert finished.stderr.startswith("error: absent: ")
    assert json.loads(succeeded(await muster("tasks", "cancel", queued, "--json")))["state"] == "CANCELLED"


async def test_send_reaches_an_open_run_once_for_its_key(muster, client):
    desk = await Desk.open(client)
    task = await submit(client)
    run = await desk.begin()

    for _ in range(2):
        printed = succeeded(await muster("tasks", "send", task["id"], '{"stop": 1}', "--key=k"))
        assert printed == f"Sent to {task['id']}, which is RUNNING.\n"
    printed = succeeded(await muster("tasks", "send", task["id"], "-", "--json", stdin="a\nb"))

    assert json.loads(printed)["id"] == task["id"]
    assert of_messages(await desk.carry_on(run), "body") == ["job", {"stop": 1}, "a\nb"]
    await desk.settle(run)
    assert "COMPLETED" in complaint(await muster("tasks", "send", task["id"], "late")).upper()


async def test_update_changes_what_is_given_and_keeps_the_rest(muster):
    options = "--title Old --label a=1 --label b=2 --owner owner --capability cpu --worker-label zone=eu"
    task = await submitted(muster, *options.split(), "--not-before=1h")

    async def changes(*options):
        printed = succeeded(await muster("tasks", "update", task["id"], *options))
        return [line.strip().removeprefix(task["id"]) for line in printed.splitlines()]

    assert await changes("--label=c=3", "--remove-label=a", "--priority=5", "--title", UNRULY) == [
        " is updated.",
        f"title: Old -> {SHOWN}",
        "labels: a=1, b=2 -> b=2, c=3",
        "priority: 0 -> 5",
    ]
    assert await changes("--priority=5") == [" is unchanged."]
    assert (await changes("--capability=gpu"))[1].endswith("-> capability gpu, label zone=eu, owner owner")
    assert (await changes("--kind=human", "--replace-selector"))[1].endswith("-> kind HUMAN")
    assert (await changes("--replace-selector"))[1:] == ["for: kind HUMAN -> any worker"]

    options = ["--title=", "--not-before=0", "--deadline=2h", "--json"]
    updated = json.loads(succeeded(await muster("tasks", "update", task["id"], *options)))
    assert (updated["title"], updated["notBefore"], updated["priority"]) == (None, None, 5)
    life = datetime.fromisoformat(updated["deadline"]) - datetime.fromisoformat(updated["createdAt"])
    assert round(life / timedelta(hours=1)) == 2
    assert "must lie ahead" in complaint(await muster("tasks", "update", task["id"], "--deadline=0"))
    await muster("tasks", "cancel", task["id"])
    assert "CANCELLED" in complaint(await muster("tasks", "update", task["id"], "--priority=1")).upper()


@pytest.mark.heavy
async def test_the_guides_commands_run(client):
    script = "".join(
        each for each in blocks("sh", [ROOT / "docs/reference/cli.md"]).values() if "muster tasks" in each
    )
    await register(client, "builder", capabilities=able("linux"))
    env = {
        "PATH": f"{MUSTER.parent}{os.pathsep}{os.environ['PATH']}",
        "MUSTER_URL": client.gateway.url,
        "MUSTER_TOKEN": client.token,
    }

    async with running(client, "work", "--worker", "builder", "--stream", "--", "echo", "built"):
        printed = succeeded(await run_program("sh", "-ec", script, env=env))

    assert printed.startswith("built\n")
    assert " is cancelled.\nbuilt\n" in printed


async def test_show_says_which_children_a_suspended_task_waits_for(muster, client):
    async def ask(run):
        await run.wait_for(await run.tasks.submit("May I?", kinds=["HUMAN"]))

    async with connect(client.gateway.url, client.token) as api:
        await api.workers.register("agent")
        task = vars(await api.tasks.submit("parent"))
        async with api.workers.serving("agent", ask):
            await until_task(client, task, "SUSPENDED")
        [child] = [each async for each in api.tasks.list(states=["QUEUED"])]

    assert f"Open child tasks  {child.id}" in succeeded(await muster("tasks", "show", task["id"]))
    assert (await shown(muster, task))["Runs"] == "WAITING on agent"


async def test_retry_brings_back_the_child_that_made_a_task_fail(muster, client):
    desk = await Desk.open(client)
    parent, run = await submit(client), await desk.begin()
    child = await submit(client, selector={"ids": []}, parentRunId=run["id"], expiresInSeconds=1)
    await until_task(client, child, "EXPIRED")
    await desk.settle(run, "FAILED", causedBy=[child["id"]])

    foreseen = succeeded(await muster("tasks", "retry", parent["id"], child["id"], "--dry-run"))
    printed = succeeded(await muster("tasks", "retry", "--state", "failed", "--state", "expired"))

    assert foreseen.count("would be retried") == 2
    assert "2 tasks" in printed
    await until_task(client, child, "QUEUED")
    assert (await read_task(client, parent))["state"] == "QUEUED"
