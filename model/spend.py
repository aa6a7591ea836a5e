"""Spend is lease-seconds. It is summed from committed instants, so no crash can lose or repeat any."""

from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta

from muster.model.records import record

_MICROSECOND = timedelta(microseconds=1)
_DAY = timedelta(days=1)
_FORECAST_SECONDS = timedelta(days=36_500).total_seconds()


@record
class SpendCaps:
    max_concurrent_workers: int | None = None
    max_worker_seconds: float | None = None
    daily_worker_seconds: float | None = None

    @property
    def limits_seconds(self) -> bool:
        return self.max_worker_seconds is not None or self.daily_worker_seconds is not None


def midnight_before(instant: datetime) -> datetime:
    return datetime.combine(instant.astimezone(UTC), time(), UTC)


def midnight_after(instant: datetime) -> datetime:
    return midnight_before(instant) + _DAY


@record
class LeaseTime:
    """Microseconds of lease: in all, and on the UTC day that starts at `day`."""

    day: datetime
    total: int = 0
    on_day: int = 0

    def adding(self, starts: Sequence[datetime], now: datetime) -> "LeaseTime":
        """These totals, plus leases that ran from `starts` until now."""
        day = midnight_before(now)
        total = sum(max(now - start, timedelta()) // _MICROSECOND for start in starts)
        today = sum(max(now - max(start, day), timedelta()) // _MICROSECOND for start in starts)
        return LeaseTime(day, self.total + total, today + (self.on_day if day == self.day else 0))


@record
class Spend:
    caps: SpendCaps
    worker_seconds: float
    worker_seconds_today: float
    open_leases: int
    at: datetime

    @classmethod
    def of(cls, caps: SpendCaps, ended: LeaseTime, open_since: Sequence[datetime], now: datetime) -> "Spend":
        meter = ended.adding(open_since, now)
        return cls(caps, meter.total / 1e6, meter.on_day / 1e6, len(open_since), now)

    @property
    def max_concurrent_workers(self) -> int | None:
        return self.caps.max_concurrent_workers

    @property
    def max_worker_seconds(self) -> float | None:
        return self.caps.max_worker_seconds

    @property
    def daily_worker_seconds(self) -> float | None:
        return self.caps.daily_worker_seconds

    @property
    def is_spent_for_good(self) -> bool:
        return self.max_worker_seconds is not None and self.worker_seconds >= self.max_worker_seconds

    @property
    def is_spent_today(self) -> bool:
        return (
            self.daily_worker_seconds is not None and self.worker_seconds_today >= self.daily_worker_seconds
        )

    @property
    def is_spent(self) -> bool:
        return self.is_spent_for_good or self.is_spent_today

    @property
    def cap_reached_at(self) -> datetime | None:
        """When a cap will be reached if the open leases, and no others, go on."""
        if not self.open_leases:
            return None
        instants = []
        if self.max_worker_seconds is not None:
            instants.append(self._after_spending(self.max_worker_seconds - self.worker_seconds, self.at))
        if self.daily_worker_seconds is not None:
            midnight = midnight_after(self.at)
            today = self._after_spending(self.daily_worker_seconds - self.worker_seconds_today, self.at)
            tomorrow = self._after_spending(self.daily_worker_seconds, midnight)
            instants += [
                at for at, day_ends in ((today, midnight), (tomorrow, midnight + _DAY)) if at < day_ends
            ]
        return min(instants, default=None)

    def _after_spending(self, seconds: float, start: datetime) -> datetime:
        return start + timedelta(seconds=min(max(seconds, 0) / self.open_leases, _FORECAST_SECONDS))
