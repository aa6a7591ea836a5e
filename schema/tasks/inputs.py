"""What callers send about tasks, and what they get back."""

from datetime import datetime
from typing import Any

import strawberry

from muster.model.labels import Label, distinct_labels
from muster.model.selectors import Selector
from muster.model.work import lists, requests
from muster.model.work import records as model
from muster.model.work.choices import LONGEST_CHOICE, MOST_CHOICES
from muster.model.work.states import EndReason, WorkState
from muster.model.work.throttles import ThrottleUse
from muster.model.workers import WorkerKind
from muster.schema.declarations import about, defaulting, frozen, not_null
from muster.schema.dispatch.inputs import DETACHED, WORKSPACE, AmountsInput, GrantInput, amounts_in
from muster.schema.labels import LabelInput, LabelMatchInput, matches_in
from muster.schema.payloads import LoggedPayload, outcome
from muster.schema.scalars import JSON
from muster.schema.tasks.types import Task


def labels_in(given: list[LabelInput] | None) -> tuple[Label, ...]:
    return distinct_labels(label.to_model() for label in given or ())


@strawberry.input(description="Which workers may take a task. Its conditions must all hold. `{}` admits any.")
class SelectorInput:
    ids: list[strawberry.ID] | None = about("Any of these workers.")
    kinds: list[WorkerKind] | None = about("Any of these kinds.")
    capabilities: list[str] | None = about("All of these capability refs.")
    labels: list[LabelMatchInput] | None = about("All of these labels.")
    owners: list[str] | None = about(
        "Owned by any of these. It is the one condition that no worker can give itself."
    )

    def to_model(self) -> Selector:
        capabilities, labels = frozen(self.capabilities), matches_in(self.labels)
        return Selector(frozen(self.ids), frozen(self.kinds), capabilities, labels, frozen(self.owners))


@strawberry.input(description="Conditions on tasks, which must all hold.")
class TaskFilter:
    states: list[WorkState] | None = about("Any of these states. An empty list matches nothing.")
    labels: list[LabelMatchInput] | None = about("All of these labels.")
    search: str | None = about("Text to find, literally and in any case, in the id or title.")
    for_worker: strawberry.ID | None = about("Those whose selector this worker matches.")
    parent_id: strawberry.ID | None = about("The children of this task or delegation.")
    submitted_after: datetime | None = about("Those submitted later than this.")
    queue_id: strawberry.ID | None = about("Those with the selector and pool of this `TaskQueue`.")
    ids: list[strawberry.ID] | None = about("Any of these tasks, up to 1,000. An empty list matches nothing.")
    end_reasons: list[EndReason] | None = about(
        "Those that ended for any of these reasons. An empty list matches nothing."
    )
    ended_after: datetime | None = about("Those that ended later than this.")
    ended_before: datetime | None = about("Those that ended earlier than this.")
    worker_id: strawberry.ID | None = about("The worker of its last run, which may still be open.")
    definition_version: str | None = about("The version that the worker of its last run was pinned to then.")
    has_parent: bool | None = about("Only children or, if false, only tasks that have no parent.")

    def to_model(self) -> lists.TaskFilter:
        return lists.TaskFilter(
            frozen(self.states),
            matches_in(self.labels),
            self.search,
            self.for_worker,
            self.parent_id,
            self.submitted_after,
            self.queue_id,
            frozen(self.ids),
            frozen(self.end_reasons),
            self.ended_after,
            self.ended_before,
            self.worker_id,
            self.definition_version,
            self.has_parent,
        )


@strawberry.input(description="What follows a run that fails or times out.")
class RetryInput:
    max_attempts: int = about("The task fails at this many failures.")
    backoff_ms: int = defaulting(
        1_000, "The first delay. It doubles each time, and jitter adds up to a quarter."
    )
    max_backoff_ms: int = defaulting(300_000, "The longest delay.")


