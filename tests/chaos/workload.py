"""Clients that register, report, read, claim, lease, delegate, run and subscribe."""

import asyncio
from collections import Counter
from contextlib import suppress

import httpx
from websockets.exceptions import WebSocketException

from tests.chaos.caller import INDETERMINATE, RETRY_SECONDS
from tests.chaos.history import (
    CAPABILITIES,
    CEILING,
    FULL_POOL,
    POLLERS,
    POOL,
    SLEEPER,
    Subscription,
    runs_in,
)
from tests.chaos.outcome import EVERY_TOPIC
from tests.chaos.schedule_workload import ScheduleWorkload
from tests.chaos.task_workload import TaskWorkload
from tests.chaos.throttle_workload import ThrottleWorkload
from tests.chaos.workspace_workload import WorkspaceWorkload
from tests.support.client import StreamError

REPORTERS = [f"reporter-{number}" for number in range(24)]
RECIPIENTS = ["recipient-0", "recipient-1"]
# Few, so that clients fight over their slots.
CLAIMED = REPORTERS[:2] + RECIPIENTS
RUNNERS = REPORTERS[1:4]
TTL_SECONDS = 3
# Longer than a run, so that no poll finds its work merely by being sent again.
POLL_MS = 3_600_000
DONE = {"outcome": "COMPLETED", "disposition": "COMPLETED"}
CHANGES = """subscription ($after: Cursor, $filter: ChangeFilter) {
    changes(after: $after, filter: $filter) { cursor changes { cursor } }
}"""


