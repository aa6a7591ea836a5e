"""What callers send about schedules, and what they get back."""

import strawberry

from muster.model import schedules as model
from muster.model.records import ABSENT
from muster.schema.declarations import about, not_null
from muster.schema.payloads import LoggedPayload, outcome
from muster.schema.schedules.types import Schedule
from muster.schema.tasks.inputs import TaskTemplateInput


@strawberry.input(description="A schedule to make or change. A field that is left out keeps its value.")
class PutScheduleInput:
    name: str = about("Unique within the tenant.")
    cron: strawberry.Maybe[str | None] = about(
        "Minute, hour, day of month, month and day of week. A new schedule needs it. CronSim parses it: "
        "`L` is a month's last day, `LW` its last weekday, `5L` its last Friday, and `mon#1` its first "
        "Monday. Where neither day field starts with `*`, either is enough. After a change of it or the "
        "zone, the schedule goes on with the first new time after now."
    )
    time_zone: strawberry.Maybe[str | None] = about(
        "An IANA name. At first, or if null, UTC. Times that daylight saving skips fire once, as the "
        "clocks jump. A repeated time fires at its first pass, but an expression for all 24 hours keeps "
        "its pace through both."
    )
    task: strawberry.Maybe[TaskTemplateInput | None] = about(
        "Replaces all of it. A new schedule needs it. Its pool and throttles must exist."
    )
    overlap: strawberry.Maybe[model.Overlap | None] = about(
        "At first, or if null, SKIP. With SKIP, a trigger is CONFLICT while the last task is open."
    )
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