def retry_in(given: RetryInput | None) -> model.Retry:
    return model.Retry(given.max_attempts, given.backoff_ms, given.max_backoff_ms) if given else model.Retry()


@strawberry.input(description="A change to a task that has waited. Give a selector, a priority or both.")
class EscalationInput:
    after_seconds: int = about("Counted from when the task first fell due.")
    selector: SelectorInput | None = about("Replaces its selector.")
    priority: int | None = about("Replaces its priority.")

    def to_model(self) -> model.Escalation:
        return model.Escalation(
            self.after_seconds, self.selector.to_model() if self.selector else None, self.priority
        )


@strawberry.input(description="A throttle that a task's runs must pass.")
class ThrottleUseInput:
    name: str = about("The throttle.")
    key: str | None = about("Each key has the throttle's limits to itself. Tasks with none share them.")

    def to_model(self) -> ThrottleUse:
        return ThrottleUse(self.name, self.key)


@strawberry.input(description="The task that a schedule submits at each of its times.")
class TaskTemplateInput:
    selector: SelectorInput = about("Who may take it.")
    body: JSON = about("The work, which is its first message.")
    title: str | None = about("A line for people. Any reader sees it.")
    labels: list[LabelInput] | None = about(
        "For finding it. Any reader sees them. A child's are added to its parent's."
    )
    pool: str | None = about(
        "Each run leases a machine from this pool. While the pool is full, a poll that could take the task "
        "waits for it in the pool's queue, as from its fairness key's last turn. A poll has one such "
        "lease, free of `acquire_timeout_ms` and `limits.pool_queue`. That ends with the poll, within a "
        "minute of a crash, or if no run begins within 5 seconds of its grant."
    )
    priority: int | None = about("Higher is taken first. By default its parent's, or else 0.")
    expires_in_seconds: int | None = about(
        "When it expires, counted from its submission. So a later repeat has the same input."
    )
    timeout_seconds: int | None = about("The longest that one run may take.")
    retry: RetryInput | None = about("By default its first failure fails it.")
    escalations: list[EscalationInput] | None = about(
        "Up to 8. Each applies once the task is queued at its time. The task keeps its age."
    )
    budget: AmountsInput | None = about("Its ceilings. A child needs each that its parent has.")
    fairness_key: str | None = about(
        "Within one priority, keys take turns. By default its parent's. Tasks with none share one. A key "
        "gains no turns by using several selectors or pools, up to the first 32 that a worker matches, and "
        "loses none to workers that match other tasks. Its tasks share one turn, so while it is served "
        "without a throttle, other keys get that throttle's room first. A woken task counts as having no "
        "key while it is kept for its last worker."
    )
    throttles: list[ThrottleUseInput] | None = about(
        "Up to 4. A run begins only when all have room. A child does not take its parent's. An unknown "
        "throttle is NOT_FOUND."
    )
    workspace: str | None = about(WORKSPACE)
    choices: list[str] | None = about(
        f"The only results that complete it: up to {MOST_CHOICES} different lines, of up to {LONGEST_CHOICE} "
        "characters. Any reader sees them. A child does not take its parent's."
        " A `settleRun` that would complete it with any other result, or none, is INVALID_INPUT, and the "
        "run stays open. A run that fails or waits may give any."
    )

    def to_model(self) -> requests.Submission:
        return self._submission()

    def _submission(self, **others: Any) -> requests.Submission:
        return requests.Submission(
            self.selector.to_model(),
            self.body,
            self.title,
            labels_in(self.labels),
            self.pool,
            self.priority,
            timeout_seconds=self.timeout_seconds,
            retry=retry_in(self.retry),
            escalations=tuple(each.to_model() for each in self.escalations or ()),
            budget=amounts_in(self.budget),
            expires_in_seconds=self.expires_in_seconds,
            fairness_key=self.fairness_key,
            throttles=tuple(each.to_model() for each in self.throttles or ()),
            workspace=self.workspace,
            choices=frozen(self.choices),
            **others,
        )


