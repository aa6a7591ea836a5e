"""The instants at which a cron expression falls due in a time zone.

CronSim parses the expression and lists its wall-clock times. Turning those into instants is done here, since
CronSim's own way drops or doubles some times when the clocks change, as for `*/10 2 * * *`.
"""

from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from importlib.resources import files
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from muster.model.errors import invalid

_FIELDS = 5
_MINUTE = timedelta(minutes=1)


@cache
def _zone_names() -> frozenset[str]:
    # The package's list is the same on every host, and has no `localtime`.
    return frozenset(files("tzdata").joinpath("zones").read_text().split())


@cache
def _zone(name: str) -> ZoneInfo:
    return ZoneInfo(name)


def check_time_zone(name: str) -> None:
    if name not in _zone_names():
        raise invalid("timeZone", "must be an IANA name, such as Europe/Berlin or UTC")


def check_cron(expression: str, now: datetime) -> None:
    if len(expression.split()) != _FIELDS:
        raise invalid("cron", "must have five fields: minute, hour, day of month, month and day of week")
    try:
        first = next(CronSim(expression, now), None)
    except CronSimError as error:
        raise invalid("cron", f"has a {str(error).lower()}") from None
    if first is None:
        raise invalid("cron", "names a day that never comes")


@lru_cache(maxsize=1_024)  # The schedules that fall due together mostly share an expression.
def next_time(expression: str, time_zone: str, after: datetime) -> datetime | None:
    return next(times_after(expression, time_zone, after), None)


def times_after(expression: str, time_zone: str, after: datetime) -> Iterator[datetime]:
    """In order, and in UTC.

    A time that the clocks skip comes as they jump, and one that they repeat comes at its first pass. Only an
    expression for every hour of the day has the second pass too: it would otherwise be silent for an hour.
    """
    zone = _zone(time_zone)
    start = after.astimezone(zone).replace(tzinfo=None)
    # Within a repeated hour, times that the wall has passed may be about to come again.
    start -= _utc(start, zone, 1) - _utc(start, zone, 0)
    walls = CronSim(expression, start)
    is_hourly = len(walls.hours) == 24
    for instant in _in_order(walls, zone, is_hourly):
        if instant > after:
            after = instant
            yield instant


def _in_order(walls: Iterator[datetime], zone: ZoneInfo, has_second_pass: bool) -> Iterator[datetime]:
    second_pass: deque[datetime] = deque()
    shown = None
    for wall in walls:
        shown = _next_shown(max(wall, shown or wall), zone)  # So a gap, which may be a day, is crossed once.
        first, second = _utc(shown, zone, 0), _utc(shown, zone, 1)
        while second_pass and second_pass[0] < first:
            yield second_pass.popleft()
        yield first
        if has_second_pass and second != first:
            second_pass.append(second)


def _next_shown(wall: datetime, zone: ZoneInfo) -> datetime:
    """This time or, if the clocks skip it, the one that they jump to."""
    while _utc(wall, zone, 0) > _utc(wall, zone, 1):
        wall += _MINUTE
    return wall


def _utc(wall: datetime, zone: ZoneInfo, fold: int) -> datetime:
    return wall.replace(tzinfo=zone, fold=fold).astimezone(UTC)
