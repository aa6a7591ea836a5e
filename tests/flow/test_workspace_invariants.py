"""Whatever is submitted, ended or poisoned, work waits only for its own machine, and says so."""

import asyncio
from collections import Counter
from random import Random

import pytest

from tests.flow.shorthands import submit_all
from tests.flow.test_cost import statements_for
from tests.support.tasks import read_task, submit
from tests.support.waiting import eventually
from tests.support.workspaces import Agent, machine_of

pytestmark = pytest.mark.heavy

MACHINES, SLOTS = 3, 2
POOL = {"min": MACHINES, "max": MACHINES, "max_in_flight": SLOTS, "co_residence": True}
MANY = 180
STATES = "{ pool { machines { id state } } }"


@pytest.fixture
async def agent(embed_gateway, database):
    gateway = await embed_gateway(database, settings={"worker": {"worker_pool": POOL}})
    agent = await Agent.open(await gateway.tenant("default").client(), maxConcurrent=100)
    await until_all_serve(agent.client)
    return agent


async def until_all_serve(client):
    async def serving():
        machines = (await client.query(STATES))["pool"]["machines"]
        ids = {each["id"] for each in machines if each["state"] in ("IDLE", "LEASED")}
        return len(ids) == MACHINES and ids

    return await eventually(serving)


class Model:
    def __init__(self, agent, random, machines):
        self._agent, self._client, self._random = agent, agent.client, random
        self._machines = machines
        self._queued, self._runs, self._homes, self._workspace_of = [], [], {}, {}
        self.seen = Counter()

    def _free_for(self, task_id):
        load = Counter(machine_of(run)["id"] for run in self._runs)
        home = self._homes.get(self._workspace_of[task_id])
        return {each for each in ({home} if home else self._machines) if load[each] < SLOTS}

    async def submit(self):
        name, key = self._random.choice([None, *"aaabbcd"]), self._random.choice([None, "key"])
        task = await submit(self._client, pool="default", workspace=name, fairnessKey=key)
        self._queued.append(task["id"])
        self._workspace_of[task["id"]] = name

    async def take(self):
        run = await self._agent.take(0)
        assert bool(run) == any(map(self._free_for, self._queued))
        if run:
            task_id, machine = run["task"]["id"], machine_of(run)["id"]
            name = self._workspace_of[task_id]
            assert machine in self._free_for(task_id)
            assert run["isNewWorkspace"] == (name and name not in self._homes)
            self._homes |= {name: machine} if name else {}
            self._queued.remove(task_id)
            self._runs.append(run)

    async def settle(self):
        if self._runs:
            run, comes_back = (
                self._runs.pop(self._random.randrange(len(self._runs))),
                self._random.random() < 0.3,
            )
            await self._agent.settle(run, "ABORTED", requeue=comes_back)
            self._queued += [run["task"]["id"]] * comes_back

    async def poison(self):
        load = Counter(machine_of(run)["id"] for run in self._runs)
        if run := next((each for each in self._runs if load[machine_of(each)["id"]] == 1), None):
            await self._client.mutate("releaseLease", id=run["claim"]["lease"]["id"], health="POISONED")
            await self._client.mutate("cancelTask", id=run["task"]["id"])
            self._runs.remove(run)
            self._machines = await until_all_serve(self._client)
            self._homes = {name: each for name, each in self._homes.items() if each in self._machines}

    async def ask_why(self):
        for task_id in self._queued[-3:]:
            task = await read_task(self._client, {"id": task_id}, "waitingOn { reason machine { id } }")
            home, is_free = self._homes.get(self._workspace_of[task_id]), self._free_for(task_id)
            machine = {"id": home} if home and not is_free else None
            assert task["waitingOn"] == {
                "reason": "NOT_TAKEN" if is_free else "NO_MACHINE",
                "machine": machine,
            }
            self.seen["its machine" if machine else task["waitingOn"]["reason"]] += 1


@pytest.mark.parametrize("seed", range(2))
async def test_no_task_waits_while_its_machine_is_free_and_waiting_on_is_true(agent, seed):
    random = Random(seed)
    model = Model(agent, random, await until_all_serve(agent.client))
    weights = {model.submit: 8, model.take: 10, model.settle: 5, model.ask_why: 3, model.poison: 1}

    for step in random.choices(list(weights), list(weights.values()), k=150):
        await step()

    assert {"its machine", "NOT_TAKEN"} <= model.seen.keys()


async def test_a_poll_passes_many_workspaces_on_full_machines_in_few_statements(agent):
    many = [{"body": 1, "pool": "default", "workspace": str(number)} for number in range(MANY)]
    await submit_all(agent.client, many)
    runs = [await agent.do() for _ in many]
    full = machine_of(runs[0])
    there = [task for task, run in zip(many, runs, strict=True) if machine_of(run) == full]
    await submit_all(agent.client, there[:1] * SLOTS + there + [{"body": "last", "pool": "default"}])
    for _ in range(SLOTS):
        await agent.take(0)

    sent = await statements_for(taking := asyncio.ensure_future(agent.take(0)))

    assert taking.result()["task"]["body"] == "last"
    assert len(sent) < len(there)
