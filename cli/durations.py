"""Lengths of time, as people write them."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import typer

LARGEST_INT = 2**31 - 1
"""Of GraphQL."""

UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 60 * 60, "d": 24 * 60 * 60}


def seconds_in(text: str) -> int | None:
    """Reads 90, 90s, 10m, 2h or 30d. None for anything else."""
    match = re.fullmatch(r"([0-9]{1,20}) ?([smhd]?)", text.strip().lower())
    return int(match[1]) * UNIT_SECONDS[match[2]] if match else None


def parse_seconds(text: str) -> int:
    """It needs its unit, unless it is 0: a deadline of 10 may well mean minutes."""
    seconds = seconds_in(text)
    if seconds is None or (seconds and text.strip().isdecimal()):
        raise typer.BadParameter("give a whole number and s, m, h or d, such as 90s or 10m")
    if seconds > LARGEST_INT:
        raise typer.BadParameter(f"give at most {LARGEST_INT} seconds")
    return seconds


def parse_lifetime(text: str) -> timedelta:
    """It needs its unit: whoever writes 30 for a token hardly means seconds."""
    if not re.fullmatch(r"[1-9][0-9]{0,5} ?[smhd]", text.strip().lower()):
        raise typer.BadParameter("give a whole number and s, m, h or d, such as 90m or 30d")
    return timedelta(seconds=seconds_in(text) or 0)


@dataclass(frozen=True)
class When:
    """A time or a duration. Where the gateway counts the duration, a repeated command has the same input."""

    time: datetime | None = None
    seconds: int | None = None

    def from_now(self) -> datetime:
        """By this machine's clock, for an input that takes only a time."""
        return self.time or datetime.now(UTC) + timedelta(seconds=self.seconds or 0)

    def ago(self) -> datetime:
        return self.time or datetime.now(UTC) - timedelta(seconds=self.seconds or 0)


def parse_when(text: str) -> When:
    """A time needs its zone, as the gateway's may not be the user's."""
    if seconds_in(text) is not None:
        return When(seconds=parse_seconds(text))
    with suppress(ValueError, OverflowError):
        if (time := datetime.fromisoformat(text.strip())).tzinfo:
            return When(time.astimezone(UTC))
    raise typer.BadParameter("give a duration such as 10m, or a time with its zone such as 2030-01-31T09:00Z")
