"""Clients that submit tasks, ask why they wait, steer, cancel, retry and serve them."""

import asyncio
from datetime import UTC, datetime, timedelta
from random import Random

from tests.chaos.events import EDITED_PRIORITY, with_its_terms
from tests.chaos.history import FULL_POOL, POOL
from tests.chaos.throttles import ACME, ANN, BOB, DATABASE, GLOBEX, MODEL

# A task's title tells a poller what to do with it.
PLAIN, FLAKY, SLOW, PARENT, FAMILY = "plain", "flaky", "slow", "parent", "parent of slow children"
# Only pollers have these. A parent is kept 30 s for its last worker, which must still poll in a calm.
POLLED_FOR = ["left", "right"]
# Enough to choose from, and few enough for the pollers to finish early in a calm, even on a busy machine.
BACKLOG = 8
FAIRNESS_KEYS = [None, "acme", "globex", "initech"]
THROTTLE_SETS = [
    *([use] for use in (DATABASE, MODEL, ACME, GLOBEX, ANN)),
    *([ACME, MODEL], [GLOBEX, MODEL], [ACME, ANN], [ACME, BOB], [DATABASE, BOB]),
]


def days_ahead(days):
    return (datetime.now(UTC) + timedelta(days=days)).isoformat()


def needing(capability):
    return {"capabilities": [capability]}


def naming(uses):
    return [{"name": name, "key": key} for name, key in uses]


class TaskWorkload:
    def __init__(self, habits):
        self._habits = habits
        self._random = habits.random
        self._deadline = days_ahead(7)
        self._hopeless = [
            {"selector": needing("common"), "notBefore": days_ahead(5)},
            {"selector": needing("unheard-of")},
            {"selector": needing("dormant")},
            {"selector": needing("left"), "pool": FULL_POOL},
        ]

    async def submit(self, caller, rival):
        if await self._is_backed_up(caller):
            return
        fields = self._drawn(self._random, [PLAIN, FLAKY, PARENT])
        task = await self._submit(caller, rival, fields)
        await asyncio.sleep(self._random.uniform(0, 0.3))
        await caller.attempt("task", id=task["id"])
        if self._habits.chance(0.15):
            await caller.insist("cancelTask", id=task["id"])

    async def steer(self, caller, rival):
        if await self._is_backed_up(caller):
            return
        task = await self._submit(caller, rival, self._drawn(self._random, [PLAIN, FLAKY], POLLED_FOR))
        await caller.insist("updateTask", id=task["id"], priority=EDITED_PRIORITY)
        await self._habits.keyed(caller, rival, "sendTaskMessage", "body", id=task["id"])
        await asyncio.sleep(self._random.uniform(0, 0.3))
        if self._habits.chance(0.5):
            await caller.insist("cancelTask", id=task["id"])
        await caller.insist("retryTasks", filter={"ids": [task["id"]]})

    async def cancel_a_family(self, caller, rival):
        """Mostly it is retried, at once or when the children have ended."""
        if await self._is_backed_up(caller):
            return
        parent = await self._submit(caller, rival, self._drawn(self._random, [FAMILY]))
        for _ in range(20):
            await asyncio.sleep(0.1)
            if (await caller.insist("task", id=parent["id"])).answer["state"] == "SUSPENDED":
                break
        await caller.insist("cancelTask", id=parent["id"])
        await asyncio.sleep(self._random.choice([0, 1.5]))
        if self._habits.chance(0.7):
            await caller.insist("retryTasks", filter={"ids": [parent["id"]]})

    async def submit_in_vain(self, caller, rival):
        """Tasks that nobody can take, one for each reason."""
        for fields in self._hopeless:
            task = await self._submit(caller, rival, fields | {"deadline": self._deadline})
            await caller.insist("task", id=task["id"])
            await caller.insist("cancelTask", id=task["id"])

    async def submit_a_parent(self, caller, rival):
        fields = {"title": PARENT, "selector": needing("left"), "deadline": self._deadline}
        await self._habits.submit_together(caller, rival, [fields])

    async def feed_the_pollers(self, caller, capability):
        key = self._habits.new_name()
        await caller.insist("submitTask", key=key, body=key, title=PLAIN, selector=needing(capability))

    async def perform(self, caller, run):
        """Return how to settle the run, or None to abandon it."""
        task = run["delegation"]["task"]
        if not self._habits.finishing and self._habits.chance(0.05):
            return None
        settlement = {"outcome": "COMPLETED"}
        has_heard = any(message["kind"] == "CHILD_COMPLETION" for message in run["messages"])
        if task["title"] in (PARENT, FAMILY) and not has_heard:
            children = await self._submit_children(caller, task, run)
            settlement["disposition"] = "WAITING"
            if children and self._habits.chance(0.7):
                settlement["waitFor"] = {"children": children}
        elif task["title"] == SLOW:
            await asyncio.sleep(0.5)
        elif task["title"] == PLAIN and self._habits.chance(0.5):
            key = self._habits.new_name()
            await caller.insist("continueRun", key=key, id=run["id"], update=key, takeMessages=False)
        elif task["title"] == FLAKY and self._habits.chance(0.6):
            settlement = self._random.choice(
                [{"outcome": "FAILED"}, {"outcome": "ABORTED"}, {"outcome": "ABORTED", "requeue": True}]
            )
        return settlement

    async def _is_backed_up(self, caller):
        return (await caller.insist("tasks")).answer["totalCount"] >= BACKLOG

    async def _submit(self, caller, rival, fields):
        return (await self._habits.keyed(caller, rival, "submitTask", "body", **fields))["task"]

    async def _submit_children(self, caller, parent, run):
        """Each run of the parent asks for the same children, under the same keys."""
        random, children = Random(parent["id"]), []
        titles = [SLOW] if parent["title"] == FAMILY else [PLAIN, FLAKY]
        for number in range(random.randint(1, 2)):
            key, fields = f"{parent['id']}/{number}", self._drawn(random, titles)
            is_unwanted = random.random() < 0.2
            child = await caller.insist("submitTask", key=key, body=key, parentRunId=run["id"], **fields)
            if child.succeeded:
                children.append(child.answer["task"]["id"])
                if is_unwanted:
                    await caller.insist("cancelTask", id=children[-1])
        return children

    def _drawn(self, random, titles, needs=(*POLLED_FOR, "common")):
        title = random.choice(titles)
        escalation = random.choice([{"priority": 4}, {"selector": needing(random.choice(POLLED_FOR))}])
        escalations = [escalation | {"afterSeconds": random.randint(0, 1)}] if random.random() < 0.3 else []
        fields = {
            "title": title,
            "selector": needing(random.choice(POLLED_FOR if title in (PARENT, FAMILY) else needs)),
            "escalations": escalations,
            "priority": random.randint(-1, 2),
            "pool": POOL if random.random() < 0.2 else None,
            "retry": {"maxAttempts": random.randint(1, 3), "backoffMs": 200},
            "fairnessKey": random.choice(FAIRNESS_KEYS) if random.random() < 0.3 else None,
            "throttles": naming(random.choice(THROTTLE_SETS) if random.random() < 0.25 else []),
            "timeoutSeconds": 2 if random.random() < 0.2 else None,
            # The clock's step ahead ends only these few.
            **({"expiresInSeconds": 20 * 60 * 60} if random.random() < 0.2 else {"deadline": self._deadline}),
        }
        return with_its_terms(fields)
