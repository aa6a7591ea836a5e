"""Work, its messages and its runs, as they are stored.

A task may be taken by any worker that its selector admits. A delegation is work whose worker and pin are
fixed at its start, and which may stay open when idle. A task that has been taken reads as a delegation too.
"""

from datetime import datetime, timedelta

from muster.model.budgets import NO_AMOUNTS, Amounts, BudgetScope, Grant, Usage
from muster.model.content import Content
from muster.model.durations import milliseconds
from muster.model.labels import Label
from muster.model.records import record
from muster.model.selections import reads
from muster.model.selectors import Selector
from muster.model.subjects import DefinitionPin
from muster.model.work.lines import LaneTerms, line_of, queue_id_of, workspace_id_of
from muster.model.work.states import (
    DelegationLifecycle,
    DelegationState,
    Disposition,
    EndReason,
    MessageKind,
    MessageState,
    RunOutcome,
    WorkState,
)
from muster.model.work.throttles import ThrottleUse

TASK_PREFIX = "tsk_"
"""Task ids sort after delegation ids. A worker's id may have this prefix too."""
LAST_TURN = 2**63 - 1

_DELEGATION_STATES = {
    WorkState.QUEUED: DelegationState.STARTING,
    WorkState.RUNNING: DelegationState.ACTIVE,
    WorkState.SUSPENDED: DelegationState.IDLE,
}


@record
class Retry:
    max_attempts: int = 1
    backoff_ms: int = 1_000
    max_backoff_ms: int = 300_000


@record
class Escalation:
    after_seconds: int
    selector: Selector | None
    priority: int | None


@record
class Message:
    id: str
    work_id: str
    sequence: int
    kind: MessageKind
    body: Content | None
    arrival: int
    """The position in the log at which the message arrived."""
    state: MessageState = MessageState.QUEUED
    run_id: str | None = None
    attempts: int = 0
    cancel_requested: bool = False
    source_id: str | None = None
    """The child that the message reports on."""
    source_run_id: str | None = None


