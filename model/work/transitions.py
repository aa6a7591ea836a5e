"""The one state machine of tasks and delegations. `docs/architecture.md` has it as a table.

`step` never refuses: its callers check what they must beforehand.
"""

from datetime import timedelta
from typing import assert_never

from muster.model.budgets import NO_AMOUNTS, Amounts
from muster.model.changes import DelegationAction, TaskAction
from muster.model.content import json_content
from muster.model.durations import milliseconds
from muster.model.ids import Prefix
from muster.model.records import replace
from muster.model.work import events, family, timing
from muster.model.work.draft import Draft, differences
from muster.model.work.events import Changes, Context, Event, Report
from muster.model.work.records import Message, Run, Update, Work
from muster.model.work.requests import HORIZON, Progress, TaskEdits
from muster.model.work.states import (
    DelegationLifecycle,
    Disposition,
    EndReason,
    Finish,
    MessageKind,
    MessageState,
    RunOutcome,
    WorkState,
)
from muster.model.work.verdicts import FAILURES, Verdict, after_loss, after_settlement, queued_again
from muster.model.workers import TIME_TO_ABORT

_GRACE_RECHECK = timedelta(seconds=1)


def step(work: Work, event: Event, context: Context) -> tuple[Work, Changes]:
    draft = Draft(work, context)
    _handle(draft, event)
    _follow_inbox(draft, work)
    if (escalated := timing.escalated(draft.work, draft.now)) is not draft.work:
        draft.log(TaskAction.ESCALATED, None, by_gateway=True, edits=differences(draft.work, escalated))
        draft.work = escalated
    if context.parent:
        family.notify_parent(draft, None if isinstance(event, events.Submit) else work, context.parent)
    if not draft.changes.entries and draft.work == work:
        return work, draft.changes
    # A time that lies ahead stays until `Rewind` has seen it.
    changed_at = max(draft.work.changed_at, draft.now) if draft.work.is_open else draft.now
    if changed_at != draft.work.changed_at:
        draft.work = replace(draft.work, changed_at=changed_at)
    return draft.work, draft.changes


def _handle(draft: Draft, event: Event) -> None:  # noqa: C901
    match event:
        case events.Submit():
            draft.post(draft.work.message_id, MessageKind.INPUT, draft.work.body)
            draft.work = timing.queued(draft.work, draft.context)
            draft.log(TaskAction.SUBMITTED, DelegationAction.STARTED)
            draft.log(None, DelegationAction.MESSAGE_QUEUED, draft.work.message_id)
        case events.Take():
            _take(draft, event)
        case events.Settle():
            _settle(draft, event)
        case events.Continue(progress):
            _continue(draft, progress)
        case events.Lose():
            _check_budget_at_end(draft)
            _end_run(draft, after_loss(draft.work, draft.run))
        case events.Send(body):
            draft.post(draft.context.new_id(Prefix.MESSAGE), MessageKind.INPUT, body)
        case events.Withdraw(message_id):
            _withdraw(draft, message_id)
        case events.Edit(edits):
            _edit(draft, edits)
        case events.Stop(reason, notify_parent):
            _stop(draft, reason, notify_parent=notify_parent)
        case events.Retry():
            _retry(draft)
        case events.Tick(is_in_grace):
            _tick(draft, is_in_grace=is_in_grace)
        case events.Drain():
            draft.run = replace(draft.run, drained=True)
            _ask_to_abort(draft, EndReason.HANDED_BACK)
        case events.Rewind():
            draft.work = timing.rewound(draft.work, draft.now)
        case events.Unreserve():
            draft.work = replace(draft.work, reserved_until=None)
            draft.log(TaskAction.UPDATED, None, by_gateway=True)
        case events.TurnPage(message_ids):
            draft.work = replace(draft.work, queue=(*draft.work.queue, *message_ids))
            if not draft.work.accepts_messages:
                draft.cancel_page()
        case events.ChildChanged():
            family.apply_child_change(draft, event)
            _check_budget(draft)
        case events.Await(parent_run_id):
            draft.work = replace(draft.work, awaited_by=parent_run_id)
        case events.Blame(parent_run_id):
            if family.may_be_blamed(draft.work):
                draft.work = replace(draft.work, blamed_by=parent_run_id)
        case events.Cascade(after):
            draft.work = replace(draft.work, cascade_after=after)
            if draft.work.line:  # Polls have skipped this work until now, so wake them.
                draft.log(TaskAction.UPDATED, None)
                draft.log(None, DelegationAction.MESSAGE_QUEUED, draft.work.queue[0])
        case events.ParentRetried():
            _follow_retried_parent(draft)
        case _:
            assert_never(event)


