"""One delegation within one transaction: what its runs, its starter and its children do to it."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from ulid import ULID

from muster.fleet.backlog import board
from muster.fleet.backlog.offers import Offers
from muster.fleet.delegations import task_following
from muster.fleet.delegations.inbox import Inbox
from muster.fleet.delegations.reports import Report, deliver, hear_answer, reports_of
from muster.model import inbox, run_endings, task_lives
from muster.model.budgets import Amounts, Usage
from muster.model.changes import DelegationAction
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
from muster.model.durations import milliseconds
from muster.model.fingerprints import fingerprint
from muster.model.records import replace
from muster.model.run_endings import Ending
from muster.model.seals import due_seal
from muster.model.tasks import Task
from muster.store.queries import tokens
from muster.store.queries.delegations import DELEGATIONS, MESSAGES, RUNS, UPDATES
from muster.store.queries.tasks import TASKS
from muster.store.transaction import Transaction


@asynccontextmanager
async def conversing(tx: Transaction, delegation_id: str) -> AsyncIterator["Conversation"]:
    """On the way out it saves the delegation, logs what was done, and tells its task and its parent."""
    conversation = await Conversation.open(tx, delegation_id)
    yield conversation
    await conversation.finish()


class Conversation(Inbox):
    """Its methods never refuse. Callers check what they must beforehand."""

    def __init__(
        self, tx: Transaction, delegation: Delegation, held_from_parent: Usage, *, is_counted: bool
    ) -> None:
        """The last two are what its parent now has on its account."""
        super().__init__(tx, delegation)
        self._opened = delegation
        self._held_from_parent = held_from_parent
        self._is_counted = is_counted
        self._reports: list[Report] = []

    @classmethod
    async def open(cls, tx: Transaction, delegation_id: str) -> "Conversation":
        delegation = await tx.require(DELEGATIONS, delegation_id)
        return cls(tx, delegation, delegation.held_from_parent, is_counted=delegation.sealed_as is None)

    @classmethod
    def start(cls, tx: Transaction, delegation: Delegation, task: Task | None = None) -> "Conversation":
        """That of a `task` takes over the task's account with its parent."""
        started = cls(tx, delegation, task.held_from_parent if task else Usage(), is_counted=task is not None)
        started.note(DelegationAction.STARTED)
        return started

    async def cancel(self, message: Message) -> None:
        if message.state is MessageState.APPLIED and not message.cancel_requested:
            self.tx.put(MESSAGES, replace(message, cancel_requested=True))
            if self.delegation.task_id and not await self._has_work_left():
                await self.stop()
            else:
                await self._ask_to_abort(EndReason.HANDED_BACK)
        elif message.state is MessageState.QUEUED:
            self.withdraw(message)
            await self.dequeue([message])
            await self._seal_if_due(was_cancelled=True, gave_up=False)

    async def stop(self, reason: EndReason = EndReason.CANCELLED, *, tell_parent: bool = False) -> None:
        """With `tell_parent`, the parent gets a completion even though no run has begun to send one."""
        was = self.delegation
        if was.accepts_messages:
            self.delegation = replace(was, stop_requested=True, ending=reason)
            self.note(DelegationAction.STOP_REQUESTED)
            await self.withdraw_all()
            await self._ask_to_abort()
            await self._seal_if_due(was_cancelled=True, gave_up=False)
            if tell_parent and was.state is DelegationState.STARTING and was.task_id is None:
                self._reports.append(Report(MessageKind.CHILD_COMPLETION, None, None))
        elif was.task_id and was.sealed_as is None and reason is EndReason.DEADLINE_PASSED:
            # It was already stopping, but its run has not settled by the task's deadline.
            self.delegation = replace(was, ending=reason)

    async def drain(self) -> None:
        self.tx.put(RUNS, replace(await self.run(), drained=True))
        await self._ask_to_abort()

    async def time_out(self) -> None:
        """If a drain asked first, its work is still handed back."""
        await self._ask_to_abort(EndReason.HANDED_BACK if (await self.run()).drained else EndReason.TIMED_OUT)

    async def begin(self, run_id: str, claim: Claim, max_messages: int | None) -> None:
        was = self.delegation
        page = inbox.page_for_a_run(await self.messages(was.queue), max_messages)
        attempt = 1 + max(message.attempts for message in page)
        run = Run(run_id, was.id, claim.id, claim.holder, attempt, was.applied_message_id)
        self.tx.put(RUNS, replace(run, began_at=self.tx.now, max_messages=max_messages))
        # A task's delegation follows it from worker to worker.
        pin = claim.definition if was.task_id else was.definition
        self.delegation = replace(
            was, run_id=run_id, has_open_run=True, worker_id=claim.worker_id, definition=pin
        )
        self.note(DelegationAction.RUN_BEGUN, run_id=run_id)
        await self.apply_queued()
        await self._check_budget()

    async def record_progress(self, update: Content | None, usage: Amounts) -> None:
        spent_more = await self._record_usage(usage)
        run, update_id = await self.run(), None
        if update is not None:
            update_id = self.tx.put(UPDATES, Update(str(ULID()), update, self.tx.now)).id
            self._reports.append(Report(MessageKind.CHILD_UPDATE, update, run.id))
        if update_id or spent_more:
            self.note(DelegationAction.RUN_UPDATED, run_id=run.id, update_id=update_id)
        await self._check_budget()

    async def settle(self, settlement: Settlement, awaited: Sequence[Task | Delegation]) -> None:
        """`awaited` are those of `wait_for` that have yet to answer."""
        await self._record_usage(settlement.usage)
        run = replace(
            await self._run_at_its_end(),
            disposition=settlement.disposition,
            result=json_content(settlement.result),
            settlement=fingerprint(settlement),
            retry_after_ms=settlement.retry_after_ms,
        )
        ending = run_endings.settled(run, self.delegation, await self._task(), settlement)
        if settlement.wait_for and ending.reason is EndReason.DONE and not self.delegation.queued_inputs:
            for child in awaited:
                if isinstance(child, Task):
                    await board.save(self.tx, replace(child, awaited_by=run.id), None)
                else:
                    self.tx.put(DELEGATIONS, replace(child, awaited_by=run.id))
            count = min(len(awaited), 1) if settlement.wait_for.any else len(awaited)
            self.delegation = replace(self.delegation, awaited=count)
            # The wait is over and this run has taken the answers, so the next run needs its messages again.
            ending = ending._replace(requeue=not awaited and not self.delegation.queue)
        await self._end(run, ending)

    async def lose_run(self) -> None:
        run = await self._run_at_its_end()
        await self._end(run, run_endings.lost(run, self.delegation, await self._task()))

    async def count_children(self, change: int, held_more: Usage) -> None:
        was = self.delegation
        self.delegation = replace(
            was, open_children=was.open_children + change, held_by_children=was.held_by_children + held_more
        )
        await self._check_budget()

    async def lose_untaken_child(self, task: Task) -> None:
        """`task` is as it was just before it ended."""
        if self.delegation.accepts_messages:
            self.post(MessageKind.CHILD_COMPLETION, None, source_task_id=task.id)
            hear_answer(self, task)
        await self.count_children(-1, Usage() - task.held_from_parent)

    def end_orphans_after(self, child_id: str | None) -> None:
        self.delegation = replace(self.delegation, orphans_after=child_id)

    def renew_life(self) -> None:
        life = self.delegation.life
        self.delegation = replace(
            self.delegation, life_ms=life // milliseconds(1), expires_at=self.tx.now + life
        )

    async def finish(self) -> None:
        tx, saved = self.tx, await self._save()
        task = await self._task()
        parent = await tx.require(DELEGATIONS, saved.parent_id) if saved.parent_id else None
        reports, answer = await reports_of(self, self._reports, parent, task) if parent else ([], None)
        self.log_events()
        if task:
            await task_following.follow(tx, task, saved, await self.run())
        opened = (saved.sealed_as is None) - self._is_counted
        if parent and (reports or opened or saved.held_from_parent != self._held_from_parent):
            async with conversing(tx, parent.id) as above:
                for report in reports:
                    await deliver(above, saved.id, report)
                if answer:
                    hear_answer(above, answer)
                await above.count_children(opened, saved.held_from_parent - self._held_from_parent)

    async def _save(self) -> Delegation:
        before, after = self._opened, self.delegation
        if after.is_idle and not before.is_idle and after.task_id is None:
            self.renew_life()
        has_just_ended = after.sealed_as != before.sealed_as or after.ending != before.ending
        if has_just_ended and after.abandons_children and after.open_children:
            self.end_orphans_after("")
        tx, current = self.tx, self.delegation
        is_offered = bool(current.queue) and current.task_id is None
        queued_since = (await tx.require(MESSAGES, current.queue[0])).arrival if is_offered else None
        waiting_since = (
            (current.waiting_since or tx.now) if current.state is DelegationState.STARTING else None
        )
        if current.task_id is None:
            Offers.of(tx).forget_delegations_of(current.worker_id)
        self.delegation = replace(current, queued_since=queued_since, waiting_since=waiting_since)
        return tx.put(DELEGATIONS, self.delegation)

    async def _run_at_its_end(self) -> Run:
        run = await self.run()
        is_spent = run.budget_exhausted or self.delegation.is_over_budget
        return replace(run, ended_at=self.tx.now, budget_exhausted=is_spent)

    async def _end(self, run: Run, ending: Ending) -> None:
        was = self.delegation
        run = self.tx.put(RUNS, replace(run, outcome=ending.outcome, ending=ending.reason))
        tokens.drop_for_run(self.tx, run.id)
        self.delegation = replace(was, has_open_run=False, losses=ending.losses)
        self.note(DelegationAction.RUN_SETTLED, run_id=run.id)

        requeued: list[Message] = []
        was_cancelled = False
        is_undone = run.outcome is RunOutcome.ABORTED or ending.requeue
        for message in await self.messages(run.message_ids):
            if is_undone and (message.cancel_requested or was.stop_requested):
                self.withdraw(message)
                was_cancelled = True
            elif ending.requeue:
                requeued.append(
                    self.tx.put(MESSAGES, replace(message, state=MessageState.QUEUED, run_id=None))
                )
                self.note(DelegationAction.MESSAGE_QUEUED, message.id, run.id)
            else:
                self.tx.put(MESSAGES, replace(message, state=MessageState.SETTLED))
        if requeued:
            self.delegation = replace(
                inbox.with_returned(self.delegation, requeued), applied_message_id=run.applied_before
            )
        gave_up = ending.reason is not EndReason.DONE and not ending.requeue
        await self._seal_if_due(was_cancelled=was_cancelled, gave_up=gave_up)
        if was.task_id is None and (not requeued or self.delegation.sealed_as):
            self._reports.append(Report(MessageKind.CHILD_COMPLETION, run.result, run.id))

    async def _seal_if_due(self, *, was_cancelled: bool, gave_up: bool) -> None:
        last_run = await self.last_run()
        if seal := due_seal(self.delegation, last_run, was_cancelled=was_cancelled, gave_up=gave_up):
            await self.withdraw_all()
            self.delegation = replace(
                self.delegation, sealed_as=seal.state, ending=seal.reason, ended_at=self.tx.now
            )
            self.note(DelegationAction.SEALED)

    async def _has_work_left(self) -> bool:
        taken = await self.messages((await self.run()).message_ids)
        return bool(self.delegation.queue) or not all(message.cancel_requested for message in taken)

    async def _task(self) -> Task | None:
        """One that ended long ago may have been pruned."""
        return await self.tx.get(TASKS, self.delegation.task_id) if self.delegation.task_id else None

    async def _record_usage(self, total: Amounts) -> bool:
        run = await self.run()
        usage = run.usage.at_least(total)
        self.tx.put(RUNS, replace(run, usage=usage))
        self.delegation = replace(self.delegation, usage=self.delegation.usage + (usage - run.usage))
        return usage != run.usage

    async def _check_budget(self) -> None:
        if self.delegation.has_open_run and self.delegation.is_over_budget:
            self.tx.put(RUNS, replace(await self.run(), budget_exhausted=True))
            await self._ask_to_abort()

    async def _ask_to_abort(self, cause: EndReason | None = None) -> None:
        """With a `cause`, a task's run has only so long to settle."""
        if cause and (task := await self._task()):
            await board.save(self.tx, task_lives.aborting(task, self.tx.now, cause), None)
        if self.delegation.has_open_run and not (run := await self.run()).abort_requested:
            self.tx.put(RUNS, replace(run, abort_requested=True))
            self.note(DelegationAction.RUN_UPDATED, run_id=run.id)