@record
class Run:
    id: str
    work_id: str
    claim_id: str
    holder: str
    began_at: datetime
    attempt: int
    applied_before: str | None
    """The work's newest applied message before this run, for when its own are handed back."""
    key: str | None
    """The digests of the idempotency key that began it, and of that request."""
    request: str | None
    max_messages: int | None = None
    """The most messages that the run takes at a time. None: a full page."""
    is_new_workspace: bool | None = None
    """None where its work names no workspace."""
    message_ids: tuple[str, ...] = ()
    usage: Usage = Usage()
    abort_requested: bool = False
    budget_exhausted: bool = False
    drained: bool = False
    outcome: RunOutcome | None = None
    disposition: Disposition | None = None
    result: Content | None = None
    settlement: str | None = None
    """The digest of the request that settled the run. None while the run is open, or if it was lost."""
    ended_at: datetime | None = None
    end_reason: EndReason | None = None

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
class Work:
    id: str
    submitter: str
    created_at: datetime
    changed_at: datetime
    first_due_at: datetime
    deadline: datetime
    """A delegation expires only if it is idle at this time."""
    message_id: str
    """The id of the first message, which is the `body` and has no row of its own."""
    body: Content | None
    grant: Grant
    budget: Amounts
    pool_name: str | None = None
    workspace: str | None = None
    trace_context: str | None = None
    """A delegation has its parent's, to hand on to its own children."""

    # Set for a task.
    title: str | None = None
    labels: tuple[Label, ...] = ()
    selector: Selector = Selector()
    priority: int = 0
    not_before: datetime | None = None
    timeout_seconds: int | None = None
    retry: Retry = Retry()
    escalations: tuple[Escalation, ...] = ()
    """The escalations still to come, the soonest first."""
    fairness_key: str | None = None
    throttles: tuple[ThrottleUse, ...] = ()
    choices: tuple[str, ...] | None = None
    schedule_id: str | None = None

    # Set for a delegation. A task has the id from its first run on, and the worker and pin of its last run.
    delegation_id: str | None = None
    worker_id: str | None = None
    definition: DefinitionPin | None = None
    lifecycle: DelegationLifecycle = DelegationLifecycle.ASSIGNMENT
    life_ms: int | None = None
    """How long a delegation may be idle."""

    # Queueing.
    state: WorkState = WorkState.QUEUED
    queued_at: datetime | None = None
    due_at: datetime | None = None
    """When the present wait began. This is in the future during a back-off, and before `not_before`."""
    arrival: int | None = None
    """The position in the log at which the work fell due. None until then."""
    reserved_until: datetime | None = None
    """Until then, only the worker that last had it may take it."""

    # Runs.
    run_id: str | None = None
    """The newest run."""
    run_began_at: datetime | None = None
    """Set while the newest run is open, which may last a moment after a task has expired."""
    abort_cause: EndReason | None = None
    abort_by: datetime | None = None
    """When the run is ended, if it has not settled."""
    update_id: str | None = None
    """The newest update."""
    usage: Usage = Usage()
    failures: int = 0
    losses: int = 0
    """Lost runs in a row."""
    ran_ms: int = 0
    started_at: datetime | None = None
    stop_reason: EndReason | None = None
    """Why the work was told to stop, if it was."""
    ended_at: datetime | None = None
    end_reason: EndReason | None = None

    # The inbox: the state of the first message, counts, and one page of ids however long the queue is.
    message_state: MessageState = MessageState.QUEUED
    message_run_id: str | None = None
    message_attempts: int = 0
    message_cancel_requested: bool = False
    sequence: int = 0
    queue: tuple[str, ...] = ()
    queued: int = 0
    inputs: int = 0
    queued_inputs: int = 0
    """Limits count INPUTs alone, so that no child's report can be refused."""
    accepted_message_id: str | None = None
    applied_message_id: str | None = None

    # As a child.
    parent_id: str | None = None
    depth: int = 0
    detached: bool = False
    budget_scope: BudgetScope = BudgetScope.SUBTREE
    report_to_parent: bool = True
    awaited_by: str | None = None
    """The parent's run that settled to wait for this child."""
    update_message_id: str | None = None
    """The message that carried this child's newest update to the parent."""
    is_unheard: bool = False
    """Whether the parent missed the last completion, which is sent again if the parent is retried."""
    blamed_by: str | None = None
    """The parent's run that failed because this child did not complete."""
    reported_run_id: str | None = None
    """The run named by the completion that the parent heard before this child was retried."""

    # As a parent.
    has_children: bool = False
    open_children: int = 0
    held_by_children: Usage = Usage()
    awaited: int = 0
    """How many children have yet to answer before its queued messages count as work."""
    cascade_after: str | None = None
    """While children are being stopped or retried with this work, the id of the last child that is done."""

    @property
    @reads("id")
    def is_task(self) -> bool:
        return self.id.startswith(TASK_PREFIX)

    @property
    def is_open(self) -> bool:
        return self.ended_at is None

    @property
    @reads("run_began_at")
    def has_open_run(self) -> bool:
        return self.run_began_at is not None

    @property
    def is_live(self) -> bool:
        """Whether the work may still spend, and so counts against its parent."""
        return self.is_open or self.has_open_run

    @property
    def is_idle(self) -> bool:
        return self.state is WorkState.SUSPENDED and not self.open_children

    @property
    def accepts_messages(self) -> bool:
        return self.is_open and self.stop_reason is None

    @property
    def ends_with_parent(self) -> bool:
        return self.stop_reason is EndReason.PARENT_ENDED and self.state is not WorkState.COMPLETED

    @property
    @reads("retry")
    def max_attempts(self) -> int:
        return self.retry.max_attempts

    @property
    @reads("stop_reason", "state", "has_open_run")
    def delegation_state(self) -> DelegationState:
        if self.stop_reason and self.state is not WorkState.COMPLETED:
            return DelegationState.STOPPING if self.has_open_run else DelegationState.STOPPED
        return _DELEGATION_STATES.get(self.state) or DelegationState[self.state]

    @property
    @reads(
        "message_id",
        "id",
        "body",
        "arrival",
        "message_state",
        "message_run_id",
        "message_attempts",
        "message_cancel_requested",
    )
    def first_message(self) -> Message:
        return Message(
            self.message_id,
            self.id,
            1,
            MessageKind.INPUT,
            self.body,
            self.arrival or 0,
            self.message_state,
            self.message_run_id,
            self.message_attempts,
            self.message_cancel_requested,
        )

    @property
    @reads("is_task", "selector", "pool_name")
    def queue_id(self) -> str:
        """Empty for a delegation."""
        return queue_id_of(self.selector, self.pool_name) if self.is_task else ""

    @property
    @reads("workspace", "submitter", "pool_name")
    def workspace_id(self) -> str | None:
        return workspace_id_of(self.submitter, self.pool_name, self.workspace) if self.workspace else None

    @property
    @reads("_may_be_taken", "reserved_until", "is_task", "worker_id", "lane", "queue_id")
    def line(self) -> str | None:
        """The line in which polls find the work. None while no poll may take it."""
        if not self._may_be_taken:
            return None
        if self.reserved_until or not self.is_task:
            return line_of(self.worker_id)
        return lane.id if (lane := self.lane) else self.queue_id

    @property
    @reads("needs_lane", "_may_be_taken", "reserved_until", "lane_terms")
    def lane(self) -> LaneTerms | None:
        """The lane that the task waits in now, if any."""
        is_in_lane = self.needs_lane and self._may_be_taken and not self.reserved_until
        return self.lane_terms if is_in_lane else None

    @property
    @reads("fairness_key", "throttles", "workspace", "is_task")
    def needs_lane(self) -> bool:
        """Whether this is a task that waits in a lane, and not in its queue's own line."""
        return bool(self.fairness_key or self.throttles or self.workspace) and self.is_task

    @property
    @reads("queue_id", "rank", "fairness_key", "throttles", "workspace_id")
    def lane_terms(self) -> LaneTerms:
        return LaneTerms(self.queue_id, self.rank, self.fairness_key, self.throttles, self.workspace_id)

    @property
    @reads("state", "arrival", "cascade_after")
    def _may_be_taken(self) -> bool:
        return self.state is WorkState.QUEUED and self.arrival is not None and self.cascade_after is None

    @property
    @reads("priority")
    def rank(self) -> int:
        return -self.priority

    @property
    @reads("arrival")
    def turn(self) -> int:
        """The order within a rank. Work that is not due comes after all that is."""
        return LAST_TURN if self.arrival is None else self.arrival

    @property
    def waited_ms(self) -> int | None:
        """How long the work waited for its first run."""
        if self.started_at is None:
            return None
        return max((self.started_at - self.first_due_at) // milliseconds(1), 0)

    @property
    def escalates_at(self) -> datetime | None:
        if self.state is not WorkState.QUEUED or not self.escalations:
            return None
        return self.first_due_at + timedelta(seconds=self.escalations[0].after_seconds)

    @property
    def times_out_at(self) -> datetime | None:
        if self.run_began_at is None or self.timeout_seconds is None or self.abort_by:
            return None
        return self.run_began_at + timedelta(seconds=self.timeout_seconds)

    @property
    def wake_at(self) -> datetime | None:
        """When the work's next timer is due."""
        if not self.is_open:
            return self.abort_by
        falls_due_at = self.due_at if self.state is WorkState.QUEUED and self.arrival is None else None
        others = (falls_due_at, self.reserved_until, self.escalates_at, self.times_out_at, self.abort_by)
        return min([self.deadline, *filter(None, others)])

    @property
    @reads("usage", "held_by_children")
    def committed(self) -> Usage:
        """What counts against the budget: the work's own usage, and what its children hold."""
        return self.usage + self.held_by_children

    @property
    def is_over_budget(self) -> bool:
        return self.budget != NO_AMOUNTS and self.committed.passes(self.budget)

    @property
    def has_spent_budget(self) -> bool:
        return self.end_reason is EndReason.BUDGET_SPENT or self.usage.passes(self.budget)

    @property
    def held_from_parent(self) -> Usage:
        """The whole budget while the child is live, and afterwards only what it spent."""
        if self.budget_scope is BudgetScope.INDEPENDENT:
            return Usage()
        return self.committed.at_least(self.budget) if self.is_live else self.committed

    def ends_its_child(self, child: "Work") -> bool:
        return not (self.accepts_messages or self.state is WorkState.COMPLETED or child.detached)

    def waits_for(self, child: "Work") -> bool:
        """A child's `awaited_by` may be left from an earlier wait."""
        return self.awaited > 0 and child.awaited_by == self.run_id

    def blames(self, child: "Work") -> bool:
        """Only the last run counts: it may have dealt with a child that an earlier run blamed."""
        return child.blamed_by is not None and child.blamed_by == self.run_id

    def has_answered(self, last_run: Run | None) -> bool:
        """Whether a parent that waits for this child may go on. A delegation may answer without ending."""
        if self.is_task or self.state is not WorkState.SUSPENDED:
            return not self.is_open
        return last_run is None or last_run.disposition is not Disposition.WAITING
