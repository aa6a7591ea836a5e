"""An inbox's bookkeeping. A delegation's row holds counts and one page of ids, however long its queue is."""

from collections.abc import Sequence
from itertools import accumulate, takewhile

from muster.model.delegations import Delegation, Message, MessageKind
from muster.model.records import replace

PAGE_MESSAGES = 100
PAGE_BYTES = 4 * 1024 * 1024


def with_new(delegation: Delegation, message: Message) -> Delegation:
    """An INPUT ends a wait for children."""
    queue, is_input = delegation.queue, message.kind is MessageKind.INPUT
    if len(queue) == delegation.queued < PAGE_MESSAGES:
        queue = (*queue, message.id)
    return replace(
        delegation,
        sequence=message.sequence,
        accepted_message_id=message.id,
        queue=queue,
        queued=delegation.queued + 1,
        inputs=delegation.inputs + is_input,
        queued_inputs=delegation.queued_inputs + is_input,
        awaited=0 if is_input else delegation.awaited,
    )


def with_returned(delegation: Delegation, messages: Sequence[Message]) -> Delegation:
    """A run took them, so they are older than all that is queued."""
    return replace(
        delegation,
        queue=(*(message.id for message in messages), *delegation.queue)[:PAGE_MESSAGES],
        queued=delegation.queued + len(messages),
        queued_inputs=delegation.queued_inputs + _inputs_among(messages),
    )


def without(delegation: Delegation, messages: Sequence[Message]) -> Delegation:
    """The page that is left may be short, and the caller fills it up."""
    gone = {message.id for message in messages}
    return replace(
        delegation,
        queue=tuple(each for each in delegation.queue if each not in gone),
        queued=delegation.queued - len(messages),
        queued_inputs=delegation.queued_inputs - _inputs_among(messages),
    )


def page_for_a_run(queued: Sequence[Message], most: int | None) -> Sequence[Message]:
    """At least one."""
    sizes = accumulate(message.body.size if message.body else 0 for message in queued)
    fitting = len(list(takewhile(lambda size: size <= PAGE_BYTES, sizes)))
    return queued[: max(min(fitting, most or PAGE_MESSAGES, PAGE_MESSAGES), 1)]


def _inputs_among(messages: Sequence[Message]) -> int:
    return sum(message.kind is MessageKind.INPUT for message in messages)
