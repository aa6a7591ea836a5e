"""How a task moves from state to state: pure functions of the task and the moment."""

from datetime import datetime, timedelta
from typing import NamedTuple

from muster.model.delegations import CANCELLATIONS, EndReason
from muster.model.durations import milliseconds
from muster.model.records import replace
from muster.model.tasks import Task, TaskState
from muster.model.workers import TIME_TO_ABORT

RESERVATION = timedelta(seconds=30)

_STATES = {
    EndReason.DONE: TaskState.COMPLETED,
    **dict.fromkeys(CANCELLATIONS, TaskState.CANCELLED),
    EndReason.DEADLINE_PASSED: TaskState.EXPIRED,
}
_FAILURES = (EndReason.RUN_FAILED, EndReason.TIMED_OUT)


class Moment(NamedTuple):
    now: datetime
    position: int
    """In the log."""


def queued(task: Task, at: Moment, due_at: datetime) -> Task:
    """At the back of its queue, from `due_at` on, or from `not_before` if that has been put off."""
    due_at = max(due_at, task.not_before or due_at)
    arrival = at.position if due_at <= at.now else None
    return replace(task, state=TaskState.QUEUED, queued_at=at.now, due_at=due_at, arrival=arrival)


def handed_back(task: Task, at: Moment) -> Task:
    """In the place that it had, unless it has been put off meanwhile."""
    if task.not_before and task.not_before > at.now:
        return queued(task, at, task.not_before)
    return replace(task, state=TaskState.QUEUED, queued_at=at.now)


def resumed(task: Task, at: Moment, *, is_reserved: bool) -> Task:
    task = queued(task, at, at.now)
    is_due = task.arrival is not None
    return replace(task, reserved_until=at.now + RESERVATION if is_reserved and is_due else None)


def taken(task: Task, now: datetime, delegation_id: str, worker_id: str, run_id: str) -> Task:
    return replace(
        task,
        state=TaskState.RUNNING,
        reserved_until=None,
        delegation_id=delegation_id,
        worker_id=worker_id,
        run_id=run_id,
        run_began_at=now,
        started_at=task.started_at or now,
    )


def aborting(task: Task, now: datetime, cause: EndReason) -> Task:
    """The first cause stands, unless a later one ends the whole task."""
    is_final = cause in (*CANCELLATIONS, EndReason.DEADLINE_PASSED)
    cause = cause if is_final else task.abort_cause or cause
    return replace(task, abort_cause=cause, abort_by=task.abort_by or now + TIME_TO_ABORT)


def after_run(task: Task, now: datetime, reason: EndReason) -> Task:
    assert task.run_began_at is not None
    return replace(
        task,
        run_began_at=None,
        abort_cause=None,
        abort_by=None,
        failures=task.failures + (reason in _FAILURES),
        ran_ms=task.ran_ms + max((now - task.run_began_at) // milliseconds(1), 0),
    )


def may_retry(task: Task, reason: EndReason) -> bool:
    """After a run that is not yet counted among its failures."""
    return reason in _FAILURES and task.failures + 1 < task.max_attempts


def backoff(task: Task, jitter: float) -> timedelta:
    """`jitter` is from 0 to 1. It adds up to a quarter, within the ceiling."""
    doubled = task.retry.backoff_ms * 2 ** min(task.failures - 1, 32)
    return timedelta(milliseconds=min(doubled * (1 + jitter / 4), task.retry.max_backoff_ms))


def ended(task: Task, now: datetime, reason: EndReason) -> Task:
    state = _STATES.get(reason, TaskState.FAILED)
    return replace(task, state=state, ended_at=now, end_reason=reason, reserved_until=None)


def escalated(task: Task, now: datetime) -> Task:
    """With every escalation that has fallen due."""
    while task.escalates_at and task.escalates_at <= now:
        step, *later = task.escalations
        task = replace(task, escalations=tuple(later))
        if step.priority is not None:
            task = replace(task, priority=step.priority)
        if step.selector:
            task = replace(task, selector=step.selector, reserved_until=None)
    return task


def ripened(task: Task, at: Moment) -> Task:
    """Open to any taker, if its delay or its reservation has run out."""
    if task.state is TaskState.QUEUED and task.arrival is None and task.due_at and task.due_at <= at.now:
        return replace(task, arrival=at.position)
    if task.reserved_until and task.reserved_until <= at.now:
        return replace(task, reserved_until=None)
    return task


def rewound(task: Task, now: datetime) -> Task:
    """For one that was last changed while the clock was ahead: what began then starts afresh."""
    ahead = task.changed_at - now

    def back(instant: datetime | None) -> datetime | None:
        return instant and instant - ahead

    is_scheduled = task.not_before is not None and task.due_at == task.not_before
    return replace(
        task,
        first_due_at=task.first_due_at if is_scheduled else min(task.first_due_at, now),
        due_at=task.due_at if is_scheduled else back(task.due_at),
        reserved_until=back(task.reserved_until),
        run_began_at=task.run_began_at and min(task.run_began_at, now),
        abort_by=task.abort_by and min(task.abort_by, now + TIME_TO_ABORT),
    )
