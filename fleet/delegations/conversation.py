"""One delegation within one transaction: it, its messages and its runs are changed and logged only here."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from ulid import ULID

from muster.fleet.backlog import board
from muster.fleet.backlog.offers import Offers
from muster.fleet.delegations import task_following
from muster.model import run_endings, task_lives
from muster.model.budgets import Amounts, Usage
from muster.model.changes import DelegationAction, DelegationChanged
from muster.model.claims import Claim
from muster.model.content import Content, json_content
from muster.model.delegation_requests import Settlement
from muster.model.delegations import (
    Delegation,
    DelegationState,
    EndReason,
    Message,
    MessageKind,
    MessageState,
    Run,
    RunOutcome,
    Update,
)
from muster.model.fingerprints import fingerprint
from muster.model.ids import Prefix
from muster.model.records import replace
from muster.model.run_endings import Ending
from muster.model.seals import due_seal
from muster.model.tasks import Task
from muster.store.queries import delegations, tokens
from muster.store.queries.delegations import DELEGATIONS, MESSAGES, RUNS, UPDATES
from muster.store.queries.tasks import TASKS
from muster.store.transaction import Transaction


class _Event(NamedTuple):
    action: DelegationAction
    message_id: str | None
    run_id: str | None
    update_id: str | None


class _Report(NamedTuple):
    """For the parent's inbox."""

    kind: MessageKind
    body: Content | None
    run_id: str | None


@asynccontextmanager
async def conversing(tx: Transaction, delegation_id: str) -> AsyncIterator["Conversation"]:
    """On the way out it saves the delegation, logs what was done, and tells its task and its parent."""
    conversation = await Conversation.open(tx, delegation_id)
    yield conversation
    await conversation.finish()


