"""The state machine of work keeps its promises under any order of events. It needs no database."""

import itertools
from collections import Counter
from datetime import UTC, datetime, timedelta

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from muster.model.budgets import Amounts, Grant
from muster.model.changes import DelegationAction, TaskAction
from muster.model.claims import Claim
from muster.model.content import json_content
from muster.model.records import replace
from muster.model.work import events
from muster.model.work.draft import room_in_page
from muster.model.work.records import Escalation, Retry, Work
from muster.model.work.requests import Progress, Settlement, WaitFor
from muster.model.work.states import (
    DelegationLifecycle,
    DelegationState,
    Disposition,
    EndReason,
    Finish,
    MessageKind,
    MessageState,
    RunOutcome,
    WorkState,
)
from muster.model.work.transitions import step
from tests.tasks import naive

PAGE = 2
SETTLEMENTS = [
    *[Settlement(RunOutcome.COMPLETED, Disposition.WAITING, usage=Amounts(5))] * 2,
    *(Settlement(RunOutcome.COMPLETED, disposition) for disposition in (None, Disposition.COMPLETED)),
    Settlement(RunOutcome.FAILED, usage=Amounts(10)),
    Settlement(RunOutcome.FAILED, retryable=False),
    Settlement(RunOutcome.ABORTED),
    Settlement(RunOutcome.ABORTED, requeue=True),
]
MOVES = Counter(take=8, settle=4, start_child=4, wait_for=2, send=3, carry_on=3, lose=2, retry=3, cascade=3)
MOVES += Counter(["start", "withdraw", "stop", "send_and_stop", "drain", "edit", "pass_time", "blame"])
INTERESTING = {
    *TaskAction,
    *DelegationAction,
    *(f"delegation {state}" for state in DelegationState),
    *(f"task {reason}" for reason in EndReason if reason is not EndReason.HANDED_BACK),
    *(f"run {reason}" for reason in EndReason),
    *("a page turned", "an update replaced", "retried with a run open", "came back", "reported late"),
    *("an input left for the next page", "an input left by a cancelled task"),
    "came back after its parent had heard",
    *(f"finished {finish} over messages" for finish in (Finish.IF_NO_INPUTS, Finish.ALWAYS)),
}