def _follow_inbox(draft: Draft, before: Work) -> None:
    """Between runs, open work is QUEUED just when it has messages to deal with."""
    work = draft.work
    has_work = work.queued and not work.awaited
    if work.state is WorkState.SUSPENDED and has_work:
        work = timing.resumed(work, draft.context)
        draft.log(TaskAction.REQUEUED, None, run_id=before.run_id if before.has_open_run else None)
    elif work.state is WorkState.QUEUED and not has_work:
        work = replace(work, state=WorkState.SUSPENDED)
    elif work.state is WorkState.SUSPENDED and before.has_open_run:
        draft.log(TaskAction.SUSPENDED, None, run_id=work.run_id)
    draft.work = work
    if work.is_task:
        return
    if work.state is WorkState.QUEUED and work.queue:
        # A delegation stands in line by its oldest message.
        is_first_again = work.queue[0] == work.message_id and before.arrival is not None
        arrival = before.arrival if is_first_again else draft.message(work.queue[0]).arrival
        draft.work = replace(work, arrival=arrival)
    elif work.is_idle and not before.is_idle:
        draft.work = timing.with_fresh_life(work, draft.now)


# Runs.


def _take(draft: Draft, event: events.Take) -> None:
    work, claim = draft.work, event.claim
    assert claim.run_id is not None
    page = draft.next_page(event.max_messages, one_input=event.one_input)
    draft.run = Run(
        claim.run_id,
        work.id,
        claim.id,
        claim.holder,
        draft.now,
        attempt=1 + max(message.attempts for message in page),
        applied_before=work.applied_message_id,
        key=event.key,
        request=event.request,
        max_messages=event.max_messages,
        is_new_workspace=event.is_new_workspace,
    )
    draft.work = replace(
        work,
        state=WorkState.RUNNING,
        reserved_until=None,
        delegation_id=work.delegation_id or draft.context.new_id(Prefix.DELEGATION),
        worker_id=claim.worker_id,
        definition=claim.definition if work.is_task else work.definition,
        run_id=claim.run_id,
        run_began_at=draft.now,
        started_at=work.started_at or draft.now,
        is_unheard=False,
    )
    draft.log(TaskAction.TAKEN, DelegationAction.RUN_BEGUN, run_id=claim.run_id)
    draft.apply(page)
    _check_budget(draft)


def _continue(draft: Draft, progress: Progress) -> None:
    run_id, update_id = draft.run.id, None
    spent_more = _record_usage(draft, progress.usage)
    if update := json_content(progress.update):
        update_id = draft.context.new_id("")
        draft.changes.update = Update(update_id, update, draft.now)
        draft.work = replace(draft.work, update_id=update_id)
        if draft.work.is_open:  # An expired task's run may go on, but its parent has heard the end.
            draft.reports.append(Report(MessageKind.CHILD_UPDATE, update, run_id))
    if update_id or spent_more:
        draft.log(TaskAction.PROGRESSED, DelegationAction.RUN_UPDATED, None, run_id, update_id)
    _check_budget(draft)
    # Newer messages stay queued, or they would be aborted with the run.
    if progress.take_messages and draft.work.queue and not draft.run.abort_requested:
        draft.apply(draft.next_page(draft.run.max_messages, one_input=progress.one_input))
        draft.log(TaskAction.UPDATED, None, run_id=run_id)


def _record_usage(draft: Draft, total: Amounts) -> bool:
    """Returns whether the run's usage has risen."""
    run = draft.run
    if total == NO_AMOUNTS or (usage := run.usage.at_least(total)) == run.usage:
        return False
    draft.run = replace(run, usage=usage)
    draft.work = replace(draft.work, usage=draft.work.usage + (usage - run.usage))
    return True


def _check_budget(draft: Draft) -> None:
    if draft.work.has_open_run and not draft.run.budget_exhausted and draft.work.is_over_budget:
        draft.run = replace(draft.run, budget_exhausted=True)
        _ask_to_abort(draft, None, logged_as=EndReason.BUDGET_SPENT)


