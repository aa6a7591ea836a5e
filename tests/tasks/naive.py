"""What should hold of a tenant's rows, worked out the slow way and with none of the product's choosing."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

from muster.model.delegations import DelegationState, EndReason, MessageKind, MessageState
from muster.model.eligibility import WorkerStatus
from muster.model.tasks import TaskState
from muster.store.queries.claims import CLAIMS
from muster.store.queries.delegations import DELEGATIONS, MESSAGES, RUNS
from muster.store.queries.pools import LEASES, MACHINES
from muster.store.queries.tasks import BACKLOG_SIZES, QUEUES, TASKS
from muster.store.queries.workers import WORKERS

TABLES = (TASKS, DELEGATIONS, MESSAGES, RUNS, CLAIMS, WORKERS, LEASES, MACHINES, QUEUES, BACKLOG_SIZES)


def matches(selector, worker):
    labels = {label.key: label.value for label in worker.labels}
    return (
        (selector.ids is None or worker.id in selector.ids)
        and (selector.kinds is None or worker.kind in selector.kinds)
        and set(selector.capabilities or ()) <= {each.ref for each in worker.capabilities}
        and all(labels.get(match.key) in match.values for match in selector.labels or ())
    )


@dataclass
class Rows:
    """Each table by id, in the order of `TABLES`."""

    now: datetime
    tasks: dict
    delegations: dict
    messages: dict
    runs: dict
    claims: dict
    workers: dict
    leases: dict
    machines: dict
    queues: dict
    sizes: dict

    @property
    def open_runs(self):
        return [run for run in self.runs.values() if run.ended_at is None]

    @property
    def queued(self):
        return [task for task in self.tasks.values() if task.state is TaskState.QUEUED]

    def runs_of(self, delegation_id):
        return [run for run in self.runs.values() if run.delegation_id == delegation_id]

    def unread(self, delegation_id):
        inbox = (each for each in self.messages.values() if each.delegation_id == delegation_id)
        return [each for each in inbox if each.state is MessageState.QUEUED]

    def children_of(self, delegation_id):
        return [task for task in self.tasks.values() if task.parent_id == delegation_id]

    def has_work(self, delegation_id):
        return bool(self.unread(delegation_id)) and not self.delegations[delegation_id].awaited

    def load(self, worker):
        return sum(self.claims[run.claim_id].worker_id == worker.id for run in self.open_runs)

    def can_bid(self, worker):
        return (
            worker.status is WorkerStatus.ACTIVE
            and worker.ready
            and self.load(worker) < worker.max_concurrent
        )

    def is_suspect(self, delegation_id):
        """Lost twice in a row. A run that is handed back breaks no row, unless it says when to retry."""
        ended = sorted((run for run in self.runs_of(delegation_id) if run.ended_at), key=lambda run: run.id)
        endings = [
            run.ending for run in ended if run.ending is not EndReason.HANDED_BACK or run.retry_after_ms
        ]
        return endings[-2:] == [EndReason.RUN_LOST] * 2

    def suspects_of(self, worker):
        own = (run for run in self.open_runs if self.claims[run.claim_id].worker_id == worker.id)
        return [run for run in own if self.is_suspect(run.delegation_id)]

    def is_barred(self, worker, delegation_id):
        return self.is_suspect(delegation_id) and bool(self.suspects_of(worker))

    def has_machine_for(self, work):
        busy = {lease.machine_id for lease in self.leases.values() if lease.ended_at is None}
        return not work.pool_name or any(
            machine.is_serving and machine.id not in busy for machine in self.machines.values()
        )

    def is_due(self, task):
        return max(task.due_at, task.not_before or task.due_at) <= self.now

    def is_on_offer(self, task):
        """A poll runs no timer. It passes over what is overdue, and what the timers have yet to line up."""
        return self.is_due(task) and task.arrival is not None and task.deadline > self.now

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
            if not self.is_barred(worker, task.delegation_id)
        ]
        running = {run.delegation_id for run in self.open_runs}
        for each in self.delegations.values():
            is_its_own = each.worker_id == worker.id and each.task_id is None
            is_its_own = is_its_own and not self.is_barred(worker, each.id)
            if is_its_own and each.id not in running and self.has_work(each.id):
                ranked.append((0, min(message.arrival for message in self.unread(each.id)), each.id))
        return [work_id for *_, work_id in sorted(ranked)] if self.can_bid(worker) else []

    def waiting_on(self, task):
        if task.state is not TaskState.QUEUED:
            return None
        if not self.is_due(task):
            return "NOT_DUE"
        takers = [worker for worker in self.workers.values() if matches(task.selector, worker)]
        if self.is_kept(task):
            takers = [self.workers[task.worker_id]]
        if not any(self.can_bid(each) and not self.is_barred(each, task.delegation_id) for each in takers):
            return "NO_ELIGIBLE_WORKER" if takers else "NO_MATCHING_WORKER"
        return "NOT_TAKEN" if self.has_machine_for(task) else "NO_MACHINE"

    def gone_from(self, delegation_id):
        """Of its budget: what its runs used, and what its children used or still reserve."""
        gone = sum(run.usage.tokens for run in self.runs_of(delegation_id))
        for child in self.tasks.values():
            if child.parent_id == delegation_id:
                used = self.gone_from(child.delegation_id) if child.delegation_id else 0
                may_spend = child.ended_at is None or child.run_began_at is not None
                gone += max(used, child.budget.tokens if may_spend else 0)
        return gone


def check_rows(rows):
    for check in (_check_runs, _check_slots, _check_counts, _check_families, _check_inboxes):
        check(rows)


def _check_runs(rows):
    carriers = Counter(each.task_id for each in rows.delegations.values())
    for task in rows.tasks.values():
        runs = rows.runs_of(task.delegation_id)
        open_runs = [run for run in runs if run.ended_at is None]
        assert carriers[task.id] == bool(runs), "one delegation for a task"
        assert len(open_runs) <= 1, "one open run for a task"
        assert task.failures == sum(run.ending in (EndReason.RUN_FAILED, EndReason.TIMED_OUT) for run in runs)
        if task.ended_at:
            assert not rows.unread(task.delegation_id)
            assert all(task.state is TaskState.EXPIRED and run.abort_requested for run in open_runs)
            continue
        assert task.failures < task.retry.max_attempts
        if open_runs:
            assert task.state is TaskState.RUNNING
            assert task.worker_id == rows.claims[open_runs[0].claim_id].worker_id
        elif not runs or rows.has_work(task.delegation_id):
            assert task.state is TaskState.QUEUED
        else:
            assert task.state is TaskState.SUSPENDED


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
        assert bool(rows.claims[run.claim_id].lease_id) == bool(rows.delegations[run.delegation_id].pool_name)


def _check_counts(rows):
    recount = Counter((task.selector, task.pool_name) for task in rows.queued)
    kept = Counter({(queue.selector, queue.pool_name): queue.queued for queue in rows.queues.values()})
    assert kept == recount, "each queue's count"
    assert all((task.selector, task.pool_name) in kept for task in rows.tasks.values())
    for size in rows.sizes.values():
        assert (size.queued, size.queues) == (recount.total(), len(recount)), "the tenant's counts"


def _check_families(rows):
    heard = Counter(
        (each.delegation_id, each.source_task_id)
        for each in rows.messages.values()
        if each.kind is MessageKind.CHILD_COMPLETION
    )
    for child in rows.tasks.values():
        if parent := rows.delegations.get(child.parent_id):
            is_listening = parent.ended_at is None and not parent.stop_requested
            times, has_ended = heard[parent.id, child.id], child.ended_at is not None
            assert times == has_ended if is_listening else times <= has_ended, "a parent hears once"
    for delegation in rows.delegations.values():
        assert delegation.committed.tokens == rows.gone_from(delegation.id), "a parent's committed budget"


def _check_inboxes(rows):
    for each in rows.delegations.values():
        unread = sorted(rows.unread(each.id), key=lambda message: message.sequence)
        inputs = sum(message.kind is MessageKind.INPUT for message in unread)
        assert (each.queued, each.queued_inputs) == (len(unread), inputs), "an inbox's counts"
        assert each.queue == tuple(message.id for message in unread)
        children = rows.children_of(each.id)
        assert each.open_children == sum(not child.ended_at or bool(child.run_began_at) for child in children)
        if each.awaited and each.accepts_messages:
            awaited = [child for child in children if child.awaited_by == each.run_id]
            assert not any(child.ended_at for child in awaited) or each.awaited == sum(
                not child.ended_at for child in awaited
            )
            assert each.awaited <= len(awaited), "a wait can end"
            assert not inputs, "an input ends a wait"


def check_orphans(rows):
    """Once they have been swept."""
    for task in rows.tasks.values():
        parent = rows.delegations.get(task.parent_id)
        is_orphan = bool(parent and parent.ended_at and parent.state is not DelegationState.COMPLETED)
        if is_orphan and not task.detached:
            assert task.ended_at or rows.runs[task.run_id].abort_requested, "a child ends with its parent"
        if task.end_reason is EndReason.PARENT_ENDED:
            assert not task.detached
            assert is_orphan or rows.tasks[parent.task_id].state is TaskState.EXPIRED


def check_step(before, after):
    """Between two moments, with at most one command of a caller."""
    for was in before.tasks.values():
        task = after.tasks[was.id]
        if was.ended_at:
            assert (task.state, task.ended_at) == (was.state, was.ended_at), "a task ends for good"
        elif task.state is TaskState.QUEUED and was.state is TaskState.RUNNING and after.is_due(task):
            ending = after.runs[was.run_id].ending
            if (
                ending in (EndReason.HANDED_BACK, EndReason.RUN_LOST)
                and not after.runs[was.run_id].retry_after_ms
            ):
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
