"""When queued work may be taken, and in what order: delays, back-offs, reservations and escalations."""

from datetime import datetime, timedelta

from muster.model.durations import milliseconds
from muster.model.eligibility import WorkerStatus
from muster.model.records import replace
from muster.model.work.events import Context
from muster.model.work.records import Work
from muster.model.work.states import WorkState
from muster.model.workers import TIME_TO_ABORT

RESERVATION = timedelta(seconds=30)


def queued(work: Work, at: Context, delay: timedelta = timedelta()) -> Work:
    """Queues the work at the back of its line, once the delay and `not_before` have passed."""
    due_at = max(at.now + delay, work.not_before or at.now)
    arrival = at.position if due_at <= at.now else None
    return replace(work, state=WorkState.QUEUED, queued_at=at.now, due_at=due_at, arrival=arrival)


def handed_back(work: Work, at: Context) -> Work:
    """Queues the work in its old position, unless `not_before` has been put off meanwhile."""
    if work.not_before and work.not_before > at.now:
        return queued(work, at)
    return replace(work, state=WorkState.QUEUED, queued_at=at.now)


def resumed(work: Work, at: Context) -> Work:
    """Queues suspended work, and reserves a task for its last worker if that can still take it."""
    work, worker = queued(work, at), at.worker
    is_there = (
        worker and worker.status is WorkerStatus.ACTIVE and worker.ready and work.selector.admits(worker)
    )
    return replace(work, reserved_until=at.now + RESERVATION) if is_there and work.line else work


def rescheduled(work: Work, at: Context) -> Work:
    """Applies a new `not_before`. Work that is due, and stays so, keeps its position."""
    due_at = max(work.not_before or at.now, at.now)
    if work.state is not WorkState.QUEUED or (work.arrival is not None and due_at <= at.now):
        return work
    first_due_at = work.first_due_at if work.started_at else due_at
    return queued(replace(work, first_due_at=first_due_at, reserved_until=None), at)


def backoff(work: Work, jitter: float) -> timedelta:
    """Jitter adds up to a quarter, within the ceiling."""
    doubled = work.retry.backoff_ms * 2 ** min(work.failures - 1, 32)
    return timedelta(milliseconds=min(doubled * (1 + jitter / 4), work.retry.max_backoff_ms))


def with_delay_elapsed(work: Work, at: Context) -> Work:
    """Opens the work to any worker, if its delay or its reservation has run out."""
    if work.state is WorkState.QUEUED and work.arrival is None and work.due_at and work.due_at <= at.now:
        return replace(work, arrival=at.position)
    if work.reserved_until and work.reserved_until <= at.now:
        return replace(work, reserved_until=None)
    return work


def escalated(work: Work, now: datetime) -> Work:
    """Applies every escalation that has fallen due."""
    while work.escalates_at and work.escalates_at <= now:
        escalation, *later = work.escalations
        work = replace(work, escalations=tuple(later))
        if escalation.priority is not None:
            work = replace(work, priority=escalation.priority)
        if escalation.selector:
            work = replace(work, selector=escalation.selector, reserved_until=None)
    return work


def with_fresh_life(work: Work, now: datetime) -> Work:
    return replace(work, deadline=now + milliseconds(work.life_ms)) if work.life_ms else work


def rewound(work: Work, now: datetime) -> Work:
    """Restarts the timers that began while the clock was ahead."""
    ahead = work.changed_at - now
    is_scheduled = work.not_before is not None and work.due_at == work.not_before
    due_at = work.due_at
    if due_at and not is_scheduled:
        due_at = due_at - ahead if work.arrival is None else min(due_at, now)
    return replace(
        work,
        changed_at=now,
        deadline=min(work.deadline, with_fresh_life(work, now).deadline),
        first_due_at=work.first_due_at if is_scheduled else min(work.first_due_at, now),
        due_at=due_at,
        reserved_until=work.reserved_until and work.reserved_until - ahead,
        run_began_at=work.run_began_at and min(work.run_began_at, now),
        abort_by=work.abort_by and min(work.abort_by, now + TIME_TO_ABORT),
    )