class Conversation:
    """Its methods never refuse. Callers check what they must beforehand."""

    def __init__(self, tx: Transaction, delegation: Delegation, held_from_parent: Usage) -> None:
        self._tx = tx
        self.delegation = delegation
        self._held_from_parent = held_from_parent
        self._events: list[_Event] = []
        self._reports: list[_Report] = []

    @classmethod
    async def open(cls, tx: Transaction, delegation_id: str) -> "Conversation":
        delegation = await tx.require(DELEGATIONS, delegation_id)
        return cls(tx, delegation, delegation.held_from_parent)

    def note(
        self,
        action: DelegationAction,
        message_id: str | None = None,
        run_id: str | None = None,
        update_id: str | None = None,
    ) -> None:
        self._events.append(_Event(action, message_id, run_id, update_id))

    def post(self, kind: MessageKind, body: Content | None, **source: str | None) -> Message:
        """`source` are those of `Message`'s fields that say which child it is about."""
        was = self.delegation
        message = Message(
            Prefix.MESSAGE.new_id(),
            was.id,
            was.sequence + 1,
            kind,
            body,
            self._tx.cursor.position,
        )
        message = replace(message, **source)  # type: ignore[arg-type]
        self.delegation = replace(
            was, sequence=message.sequence, queue=(*was.queue, message.id), accepted_message_id=message.id
        )
        self.note(DelegationAction.MESSAGE_QUEUED, message.id, message.source_run_id)
        return self._tx.put(MESSAGES, message)

    async def cancel(self, message: Message) -> None:
        if message.state is MessageState.APPLIED and not message.cancel_requested:
            self._tx.put(MESSAGES, replace(message, cancel_requested=True))
            if self.delegation.task_id and not await self._has_work_left():
                await self.stop()
            else:
                await self._ask_to_abort(EndReason.HANDED_BACK)
        elif message.state is MessageState.QUEUED:
            self._withdraw(message)
            await self._seal_if_due(was_cancelled=True, gave_up=False)

    async def stop(self, reason: EndReason = EndReason.CANCELLED, *, tell_parent: bool = False) -> None:
        """With `tell_parent`, a parent that is waiting for work which now will never run hears of that."""
        was = self.delegation
        if was.accepts_messages:
            self.delegation = replace(was, stop_requested=True, ending=reason)
            self.note(DelegationAction.STOP_REQUESTED)
            await self._withdraw_all()
            await self._ask_to_abort()
            await self._seal_if_due(was_cancelled=True, gave_up=False)
            if tell_parent and was.state is DelegationState.STARTING and was.task_id is None:
                self._reports.append(_Report(MessageKind.CHILD_COMPLETION, None, None))
        elif was.task_id and was.sealed_as is None and reason is EndReason.DEADLINE_PASSED:
            # It was already stopping, but its run has not settled by the task's deadline.
            self.delegation = replace(was, ending=reason)

    async def drain(self) -> None:
        self._tx.put(RUNS, replace(await self._run(), drained=True))
        await self._ask_to_abort()

    async def time_out(self) -> None:
        """If a drain asked first, its work is still handed back."""
        await self._ask_to_abort(
            EndReason.HANDED_BACK if (await self._run()).drained else EndReason.TIMED_OUT
        )

    async def begin(self, run_id: str, claim: Claim) -> None:
        was, now = self.delegation, self._tx.now
        attempt = 1 + max(message.attempts for message in await self._messages(was.queue))
        self._tx.put(
            RUNS, Run(run_id, was.id, claim.id, claim.holder, attempt, was.applied_message_id, began_at=now)
        )
        # A task's delegation follows it from worker to worker.
        pin = claim.definition if was.task_id else was.definition
        self.delegation = replace(
            was, run_id=run_id, has_open_run=True, worker_id=claim.worker_id, definition=pin
        )
        self.note(DelegationAction.RUN_BEGUN, run_id=run_id)
        await self.apply_queued()
        await self._check_budget()

    async def apply_queued(self) -> None:
        run, queue = await self._run(), self.delegation.queue
        if not queue:
            return
        for message in await self._messages(queue):
            applied = replace(
                message, state=MessageState.APPLIED, run_id=run.id, attempts=message.attempts + 1
            )
            self._tx.put(MESSAGES, applied)
        self._tx.put(RUNS, replace(run, message_ids=run.message_ids + queue))
        self.delegation = replace(self.delegation, queue=(), applied_message_id=queue[-1])
        self.note(DelegationAction.MESSAGES_APPLIED, queue[-1], run.id)

    async def record_progress(self, update: Content | None, usage: Amounts) -> None:
        spent_more = await self._record_usage(usage)
        run, update_id = await self._run(), None
        if update is not None:
            update_id = self._tx.put(UPDATES, Update(str(ULID()), update, self._tx.now)).id
            self._reports.append(_Report(MessageKind.CHILD_UPDATE, update, run.id))
        if update_id or spent_more:
            self.note(DelegationAction.RUN_UPDATED, run_id=run.id, update_id=update_id)
        await self._check_budget()

    async def settle(self, settlement: Settlement) -> None:
        await self._record_usage(settlement.usage)
        run = replace(
            await self._run_at_its_end(),
            disposition=settlement.disposition,
            result=json_content(settlement.result),
            settlement=fingerprint(settlement),
        )
        await self._end(run, run_endings.settled(run, self.delegation, await self._task(), settlement))

    async def lose_run(self) -> None:
        run = await self._run_at_its_end()
        await self._end(run, run_endings.lost(run, self.delegation, await self._task()))

    async def hold_for_child(self, more: Usage) -> None:
        self.delegation = replace(self.delegation, held_by_children=self.delegation.held_by_children + more)
        await self._check_budget()

    async def lose_untaken_child(self, task: Task) -> None:
        """`task` is as it was just before it ended."""
        if self.delegation.accepts_messages:
            self.post(MessageKind.CHILD_COMPLETION, None, source_task_id=task.id)
        await self.hold_for_child(Usage() - task.held_from_parent)

    async def finish(self) -> None:
        tx, saved = self._tx, await self._save()
        task = await self._task()
        parent = await tx.require(DELEGATIONS, saved.parent_id) if saved.parent_id else None
        if parent and task and task.is_open and saved.ends_its_task:
            await self._report_the_tasks_end()
        reports = self._reports if parent and saved.report_to_parent else []
        if parent and not parent.accepts_messages:
            for report in reports:
                self.note(DelegationAction.REPORT_REFUSED, run_id=report.run_id)
            reports = []
        # Each change carries the state that the whole command left, as no other was ever visible.
        for action, message_id, run_id, update_id in self._events:
            tx.log(
                DelegationChanged(
                    tx.stamp(), saved.id, action, saved.state, saved.worker_id, message_id, run_id, update_id
                )
            )
        if task:
            await task_following.follow(tx, task, saved, await self._run())
        if parent and (reports or saved.held_from_parent != self._held_from_parent):
            async with conversing(tx, parent.id) as above:
                source = {"source_delegation_id": saved.id, "source_task_id": saved.task_id}
                for kind, body, run_id in reports:
                    above.post(kind, body, source_run_id=run_id, **source)
                await above.hold_for_child(saved.held_from_parent - self._held_from_parent)

    async def _save(self) -> Delegation:
        tx, current = self._tx, self.delegation
        is_offered = bool(current.queue) and current.task_id is None
        queued_since = (await tx.require(MESSAGES, current.queue[0])).arrival if is_offered else None
        waiting_since = (
            (current.waiting_since or tx.now) if current.state is DelegationState.STARTING else None
        )
        if current.task_id is None:
            Offers.of(tx).forget_delegations_of(current.worker_id)
        return tx.put(DELEGATIONS, replace(current, queued_since=queued_since, waiting_since=waiting_since))

    async def _report_the_tasks_end(self) -> None:
        """A task reports once, however many runs it took."""
        run, reason = await self._run(), self.delegation.ending
        was_stopped = reason in (EndReason.CANCELLED, EndReason.DEADLINE_PASSED)
        body = None if was_stopped else await delegations.whole_result(self._tx, run)
        self._reports.append(_Report(MessageKind.CHILD_COMPLETION, body, run.id))

    async def _run_at_its_end(self) -> Run:
        run = await self._run()
        is_spent = run.budget_exhausted or self.delegation.is_over_budget
        return replace(run, ended_at=self._tx.now, budget_exhausted=is_spent)

    async def _end(self, run: Run, ending: Ending) -> None:
        was = self.delegation
        run = self._tx.put(RUNS, replace(run, outcome=ending.outcome, ending=ending.reason))
        tokens.drop_for_run(self._tx, run.id)
        self.delegation = replace(was, has_open_run=False, losses=ending.losses)
        self.note(DelegationAction.RUN_SETTLED, run_id=run.id)

        requeued: list[str] = []
        was_cancelled = False
        is_undone = run.outcome is RunOutcome.ABORTED or ending.requeue
        for message in await self._messages(run.message_ids):
            if is_undone and (message.cancel_requested or was.stop_requested):
                self._withdraw(message)
                was_cancelled = True
            elif ending.requeue:
                requeued.append(
                    self._tx.put(MESSAGES, replace(message, state=MessageState.QUEUED, run_id=None)).id
                )
                self.note(DelegationAction.MESSAGE_QUEUED, message.id, run.id)
            else:
                self._tx.put(MESSAGES, replace(message, state=MessageState.SETTLED))
        if requeued:
            queue = (*requeued, *was.queue)
            self.delegation = replace(self.delegation, queue=queue, applied_message_id=run.applied_before)
        gave_up = ending.reason is not EndReason.DONE and not ending.requeue
        await self._seal_if_due(was_cancelled=was_cancelled, gave_up=gave_up)
        if was.task_id is None and (not requeued or self.delegation.sealed_as):
            self._reports.append(_Report(MessageKind.CHILD_COMPLETION, run.result, run.id))

    async def _seal_if_due(self, *, was_cancelled: bool, gave_up: bool) -> None:
        last_run = await self._run() if self.delegation.run_id else None
        if seal := due_seal(self.delegation, last_run, was_cancelled=was_cancelled, gave_up=gave_up):
            await self._withdraw_all()
            self.delegation = replace(
                self.delegation, sealed_as=seal.state, ending=seal.reason, ended_at=self._tx.now
            )
            self.note(DelegationAction.SEALED)

    async def _has_work_left(self) -> bool:
        taken = await self._messages((await self._run()).message_ids)
        return bool(self.delegation.queue) or not all(message.cancel_requested for message in taken)

    async def _task(self) -> Task | None:
        """One that ended long ago may have been pruned."""
        return await self._tx.get(TASKS, self.delegation.task_id) if self.delegation.task_id else None

    async def _record_usage(self, total: Amounts) -> bool:
        run = await self._run()
        usage = run.usage.at_least(total)
        self._tx.put(RUNS, replace(run, usage=usage))
        self.delegation = replace(self.delegation, usage=self.delegation.usage + (usage - run.usage))
        return usage != run.usage

    async def _check_budget(self) -> None:
        if self.delegation.has_open_run and self.delegation.is_over_budget:
            self._tx.put(RUNS, replace(await self._run(), budget_exhausted=True))
            await self._ask_to_abort()

    async def _ask_to_abort(self, cause: EndReason | None = None) -> None:
        """With a `cause`, a task's run has only so long to settle."""
        if cause and (task := await self._task()):
            await board.save(self._tx, task_lives.aborting(task, self._tx.now, cause), None)
        if self.delegation.has_open_run and not (run := await self._run()).abort_requested:
            self._tx.put(RUNS, replace(run, abort_requested=True))
            self.note(DelegationAction.RUN_UPDATED, run_id=run.id)

    def _withdraw(self, message: Message) -> None:
        self._tx.put(MESSAGES, replace(message, state=MessageState.CANCELLED))
        queue = tuple(each for each in self.delegation.queue if each != message.id)
        self.delegation = replace(self.delegation, queue=queue)
        self.note(DelegationAction.MESSAGE_CANCELLED, message.id)

    async def _withdraw_all(self) -> None:
        for message in await self._messages(self.delegation.queue):
            self._withdraw(message)

    async def _messages(self, ids: Sequence[str]) -> list[Message]:
        return list((await self._tx.get_many(MESSAGES, ids)).values())

    async def _run(self) -> Run:
        assert self.delegation.run_id is not None
        return await self._tx.require(RUNS, self.delegation.run_id)
