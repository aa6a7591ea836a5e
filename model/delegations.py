"""A delegation is a durable conversation with one worker: an ordered inbox, and at most one open run."""

from dataclasses import fields
from datetime import datetime, timedelta
from enum import auto

from muster.model.budgets import Amounts, BudgetScope, Grant, Usage
from muster.model.content import Content
from muster.model.cursors import Cursor
from muster.model.durations import milliseconds
from muster.model.ids import time_in
from muster.model.records import Name, record
from muster.model.subjects import DefinitionPin

MAX_LOSSES = 3


class DelegationState(Name):
    STARTING = auto()
    ACTIVE = auto()
    IDLE = auto()
    STOPPING = auto()
    STOPPED = auto()
    COMPLETED = auto()
    FAILED = auto()
    CANCELLED = auto()


class DelegationLifecycle(Name):
    REUSABLE = auto()
    ASSIGNMENT = auto()


class MessageKind(Name):
    INPUT = auto()
    CHILD_UPDATE = auto()
    CHILD_COMPLETION = auto()


class MessageState(Name):
    QUEUED = auto()
    APPLIED = auto()
    SETTLED = auto()
    CANCELLED = auto()


class RunOutcome(Name):
    COMPLETED = auto()
    FAILED = auto()
    ABORTED = auto()


class Disposition(Name):
    COMPLETED = auto()
    WAITING = auto()


class EndReason(Name):
    DONE = auto()
    RUN_FAILED = auto()
    RUN_LOST = auto()
    TIMED_OUT = auto()
    BUDGET_SPENT = auto()
    DEADLINE_PASSED = auto()
    CANCELLED = auto()
    HANDED_BACK = auto()
    PARENT_ENDED = auto()


CANCELLATIONS = (EndReason.CANCELLED, EndReason.PARENT_ENDED)


# What an older record can tell.
_REASONS_OF_OUTCOMES: dict[RunOutcome | None, EndReason] = {
    RunOutcome.COMPLETED: EndReason.DONE,
    RunOutcome.FAILED: EndReason.RUN_FAILED,
}
_REASONS_OF_STATES = {
    DelegationState.COMPLETED: EndReason.DONE,
    DelegationState.CANCELLED: EndReason.CANCELLED,
}


@record
class Message:
    id: str
    delegation_id: str
    sequence: int
    kind: MessageKind
    body: Content | None
    arrival: int
    """The position in the log at which it came."""
    source_run_id: str | None = None
    state: MessageState = MessageState.QUEUED
    run_id: str | None = None
    attempts: int = 0
    cancel_requested: bool = False
    source_delegation_id: str | None = None
    source_task_id: str | None = None


@record
class Run:
    id: str
    delegation_id: str
    claim_id: str
    holder: str
    attempt: int
    applied_before: str | None
    """The delegation's newest applied message before this run, for when its own are handed back."""
    message_ids: tuple[str, ...] = ()
    usage: Usage = Usage()
    abort_requested: bool = False
    budget_exhausted: bool = False
    outcome: RunOutcome | None = None
    disposition: Disposition | None = None
    result: Content | None = None
    settlement: str | None = None
    """The fingerprint of the request that settled it. None while it is open, or if it was lost."""
    ended_at: datetime | None = None
    drained: bool = False
    """Whether a drain asked it to abort. Its work is then handed back, however it comes to be ABORTED."""
    # The first release set neither of these.
    began_at: datetime | None = None
    ending: EndReason | None = None
    max_messages: int | None = None
    """The most that it takes at a time, if its worker wants fewer than a full page."""
    retry_after_ms: int | None = None

    @property
    def end_reason(self) -> EndReason | None:
        if self.ending or self.is_open:
            return self.ending
        if self.settlement is None:
            return EndReason.RUN_LOST
        if self.budget_exhausted:
            return EndReason.BUDGET_SPENT
        return _REASONS_OF_OUTCOMES.get(self.outcome)

    @property
    def is_open(self) -> bool:
        return self.ended_at is None


@record
class Update:
    """A run's note of progress. It is kept beside the log, whose rows must stay small."""

    id: str
    body: Content
    at: datetime


