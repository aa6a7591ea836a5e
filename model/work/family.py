"""The reports that a child sends to its parent, and their effect on the parent."""

from muster.model.budgets import Usage
from muster.model.changes import DelegationAction, TaskAction
from muster.model.ids import Prefix
from muster.model.records import replace
from muster.model.work.draft import Draft
from muster.model.work.events import ChildChanged, Report
from muster.model.work.records import Work
from muster.model.work.states import MessageKind, MessageState, WorkState


def notify_parent(draft: Draft, before: Work | None, parent: Work) -> None:
    """`before` is None for new work."""
    # A child that ends with its parent has not answered: it comes back, and is still waited for.
    has_answered = draft.work.has_answered(draft.last_run) and not draft.work.ends_with_parent
    is_answer = parent.waits_for(draft.work) and has_answered
    reports = draft.reports if draft.work.report_to_parent else []
    if is_answer:
        draft.work = replace(draft.work, awaited_by=None)
        # The parent's next run needs a message, even if the child does not report.
        completions = [each for each in draft.reports if each.kind is MessageKind.CHILD_COMPLETION]
        reports = completions or [Report(MessageKind.CHILD_COMPLETION, None, None)]
    # A child that ends with its parent is retried with it too, so the parent never hears of that end.
    if not parent.accepts_messages or draft.work.ends_with_parent:
        for report in reports:
            draft.log(None, DelegationAction.REPORT_REFUSED, run_id=report.run_id)
            if report.kind is MessageKind.CHILD_COMPLETION and (report.run_id or draft.work.is_task):
                draft.work = replace(draft.work, is_unheard=True)
        reports, is_answer = [], False

    last_update_id = draft.work.update_message_id
    by_id = {_message_id_for(draft, report): report for report in reports}
    work = draft.work
    more_children = work.is_live - bool(before and before.is_live)
    more_held = work.held_from_parent - (before.held_from_parent if before else Usage())
    if by_id or more_children or more_held != Usage():
        replaces = last_update_id if last_update_id in by_id else None
        change = ChildChanged(work.id, by_id, replaces, is_answer, more_children, more_held)
        draft.changes.events.append((parent.id, change))


def report_completion(draft: Draft) -> None:
    """A delegation reports on each run. A task reports when it ends, and has no result if it was stopped."""
    work, run = draft.work, draft.last_run
    has_result = not work.is_task or work.state in (WorkState.COMPLETED, WorkState.FAILED)
    body = run.result if run and has_result else None
    # A run is the source of one completion at most, and a retried task may end again without a new run.
    run_id = run.id if run and run.id != work.reported_run_id else None
    draft.reports.append(Report(MessageKind.CHILD_COMPLETION, body, run_id))


def may_be_blamed(child: Work) -> bool:
    """Whether another try could help. A cancellation was somebody's decision, and stands."""
    return (
        child.is_task and child.state in (WorkState.FAILED, WorkState.EXPIRED) and not child.has_spent_budget
    )


def budget_to_retry(child: Work) -> Usage:
    """How much more of its parent's budget an ended child holds once it is open again."""
    return replace(child, ended_at=None).held_from_parent - child.held_from_parent


def retries_blamed(parent: Work, child: Work) -> bool:
    """A child stays ended if its budget no longer fits, or the parent would end as BUDGET_SPENT."""
    fits = not (parent.committed + budget_to_retry(child)).passes(parent.budget)
    return parent.blames(child) and may_be_blamed(child) and fits


def apply_child_change(draft: Draft, change: ChildChanged) -> None:
    for message_id, report in change.reports.items():
        if message_id == change.replaces:
            draft.put(replace(draft.message(message_id), body=report.body, source_run_id=report.run_id))
            draft.log(TaskAction.MESSAGE_QUEUED, DelegationAction.MESSAGE_QUEUED, message_id, report.run_id)
        else:
            draft.post(message_id, report.kind, report.body, change.child_id, report.run_id)
    work = draft.work
    is_late_child = (
        change.more_children > 0 and work.has_open_run and not work.is_open
    )  # The parent has expired.
    draft.work = replace(
        work,
        has_children=True,
        open_children=work.open_children + change.more_children,
        held_by_children=work.held_by_children + change.more_held,
        awaited=work.awaited - change.is_answer,
        cascade_after="" if is_late_child else work.cascade_after,
    )


def _message_id_for(draft: Draft, report: Report) -> str:
    """An update replaces the child's last, unless a run has taken that."""
    work, is_update = draft.work, report.kind is MessageKind.CHILD_UPDATE
    last = draft.context.messages.get(work.update_message_id or "")
    if is_update and last and last.state is MessageState.QUEUED:
        return last.id
    message_id = draft.context.new_id(Prefix.MESSAGE)
    if is_update:
        draft.work = replace(work, update_message_id=message_id)
    else:
        draft.work = replace(work, update_message_id=None, is_unheard=False)
    return message_id
