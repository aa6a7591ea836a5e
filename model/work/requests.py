"""What callers ask of work and its runs, and the checks that need nothing but the request."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from muster.model.budgets import Amounts, BudgetScope, Grant
from muster.model.errors import invalid
from muster.model.labels import Label, check_labels, distinct_labels
from muster.model.limits import Limits, check_at_least
from muster.model.records import record, replace
from muster.model.selectors import Selector
from muster.model.trace_context import check_trace_context
from muster.model.work.choices import check_choices
from muster.model.work.lines import LaneTerms, queue_id_of, workspace_id_of
from muster.model.work.records import Escalation, Retry, Work
from muster.model.work.states import DelegationLifecycle, Disposition, Finish, RunOutcome
from muster.model.work.throttles import ThrottleUse

HORIZON = timedelta(days=3_653)
"""Ten years: how far ahead a task may fall due, and how long after that it may wait."""
MOST_ESCALATIONS = 8
MOST_THROTTLES = 4

TaskEdits = Mapping[str, Any]
"""Values by the names of `Work`'s fields. One that is left out is left alone."""


@record
class Submission:
    selector: Selector
    body: Any
    title: str | None = None
    labels: tuple[Label, ...] = ()
    pool: str | None = None
    priority: int | None = None
    """None takes the parent's, or else 0."""
    not_before: datetime | None = None
    deadline: datetime | None = None
    timeout_seconds: int | None = None
    retry: Retry = Retry()
    escalations: tuple[Escalation, ...] = ()
    grant: Grant | None = None
    budget: Amounts = Amounts()
    expires_in_seconds: int | None = None
    delay_seconds: int | None = None
    detached: bool = False
    fairness_key: str | None = None
    """None takes the parent's."""
    throttles: tuple[ThrottleUse, ...] = ()
    workspace: str | None = None
    choices: tuple[str, ...] | None = None
    trace_context: str | None = None
    """None takes the parent's."""

    def check(self, limits: Limits) -> None:
        check_edits(limits, {"title": self.title, "labels": self.labels, "selector": self.selector})
        limits.check_json("body", self.body)
        _check_machine(limits, self.pool, self.workspace)
        limits.check_id("fairnessKey", self.fairness_key)
        _check_throttles(limits, self.throttles)
        check_choices(self.choices)
        check_trace_context(self.trace_context)
        _check_allowance(limits, self.grant, self.budget)
        check_at_least("timeoutSeconds", self.timeout_seconds, 1)
        check_at_least("expiresInSeconds", self.expires_in_seconds, 1)
        if self.expires_in_seconds and self.deadline:
            raise invalid("expiresInSeconds", "and `deadline` each say when it expires. Give one")
        check_at_least("delaySeconds", self.delay_seconds, 0)
        if self.delay_seconds is not None and self.not_before:
            raise invalid("delaySeconds", "and `notBefore` each say when it falls due. Give one")
        if (self.delay_seconds or 0) > HORIZON.total_seconds():
            raise invalid("delaySeconds", "may be ten years at most")
        check_at_least("retry.maxAttempts", self.retry.max_attempts, 1)
        check_at_least("retry.backoffMs", self.retry.backoff_ms, 0)
        check_at_least("retry.maxBackoffMs", self.retry.max_backoff_ms, 0)
        if self.retry.max_attempts > limits.task_attempts:
            raise limits.exceeded("task_attempts", "`retry.maxAttempts`")
        if len(self.escalations) > MOST_ESCALATIONS:
            raise invalid("escalations", f"may be at most {MOST_ESCALATIONS}")
        for escalation in self.escalations:
            check_at_least("escalations.afterSeconds", escalation.after_seconds, 0)
            if escalation.selector:
                escalation.selector.check(limits)
            elif escalation.priority is None:
                raise invalid("escalations", "must each give a `selector`, a `priority` or both")

    def tidied(self) -> "Submission":
        steps = (
            replace(each, selector=each.selector and each.selector.tidied()) for each in self.escalations
        )
        soonest_first = tuple(sorted(steps, key=lambda each: each.after_seconds))
        throttles = tuple(sorted(set(self.throttles), key=lambda use: (use.name, use.key or "")))
        return replace(self, selector=self.selector.tidied(), escalations=soonest_first, throttles=throttles)

    @property
    def as_compared(self) -> "Submission":
        """The request as its idempotency key compares it. Stored keys hashed no priority and 0 alike."""
        return replace(self, priority=self.priority or None, trace_context=None)

    def lane_terms(self, submitter: str) -> LaneTerms | None:
        """The lane that the task will wait in, if any, unless it inherits terms from a parent."""
        if not (self.fairness_key or self.throttles or self.workspace):
            return None
        workspace_id = workspace_id_of(submitter, self.pool, self.workspace) if self.workspace else None
        queue_id, rank = queue_id_of(self.selector, self.pool), -(self.priority or 0)
        return LaneTerms(queue_id, rank, self.fairness_key, self.throttles, workspace_id)

    def times(self, now: datetime) -> tuple[datetime | None, datetime]:
        """Checks and returns the task's `not_before` and deadline."""
        not_before, deadline = self.not_before, self.deadline
        if self.delay_seconds is not None:
            not_before = now + timedelta(seconds=self.delay_seconds)
        latest = _latest_deadline(now, not_before)
        if self.expires_in_seconds:
            deadline = now + timedelta(seconds=self.expires_in_seconds)
            if deadline > latest:
                raise invalid(
                    "expiresInSeconds", "may put the deadline ten years after it falls due, at most"
                )
        check_times(now, not_before, deadline or latest, is_new_deadline=True)
        return not_before, deadline or latest

    def inheriting_from(self, parent: Work | None) -> "Submission":
        """Adds the labels, priority and fairness key that a child inherits from its parent."""
        if parent is None or not parent.is_task:
            return self
        labels = {label.key: label for label in (*parent.labels, *self.labels)}
        priority = parent.priority if self.priority is None else self.priority
        key = self.fairness_key or parent.fairness_key
        return replace(self, priority=priority, labels=distinct_labels(labels.values()), fairness_key=key)


