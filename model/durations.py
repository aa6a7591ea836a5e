"""Lengths of time, and the instant that they are counted from."""

from datetime import UTC, datetime, timedelta

EPOCH = datetime.fromtimestamp(0, UTC)
"""Earlier than any stored time."""
LONGEST_BACK_OFF = timedelta(minutes=1)
_MILLISECOND = timedelta(milliseconds=1)


def milliseconds(count: int) -> timedelta:
    return count * _MILLISECOND


def back_off(failures: int) -> timedelta:
    """One second after the first failure, doubling up to a minute."""
    return min(timedelta(seconds=2 ** min(failures - 1, 6)), LONGEST_BACK_OFF)
