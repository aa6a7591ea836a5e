"""Every run of a workspace goes to one machine, for as long as that lasts."""

from collections import Counter

import pytest

from muster.client import connect
from tests.support.pools import reload_settings, succeeded_with
from tests.support.tasks import read_task, submit
from tests.support.workers import register
from tests.support.workspaces import Agent, machine_of

pytest_plugins = ["tests.support.pools"]

WAIT = "waitingOn { reason noCapacity machine { id } }"
WAITING = {"disposition": "WAITING"}


@pytest.fixture
def open_pool(make_pool):
    async def open_pool(**sizing):
        pool = await make_pool(**sizing)
        await pool.until_machines(*["IDLE"] * sizing.get("min", 0))
        return pool, await Agent.open(pool.client, maxConcurrent=20)

    return open_pool


def submit_to(pool, workspace, body="job", **fields):
    return submit(pool.client, body, pool=pool.name, workspace=workspace, **fields)


async def resume(pool, task):
    payload = await pool.client.mutate("sendTaskMessage", "task { id }", key="go", id=task["id"], body="go")
    succeeded_with(payload, "task")


async def test_tasks_and_delegations_of_one_name_share_a_machine_and_the_first_run_is_told(open_pool):
    pool, agent = await open_pool(min=3, max=3)
    await submit_to(pool, "repo")
    first = await agent.do()
    await submit_to(pool, None)
    plain = await agent.do()
    await submit_to(pool, "repo")
    second = await agent.do()
    await agent.start(pool=pool.name, workspace="repo")
    delegated = await agent.do()

    assert [run["isNewWorkspace"] for run in (first, plain, second, delegated)] == [True, None, False, False]
    assert machine_of(first) == machine_of(second) == machine_of(delegated) != machine_of(plain)


async def test_a_function_is_told_too(make_pool):
    pool = await make_pool()
    await register(pool.client, id="bot")

    async with (
        connect(pool.gateway.url, pool.client.token) as muster,
        muster.workers.serving("bot", lambda run: run.is_new_workspace),
    ):
        tasks = [await muster.tasks.submit(1, pool=pool.name, workspace=name) for name in ("a", "a", None)]
        assert [await task.result() for task in tasks] == [True, False, None]


async def test_a_name_is_private_to_its_submitter(open_pool):
    pool, agent = await open_pool(min=2, max=2)
    await submit_to(pool, "repo")
    mine = await agent.do()
    await submit_to(pool.seen_by(await pool.tenant.client("another")), "repo")
    theirs = await agent.do()

    assert theirs["isNewWorkspace"]
    assert machine_of(theirs) != machine_of(mine)


async def test_workspaces_that_are_used_one_after_another_spread_over_the_machines(open_pool):
    pool, agent = await open_pool(min=3, max=3)
    machines = Counter()
    for name in "abcdef":
        await submit_to(pool, name)
        machines[machine_of(await agent.do())["id"]] += 1

    assert list(machines.values()) == [2, 2, 2]


async def test_a_repeated_poll_is_told_the_same(open_pool):
    pool, agent = await open_pool(min=1, max=1)
    await submit_to(pool, "repo")

    assert [(await agent.take(key="k"))["isNewWorkspace"] for _ in range(2)] == [True, True]


async def test_work_waits_for_its_own_machine_says_so_and_holds_up_no_other(open_pool):
    pool, agent = await open_pool(min=3, max=3)
    await submit_to(pool, "repo")
    first = await agent.take()
    waiting = await submit_to(pool, "repo", priority=9)
    await submit_to(pool, "other", "in another workspace")
    await submit_to(pool, None, "in none")

    busy = {"id": machine_of(first)["id"]}
    expected = {"reason": "NO_MACHINE", "noCapacity": "ACQUIRE_TIMEOUT", "machine": busy}
    assert (await read_task(pool.client, waiting, WAIT))["waitingOn"] == expected
    assert [(await agent.do())["task"]["body"] for _ in range(2)] == ["in another workspace", "in none"]
    assert await agent.take(0) is None

    await agent.settle(first)
    free = {"reason": "NOT_TAKEN", "noCapacity": None, "machine": None}
    assert (await read_task(pool.client, waiting, WAIT))["waitingOn"] == free
    assert machine_of(await agent.take(0)) == machine_of(first)