class Workload:
    def __init__(self, habits):
        self.habits = habits
        self.tasks = TaskWorkload(habits)
        self.throttles = ThrottleWorkload(habits)
        self.schedules = ScheduleWorkload(habits)
        self.workspaces = WorkspaceWorkload(habits)
        self._random = habits.random
        self._fences = Counter()

    async def prepare(self, caller):
        for worker in REPORTERS + POLLERS:
            await self._enlist(caller, worker)
        await self._register(caller, SLEEPER)
        await self.throttles.prepare(caller)
        for ref in RECIPIENTS:
            await caller.insist(
                "registerWorker", id=ref, kind="QUEUE", subject={"kind": "RECIPIENT", "ref": ref}
            )

    async def take_the_rare_steps(self, caller, rival):
        """A short run might draw none of them."""
        await self.vanish(caller)
        await self.queue_in_vain(caller)
        await self.tasks.submit_in_vain(caller, rival)
        await self.tasks.submit_a_parent(caller, rival)
        await self.tasks.steer(caller, rival)
        await self.workspaces.submit(caller, rival)
        # Last, since the steps before it do nothing beside a backlog.
        await self.throttles.submit_during_a_pause(caller, rival)

    async def keep_working(self, caller, rival):
        weights = {
            self.report: 450,
            self.read: 500,
            self.vanish: 4,
            self.queue_in_vain: 4,
            lambda caller: self.claim(caller, rival): 16,
            lambda caller: self.lease(caller, rival): 8,
            lambda caller: self.delegate(caller, rival): 4,
            lambda caller: self.run(caller, rival): 4,
            lambda caller: self.run_a_batch(caller, rival): 3,
            self.feed_a_poller: 2,
            self.throttles.change: 3,
            lambda caller: self.throttles.submit_a_burst(caller, rival): 3,
            lambda caller: self.tasks.submit(caller, rival): 12,
            lambda caller: self.tasks.steer(caller, rival): 3,
            lambda caller: self.tasks.cancel_a_family(caller, rival): 3,
            lambda caller: self.tasks.submit_in_vain(caller, rival): 1,
            lambda caller: self.workspaces.submit(caller, rival): 4,
        }
        while not self.habits.finishing:
            [step] = self._random.choices(list(weights), list(weights.values()))
            await step(caller)

    async def keep_polling(self, caller, worker):
        while True:
            poll = self._poll_for_a_batch if self.habits.chance(0.5) else self._poll
            await poll(
                caller, key=self.habits.new_name(), workerId=worker, ttlSeconds=TTL_SECONDS, waitMs=POLL_MS
            )

    async def _poll(self, caller, **fields):
        begun = await caller.insist("beginRun", **fields)
        if begun.succeeded and (run := begun.answer["run"]) and (ending := await self._perform(caller, run)):
            await caller.insist("settleRun", **ending)

    async def _poll_for_a_batch(self, caller, **fields):
        begun = await caller.insist("beginRuns", count=self._random.randint(1, CEILING + 1), **fields)
        endings = [await self._perform(caller, run) for run in runs_in(begun.answer)]
        if any(endings):
            await caller.insist("settleRuns", inputs=list(filter(None, endings)))

    async def _perform(self, caller, run):
        settlement = await self.tasks.perform(caller, run) if run["delegation"]["task"] else DONE
        return settlement and {"id": run["id"]} | settlement

    async def feed_a_poller(self, caller, worker=None):
        key, worker = self.habits.new_name(), worker or self._random.choice(POLLERS)
        await caller.insist("startDelegation", key=key, body=key, workerId=worker, lifecycle="ASSIGNMENT")

    async def vanish(self, caller):
        """A new worker sends one heartbeat and is claimed. Neither it nor its holder is heard of again."""
        worker = self.habits.new_name()
        await self._enlist(caller, worker, readinessTtlSeconds=TTL_SECONDS)
        await caller.insist(
            "claimWorker", key=self.habits.new_name(), workerId=worker, ttlSeconds=TTL_SECONDS
        )

    async def queue_in_vain(self, caller):
        await caller.attempt("acquireLease", key=self.habits.new_name(), pool=FULL_POOL, timeoutMs=1000)

    async def report(self, caller):
        worker = self._random.choice(REPORTERS)
        if self.habits.chance(0.05):
            fence = max(1, self._fences[worker] - self._random.randrange(3))
        else:
            fence = self._fences[worker] = self._fences[worker] + 1
        await caller.attempt("reportWorkerReadiness", id=worker, fence=fence, ready=self.habits.chance(0.96))

    async def read(self, caller):
        await caller.attempt(
            "worker", id=self._random.choice(RECIPIENTS if self.habits.chance(0.01) else REPORTERS)
        )

    async def claim(self, caller, rival):
        target = self._random.choice(
            [{"filter": {"subjectKinds": ["RECIPIENT"]}}, *({"workerId": worker} for worker in CLAIMED)]
        )
        pool = POOL if self.habits.chance(0.2) else None
        won = await self.habits.keyed(
            caller, rival, "claimWorker", pool=pool, ttlSeconds=TTL_SECONDS, **target
        )
        if won and await self.habits.hold():
            await caller.insist("releaseClaim", id=won["claim"]["id"])

    async def lease(self, caller, rival):
        won = await self.habits.keyed(
            caller, rival, "acquireLease", pool=POOL, ttlSeconds=TTL_SECONDS, timeoutMs=300
        )
        if won and await self.habits.hold():
            health = "POISONED" if self.habits.chance(0.03) else "HEALTHY"
            await caller.insist("releaseLease", id=won["lease"]["id"], health=health)

    async def delegate(self, caller, rival):
        worker = self._random.choice(RUNNERS)
        started = await self.habits.keyed(
            caller, rival, "startDelegation", "body", workerId=worker, lifecycle="ASSIGNMENT"
        )
        if started:
            await self.habits.keyed(
                caller, rival, "followUpDelegation", "body", id=started["delegation"]["id"]
            )

    async def run(self, caller, rival):
        worker = self._random.choice(RUNNERS)
        begun = await self.habits.keyed(caller, rival, "beginRun", workerId=worker, ttlSeconds=TTL_SECONDS)
        if begun and (run := begun["run"]) and await self.habits.hold():
            await self.habits.keyed(caller, rival, "continueRun", "update", id=run["id"])
            await caller.insist("settleRun", id=run["id"], **DONE)

    async def run_a_batch(self, caller, rival):
        fields = {"workerId": self._random.choice(RUNNERS), "count": CEILING, "ttlSeconds": TTL_SECONDS}
        runs = runs_in(await self.habits.keyed(caller, rival, "beginRuns", **fields))
        if runs and await self.habits.hold():
            await caller.insist("settleRuns", inputs=[{"id": run["id"]} | DONE for run in runs])

    async def _register(self, caller, worker, **fields):
        subject = {"kind": "EXTERNAL_SYSTEM", "ref": worker}
        fields |= {"kind": "SERVICE_ACCOUNT", "subject": subject, "maxConcurrent": CEILING}
        capabilities = [{"ref": ref, "hash": "1"} for ref in CAPABILITIES.get(worker, [])]
        await caller.insist("registerWorker", id=worker, capabilities=capabilities, **fields)

    async def _enlist(self, caller, worker, **fields):
        await self._register(caller, worker, **fields)
        await caller.insist("reportWorkerReadiness", id=worker, fence=1, ready=True)
        self._fences[worker] = 1


async def keep_subscribing(history, name, openers, random):
    """Follow the log through one of `openers`, and resume through another whenever the stream breaks."""
    subscriptions = history.subscribers[name] = []
    cursor = history.start
    while True:
        with suppress(OSError, WebSocketException, httpx.TransportError):
            try:
                async with random.choice(openers)(CHANGES, after=cursor, filter=EVERY_TOPIC) as stream:
                    subscriptions.append(Subscription(cursor, stream.cursor))
                    for _ in range(10 * len(subscriptions)):  # Leaves by itself too, ever more rarely.
                        batch = await stream.next_batch()
                        subscriptions[-1].cursors += [change["cursor"] for change in batch["changes"]]
                        cursor = batch["cursor"]
            except StreamError as error:
                if error.errors and error.code not in INDETERMINATE:
                    history.surprises.append(f"{name} got {error}")
        await asyncio.sleep(RETRY_SECONDS)
