"""A delegation's messages within one transaction, and the changes that are to be logged of it."""

from collections.abc import Sequence
from typing import NamedTuple

from muster.model import inbox
from muster.model.changes import DelegationAction, DelegationChanged
from muster.model.content import Content
from muster.model.delegations import (
    Delegation,
    Message,
    MessageKind,
    MessageState,
    Run,
)
from muster.model.ids import Prefix
from muster.model.records import replace
from muster.store.queries import delegations
from muster.store.queries.delegations import MESSAGES, RUNS
from muster.store.transaction import Transaction


class _Event(NamedTuple):
    action: DelegationAction
    message_id: str | None
    run_id: str | None
    update_id: str | None


class Inbox:
    """Messages are saved at once. `Conversation` saves the delegation."""

    def __init__(self, tx: Transaction, delegation: Delegation) -> None:
        self.tx = tx
        self.delegation = delegation
        self._events: list[_Event] = []

    def note(
        self,
        action: DelegationAction,
        message_id: str | None = None,
        run_id: str | None = None,
        update_id: str | None = None,
    ) -> None:
        self._events.append(_Event(action, message_id, run_id, update_id))

    def log_events(self) -> None:
        """Each change carries the state that the whole command left, as no other was ever visible."""
        saved = self.delegation
        for action, message_id, run_id, update_id in self._events:
            self.tx.log(
                DelegationChanged(
                    self.tx.stamp(),
                    saved.id,
                    action,
                    saved.state,
                    saved.worker_id,
                    message_id,
                    run_id,
                    update_id,
                )
            )

    def post(self, kind: MessageKind, body: Content | None, **source: str | None) -> Message:
        """`source` are those of `Message`'s fields that say which child it is about."""
        was = self.delegation
        message = Message(
            Prefix.MESSAGE.new_id(),
            was.id,
            was.sequence + 1,
            kind,
            body,
            self.tx.cursor.position,
        )
        message = replace(message, **source)  # type: ignore[arg-type]
        self.delegation = inbox.with_new(was, message)
        self.note(DelegationAction.MESSAGE_QUEUED, message.id, message.source_run_id)
        return self.tx.put(MESSAGES, message)

    async def apply_queued(self) -> None:
        """One page."""
        run = await self.run()
        if not self.delegation.queue:
            return
        page = inbox.page_for_a_run(await self.messages(self.delegation.queue), run.max_messages)
        for message in page:
            applied = replace(
                message, state=MessageState.APPLIED, run_id=run.id, attempts=message.attempts + 1
            )
            self.tx.put(MESSAGES, applied)
        self.tx.put(RUNS, replace(run, message_ids=(*run.message_ids, *(message.id for message in page))))
        await self.dequeue(page)
        self.delegation = replace(self.delegation, applied_message_id=page[-1].id)
        self.note(DelegationAction.MESSAGES_APPLIED, page[-1].id, run.id)

    def withdraw(self, message: Message) -> None:
        self.tx.put(MESSAGES, replace(message, state=MessageState.CANCELLED))
        self.note(DelegationAction.MESSAGE_CANCELLED, message.id)

    async def withdraw_all(self) -> None:
        while page := await self.messages(self.delegation.queue):
            for message in page:
                self.withdraw(message)
            await self.dequeue(page)

    async def dequeue(self, messages: Sequence[Message]) -> None:
        """They have been saved in their new state. Others move up into the page."""
        last = await self.tx.require(MESSAGES, self.delegation.queue[-1])
        left = inbox.without(self.delegation, messages)
        if (room := min(left.queued, inbox.PAGE_MESSAGES) - len(left.queue)) > 0:
            following = await delegations.queued_after(self.tx, last, room)
            left = replace(left, queue=(*left.queue, *(message.id for message in following)))
        self.delegation = left

    async def messages(self, ids: Sequence[str]) -> list[Message]:
        return list((await self.tx.get_many(MESSAGES, ids)).values())

    async def last_run(self) -> Run | None:
        return await self.run() if self.delegation.run_id else None

    async def run(self) -> Run:
        assert self.delegation.run_id is not None
        return await self.tx.require(RUNS, self.delegation.run_id)