async def test_the_client_and_the_command_name_the_full_machine(open_pool, call_cli, monkeypatch):
    pool, agent = await open_pool(min=2, max=2)
    _, waiting = [await submit_to(pool, "repo") for _ in range(2)]
    full = machine_of(await agent.take())["id"]
    monkeypatch.setenv("MUSTER_URL", pool.gateway.url)
    monkeypatch.setenv("MUSTER_TOKEN", pool.client.token)

    async with connect() as muster:
        assert (await (await muster.tasks.get(waiting["id"])).waiting_on()).machine_id == full
    assert f"machine, {full}, is full." in (await call_cli("tasks", "show", waiting["id"])).stdout


async def test_a_machine_is_not_reaped_until_the_last_work_that_names_it_has_ended(open_pool):
    pool, agent = await open_pool(max=2, idle_reap_ms=500, reap_interval_ms=100)
    suspended = await submit_to(pool, "repo")
    first = await agent.do(**WAITING)
    delayed = await submit_to(pool, "repo", delaySeconds=3_600)

    async def outlives_a_machine_that_idled_later():
        await submit_to(pool, "passing")
        await pool.until_destroyed(machine_of(await agent.do()))
        return machine_of(first)["id"] in pool.provider.machines()

    assert await outlives_a_machine_that_idled_later()
    await pool.client.mutate("cancelTask", id=suspended["id"])
    assert await outlives_a_machine_that_idled_later()
    await pool.client.mutate("cancelTask", id=delayed["id"])
    await pool.until_destroyed(machine_of(first))


async def test_a_retried_task_keeps_its_machine_again(open_pool):
    pool, agent = await open_pool(min=2, max=2, max_in_flight=2, co_residence=True)
    task = await submit_to(pool, "repo")
    failed = await agent.do(outcome="FAILED")
    await pool.client.mutate("retryTasks", filter={"ids": [task["id"]]})

    others = [await pool.acquire() for _ in range(2)]

    assert machine_of(failed) not in [lease["machine"] for lease in others]
    assert machine_of(await agent.take()) == machine_of(failed)


@pytest.mark.parametrize("end", ["ttl", "vanishing", "drain"])
async def test_when_its_machine_has_gone_the_next_run_gets_another_and_only_that_run_is_told(open_pool, end):
    pool, agent = await open_pool(reap_interval_ms=100)
    task = await submit_to(pool, "repo")
    first = await agent.do(**WAITING)

    if end == "vanishing":
        pool.provider.remove(machine_of(first)["id"])
    elif end == "drain":
        await pool.command("drainPool")
    else:
        reload_settings(pool.gateway, pool.settings(ttl_ms=1))
    await pool.until_destroyed(machine_of(first))
    reload_settings(pool.gateway, pool.settings(max=2))
    await pool.until(lambda pool: pool["max"] == 2)
    await pool.command("resumePool")
    await resume(pool, task)
    await submit_to(pool, "repo")
    second, third = await agent.do(), await agent.do()

    assert machine_of(first) != machine_of(second) == machine_of(third)
    assert (second["isNewWorkspace"], third["isNewWorkspace"]) == (True, False)


async def test_a_spend_cap_holds_for_a_workspace_whose_machine_is_idle(open_pool):
    pool, agent = await open_pool(min=1, max=1, spend={"max_worker_seconds": 1})
    task = await submit_to(pool, "repo")
    run = await agent.take()
    await pool.until(lambda pool: pool["refusing"] == "SPEND_CAP", "refusing")
    await agent.settle(run, **WAITING)
    await resume(pool, task)

    assert await agent.take(0) is None
    assert (await read_task(pool.client, task, WAIT))["waitingOn"]["noCapacity"] == "SPEND_CAP"


async def test_agents_that_suspend_get_a_machine_each_until_the_pool_is_at_its_max(open_pool):
    pool, agent = await open_pool(max=3)
    machines = []
    for name in "abcd":
        await submit_to(pool, name)
        machines.append(machine_of(await agent.do(**WAITING))["id"])

    assert len(set(machines[:3])) == 3
    assert machines[3] in machines[:3]
