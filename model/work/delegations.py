"""Work as the API's `Delegation` shows it."""

from collections.abc import Mapping
from datetime import datetime

from muster.model.budgets import Amounts, Grant, Usage
from muster.model.cursors import Cursor
from muster.model.records import record
from muster.model.selections import reads
from muster.model.subjects import DefinitionPin
from muster.model.work.records import Message, Run, Work
from muster.model.work.states import DelegationLifecycle, DelegationState, EndReason

FROM_SNAPSHOT = frozenset({"accepted_message", "applied_message", "pending_message", "run", "watermark"})
"""The fields of a `Delegation` that are not in its work's row, and must be read at one instant with it."""


@record
class Delegation:
    """A snapshot of work at `watermark`. Each `reads` names attributes of the work."""

    work: Work
    accepted_message: Message | None
    applied_message: Message | None
    pending_message: Message | None
    run: Run | None
    watermark: Cursor

    @property
    @reads("delegation_id")
    def id(self) -> str:
        assert self.work.delegation_id is not None
        return self.work.delegation_id

    @property
    @reads("depth")
    def depth(self) -> int:
        return self.work.depth

    @property
    @reads("lifecycle")
    def lifecycle(self) -> DelegationLifecycle:
        return self.work.lifecycle

    @property
    @reads("delegation_state")
    def state(self) -> DelegationState:
        return self.work.delegation_state

    @property
    @reads("definition")
    def definition(self) -> DefinitionPin | None:
        return self.work.definition

    @property
    @reads("grant")
    def grant(self) -> Grant:
        return self.work.grant

    @property
    @reads("budget")
    def budget(self) -> Amounts:
        return self.work.budget

    @property
    @reads("usage")
    def usage(self) -> Usage:
        return self.work.usage

    @property
    @reads("committed")
    def committed(self) -> Usage:
        return self.work.committed

    @property
    @reads("submitter")
    def starter(self) -> str:
        return self.work.submitter

    @property
    @reads("is_task", "started_at", "created_at")
    def created_at(self) -> datetime:
        work = self.work
        return work.started_at if work.is_task and work.started_at else work.created_at

    @property
    @reads("deadline")
    def expires_at(self) -> datetime:
        return self.work.deadline

    @property
    @reads("has_open_run", "end_reason")
    def end_reason(self) -> EndReason | None:
        return None if self.work.has_open_run else self.work.end_reason

    @property
    @reads("workspace")
    def workspace(self) -> str | None:
        return self.work.workspace

    @property
    @reads("trace_context")
    def trace_context(self) -> str | None:
        return self.work.trace_context

    @classmethod
    def of(cls, work: Work, messages: Mapping[str, Message], run: Run | None, at: Cursor) -> "Delegation":
        """`messages` must hold each of `shown_messages` but the first message, which has no row."""
        assert work.delegation_id is not None
        accepted, applied, pending = (
            work.first_message if each == work.message_id else messages.get(each or "")
            for each in shown_messages(work)
        )
        return cls(work, accepted, applied, pending, run, at)

    @classmethod
    def of_row(cls, work: Work) -> "Delegation":
        """The fields in `FROM_SNAPSHOT` are left unset."""
        delegation = object.__new__(cls)
        delegation.work = work  # type: ignore[misc]
        return delegation


def shown_messages(work: Work) -> tuple[str | None, str | None, str | None]:
    return work.accepted_message_id, work.applied_message_id, next(iter(work.queue), None)
