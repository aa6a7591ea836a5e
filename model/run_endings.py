"""What the end of a run means, for its messages and for its task."""

from typing import NamedTuple

from muster.model import task_lives
from muster.model.delegation_requests import Settlement
from muster.model.delegations import MAX_LOSSES, Delegation, EndReason, Run, RunOutcome
from muster.model.tasks import Task


class Ending(NamedTuple):
    outcome: RunOutcome
    reason: EndReason
    requeue: bool
    """Whether its messages are queued again."""
    losses: int
    """The delegation's losses in a row, from now on."""


def settled(run: Run, delegation: Delegation, task: Task | None, settlement: Settlement) -> Ending:
    outcome, requeue = settlement.outcome, settlement.requeue
    if run.budget_exhausted:
        losses = delegation.losses if requeue else 0
        return Ending(outcome, EndReason.BUDGET_SPENT, requeue and not task, losses)
    if outcome is RunOutcome.COMPLETED:
        return Ending(outcome, EndReason.DONE, False, 0)
    if settlement.retry_after_ms is not None:
        return Ending(outcome, EndReason.HANDED_BACK, True, 0)
    if outcome is RunOutcome.FAILED:
        reason = EndReason.RUN_FAILED
    elif cause := _abort_cause(run, delegation, task):
        reason = cause
    elif requeue:
        reason = EndReason.HANDED_BACK
    else:
        reason = EndReason.CANCELLED if run.abort_requested else EndReason.RUN_FAILED
    if reason is EndReason.HANDED_BACK:
        return Ending(outcome, reason, True, delegation.losses)
    if task:
        requeue = settlement.retryable is not False and task_lives.may_retry(task, reason)
    return Ending(outcome, reason, requeue, 0)


def lost(run: Run, delegation: Delegation, task: Task | None) -> Ending:
    """Its claim ended before it settled. If it had been asked to abort, that is no loss."""
    cause = _abort_cause(run, delegation, task)
    if task and run.budget_exhausted:
        return Ending(RunOutcome.ABORTED, EndReason.BUDGET_SPENT, False, 0)
    if cause is EndReason.HANDED_BACK:
        return Ending(RunOutcome.ABORTED, cause, True, delegation.losses)
    if task and cause:
        return Ending(RunOutcome.ABORTED, cause, task_lives.may_retry(task, cause), 0)
    if delegation.losses + 1 == MAX_LOSSES:
        return Ending(RunOutcome.FAILED, EndReason.RUN_LOST, False, 0)
    return Ending(RunOutcome.ABORTED, EndReason.RUN_LOST, True, delegation.losses + 1)


def _abort_cause(run: Run, delegation: Delegation, task: Task | None) -> EndReason | None:
    if delegation.stop_requested:
        return delegation.ending or EndReason.CANCELLED
    if task and task.abort_cause:
        return task.abort_cause
    return EndReason.HANDED_BACK if run.drained else None
