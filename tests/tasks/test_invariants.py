"""What tasks promise holds under any order of commands, losses, drains and time, in one commit or many."""

import asyncio
import itertools
from collections import Counter, defaultdict
from dataclasses import fields
from datetime import timedelta
from unittest.mock import patch

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from muster.fleet import drains, expiry, holds
from muster.fleet.pools import admin
from muster.fleet.wakeups.waiters import unattended
from muster.fleet.work import bulk as bulk_tasks
from muster.fleet.work import poll, runs, steer, submit, timers, wait_reasons
from muster.fleet.workers import bulk, edit, register
from muster.model.budgets import Amounts
from muster.model.changes import TaskAction, TaskChanged
from muster.model.eligibility import WorkerStatus
from muster.model.errors import Refusal
from muster.model.labels import Label, LabelMatch
from muster.model.pools import DeclaredPool, PoolSettings, Recipe
from muster.model.selectors import Selector
from muster.model.subjects import Subject, SubjectKind
from muster.model.waits import WaitReason
from muster.model.work.lists import TaskFilter
from muster.model.work.records import Escalation, Retry
from muster.model.work.requests import Progress, Settlement, Start, Submission, WaitFor
from muster.model.work.states import DelegationLifecycle, Disposition, EndReason, MessageState, RunOutcome
from muster.model.worker_requests import Registration, WorkerFilter
from muster.model.workers import Capability, WorkerKind
from muster.store.queries.work import HAS_CASCADES
from muster.store.transaction import Transaction
from tests.support.simulation import Simulation, explore
from tests.tasks import naive

pytestmark = pytest.mark.heavy

POOL = "one-slot"
BATCH = 3
X, Y = Capability("x", "1"), Capability("y", "1")
WORKERS = {
    "a": (WorkerKind.SERVICE_ACCOUNT, {"max_concurrent": 3, "capabilities": (X,)}),
    "b": (WorkerKind.QUEUE, {"max_concurrent": 2, "capabilities": (X, Y), "labels": (Label("zone", "eu"),)}),
    "c": (WorkerKind.HUMAN, {"max_concurrent": 1, "capabilities": (Y,)}),
}
PEOPLE = Selector(kinds=(WorkerKind.HUMAN,))
SELECTORS = [
    *[Selector(capabilities=("x",))] * 3,
    Selector(),
    Selector(capabilities=("y",)),
    Selector(ids=("a",)),
    Selector(labels=(LabelMatch("zone", ("eu",)),)),
    Selector(capabilities=("z",)),
]
SETTLEMENTS = [
    *[Settlement(RunOutcome.COMPLETED, Disposition.WAITING, usage=Amounts(5))] * 3,
    *[Settlement(RunOutcome.COMPLETED), Settlement(RunOutcome.FAILED, usage=Amounts(10))] * 2,
    Settlement(RunOutcome.ABORTED, requeue=True),
    Settlement(RunOutcome.ABORTED),
    Settlement(RunOutcome.FAILED, retryable=False),
    Settlement(RunOutcome.FAILED, retry_after_ms=6_000),
]
TERMS = {
    "selector": SELECTORS,
    "priority": [0, 0, 1, -1],
    "pool": [None, None, None, POOL],
    "not_before": [None, None, None, 8],
    "deadline": [None, None, 20, 60],
    "timeout_seconds": [None, None, 5],
    "detached": [False, False, False, True],
    "retry": [Retry(3, 0), Retry(3, 9_000), Retry()],
    "escalations": [
        (),
        (),
        (Escalation(5, None, 2),),
        (Escalation(3, PEOPLE, None), Escalation(30, None, 1)),
    ],
}
EDITS = [("priority", 2), ("priority", -1), ("not_before", 8), ("not_before", None), ("deadline", 30)]
COMMANDS = Counter(
    begin=7, begin_many=1, settle=6, submit=3, submit_child=3, update=3, follow_up=3, pick=3, wait_for=2
) + Counter(["cancel", "send_message", "delegate", "carry_on", "lose", "report", "retrain", "resume"])
INTERESTING = {
    *TaskAction,
    *(set(WaitReason) - {WaitReason.THROTTLED}),
    *(f"task {reason}" for reason in ("DONE", "RUN_FAILED", "CANCELLED", "DEADLINE_PASSED", "BUDGET_SPENT")),
    *(f"run {reason}" for reason in EndReason),
    *("a choice in a shared commit", "submitted and taken in one commit", "drained"),
    *("moved", "reserved", "on a machine", "picked", "retried", "passed over as overdue", "barred"),
    *("grandchild", "a child ended", "a child ended untaken", "task PARENT_ENDED", "waiting for children"),
    *("a child came back", "several in a batch"),
}