def _ask_to_abort(
    draft: Draft, cause: EndReason | None, *, is_timed: bool = False, logged_as: EndReason | None = None
) -> None:
    """Asks the open run to abort. With `is_timed`, a task's run is ended if it does not settle in time.

    `cause` decides what the run's end will mean, and the first cause stands. `logged_as` replaces it in the
    log.
    """
    work = draft.work
    abort_by = work.abort_by or (draft.now + TIME_TO_ABORT if is_timed and work.is_task else None)
    draft.work = replace(work, abort_cause=work.abort_cause or cause, abort_by=abort_by)
    if not draft.run.abort_requested:
        draft.run = replace(draft.run, abort_requested=True)
        action = TaskAction.ABORT_REQUESTED if work.accepts_messages else None
        draft.log(action, DelegationAction.RUN_UPDATED, run_id=draft.run.id, cause=logged_as or cause)


# The end of a run.


def _settle(draft: Draft, event: events.Settle) -> None:
    settlement = event.settlement
    _record_usage(draft, settlement.usage)
    _check_budget_at_end(draft)
    draft.run = replace(
        draft.run,
        disposition=settlement.disposition,
        result=json_content(settlement.result),
        settlement=event.digest,
    )
    verdict = after_settlement(draft.work, draft.run, settlement)
    may_wait = (
        verdict.reason is EndReason.DONE and draft.work.accepts_messages and not draft.work.queued_inputs
    )
    if settlement.wait_for and may_wait:
        pending = event.pending
        draft.changes.events += [(child_id, events.Await(draft.run.id)) for child_id in pending]
        draft.work = replace(draft.work, awaited=len(pending[:1] if settlement.wait_for.any else pending))
        # If the wait is over and this run has taken the answers, the next run needs its messages again.
        verdict = verdict._replace(requeue=not pending and not draft.work.queued)
    if event.blamed:
        draft.changes.events += [(child_id, events.Blame(draft.run.id)) for child_id in event.blamed]
    _end_run(draft, verdict)


def _check_budget_at_end(draft: Draft) -> None:
    if draft.work.is_over_budget:
        draft.run = replace(draft.run, budget_exhausted=True)


