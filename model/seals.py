"""When a delegation has earned a terminal state, and why."""

from typing import NamedTuple

from muster.model.delegations import (
    CANCELLATIONS,
    Delegation,
    DelegationLifecycle,
    DelegationState,
    Disposition,
    EndReason,
    Run,
    RunOutcome,
)


class Seal(NamedTuple):
    state: DelegationState
    reason: EndReason | None


_DONE = Seal(DelegationState.COMPLETED, EndReason.DONE)
_CANCELLED = Seal(DelegationState.CANCELLED, EndReason.CANCELLED)


def due_seal(
    delegation: Delegation, last_run: Run | None, *, was_cancelled: bool, gave_up: bool
) -> Seal | None:
    """`was_cancelled` speaks of its latest work, and `gave_up` of a run that ended unfinished for good."""
    if delegation.has_open_run:
        return None
    if delegation.task_id and last_run:
        return _of_a_task(delegation, last_run, was_cancelled=was_cancelled, gave_up=gave_up)
    if delegation.stop_requested:
        return Seal(DelegationState.STOPPED, delegation.ending)
    if delegation.lifecycle is DelegationLifecycle.REUSABLE:
        return None
    if last_run and (last_run.outcome is RunOutcome.FAILED or last_run.budget_exhausted):
        reason = EndReason.BUDGET_SPENT if last_run.budget_exhausted else last_run.end_reason
        return Seal(DelegationState.FAILED, reason)
    if delegation.queue:
        return None
    if last_run and last_run.outcome is RunOutcome.COMPLETED:
        return _DONE if last_run.disposition is Disposition.COMPLETED else None
    return _CANCELLED if was_cancelled else None


def _of_a_task(delegation: Delegation, last_run: Run, *, was_cancelled: bool, gave_up: bool) -> Seal | None:
    is_finished = last_run.ending is EndReason.DONE and last_run.disposition is not Disposition.WAITING
    if delegation.stop_requested:
        # A run that completes in spite of a cancellation counts. At its deadline the task had already ended.
        took_the_newest = delegation.applied_message_id == delegation.accepted_message_id
        counts = is_finished and took_the_newest and delegation.ending in CANCELLATIONS
        return _DONE if counts else Seal(DelegationState.STOPPED, delegation.ending)
    if gave_up:
        return Seal(DelegationState.FAILED, last_run.ending)
    if delegation.queue:
        return None
    return _DONE if is_finished else _CANCELLED if was_cancelled else None
