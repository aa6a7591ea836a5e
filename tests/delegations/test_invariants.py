"""What delegations promise holds under any order of messages, runs, children, losses and time."""

import itertools
from collections import Counter, defaultdict
from datetime import timedelta
from functools import partial

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, precondition, rule

from muster.fleet import expiry, holds
from muster.fleet.wakeups.waiters import unattended
from muster.fleet.work import poll, runs, steer, submit
from muster.fleet.work.read import WorkReader
from muster.fleet.workers import edit, register
from muster.model.budgets import Amounts
from muster.model.content import json_content
from muster.model.subjects import Subject, SubjectKind
from muster.model.work.lists import DelegationFilter
from muster.model.work.requests import Progress, Settlement, Start
from muster.model.work.states import (
    DelegationLifecycle,
    DelegationState,
    Disposition,
    MessageKind,
    MessageState,
    RunOutcome,
)
from muster.model.worker_requests import Registration
from muster.model.workers import WorkerKind
from muster.store.queries.claims import CLAIMS
from muster.store.queries.due_rows import DueRows
from muster.store.queries.work import MESSAGES, RUNS, WORK
from muster.store.queries.workers import WORKERS
from tests.support.simulation import Simulation, explore

pytestmark = pytest.mark.heavy

WORKER, SLOTS = "agent", 3
picks = st.integers(0, 10)
tokens = st.sampled_from([0, 10, 40, 120])
settlements = st.sampled_from(
    [
        Settlement(RunOutcome.COMPLETED, Disposition.COMPLETED),
        Settlement(RunOutcome.COMPLETED, Disposition.WAITING, usage=Amounts(30)),
        Settlement(RunOutcome.FAILED),
        Settlement(RunOutcome.ABORTED),
        Settlement(RunOutcome.ABORTED, requeue=True),
    ]
)


def newest(items, pick):
    """Small picks, which Hypothesis prefers, choose what was made last."""
    return list(items)[-1 - pick % len(items)]


