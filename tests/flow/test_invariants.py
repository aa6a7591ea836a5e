"""The promises of tasks, with fairness keys and throttles among their terms, through three gateways."""

from collections import Counter
from types import MappingProxyType

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import rule

from muster.fleet.work import throttles
from muster.model.changes import ThrottleAction, ThrottleChanged
from muster.model.selectors import Selector
from muster.model.waits import WaitReason
from muster.model.work.lanes import Level
from muster.model.work.throttles import Rate, ThrottleUse
from tests.flow import naive
from tests.support.simulation import explore
from tests.tasks.test_invariants import SELECTORS, TERMS, TaskSimulation, batches

pytestmark = pytest.mark.heavy

MODEL, ACME, GLOBEX = ThrottleUse("model"), ThrottleUse("customer", "acme"), ThrottleUse("customer", "globex")
ANN, BOB = ThrottleUse("user", "ann"), ThrottleUse("user", "bob")
# A rate counts only the starts that were made under one, so the windows stay as they are.
LIMITS = {
    "model": [{"rate": Rate(count, 12), "max_running": most} for count in (2, 4) for most in (None, 3)],
    "customer": [{"max_running": most} for most in (1, 1, 2, 0, None)],
    "user": [{"rate": Rate(count, 7), "max_running": most} for count in (1, 2) for most in (None, None, 0)],
}
INTERESTING = {
    *ThrottleAction,
    WaitReason.THROTTLED,
    *(
        "a parked lane",
        "a lane parked beside another",
        "a gate that is open again",
        "a younger key went first",
    ),
    *("a rate until", "lost under a throttle", "suspended under a throttle"),
}


class FlowSimulation(TaskSimulation):
    terms = MappingProxyType(
        TERMS
        | {
            "selector": [*SELECTORS[:6], Selector(ids=("a", "b"))],
            "priority": [0, 0, 0, 0, 1],
            "fairness_key": [None, None, "acme", "acme", "globex", "initech"],
            "throttles": [
                *((), (), (MODEL,), (ACME,), (ACME,), (GLOBEX,), (ANN,)),
                *((ACME, MODEL), (ACME, ANN), (ACME, BOB), (GLOBEX, ANN), (ACME, GLOBEX)),
            ],
        }
    )

    def prepare(self):
        self.gateways = [self.fleet, self.another_gateway(), self.another_gateway()]
        for fleet in self.gateways[1:]:
            fleet.store.writer.observers.append(self.note_commit)
        for name, limits in LIMITS.items():
            self.run(throttles.put_throttle(self.fleet, self.caller, name, limits[0]))

    def note_commit(self, commit):
        super().note_commit(commit)
        self.reached.update(
            each.throttle_action for each in commit.changes if isinstance(each, ThrottleChanged)
        )

    def put_throttle(self):
        name = self.random.choice(list(LIMITS))
        return throttles.put_throttle(self.fleet, self.caller, name, self.random.choice(LIMITS[name]))

    @rule(names=batches, place=st.integers(0, 4))
    def change_limits(self, names, place):
        self.send([*names[:place], "put_throttle", *names[place:]])

    @rule(names=batches)
    def flood(self, names):
        self.send(["submit"] * 8 + ["begin"] * 4 + names)

    @rule()
    def delete_and_retry(self):
        """A deleted throttle comes back with a task that names it."""
        for task in self.rows.tasks.values():
            if task.is_open and {ANN, BOB} & set(task.throttles):
                self.attempt(self.cancel(task.id))
                self.look()
        self.attempt(throttles.delete_throttle(self.fleet, self.caller, "user"))
        self.look()
        self.retry(True, ["begin"] * 4)
        self.run(throttles.put_throttle(self.fleet, self.caller, "user", LIMITS["user"][0]))
        self.look()

    def send_in_one_commit(self, names, worker_id):
        self.fleet = self.random.choice(self.gateways)
        self.store = self.fleet.store
        super().send_in_one_commit(names, worker_id)

    def sweep(self):
        while self.run(throttles.sweep(self.leader)):
            pass
        super().sweep()
        assert all(not each.wake_at or each.wake_at > self.clock.time for each in self.rows.buckets.values())

    def check_rows(self, rows):
        super().check_rows(rows)
        naive.check_rows(rows)
        parked = [node for node in rows.nodes.values() if node.parked_on]
        throttled = [task for task in rows.tasks.values() if task.throttles]
        facts = {
            "a parked lane": parked,
            "a lane parked beside another": any(
                node.size > 1 and node.level is not Level.LANE for node in parked
            ),
            "a gate that is open again": any(
                node.level is Level.GATE and not node.shut_by for node in parked
            ),
            "lost under a throttle": any(task.losses for task in throttled),
            "suspended under a throttle": any(task.state == "SUSPENDED" for task in throttled),
        }
        self.reached.update(fact for fact, is_so in facts.items() if is_so)

    def check_taken(self, rows, work_id, choices):
        naive.check_taken(rows, work_id, choices)
        if work_id:
            naive.check_start(rows, rows.work[work_id])
            self.reached["a younger key went first"] += work_id != choices[0]

    def check_wait(self, rows, task, wait):
        super().check_wait(rows, task, wait)
        if wait and wait.reason is WaitReason.THROTTLED:
            assert wait.throttle in task.throttles
            assert rows.is_full(wait.throttle)
            if wait.until:
                rate = rows.throttles[wait.throttle.name].rate
                starts = sorted(run.began_at for run in rows.runs_under(wait.throttle))
                assert wait.until == starts[-rate.count] + rate.window
                self.reached["a rate until"] += 1


async def test_throttles_and_fairness_hold_whatever_happens(database, monkeypatch):
    monkeypatch.setattr("muster.store.writer.MAX_BATCH_SECONDS", 3_600)
    monkeypatch.setattr("muster.fleet.work.begin.MAX_TAKING_SECONDS", 3_600)
    reached = Counter()

    for examples in (10, 40, 100):
        if INTERESTING - set(+reached):
            await explore(lambda: FlowSimulation(database, reached), examples=examples, steps=15)

    assert INTERESTING - set(+reached) == set()