@strawberry.input(description="A task to submit.")
class SubmitTaskInput(TaskTemplateInput):
    key: str = about(
        "An idempotency key. A child's belongs to its parent delegation, whichever run sends it."
    )
    not_before: datetime | None = about("No worker takes it earlier. Within ten years.")
    delay_seconds: int | None = about(
        "In place of `notBefore`, counted from its submission. So a later repeat has the same input."
    )
    deadline: datetime | None = about(
        "In place of `expiresInSeconds`. At most, and by default, ten years after it falls due."
    )
    parent_run_id: strawberry.ID | None = about(
        "The caller's open run that asks for it. Leave it out for a root. From its submission, a child "
        "reserves its budget and counts toward `limits.live_children`."
    )
    grant: GrantInput | None = about(
        "By default its parent's or, for a root, no tools and the greatest depth."
    )
    detached: bool = defaulting(False, DETACHED)
    trace_context: str | None = about(
        "A W3C `traceparent`. By default its parent's. A repeat of the `key` may differ in it, and the first "
        "stands."
    )

    def to_model(self) -> requests.Submission:
        return self._submission(
            not_before=self.not_before,
            delay_seconds=self.delay_seconds,
            deadline=self.deadline,
            grant=self.grant.to_model() if self.grant else None,
            detached=self.detached,
            trace_context=self.trace_context,
        )


@strawberry.input(description="Changes to an open task. A field that is left out keeps its value.")
class UpdateTaskInput:
    id: strawberry.ID = about("The task.")
    title: strawberry.Maybe[str | None] = about("Null clears it.")
    labels: strawberry.Maybe[list[LabelInput] | None] = about("Replaces all its labels. Null clears them.")
    selector: strawberry.Maybe[SelectorInput | None] = about(
        "Who may take it from now on. An open run goes on."
    )
    priority: strawberry.Maybe[int | None] = about("It keeps its age.")
    not_before: strawberry.Maybe[datetime | None] = about(
        "Null makes it due now. On a running or suspended task, it applies when that is next queued."
    )
    deadline: strawberry.Maybe[datetime | None] = about("At most ten years after it falls due.")

    def to_model(self) -> requests.TaskEdits:
        edits: dict[str, object] = {}
        if self.title:
            edits["title"] = self.title.value
        if self.labels:
            edits["labels"] = labels_in(self.labels.value)
        if self.selector:
            edits["selector"] = not_null("selector", self.selector.value).to_model()
        if self.priority:
            edits["priority"] = not_null("priority", self.priority.value)
        if self.not_before:
            edits["not_before"] = self.not_before.value
        if self.deadline:
            edits["deadline"] = not_null("deadline", self.deadline.value)
        return edits


@strawberry.input(description="A task to cancel.")
class CancelTaskInput:
    id: strawberry.ID = about("The task.")


@strawberry.type(description="The result of a write to a task.")
class TaskPayload(LoggedPayload):
    task: model.Work | None = outcome(Task | None, "The task after the write.")


@strawberry.input(description="A message for a task's runs.")
class SendTaskMessageInput:
    key: str = about("Makes the request safe to repeat.")
    id: strawberry.ID = about("The task's id.")
    body: JSON = about("The message.")


@strawberry.input(description="Some tasks.")
class TasksInput:
    filter: TaskFilter = about("Which. It must have a condition.")
    dry_run: bool = defaulting(False, "Whether only to count them.")


@strawberry.type(description="The result of a write to many tasks.")
class TasksPayload(LoggedPayload):
    changed: int | None = outcome(
        int | None,
        "How many were changed, or with `dryRun` would be. A task that was asked to stop counts. A "
        "descendant counts only if it matches the filter.",
    )
    skipped: int | None = outcome(
        int | None,
        "How many matched, but are not the caller's to change or cannot make that transition. Cancelling "
        "skips tasks that have ended some other way.",
    )
