"""The entries of the change log, and the filters over them.

A change's fields are stored as JSON under their Python names. Released ones are never renamed,
and a new one needs a default.
"""

from collections.abc import Sequence
from datetime import datetime
from enum import auto
from typing import Any, ClassVar, Literal, NamedTuple

import orjson

from muster.model.claims import ClaimState
from muster.model.cursors import Cursor
from muster.model.eligibility import Eligibility
from muster.model.limits import Limits
from muster.model.pools import LeaseState, MachineState, NoCapacityReason, PoolState
from muster.model.records import Name, record
from muster.model.selectors import Selector
from muster.model.work.states import DelegationState, EndReason, WorkState
from muster.model.workers import Readiness, WorkerKind


class Topic(Name):
    WORKER = auto()
    READINESS = auto()
    CLAIM = auto()
    POOL = auto()
    MACHINE = auto()
    LEASE = auto()
    DELEGATION = auto()
    TASK = auto()
    SCHEDULE = auto()
    THROTTLE = auto()


class Stamp(NamedTuple):
    """Where a change stands in the log, when it was made and by whom."""

    cursor: Cursor
    at: datetime
    actor: str | None


@record
class Change:
    topic: ClassVar[Topic]

    stamp: Stamp
    entity_id: str

    @property
    def cursor(self) -> Cursor:
        return self.stamp.cursor

    @property
    def at(self) -> datetime:
        return self.stamp.at

    @property
    def actor(self) -> str | None:
        return self.stamp.actor

    @property
    def extra_bytes(self) -> int:
        """The rough size of the fields that a caller can make long."""
        return 0


class WorkerAction(Name):
    REGISTERED = auto()
    UPDATED = auto()
    STATUS_SET = auto()
    REPINNED = auto()


@record
class FieldChange:
    field: str
    before: Any
    after: Any


@record
class WorkerChanged(Change):
    topic = Topic.WORKER

    worker_action: WorkerAction
    fields: tuple[FieldChange, ...]

    @property
    def extra_bytes(self) -> int:
        return len(orjson.dumps(self.fields))

    @property
    def moves_the_pin(self) -> bool:
        return any(each.field == "definition" for each in self.fields)


@record
class ReadinessChanged(Change):
    topic = Topic.READINESS

    readiness: Readiness
    eligibility: Eligibility
    previous_eligibility: Eligibility | None
    # Filters see the worker as it was at commit, so that a replay equals the live stream.
    kind: WorkerKind
    capability_refs: tuple[str, ...]
    previous_capability_refs: tuple[str, ...] | None = None
    """Set where they differ, so that a filter also hears of the worker that leaves it."""

    @property
    def extra_bytes(self) -> int:
        return sum(map(len, self.capability_refs + (self.previous_capability_refs or ())))

    def has_or_had(self, refs: frozenset[str]) -> bool:
        return refs.issubset(self.capability_refs) or refs.issubset(self.previous_capability_refs or ())

    @property
    def worker_id(self) -> str:
        return self.entity_id


@record
class PoolChanged(Change):
    topic = Topic.POOL

    pool_state: PoolState
    reason: str | None


@record
class MachineChanged(Change):
    topic = Topic.MACHINE

    machine_state: MachineState
    reason: str | None
    pool_name: str | None = None
    """None where the first release logged it."""


@record
class LeaseChanged(Change):
    topic = Topic.LEASE

    lease_state: LeaseState
    refusal: NoCapacityReason | None
    pool_name: str
    machine_id: str | None = None

    @property
    def lease_id(self) -> str:
        return self.entity_id


@record
class ClaimChanged(Change):
    topic = Topic.CLAIM

    claim_state: ClaimState
    worker_id: str | None = None
    """None where the first release logged it."""


class DelegationAction(Name):
    STARTED = auto()
    MESSAGE_QUEUED = auto()
    MESSAGE_CANCELLED = auto()
    RUN_BEGUN = auto()
    MESSAGES_APPLIED = auto()
    RUN_UPDATED = auto()
    RUN_SETTLED = auto()
    REPORT_REFUSED = auto()
    STOP_REQUESTED = auto()
    SEALED = auto()


@record
class DelegationChanged(Change):
    topic = Topic.DELEGATION

    delegation_action: DelegationAction
    delegation_state: DelegationState
    worker_id: str
    message_id: str | None
    run_id: str | None
    update_id: str | None
    cause: EndReason | None = None


class TaskAction(Name):
    SUBMITTED = auto()
    UPDATED = auto()
    ESCALATED = auto()
    TAKEN = auto()
    SUSPENDED = auto()
    REQUEUED = auto()
    CANCEL_REQUESTED = auto()
    ENDED = auto()
    PROGRESSED = auto()
    MESSAGE_QUEUED = auto()
    ABORT_REQUESTED = auto()
    RETRIED = auto()


