"""What the end of a run means for its work: whether it counts as a failure, and whether to try again."""

from datetime import timedelta
from typing import NamedTuple

from muster.model.durations import milliseconds
from muster.model.work import timing
from muster.model.work.crash_loops import MAX_LOSSES
from muster.model.work.events import Context
from muster.model.work.records import Run, Work
from muster.model.work.requests import Settlement
from muster.model.work.states import (
    DelegationLifecycle,
    EndReason,
    Finish,
    RunOutcome,
)

FAILURES = (EndReason.RUN_FAILED, EndReason.TIMED_OUT)


class Verdict(NamedTuple):
    outcome: RunOutcome
    reason: EndReason
    requeue: bool = False
    """Whether the run's messages are queued again."""
    losses: int = 0
    """The work's losses in a row, from now on."""
    delay: timedelta | None = None
    """The delay that the worker asked for."""
    finish: Finish = Finish.IF_NO_MESSAGES


def after_settlement(work: Work, run: Run, settlement: Settlement) -> Verdict:
    outcome = settlement.outcome
    if run.budget_exhausted:
        requeue = settlement.requeue and work.lifecycle is DelegationLifecycle.REUSABLE
        return Verdict(outcome, EndReason.BUDGET_SPENT, requeue, work.losses if requeue else 0)
    if outcome is RunOutcome.COMPLETED:
        return Verdict(outcome, EndReason.DONE, finish=settlement.finish)
    if settlement.retry_after_ms is not None:
        return Verdict(outcome, EndReason.HANDED_BACK, True, delay=milliseconds(settlement.retry_after_ms))
    if outcome is RunOutcome.FAILED and work.abort_cause is EndReason.HANDED_BACK and not run.drained:
        # A retry told this run to abort, so its failure must not use one of the new attempts.
        return Verdict(outcome, EndReason.HANDED_BACK, True, delay=timedelta())
    if outcome is RunOutcome.FAILED:
        reason = EndReason.RUN_FAILED
    elif cause := work.stop_reason or work.abort_cause:
        reason = cause
    elif settlement.requeue:
        reason = EndReason.HANDED_BACK
    else:
        reason = EndReason.CANCELLED if run.abort_requested else EndReason.RUN_FAILED
    if reason is EndReason.HANDED_BACK:
        return Verdict(outcome, reason, True, work.losses)
    return Verdict(outcome, reason, settlement.retryable is not False and _may_retry(work, reason))


def after_loss(work: Work, run: Run) -> Verdict:
    """If the run had been asked to abort, its end is no loss."""
    if run.budget_exhausted and work.lifecycle is DelegationLifecycle.ASSIGNMENT:
        return Verdict(RunOutcome.ABORTED, EndReason.BUDGET_SPENT)
    cause = work.stop_reason or work.abort_cause
    if cause is EndReason.HANDED_BACK:
        return Verdict(RunOutcome.ABORTED, cause, True, work.losses)
    if cause:
        return Verdict(RunOutcome.ABORTED, cause, _may_retry(work, cause))
    if work.losses + 1 == MAX_LOSSES:
        return Verdict(RunOutcome.FAILED, EndReason.RUN_LOST)
    return Verdict(RunOutcome.ABORTED, EndReason.RUN_LOST, True, work.losses + 1)


def _may_retry(work: Work, reason: EndReason) -> bool:
    return reason in FAILURES and work.failures + 1 < work.max_attempts


def queued_again(task: Work, verdict: Verdict, at: Context) -> Work:
    if verdict.delay is not None:
        return timing.queued(task, at, verdict.delay)
    if verdict.reason in FAILURES:
        return timing.queued(task, at, timing.backoff(task, at.jitter))
    return timing.handed_back(task, at)
