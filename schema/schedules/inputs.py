"""What callers send about schedules, and what they get back."""

import strawberry

from muster.model import schedules as model
from muster.model.records import ABSENT
from muster.model.work import requests
from muster.schema.declaring import about, not_null
from muster.schema.dispatch.inputs import AmountsInput, amounts_in
from muster.schema.labels import LabelInput
from muster.schema.payloads import LoggedPayload, outcome
from muster.schema.scalars import JSON
from muster.schema.schedules.types import Schedule
from muster.schema.tasks.inputs import (
    EscalationInput,
    RetryInput,
    SelectorInput,
    ThrottleUseInput,
    labels_in,
    retry_in,
)


@strawberry.input(description="The task that a schedule submits at each of its times.")
class TaskTemplateInput:
    selector: SelectorInput = about("Who may take it.")
    body: JSON = about("The work, which is its first message.")
    title: str | None = about("A line for people. Any reader sees it.")
    labels: list[LabelInput] | None = about("For finding it. Any reader sees them.")
    pool: str | None = about("Each run leases a machine from this pool.")
    priority: int | None = about("Higher is taken first. By default 0.")
    expires_in_seconds: int | None = about("When it expires, counted from its submission.")
    timeout_seconds: int | None = about("The longest that one run may take.")
    retry: RetryInput | None = about("By default its first failure fails it.")
    escalations: list[EscalationInput] | None = about(
        "Up to 8. Each applies once the task is queued at its time."
    )
    budget: AmountsInput | None = about("The ceilings of each task.")
    fairness_key: str | None = about("Within one priority, keys take turns. Tasks with none share one.")
    throttles: list[ThrottleUseInput] | None = about("Up to 4. A run begins only when all have room.")
    workspace: str | None = about("The owner's name for one machine of the pool. Every run goes there.")

    def to_model(self) -> requests.Submission:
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
        )


@strawberry.input(description="A schedule to make or change. A field that is left out keeps its value.")
class PutScheduleInput:
    name: str = about("Unique within the tenant.")
    cron: strawberry.Maybe[str | None] = about(
        "Minute, hour, day of month, month and day of week. A new schedule needs it."
    )
    time_zone: strawberry.Maybe[str | None] = about("An IANA name. At first, or if null, UTC.")
    task: strawberry.Maybe[TaskTemplateInput | None] = about("Replaces all of it. A new schedule needs it.")
    overlap: strawberry.Maybe[model.Overlap | None] = about("At first, or if null, SKIP.")
    paused: strawberry.Maybe[bool | None] = about(
        "At first, or if null, false. The times that pass during a pause are not made up."
    )

    def to_model(self) -> model.PutSchedule:
        zone = self.time_zone
        return model.PutSchedule(
            self.name,
            not_null("cron", self.cron.value) if self.cron else ABSENT,
            (model.DEFAULT_TIME_ZONE if zone.value is None else zone.value) if zone else ABSENT,
            not_null("task", self.task.value).to_model() if self.task else ABSENT,
            (self.overlap.value or model.Overlap.SKIP) if self.overlap else ABSENT,
            bool(self.paused.value) if self.paused else ABSENT,
        )


@strawberry.input(description="A schedule whose task to submit now.")
class TriggerScheduleInput:
    key: str = about("Makes the request safe to repeat.")
    name: str = about("The schedule.")


@strawberry.type(description="The result of a write to a schedule.")
class SchedulePayload(LoggedPayload):
    schedule: model.Schedule | None = outcome(
        Schedule | None, "The schedule after the write, or as it was when it was deleted."
    )
