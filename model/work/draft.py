"""Work in the middle of a step, with the bookkeeping of its inbox and its log."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, takewhile
from typing import Any

import orjson

from muster.model.changes import DelegationAction, FieldChange, TaskAction
from muster.model.content import Content
from muster.model.records import replace
from muster.model.work.events import Changes, Context, Entry, Report
from muster.model.work.records import Message, Run, Work
from muster.model.work.states import EndReason, MessageKind, MessageState

PAGE_MESSAGES = 100
PAGE_BYTES = 4 * 1024 * 1024
_LOGGED_FIELDS = {
    "title": "title",
    "labels": "labels",
    "selector": "selector",
    "priority": "priority",
    "notBefore": "not_before",
    "deadline": "deadline",
}
"""Any reader of the task sees these, so the log may hold them."""


class Draft:
    def __init__(self, work: Work, context: Context) -> None:
        self.work = work
        self.context = context
        self.now = context.now
        self.changes = Changes()
        self.reports: list[Report] = []
        """Messages to send to the parent."""

    @property
    def last_run(self) -> Run | None:
        return self.changes.run or self.context.run

    @property
    def run(self) -> Run:
        assert self.last_run is not None
        return self.last_run

    @run.setter
    def run(self, run: Run) -> None:
        self.changes.run = run

    def log(
        self,
        of_task: TaskAction | None,
        of_delegation: DelegationAction | None,
        message_id: str | None = None,
        run_id: str | None = None,
        update_id: str | None = None,
        *,
        by_gateway: bool = False,
        edits: tuple[FieldChange, ...] = (),
        cause: EndReason | None = None,
    ) -> None:
        if action := of_task if self.work.is_task else of_delegation:
            self.changes.entries.append(
                Entry(action, message_id, run_id, update_id, by_gateway, edits, cause)
            )

    def message(self, message_id: str) -> Message:
        if message_id == self.work.message_id:
            return self.work.first_message
        return self.changes.messages.get(message_id) or self.context.messages[message_id]

    def messages(self, ids: Iterable[str]) -> list[Message]:
        return [self.message(each) for each in ids]

    def put(self, message: Message) -> None:
        if message.id != self.work.message_id:
            self.changes.messages[message.id] = message
            return
        self.work = replace(
            self.work,
            message_state=message.state,
            message_run_id=message.run_id,
            message_attempts=message.attempts,
            message_cancel_requested=message.cancel_requested,
        )

    def post(
        self,
        message_id: str,
        kind: MessageKind,
        body: Content | None,
        source_id: str | None = None,
        source_run_id: str | None = None,
    ) -> None:
        """An INPUT ends a wait for children."""
        work, is_input = self.work, kind is MessageKind.INPUT
        is_in_page = len(work.queue) == work.queued < PAGE_MESSAGES
        self.work = replace(
            work,
            sequence=work.sequence + 1,
            accepted_message_id=message_id,
            queue=(*work.queue, message_id) if is_in_page else work.queue,
            queued=work.queued + 1,
            inputs=work.inputs + is_input,
            queued_inputs=work.queued_inputs + is_input,
            awaited=0 if is_input else work.awaited,
        )
        if work.sequence:
            message = Message(message_id, work.id, work.sequence + 1, kind, body, self.context.position)
            self.put(replace(message, source_id=source_id, source_run_id=source_run_id))
            self.log(TaskAction.MESSAGE_QUEUED, DelegationAction.MESSAGE_QUEUED, message_id, source_run_id)

    def next_page(self, most: int | None, *, one_input: bool) -> list[Message]:
        """The messages that a run takes at one time. There is at least one."""
        queued = self.messages(self.work.queue[: min(most or PAGE_MESSAGES, PAGE_MESSAGES)])
        if one_input and not self.work.is_task:
            inputs = [index for index, message in enumerate(queued) if message.kind is MessageKind.INPUT]
            queued = queued[: inputs[1]] if len(inputs) > 1 else queued
        sizes = accumulate(message.body.size if message.body else 0 for message in queued)
        return queued[: max(len(list(takewhile(lambda size: size <= PAGE_BYTES, sizes))), 1)]

    def apply(self, page: Sequence[Message]) -> None:
        run = self.run
        for message in page:
            self.put(
                replace(message, state=MessageState.APPLIED, run_id=run.id, attempts=message.attempts + 1)
            )
        self._dequeue(page)
        self.run = replace(run, message_ids=(*run.message_ids, *(message.id for message in page)))
        self.work = replace(self.work, applied_message_id=page[-1].id)
        self.log(None, DelegationAction.MESSAGES_APPLIED, page[-1].id, run.id)

    def requeue(self, messages: Sequence[Message]) -> None:
        """Puts messages back at the front of the inbox. They must be in order, and older than the rest."""
        for message in messages:
            self.put(replace(message, state=MessageState.QUEUED, run_id=None))
            self.log(None, DelegationAction.MESSAGE_QUEUED, message.id, message.run_id)
        work = self.work
        self.work = replace(
            work,
            queue=(*(message.id for message in messages), *work.queue)[:PAGE_MESSAGES],
            queued=work.queued + len(messages),
            queued_inputs=work.queued_inputs + _inputs_among(messages),
            applied_message_id=self.run.applied_before
            if any(message.run_id for message in messages)
            else work.applied_message_id,
        )

    def cancel(self, messages: Sequence[Message]) -> None:
        for message in messages:
            self.put(replace(message, state=MessageState.CANCELLED))
            self.log(None, DelegationAction.MESSAGE_CANCELLED, message.id)
        if queued := [message for message in messages if message.state is MessageState.QUEUED]:
            self._dequeue(queued)

    def cancel_page(self) -> None:
        self.cancel(self.messages(self.work.queue))

    def _dequeue(self, messages: Sequence[Message]) -> None:
        """The page of ids may be left short, until `TurnPage` refills it."""
        work, gone = self.work, {message.id for message in messages}
        self.work = replace(
            work,
            queue=tuple(each for each in work.queue if each not in gone),
            queued=work.queued - len(messages),
            queued_inputs=work.queued_inputs - _inputs_among(messages),
        )


def room_in_page(work: Work) -> int:
    """How many queued messages should move up into the inbox's page of ids."""
    return max(min(work.queued, PAGE_MESSAGES) - len(work.queue), 0)


def differences(before: Work, after: Work) -> tuple[FieldChange, ...]:
    """What an edit or an escalation changed, under the names and in the shapes that the API uses."""
    values = ((name, getattr(before, field), getattr(after, field)) for name, field in _LOGGED_FIELDS.items())
    return tuple(FieldChange(name, _as_json(old), _as_json(new)) for name, old, new in values if old != new)


def _as_json(value: object) -> Any:
    """A change must be the same in memory as when it is read back from the log."""
    return orjson.loads(orjson.dumps(value))


def _inputs_among(messages: Sequence[Message]) -> int:
    return sum(message.kind is MessageKind.INPUT for message in messages)