def _end_run(draft: Draft, verdict: Verdict) -> None:
    work, reason = draft.work, verdict.reason
    assert work.run_began_at is not None
    run = draft.run = replace(draft.run, outcome=verdict.outcome, end_reason=reason, ended_at=draft.now)
    draft.work = replace(
        work,
        state=WorkState.SUSPENDED if work.is_open else work.state,
        run_began_at=None,
        abort_cause=None,
        abort_by=None,
        failures=work.failures + (reason in FAILURES),
        losses=verdict.losses if work.is_open else 0,
        ran_ms=work.ran_ms + max((draft.now - work.run_began_at) // milliseconds(1), 0),
    )
    draft.log(None if work.is_open else TaskAction.UPDATED, DelegationAction.RUN_SETTLED, run_id=run.id)

    is_undone = verdict.requeue or verdict.outcome is RunOutcome.ABORTED
    wanted, unwanted = list[Message](), list[Message]()
    for message in draft.messages(run.message_ids):
        is_unwanted = is_undone and (message.cancel_requested or work.stop_reason)
        (unwanted if is_unwanted else wanted).append(message)
    draft.cancel(unwanted)
    if verdict.requeue:
        draft.requeue(wanted)
    else:
        for message in wanted:
            draft.put(replace(message, state=MessageState.SETTLED))

    # An assignment whose worker merely gives up on a message stays open for the next.
    is_fatal = work.is_task or verdict.outcome is RunOutcome.FAILED or reason is EndReason.BUDGET_SPENT
    has_failed = is_fatal and reason is not EndReason.DONE and not verdict.requeue
    _end_if_due(
        draft, failure=reason if has_failed else None, was_withdrawn=bool(unwanted), finish=verdict.finish
    )
    if not work.is_task and not (verdict.requeue and wanted):
        family.report_completion(draft)
    if work.is_task and draft.work.is_open and draft.work.queued and reason is not EndReason.DONE:
        draft.work = queued_again(draft.work, verdict, draft.context)
        draft.log(TaskAction.REQUEUED, None, run_id=run.id)


# The end of work.


def _end_if_due(
    draft: Draft,
    *,
    failure: EndReason | None = None,
    was_withdrawn: bool = False,
    finish: Finish = Finish.IF_NO_MESSAGES,
) -> None:
    """Ends the work if nothing is left to do. `was_withdrawn`: its last messages were cancelled."""
    work, run = draft.work, draft.last_run
    if work.has_open_run or not work.is_open:
        return
    has_completed, is_finished = run is not None and run.end_reason is EndReason.DONE, _has_finished(draft)
    drops_the_rest = finish is Finish.ALWAYS or (finish is Finish.IF_NO_INPUTS and not _has_left_input(draft))
    if work.stop_reason:
        # A task's run that completes in spite of a cancellation counts, if it left nothing to do.
        took_all = work.applied_message_id == work.accepted_message_id
        counts = work.is_task and is_finished and (took_all or drops_the_rest)
        _end(draft, EndReason.DONE if counts else work.stop_reason)
    elif work.lifecycle is DelegationLifecycle.REUSABLE:
        return
    elif failure:
        _end(draft, failure)
    elif is_finished and (drops_the_rest or not work.queued):
        _end(draft, EndReason.DONE)
    elif was_withdrawn and not work.queued and (work.is_task or not has_completed):
        _end(draft, EndReason.CANCELLED)


def _has_left_input(draft: Draft) -> bool:
    """A stop cancels the queued inputs, which leaves them unread all the same."""
    work = draft.work
    return work.queued_inputs > 0 or any(
        each.kind is MessageKind.INPUT and each.state is MessageState.CANCELLED and not each.cancel_requested
        for each in draft.context.messages.values()
        if each.work_id == work.id
    )


def _has_finished(draft: Draft) -> bool:
    """Whether the last run said so. With no disposition, a task is finished and an assignment waits."""
    finishing = (Disposition.COMPLETED, None) if draft.work.is_task else (Disposition.COMPLETED,)
    run = draft.last_run
    return run is not None and run.end_reason is EndReason.DONE and run.disposition in finishing


def _end(draft: Draft, reason: EndReason) -> None:
    draft.cancel_page()
    work = draft.work
    draft.work = replace(
        work,
        state=reason.state,
        ended_at=draft.now,
        end_reason=reason,
        reserved_until=None,
        losses=work.losses if work.has_open_run else 0,
        cascade_after="" if work.open_children and reason is not EndReason.DONE else None,
    )
    run = draft.changes.run if work.is_task else None
    draft.log(TaskAction.ENDED, DelegationAction.SEALED, run_id=run.id if run else None, cause=reason)
    if work.is_task:
        family.report_completion(draft)


def _stop(draft: Draft, reason: EndReason, *, notify_parent: bool = False) -> None:
    work = draft.work
    # At its deadline a task ends at once, whatever else is under way.
    is_expiry = work.is_task and work.is_open and reason is EndReason.DEADLINE_PASSED
    if not (work.accepts_messages or is_expiry):
        return
    if reason is EndReason.CANCELLED and (parent := draft.context.parent) and parent.ends_its_child(work):
        reason = EndReason.PARENT_ENDED  # So that retrying the parent retries this child too.
    draft.work = replace(work, stop_reason=reason)
    draft.log(None, DelegationAction.STOP_REQUESTED, cause=reason)
    draft.cancel_page()
    if work.has_open_run:
        _ask_to_abort(draft, reason, is_timed=True)
    if is_expiry:
        _end(draft, reason)
    elif work.has_open_run:
        draft.log(TaskAction.CANCEL_REQUESTED, None, run_id=work.run_id, cause=reason)
    else:
        _end_if_due(draft)
    if notify_parent and work.state is WorkState.QUEUED and not work.is_task:
        draft.reports.append(Report(MessageKind.CHILD_COMPLETION, None, None))


def _retry(draft: Draft) -> None:
    """Reopens the work with the messages that its end cancelled, and those of an unfinished last run."""
    work, run, is_finished = draft.work, draft.last_run, _has_finished(draft)
    must_run = (work.is_task or work.awaited) and not (work.has_open_run or is_finished)
    again = set(run.message_ids) if run and must_run else set()
    own = [each for each in draft.context.messages.values() if each.work_id == work.id]
    known = sorted([work.first_message, *own], key=lambda each: each.sequence)
    undone = [each for each in known if each.state is MessageState.CANCELLED or each.id in again]
    wanted = [each for each in undone if not each.cancel_requested]
    if must_run and not wanted:
        wanted = [replace(each, cancel_requested=False) for each in undone]
    draft.work = replace(
        work,
        state=WorkState.RUNNING if work.has_open_run else WorkState.SUSPENDED,
        abort_cause=EndReason.HANDED_BACK if work.has_open_run else None,
        stop_reason=None,
        ended_at=None,
        end_reason=None,
        failures=0,
        losses=0,
        awaited=0,
        is_unheard=False,
        blamed_by=None,
        deadline=work.deadline if work.deadline > draft.now else draft.now + HORIZON,
        cascade_after="" if work.has_children else None,
    )
    draft.log(TaskAction.RETRIED, DelegationAction.STARTED)
    draft.requeue(wanted)
    if not work.is_task:
        draft.work = timing.with_fresh_life(draft.work, draft.now)
    elif is_finished and not wanted:  # Its run completed after the deadline, and is not done again.
        _end(draft, EndReason.DONE)
    elif not work.has_open_run:
        task = timing.queued(draft.work, draft.context)
        draft.work = task if task.started_at else replace(task, first_due_at=task.due_at or draft.now)


def _follow_retried_parent(draft: Draft) -> None:
    work, run, parent = draft.work, draft.last_run, draft.context.parent
    assert parent is not None
    if family.retries_blamed(parent, work):
        if not work.is_unheard:
            draft.work = replace(work, reported_run_id=work.run_id)
        _retry(draft)
        return
    if not work.ends_with_parent:
        draft.work = replace(work, blamed_by=None)
        if work.is_unheard:
            family.report_completion(draft)
        return
    _retry(draft)
    if not work.is_task and run and run.outcome in (RunOutcome.COMPLETED, RunOutcome.FAILED):
        # What a delegation's run did while it was stopping stands.
        has_failed = run.outcome is RunOutcome.FAILED or run.budget_exhausted
        _end_if_due(draft, failure=run.end_reason if has_failed else None)
        if work.is_unheard:
            family.report_completion(draft)


# Steering, and time.


def _withdraw(draft: Draft, message_id: str) -> None:
    message, is_task = draft.message(message_id), draft.work.is_task
    if message.cancel_requested or message.state not in (MessageState.QUEUED, MessageState.APPLIED):
        return
    message = replace(message, cancel_requested=True)
    if message.state is MessageState.QUEUED:
        draft.cancel([message])
        _end_if_due(draft, was_withdrawn=True)
        if draft.work.is_open:
            draft.log(TaskAction.UPDATED, None, message_id)
        return
    draft.put(message)
    taken = draft.messages(draft.run.message_ids)
    if is_task and not draft.work.queued and all(each.cancel_requested for each in taken):
        _stop(draft, EndReason.CANCELLED)
    else:
        cause = EndReason.HANDED_BACK if is_task else None
        _ask_to_abort(draft, cause, is_timed=True, logged_as=EndReason.CANCELLED)


def _edit(draft: Draft, edits: TaskEdits) -> None:
    before = draft.work
    task = replace(before, **edits)
    if task.not_before != before.not_before:
        task = timing.rescheduled(task, draft.context)
    if task.selector != before.selector:
        task = replace(task, reserved_until=None)
    if task != before:
        draft.work = task
        draft.log(TaskAction.UPDATED, None, edits=differences(before, task))


def _tick(draft: Draft, *, is_in_grace: bool) -> None:
    work, now = draft.work, draft.now
    if work.is_open and work.deadline <= now:
        if work.is_task or work.is_idle:
            _stop(draft, EndReason.DEADLINE_PASSED)
        else:
            draft.work = timing.with_fresh_life(work, now)
    elif work.times_out_at and work.times_out_at <= now:
        _ask_to_abort(draft, EndReason.TIMED_OUT, is_timed=True)
    elif (due := timing.with_delay_elapsed(work, draft.context)) is not work:
        draft.work = due
        draft.log(TaskAction.UPDATED, None)
    if is_in_grace and draft.work.abort_by and draft.work.abort_by <= now:
        draft.work = replace(draft.work, abort_by=now + _GRACE_RECHECK)
