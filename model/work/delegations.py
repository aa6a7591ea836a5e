"""Work as the API's `Delegation` shows it."""

from collections.abc import Mapping
from datetime import datetime

from muster.model.budgets import Amounts, Grant, Usage
from muster.model.cursors import Cursor
from muster.model.records import record
from muster.model.subjects import DefinitionPin
from muster.model.work.records import Message, Run, Work
from muster.model.work.states import DelegationLifecycle, DelegationState, EndReason


@record
class Delegation:
    """All of it was true at `watermark`."""

    work: Work
    id: str
    depth: int
    lifecycle: DelegationLifecycle
    state: DelegationState
    definition: DefinitionPin | None
    grant: Grant
    budget: Amounts
    usage: Usage
    committed: Usage
    starter: str
    created_at: datetime
    expires_at: datetime
    end_reason: EndReason | None
    accepted_message: Message | None
    applied_message: Message | None
    pending_message: Message | None
    run: Run | None
    watermark: Cursor

    @property
    def workspace(self) -> str | None:
        return self.work.workspace

    @property
    def trace_context(self) -> str | None:
        return self.work.trace_context

    @classmethod
    def of(cls, work: Work, messages: Mapping[str, Message], run: Run | None, at: Cursor) -> "Delegation":
        """`messages` has those of `shown_messages` that have rows."""
        assert work.delegation_id is not None
        accepted, applied, pending = (
            work.first_message if each == work.message_id else messages.get(each or "")
            for each in shown_messages(work)
        )
        return cls(
            work,
            work.delegation_id,
            work.depth,
            work.lifecycle,
            work.delegation_state,
            work.definition,
            work.grant,
            work.budget,
            work.usage,
            work.committed,
            work.submitter,
            work.started_at if work.is_task and work.started_at else work.created_at,
            work.deadline,
            None if work.has_open_run else work.end_reason,
            accepted,
            applied,
            pending,
            run,
            at,
        )


def shown_messages(work: Work) -> tuple[str | None, str | None, str | None]:
    return work.accepted_message_id, work.applied_message_id, next(iter(work.queue), None)