@record
class Delegation:
    id: str
    worker_id: str
    starter: str
    parent_id: str | None
    depth: int
    lifecycle: DelegationLifecycle
    definition: DefinitionPin | None
    grant: Grant
    budget: Amounts
    budget_scope: BudgetScope
    report_to_parent: bool
    pool_name: str | None
    expires_at: datetime

    usage: Usage = Usage()
    held_by_children: Usage = Usage()
    sequence: int = 0
    queue: tuple[str, ...] = ()
    """The ids of the first page of its queued messages, in order."""
    queued_since: int | None = None
    """The arrival of the first of them."""
    accepted_message_id: str | None = None
    applied_message_id: str | None = None
    run_id: str | None = None
    has_open_run: bool = False
    losses: int = 0
    stop_requested: bool = False
    sealed_as: DelegationState | None = None
    ended_at: datetime | None = None
    task_id: str | None = None
    # The first release set none of these.
    ending: EndReason | None = None
    """Why it was sealed, or asked to stop."""
    started_at: datetime | None = None
    waiting_since: datetime | None = None
    life_ms: int | None = None
    """How long it may be idle. None for a task's, and where 0.2 or earlier started it."""

    queued: int = 0
    inputs: int = 0
    queued_inputs: int = 0
    """Limits count INPUTs alone, so that no child's report can be refused."""

    open_children: int = 0
    awaited: int = 0
    """How many children have yet to answer before its queued messages count as work."""
    orphans_after: str | None = None
    """Set while its children are being ended because it has: the id of the last that was."""
    detached: bool = False
    awaited_by: str | None = None
    """The run of its parent that settled to wait for it."""
    last_update_id: str | None = None
    """The message that took its newest update to its parent."""

    @property
    def life(self) -> timedelta:
        return milliseconds(self.life_ms) if self.life_ms else self.expires_at - self.created_at

    @property
    def has_work(self) -> bool:
        return bool(self.queue) and not self.awaited

    @property
    def is_idle(self) -> bool:
        """Its life runs only while this holds."""
        return self.state is DelegationState.IDLE and not self.open_children

    @property
    def abandons_children(self) -> bool:
        return self.ends_its_task and self.sealed_as is not DelegationState.COMPLETED

    def waits_for(self, awaited_by: str | None) -> bool:
        """`awaited_by` is a child's, and may be left from an earlier wait."""
        return self.awaited > 0 and awaited_by == self.run_id

    def has_answered(self, last_run: Run | None) -> bool:
        """Whether a parent that waits for it may go on. A REUSABLE one answers without ending."""
        is_waiting = last_run is not None and last_run.disposition is Disposition.WAITING
        return self.sealed_as is not None or (self.state is DelegationState.IDLE and not is_waiting)

    @property
    def created_at(self) -> datetime:
        return self.started_at or time_in(self.id)

    @property
    def end_reason(self) -> EndReason | None:
        return (self.ending or _REASONS_OF_STATES.get(self.sealed_as)) if self.sealed_as else None

    @property
    def state(self) -> DelegationState:
        if self.sealed_as:
            return self.sealed_as
        if self.stop_requested:
            return DelegationState.STOPPING
        if self.has_open_run:
            return DelegationState.ACTIVE
        return DelegationState.STARTING if self.has_work else DelegationState.IDLE

    @property
    def ends_its_task(self) -> bool:
        """At its deadline a task ends at once, though its run may still be open."""
        return self.sealed_as is not None or self.ending is EndReason.DEADLINE_PASSED

    @property
    def accepts_messages(self) -> bool:
        return self.sealed_as is None and not self.stop_requested

    @property
    def committed(self) -> Usage:
        """What has gone from its budget."""
        return self.usage + self.held_by_children

    @property
    def is_over_budget(self) -> bool:
        return self.committed.passes(self.budget)

    @property
    def held_from_parent(self) -> Usage:
        """Its whole budget while it is open, and only what went from it once it is sealed."""
        if self.budget_scope is BudgetScope.INDEPENDENT:
            return Usage()
        return self.committed if self.sealed_as else self.committed.at_least(self.budget)


@record
class Summary(Delegation):
    """A delegation with the messages and run that were true of it at `watermark`."""

    accepted_message: Message | None = None
    applied_message: Message | None = None
    pending_message: Message | None = None
    run: Run | None = None
    watermark: Cursor | None = None

    @classmethod
    def of(
        cls, delegation: Delegation, messages: dict[str, Message], runs: dict[str, Run], at: Cursor
    ) -> "Summary":
        accepted, applied, pending = (messages.get(each or "") for each in summarised_messages(delegation))
        return cls(
            **{field.name: getattr(delegation, field.name) for field in fields(Delegation)},
            accepted_message=accepted,
            applied_message=applied,
            pending_message=pending,
            run=runs.get(delegation.run_id or ""),
            watermark=at,
        )


def summarised_messages(delegation: Delegation) -> tuple[str | None, str | None, str | None]:
    return delegation.accepted_message_id, delegation.applied_message_id, next(iter(delegation.queue), None)
