"""A task is work for whichever matching worker can take it."""

from datetime import datetime, timedelta
from enum import auto
from functools import lru_cache

import orjson

from muster.model.budgets import Amounts, Grant, Usage
from muster.model.content import Content
from muster.model.delegations import EndReason
from muster.model.ids import index_key
from muster.model.labels import Label
from muster.model.records import Name, record, sha256
from muster.model.selectors import Selector

TASK_PREFIX = "tsk_"
"""Unlike the prefixes of the first release, a worker's id may bear it too."""

Bound = tuple[int, int]
"""A rank and a turn, as tasks are ordered by."""
NO_OFFER: Bound = (2**62, 0)
"""Comes after every task."""


class TaskState(Name):
    QUEUED = auto()
    RUNNING = auto()
    SUSPENDED = auto()
    COMPLETED = auto()
    FAILED = auto()
    CANCELLED = auto()
    EXPIRED = auto()


class TaskAction(Name):
    SUBMITTED = auto()
    UPDATED = auto()
    ESCALATED = auto()
    TAKEN = auto()
    SUSPENDED = auto()
    REQUEUED = auto()
    CANCEL_REQUESTED = auto()
    ENDED = auto()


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
class Task:
    id: str
    submitter: str
    title: str | None
    labels: tuple[Label, ...]
    body: Content | None
    selector: Selector
    pool_name: str | None
    priority: int
    not_before: datetime | None
    deadline: datetime
    timeout_seconds: int | None
    retry: Retry
    escalations: tuple[Escalation, ...]
    """Those still to come, the soonest first."""
    parent_id: str | None
    depth: int
    grant: Grant
    budget: Amounts
    created_at: datetime
    changed_at: datetime
    first_due_at: datetime

    state: TaskState = TaskState.QUEUED
    queued_at: datetime | None = None
    due_at: datetime | None = None
    """From when its present wait counts. It lies ahead during a back-off, and before `not_before`."""
    arrival: int | None = None
    """The position in the log at which it fell due. None until it has."""
    reserved_until: datetime | None = None
    """Until then, only the worker that last had it may take it."""

    delegation_id: str | None = None
    worker_id: str | None = None
    run_id: str | None = None
    """Its newest run."""
    run_began_at: datetime | None = None
    """Set while that is open, which may be for a moment after the task has ended."""
    abort_cause: EndReason | None = None
    abort_by: datetime | None = None
    """When the run is ended, if it has not settled."""
    failures: int = 0
    ran_ms: int = 0
    """The sum over its runs that have ended."""
    started_at: datetime | None = None
    ended_at: datetime | None = None
    end_reason: EndReason | None = None
    detached: bool = False
    awaited_by: str | None = None
    """The run of its parent that settled to wait for it."""

    @property
    def is_open(self) -> bool:
        return self.ended_at is None

    @property
    def max_attempts(self) -> int:
        return self.retry.max_attempts

    @property
    def queue_id(self) -> str:
        return queue_id_of(self.selector, self.pool_name)

    @property
    def line(self) -> str | None:
        """Where takers look for it: its queue, or the worker that it is kept for. None if none may."""
        if self.state is not TaskState.QUEUED or self.arrival is None:
            return None
        return line_kept_for(self.worker_id) if self.reserved_until else self.queue_id

    @property
    def waited_ms(self) -> int | None:
        """For its first run."""
        if self.started_at is None:
            return None
        return max((self.started_at - self.first_due_at) // timedelta(milliseconds=1), 0)

    @property
    def escalates_at(self) -> datetime | None:
        if self.state is not TaskState.QUEUED or not self.escalations:
            return None
        return self.first_due_at + timedelta(seconds=self.escalations[0].after_seconds)

    @property
    def times_out_at(self) -> datetime | None:
        if self.run_began_at is None or self.timeout_seconds is None or self.abort_by:
            return None
        return self.run_began_at + timedelta(seconds=self.timeout_seconds)

    @property
    def wake_at(self) -> datetime | None:
        """When time alone will next change it."""
        if not self.is_open:
            return self.abort_by
        falls_due_at = self.due_at if self.state is TaskState.QUEUED and self.arrival is None else None
        others = (falls_due_at, self.reserved_until, self.escalates_at, self.times_out_at, self.abort_by)
        return min([self.deadline, *filter(None, others)])

    @property
    def held_from_parent(self) -> Usage:
        """Its whole budget, until its delegation takes that over."""
        return Usage().at_least(self.budget) if self.is_open and self.delegation_id is None else Usage()


@record
class TaskQueue:
    """The tasks that share a selector and a pool. The row stays for as long as any of them does."""

    id: str
    selector: Selector
    pool_name: str | None
    queued: int
    used_at: datetime
    anchors: tuple[str, ...]
    """Every worker that the selector admits has one of them."""
    best_rank: int = NO_OFFER[0]
    best_turn: int = NO_OFFER[1]

    @property
    def bound(self) -> Bound:
        """No task in its line is better. Taking a task leaves the bound behind, until a poll tightens it."""
        return self.best_rank, self.best_turn


@record
class BacklogSize:
    """A tenant's one row, so that its limits cost no count."""

    id: str = "tasks"
    queued: int = 0
    queues: int = 0


@lru_cache(maxsize=1_024)
def queue_id_of(selector: Selector, pool_name: str | None) -> str:
    return sha256(orjson.dumps([selector, pool_name]))[-32:]


def line_kept_for(worker_id: str | None) -> str:
    return "for:" + index_key(worker_id or "")
