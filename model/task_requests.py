"""What callers ask of tasks, and the checks that need nothing but the request."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from muster.model.budgets import Amounts, Grant
from muster.model.delegation_requests import check_allowance
from muster.model.delegations import EndReason
from muster.model.errors import invalid
from muster.model.labels import Label, LabelMatch, check_label_matches, check_labels
from muster.model.limits import Limits, check_at_least
from muster.model.records import record, replace
from muster.model.selectors import Selector
from muster.model.tasks import Escalation, Retry, TaskState

LONGEST_LIFE = timedelta(days=30)
MOST_ESCALATIONS = 8

TaskEdits = Mapping[str, Any]
"""Values by the names of `Task`'s fields. One that is left out is left alone."""


@record
class Submission:
    selector: Selector
    body: Any
    title: str | None = None
    labels: tuple[Label, ...] = ()
    pool: str | None = None
    priority: int = 0
    not_before: datetime | None = None
    deadline: datetime | None = None
    timeout_seconds: int | None = None
    retry: Retry = Retry()
    escalations: tuple[Escalation, ...] = ()
    grant: Grant | None = None
    budget: Amounts = Amounts()
    expires_in_seconds: int | None = None
    delay_seconds: int | None = None

    def check(self, limits: Limits) -> None:
        check_edits(limits, {"title": self.title, "labels": self.labels, "selector": self.selector})
        limits.check_json("body", self.body)
        limits.check_id("pool", self.pool)
        check_allowance(limits, self.grant, self.budget)
        check_at_least("timeoutSeconds", self.timeout_seconds, 1)
        check_at_least("expiresInSeconds", self.expires_in_seconds, 1)
        if self.expires_in_seconds and self.deadline:
            raise invalid("expiresInSeconds", "and `deadline` each say when it expires. Give one")
        if (self.expires_in_seconds or 0) > LONGEST_LIFE.total_seconds():
            raise invalid("expiresInSeconds", f"may be {LONGEST_LIFE.days} days at most")
        check_at_least("delaySeconds", self.delay_seconds, 0)
        if self.delay_seconds is not None and self.not_before:
            raise invalid("delaySeconds", "and `notBefore` each say when it falls due. Give one")
        if (self.delay_seconds or 0) >= LONGEST_LIFE.total_seconds():
            raise invalid("delaySeconds", f"must be less than {LONGEST_LIFE.days} days")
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
        return replace(self, selector=self.selector.tidied(), escalations=soonest_first)


def check_edits(limits: Limits, edits: TaskEdits) -> None:
    limits.check_text("title", edits.get("title"))
    check_labels(limits, "labels", edits.get("labels", ()))
    if "selector" in edits:
        edits["selector"].check(limits)


def check_times(now: datetime, not_before: datetime | None, deadline: datetime) -> None:
    if not_before and not_before >= now + LONGEST_LIFE:
        raise invalid("notBefore", f"must be less than {LONGEST_LIFE.days} days ahead")
    if not now < deadline <= now + LONGEST_LIFE:
        raise invalid("deadline", f"must lie ahead, by {LONGEST_LIFE.days} days at most")
    if not_before and not_before >= deadline:
        raise invalid("notBefore", "must come before the `deadline`")


@record
class TaskFilter:
    states: tuple[TaskState, ...] | None = None
    labels: tuple[LabelMatch, ...] | None = None
    search: str | None = None
    for_worker: str | None = None
    parent_id: str | None = None
    submitted_after: datetime | None = None
    queue_id: str | None = None
    ids: tuple[str, ...] | None = None
    end_reasons: tuple[EndReason, ...] | None = None
    ended_after: datetime | None = None
    ended_before: datetime | None = None
    worker_id: str | None = None
    definition_version: str | None = None

    def check(self, limits: Limits) -> None:
        limits.check_count("bulk_size", "states", len(self.states or ()))
        check_label_matches(limits, "labels", self.labels or ())
        limits.check_count(
            "labels", "labels.values", sum(len(each.values or ()) for each in self.labels or ())
        )
        limits.check_text("search", self.search)
        limits.check_id("forWorker", self.for_worker)
        limits.check_id("parentId", self.parent_id)
        limits.check_id("queueId", self.queue_id)
        limits.check_ids("ids", self.ids)
        limits.check_count("bulk_size", "endReasons", len(self.end_reasons or ()))
        limits.check_id("workerId", self.worker_id)
        limits.check_id("definitionVersion", self.definition_version)
