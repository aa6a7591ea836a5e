"""What a child tells its parent: updates, completions, and the answer that the parent may be waiting for."""

from typing import NamedTuple

from muster.fleet.delegations.inbox import Inbox
from muster.model.changes import DelegationAction
from muster.model.content import Content
from muster.model.delegations import CANCELLATIONS, Delegation, EndReason, MessageKind, MessageState
from muster.model.records import replace
from muster.model.tasks import Task
from muster.store.queries import delegations
from muster.store.queries.delegations import DELEGATIONS, MESSAGES


class Report(NamedTuple):
    kind: MessageKind
    body: Content | None
    run_id: str | None


async def reports_of(
    child: Inbox, made: list[Report], parent: Delegation, task: Task | None
) -> tuple[list[Report], Task | Delegation | None]:
    """Those for the parent, and the child itself if it has just answered. `task` is as it was before."""
    saved = child.delegation
    reports = made if saved.report_to_parent else []
    answer: Task | Delegation | None = None
    if task and task.is_open and saved.ends_its_task:
        reports, answer = [*reports, await _end_of_task(child)], task
    elif parent.waits_for(saved.awaited_by) and saved.has_answered(await child.last_run()):
        child.delegation = child.tx.put(DELEGATIONS, replace(saved, awaited_by=None))
        # However quiet the child, the parent's next run needs a message.
        completions = [each for each in made if each.kind is MessageKind.CHILD_COMPLETION]
        reports, answer = completions or [Report(MessageKind.CHILD_COMPLETION, None, None)], saved
    if parent.accepts_messages:
        return reports, answer
    for report in reports:
        child.note(DelegationAction.REPORT_REFUSED, run_id=report.run_id)
    return [], None


async def deliver(parent: Inbox, child_id: str, report: Report) -> None:
    """An update replaces the child's last, unless a run has taken that."""
    tx, is_update = parent.tx, report.kind is MessageKind.CHILD_UPDATE
    child = await tx.require(DELEGATIONS, child_id)
    last = await tx.get(MESSAGES, child.last_update_id) if is_update and child.last_update_id else None
    if last and last.state is MessageState.QUEUED:
        tx.put(MESSAGES, replace(last, body=report.body, source_run_id=report.run_id))
        parent.note(DelegationAction.MESSAGE_QUEUED, last.id, report.run_id)
        return
    source = {"source_delegation_id": child.id, "source_task_id": child.task_id}
    message = parent.post(report.kind, report.body, source_run_id=report.run_id, **source)
    tx.put(DELEGATIONS, replace(child, last_update_id=message.id if is_update else None))


def hear_answer(parent: Inbox, child: Task | Delegation) -> None:
    if parent.delegation.waits_for(child.awaited_by):
        parent.delegation = replace(parent.delegation, awaited=parent.delegation.awaited - 1)


async def _end_of_task(child: Inbox) -> Report:
    """A task reports once, however many runs it took."""
    run = await child.run()
    was_stopped = child.delegation.ending in (*CANCELLATIONS, EndReason.DEADLINE_PASSED)
    body = None if was_stopped else await delegations.whole_result(child.tx, run)
    return Report(MessageKind.CHILD_COMPLETION, body, run.id)
