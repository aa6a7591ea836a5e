"""What should hold of a tenant's rows, worked out the slow way and with none of the product's choosing."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from muster.model.eligibility import WorkerStatus
from muster.model.work.states import EndReason, MessageKind, MessageState, RunOutcome, WorkState
from muster.store.queries.claims import CLAIMS
from muster.store.queries.pools import LEASES, MACHINES
from muster.store.queries.queues import BACKLOG_SIZES, NODES, QUEUES, TURNS
from muster.store.queries.throttles import BUCKETS, THROTTLES
from muster.store.queries.work import MESSAGES, RUNS, WORK
from muster.store.queries.workers import WORKERS

TABLES = (WORK, MESSAGES, RUNS, CLAIMS, WORKERS, LEASES, MACHINES, QUEUES, BACKLOG_SIZES)
TABLES += (THROTTLES, BUCKETS, NODES, TURNS)


def matches(selector, worker):
    labels = {label.key: label.value for label in worker.labels}
    return (
        (selector.ids is None or worker.id in selector.ids)
        and (selector.kinds is None or worker.kind in selector.kinds)
        and set(selector.capabilities or ()) <= {each.ref for each in worker.capabilities}
        and all(labels.get(match.key) in match.values for match in selector.labels or ())
    )


def keeps_its_place(run):
    """One that FAILED and is handed back has said when to retry."""
    is_undone = run.end_reason in (EndReason.HANDED_BACK, EndReason.RUN_LOST)
    return is_undone and run.outcome is RunOutcome.ABORTED


@dataclass
class Rows:
    """Each table by id, in the order of `TABLES`."""

    now: datetime
    work: dict
    later_messages: dict
    runs: dict
    claims: dict
    workers: dict
    leases: dict
    machines: dict
    queues: dict
    sizes: dict
    throttles: dict
    buckets: dict
    nodes: dict
    turns: dict

    @cached_property
    def retried_after(self):
        """For each task that has been retried, its last run before that. `check_step` carries it on."""
        return {}

    @cached_property
    def tasks(self):
        return {each.id: each for each in self.work.values() if each.is_task}

    @cached_property
    def messages(self):
        return {each.message_id: each.first_message for each in self.work.values()} | self.later_messages

    @property
    def open_runs(self):
        return [run for run in self.runs.values() if run.ended_at is None]

    @property
    def queued(self):
        return [task for task in self.tasks.values() if task.state is WorkState.QUEUED]

    def runs_of(self, work_id):
        return [run for run in self.runs.values() if run.work_id == work_id]

    def unread(self, work_id):
        inbox = (each for each in self.messages.values() if each.work_id == work_id)
        return [each for each in inbox if each.state is MessageState.QUEUED]

    def children_of(self, work_id):
        return [each for each in self.work.values() if each.parent_id == work_id]

    def has_work(self, work_id):
        return bool(self.unread(work_id)) and not self.work[work_id].awaited

    def load(self, worker):
        return sum(self.claims[run.claim_id].worker_id == worker.id for run in self.open_runs)

    def can_bid(self, worker):
        return (
            worker.status is WorkerStatus.ACTIVE
            and worker.ready
            and self.load(worker) < worker.max_concurrent
        )

    def is_suspect(self, work_id):
        """Lost twice in a row. A run that is handed back breaks no row, unless it says when to retry."""
        since = (run for run in self.runs_of(work_id) if run.id > self.retried_after.get(work_id, ""))
        ended = sorted((run for run in since if run.ended_at), key=lambda run: run.id)
        endings = [
            run.end_reason
            for run in ended
            if not keeps_its_place(run) or run.end_reason is EndReason.RUN_LOST
        ]
        return (
            work_id in self.work and self.work[work_id].is_live and endings[-2:] == [EndReason.RUN_LOST] * 2
        )

    def suspects_of(self, worker):
        own = (run for run in self.open_runs if self.claims[run.claim_id].worker_id == worker.id)
        return [run for run in own if self.is_suspect(run.work_id)]

    def is_barred(self, worker, work_id):
        return self.is_suspect(work_id) and bool(self.suspects_of(worker))

    def has_machine_for(self, work):
        busy = {lease.machine_id for lease in self.leases.values() if lease.ended_at is None}
        return not work.pool_name or any(
            machine.is_serving and machine.id not in busy for machine in self.machines.values()
        )

    def runs_under(self, use):
        return [run for run in self.runs.values() if use in self.work[run.work_id].throttles]

    def is_full(self, use):
        throttle, runs = self.throttles[use.name], self.runs_under(use)
        most, rate = throttle.max_running, throttle.rate
        if most is not None and sum(run.is_open for run in runs) >= most:
            return True
        return bool(rate) and sum(self.now - run.began_at < rate.window for run in runs) >= rate.count

    def is_held(self, task):
        """A poll runs no timer, so a rate holds until the job has come to it."""
        buckets = (self.buckets[use.id] for use in task.throttles)
        is_awaiting_the_job = any(each.wake_at and each.wake_at <= self.now for each in buckets)
        return is_awaiting_the_job or any(map(self.is_full, task.throttles))

    def is_due(self, task):
        return max(task.due_at, task.not_before or task.due_at) <= self.now

    def is_on_offer(self, task):
        """A poll runs no timer. It passes over what is overdue, and what the timers have yet to line up."""
        is_lined_up = task.arrival is not None and task.cascade_after is None
        return self.is_due(task) and is_lined_up and task.deadline > self.now

    def is_kept(self, task):
        """For its last worker, as long as that still matches."""
        is_reserved = task.reserved_until is not None and task.reserved_until > self.now
        return is_reserved and matches(task.selector, self.workers[task.worker_id])

    def choices(self, worker):
        """The ids of the work that it could take, the best first."""
        ranked = [
            (-task.priority, task.arrival, task.id)
            for task in self.queued
            if self.is_on_offer(task) and matches(task.selector, worker) and self.has_machine_for(task)
            if not task.reserved_until or task.worker_id == worker.id
            if not self.is_barred(worker, task.id) and not self.is_held(task)
        ]
        running = {run.work_id for run in self.open_runs}
        for each in self.work.values():
            is_its_own = each.worker_id == worker.id and not each.is_task
            is_its_own = is_its_own and not self.is_barred(worker, each.id)
            if is_its_own and each.id not in running and self.has_work(each.id):
                ranked.append((0, min(message.arrival for message in self.unread(each.id)), each.id))
        return [work_id for *_, work_id in sorted(ranked)] if self.can_bid(worker) else []

    def waiting_on(self, task):
        if task.state is not WorkState.QUEUED:
            return None
        if not self.is_due(task):
            return "NOT_DUE"
        if any(map(self.is_full, task.throttles)):
            return "THROTTLED"
        takers = [worker for worker in self.workers.values() if matches(task.selector, worker)]
        if self.is_kept(task):
            takers = [self.workers[task.worker_id]]
        if not any(self.can_bid(each) and not self.is_barred(each, task.id) for each in takers):
            return "NO_ELIGIBLE_WORKER" if takers else "NO_MATCHING_WORKER"
        return "NOT_TAKEN" if self.has_machine_for(task) else "NO_MACHINE"

    def gone_from(self, work_id):
        """Of its budget: what its runs used, and what its children used or still reserve."""
        gone = sum(run.usage.tokens for run in self.runs_of(work_id))
        for child in self.work.values():
            if child.parent_id == work_id:
                used = self.gone_from(child.id)
                may_spend = child.ended_at is None or child.run_began_at is not None
                gone += max(used, child.budget.tokens if may_spend else 0)
        return gone


def check_rows(rows):
    for check in (check_runs, _check_slots, _check_counts, check_families, check_inboxes):
        check(rows)


def check_runs(rows):
    for task in rows.tasks.values():
        runs = rows.runs_of(task.id)
        open_runs = [run for run in runs if run.ended_at is None]
        assert bool(task.delegation_id) == bool(runs), "a task is a delegation from its first run on"
        assert len(open_runs) <= 1, "one open run for a task"
        counted = (run for run in runs if run.id > rows.retried_after.get(task.id, ""))
        assert task.failures == sum(
            run.end_reason in (EndReason.RUN_FAILED, EndReason.TIMED_OUT) for run in counted
        )
        if task.ended_at:
            assert not rows.unread(task.id)
            assert all(task.state is WorkState.EXPIRED and run.abort_requested for run in open_runs)
            continue
        assert task.failures < task.retry.max_attempts
        if open_runs:
            assert task.state is WorkState.RUNNING
            assert task.worker_id == rows.claims[open_runs[0].claim_id].worker_id
        elif not runs or rows.has_work(task.id):
            assert task.state is WorkState.QUEUED
        else:
            assert task.state is WorkState.SUSPENDED


def _check_slots(rows):
    claims = [claim for claim in rows.claims.values() if claim.ended_at is None]
    leases = [lease for lease in rows.leases.values() if lease.ended_at is None]
    assert {claim.id for claim in claims} == {run.claim_id for run in rows.open_runs}
    assert {lease.id for lease in leases} == {claim.lease_id for claim in claims} - {None}
    assert len({lease.machine_id for lease in leases}) == len(leases), "no machine is over-booked"
    for worker in rows.workers.values():
        assert worker.open_claims == rows.load(worker) <= worker.max_concurrent, "no worker is over-booked"
        assert len(rows.suspects_of(worker)) <= 1, "one at a time of the work that was lost twice"
    for run in rows.open_runs:
        assert bool(rows.claims[run.claim_id].lease_id) == bool(rows.work[run.work_id].pool_name)


def _check_counts(rows):
    recount = Counter((task.selector, task.pool_name) for task in rows.queued)
    kept = Counter({(queue.selector, queue.pool_name): queue.queued for queue in rows.queues.values()})
    assert kept == recount, "each queue's count"
    assert all((task.selector, task.pool_name) in kept for task in rows.tasks.values())
    for size in rows.sizes.values():
        assert (size.queued, size.queues) == (recount.total(), len(recount)), "the tenant's counts"


def check_families(rows, outdated=()):
    """`outdated` has a parent's and a child's ids for each end that was heard, and then undone by a retry."""
    heard = Counter(
        (each.work_id, each.source_id)
        for each in rows.messages.values()
        if each.kind is MessageKind.CHILD_COMPLETION
    )
    heard.subtract(outdated)
    for child in rows.tasks.values():
        if parent := rows.work.get(child.parent_id):
            is_listening = parent.accepts_messages and parent.cascade_after is None
            times, has_ended = heard[parent.id, child.id], child.ended_at is not None
            assert times == has_ended if is_listening else times <= has_ended, "a parent hears once"
            assert child.is_unheard == (has_ended and not times)
    for delegation in rows.work.values():
        assert delegation.committed.tokens == rows.gone_from(delegation.id), "a parent's committed budget"


def check_inboxes(rows, page=100):
    for each in rows.work.values():
        unread = sorted(rows.unread(each.id), key=lambda message: message.sequence)
        inputs = sum(message.kind is MessageKind.INPUT for message in unread)
        assert (each.queued, each.queued_inputs) == (len(unread), inputs), "an inbox's counts"
        assert each.queue == tuple(message.id for message in unread[:page])
        children = rows.children_of(each.id)
        assert each.open_children == sum(not child.ended_at or bool(child.run_began_at) for child in children)
        if each.awaited and each.accepts_messages:
            awaited = [child for child in children if child.awaited_by == each.run_id]
            has_answered = (child.ended_at and not child.ends_with_parent for child in awaited)
            assert not any(has_answered), "an answer is counted"
            assert each.awaited <= len(awaited), "a wait can end"
            assert not inputs, "an input ends a wait"


def check_orphans(rows):
    """Once they have been swept."""
    for task in rows.tasks.values():
        parent = rows.work.get(task.parent_id)
        is_orphan = bool(parent and parent.ended_at and parent.state is not WorkState.COMPLETED)
        if is_orphan and not task.detached and task.id not in rows.retried_after:
            assert task.ended_at or rows.runs[task.run_id].abort_requested, "a child ends with its parent"
        if task.end_reason is EndReason.PARENT_ENDED:
            assert not task.detached
            assert is_orphan or parent.stop_reason


def check_children_came_back(before, after):
    """Once they have been swept. Yields those that did."""
    for was in before.tasks.values():
        parent = before.work.get(was.parent_id)
        if was.ends_with_parent and parent.is_open and after.work[parent.id].is_open:
            assert after.tasks[was.id].stop_reason is not EndReason.PARENT_ENDED
            yield was


def check_step(before, after, may_reopen=False):
    """Between two moments, with at most one command of a caller."""
    after.retried_after.update(before.retried_after)
    for was in before.tasks.values():
        task = after.tasks[was.id]
        is_reopened = task.accepts_messages or (was.ended_at and task.state is not was.state)
        if may_reopen and not was.accepts_messages and is_reopened:
            assert was.state is not WorkState.COMPLETED
            assert was.is_unheard or not was.parent_id or was.is_open or was.blamed_by
            ended_runs = [run.id for run in before.runs_of(task.id) if run.ended_at]
            after.retried_after[task.id] = max(ended_runs, default="")
            continue
        if was.ended_at:
            assert (task.state, task.ended_at) == (was.state, was.ended_at), "a task ends for good"
        elif task.state is WorkState.QUEUED and was.state is WorkState.RUNNING and after.is_due(task):
            if keeps_its_place(after.runs[was.run_id]):
                assert task.arrival == was.arrival, "it keeps its place"
            else:
                assert all((each.arrival or 0) < task.arrival for each in before.queued), (
                    "it goes to the back"
                )
        for step in was.escalations[: len(was.escalations) - len(task.escalations)][-1:]:
            assert task.first_due_at + timedelta(seconds=step.after_seconds) <= after.now, "none is early"
            assert step.selector in (None, task.selector)
            assert step.priority in (None, task.priority)


def check_timers(rows, lined_up_late):
    """Once they have been served. `lined_up_late` are the tasks that commands overtook before then."""
    for task in rows.tasks.values():
        assert task.ended_at or task.deadline > rows.now, "a deadline is kept"
        if task.run_began_at and task.timeout_seconds:
            is_late = rows.now >= task.run_began_at + timedelta(seconds=task.timeout_seconds)
            assert rows.runs[task.run_id].abort_requested or not is_late, "a time-out is kept"
    for task in rows.queued:
        waited = (rows.now - task.first_due_at).total_seconds()
        assert all(step.after_seconds > waited for step in task.escalations), "no escalation is late"
        assert not task.reserved_until or task.reserved_until > rows.now, "a reservation ends"
        assert (task.arrival is not None) == rows.is_due(task), "it is in line just when it is due"
    prompt = (task for task in rows.queued if (task.id, task.due_at) not in lined_up_late)
    in_line = sorted(filter(rows.is_due, prompt), key=lambda task: task.arrival)
    assert in_line == sorted(in_line, key=lambda task: task.due_at), "the longest waiting is ahead"