def _check_machine(limits: Limits, pool: str | None, workspace: str | None) -> None:
    limits.check_id("pool", pool)
    limits.check_id("workspace", workspace)
    if workspace and not pool:
        raise invalid("workspace", "needs a `pool`, since it names one of that pool's machines")


def _check_throttles(limits: Limits, uses: tuple[ThrottleUse, ...]) -> None:
    if len(uses) > MOST_THROTTLES:
        raise invalid("throttles", f"may be at most {MOST_THROTTLES}")
    for use in uses:
        limits.check_id("throttles.name", use.name)
        limits.check_id("throttles.key", use.key)


def check_edits(limits: Limits, edits: TaskEdits) -> None:
    limits.check_text("title", edits.get("title"))
    check_labels(limits, "labels", edits.get("labels", ()))
    if "selector" in edits:
        edits["selector"].check(limits)


def _latest_deadline(now: datetime, not_before: datetime | None) -> datetime:
    if not_before and not_before > now + HORIZON:
        raise invalid("notBefore", "may be ten years ahead at most")
    return max(not_before or now, now) + HORIZON


def check_times(
    now: datetime, not_before: datetime | None, deadline: datetime, *, is_new_deadline: bool
) -> None:
    """A deadline that is kept stays valid when its task is brought forward."""
    latest = _latest_deadline(now, not_before)
    if deadline <= now or (is_new_deadline and deadline > latest):
        raise invalid("deadline", "must lie ahead, and at most ten years after the task falls due")
    if not_before and not_before >= deadline:
        raise invalid("notBefore", "must come before the `deadline`")


@record
class Start:
    worker_id: str
    body: Any
    lifecycle: DelegationLifecycle = DelegationLifecycle.REUSABLE
    report_to_parent: bool = True
    grant: Grant | None = None
    budget: Amounts = Amounts()
    budget_scope: BudgetScope = BudgetScope.SUBTREE
    pool: str | None = None
    detached: bool = False
    workspace: str | None = None

    def check(self, limits: Limits) -> None:
        limits.check_id("workerId", self.worker_id)
        limits.check_json("body", self.body)
        _check_machine(limits, self.pool, self.workspace)
        _check_allowance(limits, self.grant, self.budget)


def _check_allowance(limits: Limits, grant: Grant | None, budget: Amounts) -> None:
    budget.check("budget")
    if grant:
        check_at_least("grant.maxDepth", grant.max_depth, 0)
        limits.check_count("tools", "grant.tools", len(grant.tools))
        limits.check_ids("grant.tools", grant.tools)


@record
class Progress:
    update: Any = None
    usage: Amounts = Amounts()
    take_messages: bool = True
    one_input: bool = False

    def check(self, limits: Limits) -> None:
        limits.check_json("update", self.update)
        self.usage.check("usage")


@record
class WaitFor:
    children: tuple[str, ...]
    any: bool = False

    def check(self, limits: Limits) -> None:
        if not self.children:
            raise invalid("waitFor.children", "must name at least one")
        limits.check_count("live_children", "waitFor.children", len(self.children))
        for child_id in self.children:
            limits.check_id("waitFor.children", child_id)


@record
class Settlement:
    outcome: RunOutcome
    disposition: Disposition | None = None
    result: Any = None
    usage: Amounts = Amounts()
    requeue: bool = False
    retryable: bool | None = None
    wait_for: WaitFor | None = None
    retry_after_ms: int | None = None
    finish: Finish = Finish.IF_NO_MESSAGES
    caused_by: tuple[str, ...] = ()

    @property
    def finishes_a_task(self) -> bool:
        """True even if messages are left: were they withdrawn, the task would end with this result."""
        return self.outcome is RunOutcome.COMPLETED and self.disposition in (Disposition.COMPLETED, None)

    def check(self, limits: Limits) -> None:
        limits.check_json("result", self.result)
        self.usage.check("usage")
        if self.requeue and self.outcome is not RunOutcome.ABORTED:
            raise invalid("requeue", "needs the outcome ABORTED")
        if self.wait_for:
            self.wait_for.check(limits)
            if (self.outcome, self.disposition) != (RunOutcome.COMPLETED, Disposition.WAITING):
                raise invalid("waitFor", "needs the outcome COMPLETED and the disposition WAITING")
        if self.caused_by:
            limits.check_count("live_children", "causedBy", len(self.caused_by))
            for child_id in self.caused_by:
                limits.check_id("causedBy", child_id)
            if self.outcome is not RunOutcome.FAILED:
                raise invalid("causedBy", "needs the outcome FAILED")
        check_at_least("retryAfterMs", self.retry_after_ms, 0)
        if self.retry_after_ms is not None and (
            self.outcome is not RunOutcome.FAILED or self.retryable is False
        ):
            raise invalid("retryAfterMs", "needs the outcome FAILED, and not `retryable: false`")
