"""All that can happen to work, what `step` is given beside it, and what `step` decides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from muster.model.budgets import Usage
from muster.model.changes import DelegationAction, FieldChange, TaskAction
from muster.model.claims import Claim
from muster.model.content import Content
from muster.model.records import record
from muster.model.work.records import Message, Run, Update, Work
from muster.model.work.requests import Progress, Settlement, TaskEdits
from muster.model.work.states import EndReason, MessageKind
from muster.model.workers import Worker

# From callers.


@record
class Submit:
    """The work is new."""


@record
class Send:
    body: Content | None


@record
class Withdraw:
    message_id: str


@record
class Edit:
    edits: TaskEdits


@record
class Stop:
    reason: EndReason = EndReason.CANCELLED
    notify_parent: bool = False
    """Whether a queued delegation sends a completion, though no run has begun to send one."""


@record
class Retry:
    """Undoes an end, or a stop that is under way."""


# From workers.


@record
class Take:
    claim: Claim
    key: str
    request: str
    max_messages: int | None = None
    one_input: bool = False
    is_new_workspace: bool | None = None


@record
class Continue:
    progress: Progress


@record
class Settle:
    settlement: Settlement
    digest: str
    pending: Sequence[str] = ()
    """The children of `wait_for` that have yet to answer, or none if the wait is over already."""
    blamed: Sequence[str] = ()
    """The children of `caused_by`, by the ids of their work."""


# From the gateway.


@record
class Lose:
    """The run's claim has ended."""


@record
class Drain:
    """The run's worker has reached the deadline of its drain."""


@record
class Tick:
    """`wake_at` has come."""

    is_in_grace: bool = False
    """Whether this is the grace period after an outage, during which no run could settle."""


@record
class Rewind:
    """The work was last changed while the clock was ahead."""


@record
class Unreserve:
    """The worker that a task is reserved for no longer matches it."""


@record
class TurnPage:
    """The next queued messages move up into the inbox's page."""

    message_ids: Sequence[str]


@record
class Cascade:
    """The children up to `after` have been stopped or retried with their parent. None: all have."""

    after: str | None


# From relatives.


@record
class Report:
    kind: MessageKind
    body: Content | None
    run_id: str | None


@record
class ChildChanged:
    child_id: str
    reports: Mapping[str, Report]
    """By the id of the message that each becomes."""
    replaces: str | None
    """The id in `reports` of an unread update, which is overwritten in place."""
    is_answer: bool
    more_children: int
    more_held: Usage


@record
class Await:
    parent_run_id: str


@record
class Blame:
    parent_run_id: str


@record
class ParentRetried:
    pass


Event = (
    (Submit | Send | Withdraw | Edit | Stop | Retry)
    | (Take | Continue | Settle)
    | (Lose | Drain | Tick | Rewind | Unreserve | TurnPage | Cascade)
    | (ChildChanged | Await | Blame | ParentRetried)
)


@record
class Context:
    now: datetime
    position: int
    """The head of the log."""
    new_id: Callable[[str], str]
    """Makes an id with the given prefix."""
    jitter: float
    """From 0 to 1."""
    run: Run | None
    """The work's newest run."""
    messages: Mapping[str, Message]
    """The inbox's page, the child's last update, and any other messages that the event concerns."""
    parent: Work | None
    worker: Worker | None
    """The worker of a task's last run."""


@record
class Entry:
    """A change to write to the log."""

    action: TaskAction | DelegationAction
    message_id: str | None = None
    run_id: str | None = None
    update_id: str | None = None
    by_gateway: bool = False
    edits: tuple[FieldChange, ...] = ()
    cause: EndReason | None = None
    """Why the work was told to stop or ended, or why its run was asked to abort."""


@dataclass(slots=True)
class Changes:
    run: Run | None = None
    messages: dict[str, Message] = field(default_factory=dict)
    update: Update | None = None
    entries: list[Entry] = field(default_factory=list)
    events: list[tuple[str, Event]] = field(default_factory=list)
    """Events for the parent or the children, each with that work's id."""
