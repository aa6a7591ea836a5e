"""A schedule, which submits a task at each time of a cron expression, and the rules for changing one."""

from collections.abc import Iterator
from datetime import UTC, datetime
from enum import auto
from itertools import islice

from muster.model import cron
from muster.model.content import Content, json_content
from muster.model.errors import invalid
from muster.model.limits import Limits, check_at_least
from muster.model.records import ABSENT, Absent, Name, given, record, replace
from muster.model.work.requests import Submission

DEFAULT_TIME_ZONE = "UTC"
MOST_NEXT_TIMES = 100
# The search for a time may look 50 years ahead, and the calendar ends with 9999.
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(3000, 1, 1, tzinfo=UTC)


class Overlap(Name):
    SKIP = auto()
    ALLOW = auto()


@record
class Schedule:
    id: str
    """Its name."""
    owner: str
    token_id: str | None
    """The token with which its owner last put it. None for a JWT."""
    cron: str
    time_zone: str
    overlap: Overlap
    template: Submission
    """With no body, which is kept apart since it may be long."""
    body: Content | None
    planned_at: datetime
    """When `next_at` was worked out. If that lies ahead, the clock has been put back."""
    paused: bool = False
    pause_reason: str | None = None
    next_at: datetime | None = None
    wake_at: datetime | None = None
    """When the background job looks at it: at `next_at`, or as soon as its token is revoked."""
    last_task_id: str | None = None
    last_skip: str | None = None

    @property
    def name(self) -> str:
        return self.id

    def planned(self, now: datetime) -> "Schedule":
        """Waiting for its first time after `now`. So the times missed in an outage or a pause are dropped."""
        next_at = None if self.paused else cron.next_time(self.cron, self.time_zone, now)
        return replace(self, planned_at=now, next_at=next_at, wake_at=next_at)

    def next_times(self, first: int, after: datetime) -> Iterator[datetime]:
        check_at_least("first", first, 1)
        if first > MOST_NEXT_TIMES:
            raise invalid("first", f"may be at most {MOST_NEXT_TIMES}")
        if not _EARLIEST <= after < _LATEST:
            raise invalid("after", f"must lie between the years {_EARLIEST.year} and {_LATEST.year}")
        return islice(cron.times_after(self.cron, self.time_zone, after), first)


@record
class ScheduleCount:
    """A tenant's schedules, so that making one need not count the others."""

    id: str = ""
    total: int = 0


@record
class PutSchedule:
    name: str
    cron: str | Absent = ABSENT
    time_zone: str | Absent = ABSENT
    task: Submission | Absent = ABSENT
    overlap: Overlap | Absent = ABSENT
    paused: bool | Absent = ABSENT

    def check(self, limits: Limits, now: datetime) -> None:
        limits.check_id("name", self.name)
        if self.cron is not ABSENT:
            limits.check_text("cron", self.cron)
            cron.check_cron(self.cron, now)
        if self.time_zone is not ABSENT:
            cron.check_time_zone(self.time_zone)
        if self.task is not ABSENT:
            self.task.check(limits)
            self.task.times(now)

    @property
    def only_pauses_or_resumes(self) -> bool:
        return self == PutSchedule(self.name, paused=self.paused)

    def created(self, owner: str, now: datetime) -> Schedule:
        if self.cron is ABSENT:
            raise invalid("cron", "is needed, since no schedule has this name yet")
        if self.task is ABSENT:
            raise invalid("task", "with a body is needed, since no schedule has this name yet")
        new = Schedule(
            self.name, owner, None, self.cron, DEFAULT_TIME_ZONE, Overlap.SKIP, self.task, None, now
        )
        return self._edited(new).planned(now)

    def applied_to(self, schedule: Schedule, now: datetime) -> Schedule:
        """The next time stays unless the times change, so a put never loses one that is just due."""
        edited = self._edited(schedule)
        times = [(each.cron, each.time_zone, each.paused) for each in (schedule, edited)]
        return edited if times[0] == times[1] else edited.planned(now)

    def _edited(self, schedule: Schedule) -> Schedule:
        paused = given(self.paused, schedule.paused)
        edited = replace(
            schedule,
            cron=" ".join(given(self.cron, schedule.cron).split()),
            time_zone=given(self.time_zone, schedule.time_zone),
            overlap=given(self.overlap, schedule.overlap),
            paused=paused,
            pause_reason=schedule.pause_reason if paused else None,
        )
        if self.task is ABSENT:
            return edited
        return replace(
            edited, template=replace(self.task.tidied(), body=None), body=json_content(self.task.body)
        )