class World(RuleBasedStateMachine):
    """Keeps in dictionaries what `fleet.work.save` keeps in tables. A seed gives moves their arguments."""

    def __init__(self, reached):
        super().__init__()
        self.reached, self.random, self.numbers = reached, None, itertools.count(1_000_000)
        self.now, self.position = datetime(2030, 1, 1, tzinfo=UTC), 0
        self.work, self.messages, self.runs, self.claims = {}, {}, {}, {}
        self.rows, self.inputs = self.read(), {}

    def new_id(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def read(self):
        return naive.Rows(self.now, *map(dict, (self.work, self.messages, self.runs, self.claims)), *[{}] * 9)

    def apply(self, work, event):
        own = {each.id: each for each in self.messages.values() if each.work_id in (work.id, work.parent_id)}
        relatives = self.runs.get(work.run_id), own, self.work.get(work.parent_id), None
        after, changes = step(
            work, event, events.Context(self.now, self.position, self.new_id, 0.5, *relatives)
        )
        self.reached.update("an update replaced" for _ in range(bool(getattr(event, "replaces", None))))
        self.reached.update(entry.action for entry in changes.entries)
        assert all(isinstance(entry.action, TaskAction) == work.is_task for entry in changes.entries)
        assert changes.entries or (work.state, work.line) == (after.state, after.line), "every move is logged"
        self.position += len(changes.entries)
        self.work[work.id] = after
        self.messages |= changes.messages
        if changes.run:
            self.runs[changes.run.id] = changes.run
        if room := room_in_page(after):
            self.reached["a page turned"] += 1
            unread = sorted(self.read().unread(work.id), key=lambda message: message.sequence)
            self.apply(after, events.TurnPage([each.id for each in unread[len(after.queue) :][:room]]))
        for relative_id, consequence in changes.events:
            self.apply(self.work[relative_id], consequence)

    def any_work(self, condition):
        """At most one."""
        found = [each for each in self.work.values() if condition(each)]
        return self.random.sample(found, min(len(found), 1))

    def running(self):
        return self.any_work(lambda each: each.has_open_run)

    def later(self, *seconds):
        ahead = self.random.choice(seconds)
        return ahead and self.now + timedelta(seconds=ahead)

    # The moves.

    def start(self, parent=None):
        choose, now = self.random.choice, self.now
        work = Work(
            self.new_id("tsk_"),
            "me",
            *(now, now, now, self.later(15, 600, 600)),
            self.new_id("msg_"),
            json_content("job"),
            Grant((), 8),
            Amounts(15 if parent else 100),
            parent_id=parent and parent.id,
            detached=choose([False, False, False, True]),
        )
        if choose([True, False, False]):
            made = self.new_id("dlg_")
            terms = {
                "lifecycle": choose(list(DelegationLifecycle)),
                "report_to_parent": choose([True, False]),
            }
            work = replace(work, id=made, delegation_id=made, worker_id="w", life_ms=15_000, **terms)
        else:
            work = replace(
                work,
                not_before=self.later(None, None, None, 8),
                timeout_seconds=choose([None, 5]),
                retry=choose([Retry(), Retry(3, 0), Retry(2, 4_000)]),
                escalations=choose([(), (Escalation(5, None, 2),)]),
            )
        self.apply(work, events.Submit())

    def start_child(self):
        for parent in self.running():
            self.start(parent)

    def take(self):
        for work in self.any_work(lambda each: each.line and (each.deadline > self.now or not each.is_task)):
            ids = self.new_id("clm_"), self.new_id("run_")
            claim = Claim(ids[0], "w", "me", None, "", None, 1, self.now, self.now, None, ids[1])
            self.claims[claim.id] = claim
            most, one_input = self.random.choice([None, 1]), self.random.random() < 0.5
            self.apply(work, events.Take(claim, "key", "request", most, one_input))
            self.check_page(work, self.runs[claim.run_id].message_ids, most, one_input)

    def carry_on(self):
        for work in self.running():
            usage, takes = Amounts(self.random.choice([0, 0, 20])), self.random.random() < 0.5
            before, one_input = self.runs[work.run_id], self.random.random() < 0.5
            self.apply(work, events.Continue(Progress("news", usage, takes, one_input)))
            if page := self.runs[work.run_id].message_ids[len(before.message_ids) :]:
                self.check_page(work, page, before.max_messages, one_input)

    def settle(self):
        for work in self.running():
            later = [Settlement(RunOutcome.FAILED, retry_after_ms=6_000)] * work.is_task
            settlement = replace(
                self.random.choice(SETTLEMENTS + later), finish=self.random.choice(list(Finish))
            )
            self.apply(work, events.Settle(settlement, "digest"))
            self.check_finish(work, settlement)

    def wait_for(self):
        for work in self.any_work(lambda each: each.has_open_run and each.has_children):
            children, is_any = self.rows.children_of(work.id), self.random.random() < 0.3
            pending = [each.id for each in children if not each.has_answered(self.runs.get(each.run_id))]
            wait_for = WaitFor(tuple(each.id for each in children), is_any)
            settlement = Settlement(RunOutcome.COMPLETED, Disposition.WAITING, wait_for=wait_for)
            is_over = is_any and len(pending) < len(children)
            self.apply(work, events.Settle(settlement, "digest", [] if is_over else pending))

    def blame(self):
        for work in self.any_work(lambda each: each.is_task and each.has_open_run and each.has_children):
            ids = tuple(each.id for each in self.rows.children_of(work.id))
            settlement = Settlement(RunOutcome.FAILED, retryable=self.random.random() < 0.3, caused_by=ids)
            self.apply(work, events.Settle(settlement, "digest", blamed=ids))

    def lose(self):
        for work in self.running():
            self.apply(work, events.Lose())

    def drain(self):
        for work in self.running():
            self.apply(work, events.Drain())

    def send(self):
        for work in self.any_work(lambda each: each.accepts_messages):
            body = json_content(self.new_id("text"))
            self.apply(work, events.Send(body))
            self.inputs[self.work[work.id].accepted_message_id] = body

    def withdraw(self):
        message = self.random.choice(list(self.rows.messages.values()))
        self.apply(self.work[message.work_id], events.Withdraw(message.id))

    def stop(self):
        for work in self.any_work(
            lambda each: each.is_open and (each.has_children or self.random.random() < 0.3)
        ):
            self.apply(work, events.Stop(notify_parent=self.random.random() < 0.5))

    def send_and_stop(self):
        for work in self.any_work(lambda each: each.has_open_run and each.accepts_messages):
            self.apply(work, events.Send(json_content("too late")))
            self.apply(self.work[work.id], events.Stop())

    def edit(self):
        for task in self.any_work(lambda each: each.is_task and each.is_open):
            self.apply(task, events.Edit({"not_before": self.later(None, 8), "priority": 1}))

    def retry(self):
        def may_be_retried(work):
            return (
                work.is_task
                and not work.accepts_messages
                and work.state is not WorkState.COMPLETED
                and (work.is_open or work.is_unheard or not work.parent_id)
            )

        for task in self.any_work(may_be_retried):
            self.reached["retried with a run open"] += task.has_open_run
            self.apply(task, events.Retry())

    def cascade(self):
        for parent in self.any_work(lambda each: each.cascade_after is not None):
            for child in self.rows.children_of(parent.id):
                if parent.accepts_messages and parent.blames(child):
                    self.apply(child, events.ParentRetried())
                    if not child.is_unheard and self.work[child.id].ended_at != child.ended_at:
                        self.reached["came back after its parent had heard"] += 1
                        self.outdated.append((parent.id, child.id))
                elif parent.accepts_messages and (child.ends_with_parent or child.is_unheard):
                    self.reached["came back" if child.ends_with_parent else "reported late"] += 1
                    self.apply(child, events.ParentRetried())
                elif not parent.is_open and not child.detached:
                    self.apply(child, events.Stop(EndReason.PARENT_ENDED))
            self.apply(self.work[parent.id], events.Cascade(None))

    def pass_time(self):
        self.now += timedelta(seconds=self.random.choice([4, 11]))
        while due := self.any_work(lambda each: each.wake_at and each.wake_at <= self.now):
            is_overrun = due[0].abort_by and due[0].abort_by <= self.now
            self.apply(due[0], events.Lose() if is_overrun else events.Tick())
            assert self.work[due[0].id] != due[0], "a timer that is due does something"

    @initialize(random=st.randoms(use_true_random=True))
    def begin(self, random):
        self.random, self.outdated = random, []
        self.play(["start", "start", "take", "start_child"])

    @rule(names=st.lists(st.sampled_from(list(MOVES.elements())), min_size=8, max_size=16))
    def play(self, names):
        for name in names:
            getattr(self, name)()
            before, self.rows = self.rows, self.read()
            self.rows.retried_after.update(before.retried_after)
            if name != "pass_time":  # That may take a task through several states.
                naive.check_step(before, self.rows, may_reopen=name in ("retry", "cascade"))
            naive.check_runs(self.rows)
            naive.check_families(self.rows, self.outdated)
            naive.check_inboxes(self.rows, PAGE)
            self.check_messages()
            self.check_reports()

    def check_page(self, work, page, most, one_input):
        """`work` and `self.rows` are from before the move."""
        expected = list(work.queue[:most])
        while one_input and not work.is_task and self.inputs_among(expected) > 1:
            self.reached["an input left for the next page"] += 1
            expected.pop()
        assert list(page) == expected, "a page is as long as it may be"

    def inputs_among(self, ids):
        return sum(self.rows.messages[each].kind is MessageKind.INPUT for each in ids)

    def check_finish(self, work, settlement):
        """`work` and `self.rows` are from before the move."""
        after, finish = self.work[work.id], settlement.finish
        says_so = settlement.disposition is Disposition.COMPLETED or (
            work.is_task and not settlement.disposition
        )
        is_finished = says_so and self.runs[work.run_id].end_reason is EndReason.DONE
        may_end = work.is_open and (
            work.is_task or (work.lifecycle is DelegationLifecycle.ASSIGNMENT and not work.stop_reason)
        )
        if not (is_finished and may_end):
            assert after.state is not WorkState.COMPLETED, "only finished work completes"
            return
        # A cancellation takes messages out of the queue, but they are as unread as before.
        left = [
            each.id
            for each in self.rows.messages.values()
            if each.work_id == work.id and not each.cancel_requested
            if each.state in (MessageState.QUEUED, MessageState.CANCELLED)
        ]
        stands_back = {Finish.IF_NO_MESSAGES: left, Finish.IF_NO_INPUTS: self.inputs_among(left)}.get(finish)
        if stands_back:
            assert after.state is not WorkState.COMPLETED, "no message is dropped unasked"
            self.reached["an input left by a cancelled task"] += bool(
                work.stop_reason and finish is Finish.IF_NO_INPUTS
            )
        elif finish is not Finish.IF_NO_MESSAGES or not work.stop_reason:
            assert after.state is WorkState.COMPLETED, "finished work ends"
            self.reached[f"finished {finish} over messages"] += bool(left)

    def check_reports(self):
        heard = Counter(
            each.source_run_id for each in self.messages.values() if each.kind is MessageKind.CHILD_COMPLETION
        )
        assert all(count == 1 for run_id, count in heard.items() if run_id), "no completion comes twice"
        for work in self.work.values():
            parent, run = self.work.get(work.parent_id), self.runs.get(work.run_id)
            is_heeded = parent and parent.accepts_messages and parent.cascade_after is None
            if (
                is_heeded
                and not work.is_task
                and work.report_to_parent
                and run
                and run.outcome is RunOutcome.COMPLETED
            ):
                was_requeued = work.queued or any(
                    self.rows.messages[each].run_id != run.id
                    or self.rows.messages[each].state is not MessageState.SETTLED
                    for each in run.message_ids
                )
                assert heard[run.id] or was_requeued, "a parent hears of a delegation's result"

    def check_messages(self):
        messages = self.rows.messages
        assert {each: messages[each].body for each in self.inputs} == self.inputs, "no input is overwritten"
        in_open_runs = {each for run in self.rows.open_runs for each in run.message_ids}
        assert in_open_runs == {each.id for each in messages.values() if each.state is MessageState.APPLIED}
        for message in messages.values():
            work = self.work[message.work_id]
            is_wanted = work.accepts_messages and not message.cancel_requested
            assert message.state is not MessageState.CANCELLED or not is_wanted, "no message is lost"
            assert message.state is not MessageState.QUEUED or is_wanted
        unread = (
            each for each in messages.values() if each.state is MessageState.QUEUED and not each.attempts
        )
        updates = Counter(each.source_run_id for each in unread if each.kind is MessageKind.CHILD_UPDATE)
        assert max(updates.values(), default=1) == 1 or self.rows.retried_after, "an update replaces the last"
        for work in self.work.values():
            is_queued = work.is_open and not work.has_open_run and self.rows.has_work(work.id)
            assert (work.state is WorkState.QUEUED) == is_queued
            self.reached[
                f"task {work.end_reason}" if work.is_task else f"delegation {work.delegation_state}"
            ] += 1
        self.reached.update(f"run {run.end_reason}" for run in self.runs.values())


def test_work_keeps_its_promises_whatever_happens(monkeypatch):
    monkeypatch.setattr("muster.model.work.draft.PAGE_MESSAGES", PAGE)
    reached = Counter()
    limits = settings(
        max_examples=300,
        stateful_step_count=10,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )

    run_state_machine_as_test(lambda: World(reached), settings=limits)

    assert INTERESTING - set(+reached) == set()


def test_a_wait_counts_a_child_that_ends_with_its_parent_and_then_comes_back():
    """The parent is cancelled, retried and suspended, all before its children have been brought back."""
    world = World(Counter())

    def apply(work_id, event):
        world.apply(world.work[work_id], event)

    def start(work_id, parent_id=None):
        times = (world.now, world.now, world.now, world.now + timedelta(days=1))
        terms = (world.new_id("msg_"), json_content("job"), Grant((), 8), Amounts())
        world.apply(Work(work_id, "me", *times, *terms, parent_id=parent_id), events.Submit())
        take(work_id)

    def take(work_id):
        ids = world.new_id("clm_"), world.new_id("run_")
        claim = Claim(ids[0], "w", "me", None, "", None, 1, world.now, world.now, None, ids[1])
        apply(work_id, events.Take(claim, "key", "request"))

    start("tsk_parent")
    start("tsk_child", "tsk_parent")
    apply("tsk_parent", events.Stop())
    apply("tsk_child", events.Stop())
    apply("tsk_parent", events.Retry())
    waiting = Settlement(RunOutcome.COMPLETED, Disposition.WAITING, wait_for=WaitFor(("tsk_child",), False))
    apply("tsk_parent", events.Settle(waiting, "digest", ["tsk_child"]))
    apply("tsk_child", events.Settle(Settlement(RunOutcome.ABORTED), "digest"))
    apply("tsk_child", events.ParentRetried())
    apply("tsk_parent", events.Cascade(None))
    assert world.work["tsk_parent"].state is WorkState.SUSPENDED

    take("tsk_child")
    apply("tsk_child", events.Settle(Settlement(RunOutcome.COMPLETED), "digest"))

    assert world.work["tsk_parent"].state is WorkState.QUEUED