@record
class TaskChanged(Change):
    topic = Topic.TASK

    task_action: TaskAction
    task_state: WorkState
    message_id: str | None = None
    run_id: str | None = None
    update_id: str | None = None
    # Set where the task can now be taken, so that a gateway knows which of its polls to wake.
    selector: Selector | None = None
    reserved_for: str | None = None
    # For metrics: set at its first run, and at its end.
    waited_ms: int | None = None
    ran_ms: int | None = None
    end_reason: EndReason | None = None
    # None is not stored, so a task that nobody steers pays nothing for these.
    edits: tuple[FieldChange, ...] | None = None
    abort_cause: EndReason | None = None
    has_parent: Literal[True] | None = None
    """For filters. None, which is not stored, stands for False."""

    @property
    def extra_bytes(self) -> int:
        return len(orjson.dumps((self.selector, self.edits))) if self.selector or self.edits else 0

    @property
    def fields(self) -> tuple[FieldChange, ...]:
        return self.edits or ()

    @property
    def cause(self) -> EndReason | None:
        return self.end_reason if self.task_action is TaskAction.ENDED else self.abort_cause

    @property
    def task_id(self) -> str:
        return self.entity_id


class ScheduleAction(Name):
    CREATED = auto()
    UPDATED = auto()
    PAUSED = auto()
    RESUMED = auto()
    DELETED = auto()
    TRIGGERED = auto()
    FIRED = auto()
    SKIPPED = auto()
    REFUSED = auto()
    TOKEN_REVOKED = auto()


@record
class ScheduleChanged(Change):
    topic = Topic.SCHEDULE

    schedule_action: ScheduleAction
    due_at: datetime | None = None
    task_id: str | None = None
    reason: str | None = None

    @property
    def schedule_name(self) -> str:
        return self.entity_id


class ThrottleAction(Name):
    PUT = auto()
    DELETED = auto()
    LIMITED = auto()
    FREED = auto()


@record
class ThrottleChanged(Change):
    topic = Topic.THROTTLE

    throttle_action: ThrottleAction
    key: str | None = None
    until: datetime | None = None
    selectors: tuple[Selector, ...] | None = None
    """The freed tasks' selectors, so that a gateway knows which polls to wake. None if many."""

    @property
    def extra_bytes(self) -> int:
        return len(orjson.dumps(self.selectors))

    @property
    def throttle_name(self) -> str:
        return self.entity_id


@record
class UnknownChange(Change):
    """From a newer gateway, on a topic that this one lacks. It fills its position and matches nothing."""


CHANGE_TYPES: dict[Topic, type[Change]] = {
    each.topic: each
    for each in (
        WorkerChanged,
        ReadinessChanged,
        PoolChanged,
        MachineChanged,
        LeaseChanged,
        ClaimChanged,
        DelegationChanged,
        TaskChanged,
        ScheduleChanged,
        ThrottleChanged,
    )
}


@record
class ChangeFilter:
    """Conditions that must all hold. None sets no condition."""

    topics: tuple[Topic, ...] | None = None
    entity_ids: frozenset[str] | None = None
    kinds: tuple[WorkerKind, ...] | None = None
    capabilities: frozenset[str] | None = None
    pool: str | None = None
    task_actions: frozenset[TaskAction] | None = None
    has_parent: bool | None = None

    def check(self, limits: Limits) -> None:
        limits.check_ids("filter", self.entity_ids)
        limits.check_ids("capabilities", self.capabilities)
        for choices in (self.topics, self.kinds):
            limits.check_count("bulk_size", "filter", len(choices or ()))
        limits.check_id("pool", self.pool)

    def matches(self, change: Change) -> bool:
        if isinstance(change, UnknownChange):
            return False
        if self.topics is not None and change.topic not in self.topics:
            return False
        if self.entity_ids is not None and change.entity_id not in self.entity_ids:
            return False
        if self.task_actions is not None or self.has_parent is not None:
            return (
                isinstance(change, TaskChanged)
                and (self.task_actions is None or change.task_action in self.task_actions)
                and self.has_parent in (None, bool(change.has_parent))
            )
        if isinstance(change, ReadinessChanged):
            if self.kinds is not None and change.kind not in self.kinds:
                return False
            return not self.capabilities or change.has_or_had(self.capabilities)
        return self.pool is None or (isinstance(change, LeaseChanged) and change.pool_name == self.pool)


@record
class Batch:
    """The matching changes up to and including `cursor`."""

    cursor: Cursor
    changes: Sequence[Change] = ()

    def first(self, count: int) -> "Batch":
        return (
            self
            if len(self.changes) <= count
            else Batch(self.changes[count - 1].cursor, self.changes[:count])
        )


@record
class History:
    """A stretch of one entity's changes, going on from a cursor or an instant."""

    topics: tuple[Topic, ...]
    first: int
    newest_first: bool
    beyond: Cursor | datetime | None