class DelegationSimulation(Simulation):
    def __init__(self, database, reached):
        super().__init__(database)
        self.reached = reached
        self.keys = map(str, itertools.count())
        self.acknowledged, self.may_be_cancelled, self.sealed_at = {}, set(), {}
        self.delegations, self.messages, self.runs, self.claims = {}, {}, {}, {}
        self.receipts = []

    @property
    def open_runs(self):
        return [run for run in self.runs.values() if run.is_open]

    def send(self, command, body):
        if committed := self.attempt(command):
            self.acknowledged[committed.value.message.id] = body
            self.receipts.append(committed.value.delegation)
        return committed

    def start(self, lifecycle, budget, parent_run_id):
        key = next(self.keys)
        request = Start(WORKER, {"key": key}, lifecycle, budget=Amounts(budget))
        return self.send(
            submit.start_delegation(self.fleet, self.caller, key, request, parent_run_id), request.body
        )

    @initialize(lifecycle=st.sampled_from(DelegationLifecycle), children=st.integers(1, 2))
    def register(self, lifecycle, children):
        subject = Subject(SubjectKind.EXTERNAL_SYSTEM, WORKER)
        request = Registration(WORKER, WorkerKind.SERVICE_ACCOUNT, subject, None, {"max_concurrent": SLOTS})
        self.run(register.register_workers(self.fleet, self.caller, [request]))
        self.run(edit.report_worker_readiness(self.fleet, self.caller, WORKER, 1, ready=True, reason=None))
        self.start_root(lifecycle)
        for _ in range(children):
            self.holds()
            self.start_child(len(self.open_runs) - 1, DelegationLifecycle.ASSIGNMENT, 40)

    @rule(lifecycle=st.sampled_from(DelegationLifecycle))
    def start_root(self, lifecycle):
        self.start(lifecycle, 100, None)
        self.begin_run()

    @precondition(lambda self: self.open_runs)
    @rule(pick=picks, lifecycle=st.sampled_from(DelegationLifecycle), budget=tokens)
    def start_child(self, pick, lifecycle, budget):
        run = newest(self.open_runs, pick)
        left = self.delegations[run.work_id].budget.tokens - self.gone_from(run.work_id)
        started = self.start(lifecycle, budget, run.id)
        assert not (started and budget > left), "no budget is over-reserved"
        self.reached["child" if started else "over budget"] += 1
        self.begin_run()

    @rule(pick=picks)
    def follow_up(self, pick):
        key, delegation = next(self.keys), newest(self.delegations.values(), pick)
        sent = self.send(steer.follow_up_delegation(self.fleet, self.caller, key, delegation.id, key), key)
        assert bool(sent) == (delegation.id not in self.sealed_at)

    @rule(pick=picks)
    def cancel(self, pick):
        message_id = newest(self.messages, pick)
        self.may_be_cancelled.add(message_id)
        self.receipts.append(
            self.run(steer.cancel_message(self.fleet, self.caller, message_id)).value.delegation
        )

    @rule(pick=picks)
    def stop(self, pick):
        stop = steer.stop_delegation(
            self.fleet, self.caller, next(self.keys), newest(self.delegations, pick), 0, unattended
        )
        self.receipts.append(self.run(stop).value.delegation)

    @rule()
    def begin_run(self):
        self.attempt(poll.begin_run(self.fleet, self.caller, next(self.keys), WORKER, 60, 0, unattended))

    @precondition(lambda self: self.open_runs)
    @rule(pick=picks, used=tokens, take=st.booleans())
    def continue_run(self, pick, used, take):
        run_id = newest(self.open_runs, pick).id
        self.run(
            runs.continue_run(
                self.fleet, self.caller, next(self.keys), run_id, Progress("news", Amounts(used), take)
            )
        )

    @precondition(lambda self: self.open_runs)
    @rule(pick=picks, settlement=settlements)
    def settle(self, pick, settlement):
        self.run(runs.settle_run(self.fleet, self.caller, newest(self.open_runs, pick).id, settlement))

    @rule(pick=picks, settlement=settlements)
    def settle_any_run(self, pick, settlement):
        self.attempt(runs.settle_run(self.fleet, self.caller, newest(self.runs, pick), settlement))

    @rule(pick=picks)
    def lose_claim(self, pick):
        self.run(holds.release_claim(self.fleet, self.caller, newest(self.claims, pick)))
        self.begin_run()

    @rule()
    def let_runs_expire(self):
        self.clock.time += timedelta(seconds=45)
        self.run(
            self.leader.write(
                self.tenant, partial(expiry.expire, self.fleet, self.leader, CLAIMS, DueRows(50))
            )
        )

    def gone_from(self, delegation_id):
        """Worked out from the runs alone, with none of the sums that the store keeps."""
        gone = sum(run.usage.tokens for run in self.runs.values() if run.work_id == delegation_id)
        for child in self.delegations.values():
            if child.parent_id == delegation_id:
                gone += max(self.gone_from(child.id), child.budget.tokens if child.is_open else 0)
        return gone

    def read(self, records):
        return {each.id: each for each in self.run(self.reader.find(records, records.select.order_by("id")))}

    @invariant()
    def holds(self):
        self.delegations, self.messages, self.runs, self.claims = map(
            self.read, (WORK, MESSAGES, RUNS, CLAIMS)
        )
        firsts = {each.message_id: each.first_message for each in self.delegations.values()}
        self.messages = dict(sorted((firsts | self.messages).items()))
        self.check_no_message_is_lost()
        self.check_runs_and_claims()
        self.check_reports()
        head = self.run(self.store.head(self.tenant))
        page = self.run(WorkReader(self.fleet, self.caller).delegations(DelegationFilter(), 100, None))
        for summary in [*page.nodes, *(each for each in self.receipts if each.watermark == head)]:
            self.check_summary(summary)
        self.receipts.clear()

    def check_no_message_is_lost(self):
        for message_id, body in self.acknowledged.items():
            assert self.messages[message_id].body == json_content(body)
        for message in self.messages.values():
            delegation = self.delegations[message.work_id]
            assert message.sequence <= self.sealed_at.get(delegation.id, message.sequence), (
                "none after the seal"
            )
            match message.state:
                case MessageState.QUEUED:
                    assert message.id in delegation.queue
                    assert delegation.accepts_messages
                case MessageState.SETTLED:
                    assert message.id in self.runs[message.run_id].message_ids
                    assert not self.runs[message.run_id].is_open
                case MessageState.CANCELLED:
                    assert message.id in self.may_be_cancelled or not delegation.accepts_messages
        for delegation in self.delegations.values():
            children = [each for each in self.delegations.values() if each.parent_id == delegation.id]
            assert delegation.open_children == sum(each.is_open for each in children)
            assert delegation.queued == len(delegation.queue)
            if not delegation.accepts_messages:
                self.sealed_at.setdefault(delegation.id, delegation.sequence)

    def check_runs_and_claims(self):
        in_open_runs = sorted(message_id for run in self.open_runs for message_id in run.message_ids)
        assert in_open_runs == [
            each.id for each in self.messages.values() if each.state is MessageState.APPLIED
        ]
        assert {run.claim_id for run in self.open_runs} == {
            each.id for each in self.claims.values() if each.is_open
        }
        assert self.read(WORKERS)[WORKER].load == len(self.open_runs) <= SLOTS
        for run in self.open_runs:
            if self.gone_from(run.work_id) > self.delegations[run.work_id].budget.tokens:
                assert (run.budget_exhausted, run.abort_requested) == (True, True)
        self.reached.update(f"attempt {run.attempt}" for run in self.open_runs)

    def check_reports(self):
        completions = Counter(
            each.source_run_id for each in self.messages.values() if each.kind is MessageKind.CHILD_COMPLETION
        )
        settled_by = {each.run_id for each in self.messages.values() if each.state is MessageState.SETTLED}
        for run in self.runs.values():
            parent = self.delegations.get(self.delegations[run.work_id].parent_id)
            assert completions[run.id] <= (0 if run.is_open else 1)
            if parent and parent.accepts_messages and run.id in settled_by:
                assert completions[run.id] == 1
                self.reached["completion"] += 1

    def check_summary(self, summary):
        by_state = defaultdict(list)
        inbox = [each for each in self.messages.values() if each.work_id == summary.id]
        for message in sorted(inbox, key=lambda each: each.sequence):
            by_state[message.state].append(message)
        own = [run for run in self.runs.values() if run.work_id == summary.id]
        is_running = any(run.is_open for run in own)

        assert summary.accepted_message == max(inbox, key=lambda each: each.sequence)
        assert summary.pending_message == next(iter(by_state[MessageState.QUEUED]), None)
        assert summary.run == (own[-1] if own else None)
        assert summary.committed.tokens == self.gone_from(summary.id)
        if is_running:
            assert summary.applied_message == by_state[MessageState.APPLIED][-1]
        elif summary.applied_message:
            assert summary.applied_message.state in (MessageState.SETTLED, MessageState.CANCELLED)
        assert is_running == (summary.state in (DelegationState.ACTIVE, DelegationState.STOPPING))
        assert (summary.state is DelegationState.STARTING) == (
            not is_running and bool(summary.pending_message)
        )
        self.reached[summary.state] += 1


async def test_invariants_hold_whatever_happens(database):
    reached = Counter()

    await explore(lambda: DelegationSimulation(database, reached), examples=30, steps=30)

    assert {"STARTING", "ACTIVE", "STOPPING", "STOPPED", "child", "completion", "attempt 2"} <= set(reached)
