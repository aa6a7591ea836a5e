"""The states of work, messages and runs, and the reasons for which they end."""

from enum import auto

from muster.model.records import Name


class WorkState(Name):
    QUEUED = auto()
    RUNNING = auto()
    SUSPENDED = auto()
    COMPLETED = auto()
    FAILED = auto()
    CANCELLED = auto()
    EXPIRED = auto()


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


class Finish(Name):
    IF_NO_MESSAGES = auto()
    IF_NO_INPUTS = auto()
    ALWAYS = auto()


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

    @property
    def state(self) -> WorkState:
        """The state of work that ends for this reason."""
        return _STATES_OF_REASONS.get(self, WorkState.FAILED)


_STATES_OF_REASONS = {
    EndReason.DONE: WorkState.COMPLETED,
    EndReason.CANCELLED: WorkState.CANCELLED,
    EndReason.PARENT_ENDED: WorkState.CANCELLED,
    EndReason.DEADLINE_PASSED: WorkState.EXPIRED,
}