batches = st.lists(st.sampled_from(list(COMMANDS.elements())), min_size=4, max_size=14)


class TaskSimulation(Simulation):
    """Hypothesis chooses the commands. A seed gives their arguments, since it would seldom vary so many."""

    terms = TERMS

    def __init__(self, database, reached):
        super().__init__(database)
        self.reached = reached
        self.numbers = itertools.count(1)
        self.rows, self.random, self.worker_id = None, None, None
        self.is_swept, self.lined_up_late = True, set()
        self.commits, self.endings = [], Counter()
        self.store.writer.observers.append(self.note_commit)

    def note_commit(self, commit):
        if commit.tenant == self.tenant:
            self.commits.append(commit)
            for change in commit.changes:
                if isinstance(change, TaskChanged):
                    self.reached[change.task_action] += 1
                    self.endings[change.task_id] += change.task_action is TaskAction.ENDED
                    if change.task_action is TaskAction.RETRIED:
                        self.endings[change.task_id] = 0

    def key(self):
        return str(next(self.numbers))

    def any_of(self, records):
        """The id of one of them."""
        return self.random.choice([each.id for each in records] or ["missing"])

    def any_task(self):
        return self.any_of(task for task in self.rows.tasks.values() if task.is_open)

    def any_run(self):
        return self.any_of(self.rows.open_runs)

    def any_worker(self):
        return self.rows.workers[self.worker_id or self.random.choice(list(WORKERS))]

    def with_times(self, terms):
        times = {name: terms[name] for name in ("not_before", "deadline") if terms.get(name)}
        return terms | {name: self.clock.time + timedelta(seconds=ahead) for name, ahead in times.items()}

    # The commands. Each reaches the writer before its first wait, so that several can share a commit.

    def submit(self, parent_run_id=None, tokens=100):
        terms = self.with_times({name: self.random.choice(values) for name, values in self.terms.items()})
        request = Submission(body="job", budget=Amounts(tokens), **terms)
        return self.submit_one(submit.Submit(self.key(), request, parent_run_id))

    async def submit_one(self, request):
        [outcome] = await submit.submit_tasks(self.fleet, self.caller, [request])
        if isinstance(outcome, Refusal):
            raise outcome
        return outcome

    def submit_child(self):
        of_children = [run for run in self.rows.open_runs if self.rows.work[run.work_id].depth]
        parent_run_id = self.any_of(self.rows.open_runs + of_children * 3)
        return self.submit(parent_run_id, self.random.choice([8, 40]))

    def update(self):
        edit = self.random.choice([*EDITS, *(("selector", each) for each in SELECTORS[2:5])])
        return steer.update_task(self.fleet, self.caller, self.any_task(), self.with_times(dict([edit])))

    def cancel(self, task_id=None):
        return steer.cancel_task(self.fleet, self.caller, task_id or self.any_task())

    def delegate(self):
        request = Start(self.any_worker().id, "job", DelegationLifecycle.ASSIGNMENT, budget=Amounts(100))
        return submit.start_delegation(self.fleet, self.caller, self.key(), request, None)

    def follow_up(self):
        started = [each.delegation_id for each in self.rows.work.values() if each.accepts_messages]
        wanted = self.random.choice(list(filter(None, started)) or ["missing"])
        return steer.follow_up_delegation(self.fleet, self.caller, self.key(), wanted, "more")

    def send_message(self):
        return steer.send_task_message(self.fleet, self.caller, self.key(), self.any_task(), "more")

    def begin(self, task_id=None):
        worker_id, ttl = self.any_worker().id, self.random.choice([40, 600])
        self.asked.append((worker_id, task_id))
        return poll.begin_run(self.fleet, self.caller, self.key(), worker_id, ttl, 0, unattended, task_id)

    def begin_many(self):
        worker_id, ttl = self.any_worker().id, self.random.choice([40, 600])
        self.asked.append((worker_id, None))
        return poll.begin_runs(self.fleet, self.caller, self.key(), worker_id, BATCH, ttl, 0, unattended)

    def pick(self):
        return self.begin(self.any_of(filter(self.rows.is_due, self.rows.queued)))

    def carry_on(self):
        progress = Progress("news", Amounts(self.random.choice([0, 20])))
        return runs.continue_run(self.fleet, self.caller, self.key(), self.any_run(), progress)

    def settle(self):
        return runs.settle_run(self.fleet, self.caller, self.any_run(), self.random.choice(SETTLEMENTS))

    def wait_for(self):
        families = {run.id: self.rows.children_of(run.work_id) for run in self.rows.open_runs}
        run_id = self.any_of(run for run in self.rows.open_runs if families[run.id])
        children = tuple(child.id for child in families.get(run_id, ())) or ("missing",)
        wait_for = WaitFor(children, any=self.random.random() < 0.3)
        settlement = Settlement(RunOutcome.COMPLETED, Disposition.WAITING, wait_for=wait_for)

        return runs.settle_run(self.fleet, self.caller, run_id, settlement)

    def lose(self):
        claim_id = self.any_of(claim for claim in self.rows.claims.values() if claim.is_open)
        return holds.release_claim(self.fleet, self.caller, claim_id)

    def report(self):
        worker_id, ready = self.any_worker().id, self.random.random() < 0.75
        return edit.report_worker_readiness(
            self.fleet, self.caller, worker_id, next(self.numbers), ready=ready, reason=None
        )

    def retrain(self):
        worker, profile = self.any_worker(), {"capabilities": self.random.choice([(X,), (Y,), (X, Y)])}
        return edit.update_worker(self.fleet, self.caller, worker.id, worker.record_version, profile)

    def resume(self):
        workers = self.rows.workers.values()
        worker = next((each for each in workers if each.status is WorkerStatus.PAUSED), self.any_worker())
        return edit.set_worker_status(
            self.fleet, self.caller, worker.id, worker.record_version, WorkerStatus.ACTIVE, None
        )

    # The steps. Each ends with a commit of commands.

    @initialize(random=st.randoms(use_true_random=True))
    def open_up(self, random):
        self.random = random
        pool = PoolSettings(Recipe("fake", {}), min=1, upkeep_interval_ms=3_600_000)
        self.run(admin.declare(self.fleet, [DeclaredPool(self.tenant, POOL, pool)]))
        self.run(self.reconcile())
        for name, (kind, profile) in WORKERS.items():
            request = Registration(name, kind, Subject(SubjectKind.EXTERNAL_SYSTEM, name), None, profile)
            self.run(register.register_workers(self.fleet, self.caller, [request]))
            fence = next(self.numbers)
            self.run(
                edit.report_worker_readiness(self.fleet, self.caller, name, fence, ready=True, reason=None)
            )
        self.prepare()
        self.rows = self.run(self.read())
        self.send(["submit"] * 5 + ["begin"] * 3)

    def prepare(self):
        """Makes what the `terms` name."""

    @rule(names=batches)
    def send(self, names, worker_id=None):
        self.send_in_one_commit(names, worker_id)

    def send_in_one_commit(self, names, worker_id):
        self.asked, self.commits, self.worker_id = [], [], worker_id
        first, *steps = self.run(self.in_one_commit([getattr(self, name)() for name in names]))
        assert len(self.commits) == 1
        naive.check_step(self.rows, first)
        before = first
        for name, outcome, after in zip(names, steps[::2], steps[1::2], strict=True):
            if name in ("begin", "pick"):
                self.check_choice(before, outcome, *self.asked.pop(0), is_stale=before.tasks != first.tasks)
            elif name == "begin_many":
                self.check_batch(before, after, outcome or [], self.asked.pop(0)[0])
            naive.check_step(before, after)
            self.check_rows(after)
            before = after
        self.rows = self.run(self.read())
        self.rows.retried_after.update(before.retried_after)
        assert self.rows == before, "what the commit worked on is what it stored"
        self.check_stored()

    @rule(seconds=st.sampled_from([4, 10, 25]), is_swept=st.booleans(), names=batches)
    def pass_time(self, seconds, is_swept, names):
        self.clock.time += timedelta(seconds=seconds)
        if is_swept:
            self.sweep()
        else:
            self.is_swept = False
            self.look()
            late = (task for task in self.rows.queued if self.rows.is_due(task) and task.arrival is None)
            self.lined_up_late |= {(task.id, task.due_at) for task in late}
        self.send(names)

    @rule(seconds=st.sampled_from([0, 5]), names=batches)
    def drain(self, seconds, names):
        wanted = WorkerFilter(ids=(self.any_worker().id,))
        self.run(bulk.drain_workers(self.fleet, self.caller, wanted, seconds, None))
        self.sweep()
        self.send([*names, "resume"] if self.random.random() < 0.6 else names)

    @rule(names=batches)
    def crash(self, names):
        """Twice over, a worker fills its slots and loses all its runs."""
        worker_id = self.random.choice("ab")
        for _ in range(2):
            self.send(["begin"] * 3, worker_id)
            for claim in self.rows.claims.values():
                if claim.is_open and claim.worker_id == worker_id:
                    self.run(holds.release_claim(self.fleet, self.caller, claim.id))
                    self.look()
        self.send(["begin"] * 2, worker_id)
        self.send(names)

    @rule(names=batches)
    def cancel_message(self, names):
        live = (MessageState.QUEUED, MessageState.APPLIED)
        message_id = self.any_of(each for each in self.rows.messages.values() if each.state in live)
        self.attempt(steer.cancel_message(self.fleet, self.caller, message_id))
        self.look()
        self.send(names)

    @rule(is_swept=st.booleans(), names=batches)
    def retry(self, is_swept, names):
        ended = [task for task in self.rows.tasks.values() if not task.accepts_messages]
        wanted = TaskFilter(ids=(self.any_of(ended + [task for task in ended if task.has_children] * 3),))
        self.run(bulk_tasks.retry_tasks(self.fleet, self.caller, wanted, dry_run=False))
        self.look(may_reopen=True)
        if is_swept:
            self.sweep()
        self.send(names)

    @rule(names=batches)
    def cancel_family(self, names):
        parent_id = self.any_of(task for task in self.rows.tasks.values() if task.open_children)
        self.attempt(steer.cancel_task(self.fleet, self.caller, parent_id))
        self.look()
        self.sweep()
        self.retry(self.random.random() < 0.7, names)

    def sweep(self):
        for job in (timers, drains, expiry):
            self.run(job.sweep(self.fleet, self.leader))
        while self.run(self.store.tenants(HAS_CASCADES)):
            self.run(timers.cascade(self.leader))
        self.run(self.reconcile())
        self.is_swept = True
        before = self.rows
        self.look(may_reopen=True)
        self.reached.update("a child came back" for _ in naive.check_children_came_back(before, self.rows))
        naive.check_orphans(self.rows)
        assert all(not task.abort_by or task.abort_by > self.clock.time for task in self.rows.tasks.values())

    # Looking and judging.

    async def read(self):
        found = [await self.reader.find(each, each.select) for each in naive.TABLES]
        tables = [sorted(each, key=lambda row: row.id) for each in found]
        return naive.Rows(self.clock.time, *({each.id: each for each in table} for table in tables))

    def look(self, may_reopen=False):
        before, self.rows = self.rows, self.run(self.read())
        naive.check_step(before, self.rows, may_reopen)
        self.check_rows(self.rows)

    def check_rows(self, rows):
        naive.check_rows(rows)

    async def in_one_commit(self, commands):
        """The rows at the start, and then each command's value and the rows that it left."""

        written = defaultdict(dict)
        put, remove = Transaction.put, Transaction.remove

        def noting_put(tx, records, record):
            written[tx, records][records.key(record)] = record
            return put(tx, records, record)

        def noting_remove(tx, records, key):
            written[tx, records][key] = None
            remove(tx, records, key)

        async def rows_in(tx):
            # A query would send the transaction's writes early, and so change what is being tested.
            stored = [getattr(self.rows, field.name) for field in fields(naive.Rows)[1:]]
            merged = (old | written[tx, each] for old, each in zip(stored, naive.TABLES, strict=True))
            return naive.Rows(tx.now, *({key: row for key, row in each.items() if row} for each in merged))

        async def value_of(command):
            try:
                return (await command).value
            except Refusal:
                return None

        async def peek():
            return await self.store.write(self.caller, rows_in)

        steps = [peek(), *(step for command in commands for step in (command, peek()))]
        with patch.multiple(Transaction, put=noting_put, remove=noting_remove):
            return await asyncio.gather(*map(value_of, steps))

    def check_timers(self, rows):
        if self.is_swept:
            naive.check_timers(rows, self.lined_up_late)

    def check_taken(self, _rows, work_id, choices):
        assert work_id == next(iter(choices), None), "the best due work is the one taken"

    def check_choice(self, rows, begun, worker_id, task_id, is_stale):
        self.check_timers(rows)
        worker = rows.workers[worker_id]
        choices = [each for each in rows.choices(worker) if task_id in (None, each)]
        self.check_taken(rows, begun and begun.run.work_id, choices)
        if rows.can_bid(worker) and any(rows.is_barred(worker, each.id) for each in rows.queued):
            self.reached["barred"] += 1
        if task := begun and rows.tasks.get(begun.run.work_id):
            facts = {
                "a choice in a shared commit": is_stale and len(choices) > 1,
                "submitted and taken in one commit": task.id not in self.rows.tasks,
                "moved": task.worker_id not in (None, worker_id),
                "reserved": task.reserved_until,
                "on a machine": task.pool_name,
                "picked": task_id,
                "retried": task.failures,
                "passed over as overdue": any(
                    each.deadline <= rows.now and each.queue_id == task.queue_id for each in rows.queued
                ),
                "grandchild": task.depth > 1,
            }
            self.reached.update(fact for fact, is_so in facts.items() if is_so)

    def check_batch(self, before, after, batch, worker_id):
        self.check_choice(before, next(iter(batch), None), worker_id, None, is_stale=False)
        assert {begun.run.work_id for begun in batch} <= set(before.choices(before.workers[worker_id]))
        assert len(batch) == BATCH or not after.choices(after.workers[worker_id]), "it takes all that it may"
        if len(batch) > 1:
            self.reached["several in a batch"] += 1

    def check_wait(self, rows, task, wait):
        assert (wait and wait.reason) == rows.waiting_on(task), "waitingOn is true"

    def check_stored(self):
        async def waits():
            reasons = [wait_reasons.reason(self.fleet, self.tenant, task) for task in tasks]
            return await asyncio.gather(*(each or asyncio.sleep(0) for each in reasons))

        rows, tasks = self.rows, list(self.rows.tasks.values())
        self.check_timers(rows)
        for task, wait in zip(tasks, self.run(waits()), strict=True):
            self.check_wait(rows, task, wait)
            assert self.endings[task.id] == (not task.is_open), "every task ends once"
            self.reached[wait.reason if wait else f"task {task.end_reason}"] += 1
            if task.parent_id and not task.is_open:
                self.reached["a child ended" if task.run_id else "a child ended untaken"] += 1
        self.reached.update("waiting for children" for each in rows.work.values() if each.awaited)
        self.reached.update(f"run {run.end_reason}" for run in rows.runs.values())
        self.reached.update("drained" for run in rows.runs.values() if run.drained and not run.is_open)


@pytest.mark.timeout(900)
async def test_task_invariants_hold_whatever_happens(database, monkeypatch):
    monkeypatch.setattr("muster.store.writer.MAX_BATCH_SECONDS", 3_600)
    monkeypatch.setattr("muster.fleet.work.begin.MAX_TAKING_SECONDS", 3_600)
    reached = Counter()

    # Hypothesis draws on the constants of whatever is imported, so a short search can miss a rare case.
    for examples in (10, 40, 100):
        if INTERESTING - set(reached):
            await explore(lambda: TaskSimulation(database, reached), examples=examples, steps=15)

    assert INTERESTING - set(reached) == set()
