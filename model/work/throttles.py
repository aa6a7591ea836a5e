"""Throttles, and whether one lets another run begin."""

from datetime import UTC, datetime, timedelta
from typing import TypedDict

from muster.model.errors import invalid
from muster.model.ids import digest
from muster.model.limits import check_at_least
from muster.model.records import record, replace

LONGEST_WINDOW_SECONDS = 366 * 24 * 60 * 60
_NEVER = datetime.max.replace(tzinfo=UTC)
_EXACT_STARTS = 100
"""A rate that allows more than this counts together the starts of each hundredth of its window."""


@record
class ThrottleUse:
    name: str
    key: str | None = None

    @property
    def id(self) -> str:
        """The id of the bucket that counts this key."""
        return digest((self.name, self.key))


@record
class Rate:
    count: int
    per_seconds: int

    @property
    def window(self) -> timedelta:
        return timedelta(seconds=self.per_seconds)


class ThrottleEdits(TypedDict, total=False):
    """A limit that is left out is left alone, and None lifts it."""

    max_running: int | None
    rate: Rate | None


def check_edits(edits: ThrottleEdits) -> None:
    check_at_least("maxRunning", edits.get("max_running"), 0)
    if rate := edits.get("rate"):
        check_at_least("rate.count", rate.count, 1)
        check_at_least("rate.perSeconds", rate.per_seconds, 1)
        if rate.per_seconds > LONGEST_WINDOW_SECONDS:
            raise invalid("rate.perSeconds", "may be a year at most")


@record
class Throttle:
    name: str
    max_running: int | None = None
    rate: Rate | None = None
    # Over all keys.
    running: int = 0
    queued: int = 0
    users: int = 0
    """The tasks that name the throttle, and have not ended or still have a run open."""
    is_deleted: bool = False
    """The row stays, so that a task which is retried later has its limits again."""
    review_after: str | None = None
    """While new limits are being applied to the buckets, the id of the last bucket that is done."""

    @property
    def id(self) -> str:
        return self.name

    @property
    def is_paused(self) -> bool:
        return self.max_running == 0


@record
class Starts:
    """A number of runs that count as having begun at one time."""

    at: datetime
    count: int


@record
class Bucket:
    """What one key has used of a throttle."""

    id: str
    name: str
    key: str | None
    running: int = 0
    queued: int = 0
    starts: tuple[Starts, ...] = ()
    """The oldest first. Starts are kept only while the throttle has a rate."""
    is_holding: bool = False
    """Whether tasks have been set aside for this bucket, and must be released when it has room."""
    wake_at: datetime | None = None
    """When the rate releases those tasks, or when the bucket can be deleted."""

    @classmethod
    def unused(cls, use: ThrottleUse) -> "Bucket":
        return cls(use.id, use.name, use.key)

    @property
    def is_unused(self) -> bool:
        return not (self.running or self.queued or self.starts)

    @property
    def started_at(self) -> datetime | None:
        return self.starts[-1].at if self.starts else None


@record
class ThrottleHold:
    """A throttle's refusal to let a run begin."""

    use: ThrottleUse
    until: datetime | None
    """When the rate has room. None if a pause or `max_running` is the cause."""
    is_pause: bool = False


def hold_of(throttle: Throttle, bucket: Bucket, now: datetime) -> ThrottleHold | None:
    use = ThrottleUse(bucket.name, bucket.key)
    if throttle.is_paused or _has_most_running(throttle, bucket):
        return ThrottleHold(use, None, throttle.is_paused)
    until = _next_start(throttle.rate, bucket.starts, now)
    return ThrottleHold(use, until) if until else None


def longest(holds: list[ThrottleHold]) -> ThrottleHold | None:
    return max(holds, key=lambda hold: (hold.is_pause, hold.until or _NEVER), default=None)


def with_start(throttle: Throttle, bucket: Bucket, now: datetime) -> Bucket:
    if throttle.rate is None:
        return bucket
    starts, count = _in_window(throttle.rate, bucket.starts, now), 1
    if starts and (starts[-1].at >= now or _count_together(throttle.rate, starts[-1].at, now)):
        starts, count, now = starts[:-1], starts[-1].count + 1, max(now, starts[-1].at)
    return replace(bucket, starts=(*starts, Starts(now, count)))


def reviewed(throttle: Throttle, bucket: Bucket, now: datetime) -> Bucket:
    """The bucket as it stands now, under the throttle's present limits."""
    rate, wake_at = throttle.rate, None
    starts = _in_window(rate, bucket.starts, now) if rate else ()
    is_holding = bucket.is_holding and bucket.queued > 0 and hold_of(throttle, bucket, now) is not None
    if is_holding and not _has_most_running(throttle, bucket):
        wake_at = _next_start(rate, starts, now)
    elif rate and starts and not (bucket.running or bucket.queued):
        wake_at = starts[-1].at + rate.window
    return replace(bucket, starts=starts, is_holding=is_holding, wake_at=wake_at)


def rewound(bucket: Bucket, now: datetime) -> Bucket:
    """Moves starts that lie in the future to now, after the clock has been put back."""
    return replace(bucket, starts=tuple(Starts(min(each.at, now), each.count) for each in bucket.starts))


def _has_most_running(throttle: Throttle, bucket: Bucket) -> bool:
    return throttle.max_running is not None and 0 < throttle.max_running <= bucket.running


def _in_window(rate: Rate, starts: tuple[Starts, ...], now: datetime) -> tuple[Starts, ...]:
    opens_at = now - rate.window
    if not starts or starts[0].at > opens_at:
        return starts
    return tuple(each for each in starts if each.at > opens_at)


def _next_start(rate: Rate | None, starts: tuple[Starts, ...], now: datetime) -> datetime | None:
    """When the rate next lets a run begin. None if one may begin now."""
    if rate is None:
        return None
    room = rate.count
    for each in reversed(starts):
        room -= each.count
        if room <= 0:
            return each.at + rate.window if each.at + rate.window > now else None
    return None


def _count_together(rate: Rate, one: datetime, other: datetime) -> bool:
    part = rate.per_seconds / _EXACT_STARTS
    return rate.count > _EXACT_STARTS and one.timestamp() // part == other.timestamp() // part
