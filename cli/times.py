"""Durations, times and periods, as people write them. Days, weeks and months are those of UTC."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from enum import StrEnum

import typer

from muster.cli.options import LARGEST_INT

UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 60 * 60, "d": 24 * 60 * 60}

_DAY = timedelta(days=1)


def duration_seconds(text: str) -> int | None:
    """Reads 90, 90s, 10m, 2h or 30d. None for anything else."""
    match = re.fullmatch(r"([0-9]{1,20}) ?([smhd]?)", text.strip().lower())
    return int(match[1]) * UNIT_SECONDS[match[2]] if match else None


def parse_seconds(text: str) -> int:
    """A duration other than 0 needs its unit, since a deadline of 10 may well mean minutes."""
    seconds = duration_seconds(text)
    if seconds is None or (seconds and text.strip().isdecimal()):
        raise typer.BadParameter("give a whole number and s, m, h or d, such as 90s or 10m")
    if seconds > LARGEST_INT:
        raise typer.BadParameter(f"give at most {LARGEST_INT} seconds")
    return seconds


def parse_lifetime(text: str) -> timedelta:
    """A token's lifetime needs its unit, since whoever writes 30 hardly means seconds."""
    if not re.fullmatch(r"[1-9][0-9]{0,5} ?[smhd]", text.strip().lower()):
        raise typer.BadParameter("give a whole number and s, m, h or d, such as 90m or 30d")
    return timedelta(seconds=duration_seconds(text) or 0)


@dataclass(frozen=True)
class When:
    """A time or a duration. A duration is kept as one, so that a repeated command sends the same input."""

    time: datetime | None = None
    seconds: int | None = None

    def from_now(self) -> datetime:
        """By this machine's clock, for an input that takes only a time."""
        return self.time or datetime.now(UTC) + timedelta(seconds=self.seconds or 0)

    def ago(self) -> datetime:
        return self.time or datetime.now(UTC) - timedelta(seconds=self.seconds or 0)


def parse_when(text: str) -> When:
    """A time needs its zone, as the gateway's may not be the user's."""
    if duration_seconds(text) is not None:
        return When(seconds=parse_seconds(text))
    with suppress(ValueError, OverflowError):
        if (time := datetime.fromisoformat(text.strip())).tzinfo:
            return When(time.astimezone(UTC))
    raise typer.BadParameter("give a duration such as 10m, or a time with its zone such as 2030-01-31T09:00Z")


class Period(StrEnum):
    TODAY = "today"
    YESTERDAY = "yesterday"
    THIS_WEEK = "this-week"
    LAST_WEEK = "last-week"
    THIS_MONTH = "this-month"
    LAST_MONTH = "last-month"

    def bounds(self, now: datetime) -> tuple[datetime, datetime]:
        """The period's first instant, and the first after it. A week begins on Monday."""
        today = datetime.combine(now.astimezone(UTC), time(), UTC)
        monday, first = today - today.weekday() * _DAY, today.replace(day=1)
        return {
            Period.TODAY: (today, today + _DAY),
            Period.YESTERDAY: (today - _DAY, today),
            Period.THIS_WEEK: (monday, monday + 7 * _DAY),
            Period.LAST_WEEK: (monday - 7 * _DAY, monday),
            Period.THIS_MONTH: (first, (first + 31 * _DAY).replace(day=1)),
            Period.LAST_MONTH: ((first - _DAY).replace(day=1), first),
        }[self]


def parse_when_or_date(text: str) -> When:
    """A date stands for the midnight that begins it."""
    with suppress(ValueError):
        return When(datetime.combine(date.fromisoformat(text.strip()), time(), UTC))
    with suppress(typer.BadParameter):
        return parse_when(text)
    raise typer.BadParameter(
        "give a duration such as 7d, a date such as 2030-01-31, or a time such as 2030-01-31T09:00Z"
    )
