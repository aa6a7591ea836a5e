"""Periods of the past, as people name them. Days, weeks and months are those of UTC."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from enum import StrEnum

import typer

from muster.cli.durations import When, parse_when

_DAY = timedelta(days=1)


class Period(StrEnum):
    TODAY = "today"
    YESTERDAY = "yesterday"
    THIS_WEEK = "this-week"
    LAST_WEEK = "last-week"
    THIS_MONTH = "this-month"
    LAST_MONTH = "last-month"

    def bounds(self, now: datetime) -> tuple[datetime, datetime]:
        """Its first instant, and the first after it. A week begins on Monday."""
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
