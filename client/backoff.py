"""When to ask again after an outage: soon, unless the answer's `Retry-After` says later."""

import asyncio
import math
import random
import time
from datetime import UTC
from email.utils import parsedate_to_datetime

import httpx

from muster.client.errors import Outage

# Seconds.
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 1.0  # Well within the grace that a restarted gateway gives its leases.
_LONGEST_RETRY_AFTER = 300.0  # So that one wrong answer cannot silence a worker for a day.


class Backoff:
    """The pauses between the attempts of one call. `patience` counts from the first failure."""

    def __init__(self, patience: float, longest_wait: float = math.inf) -> None:
        self._patience = patience
        self._longest_wait = longest_wait
        self._pause = _FIRST_PAUSE
        self._give_up_at: float | None = None

    def allows_retry(self, outage: Outage) -> bool:
        now = time.monotonic()
        if self._give_up_at is None:
            self._give_up_at = now + self._patience
        return now + min(outage.retry_after, self._longest_wait) < self._give_up_at

    async def pause(self, outage: Outage) -> None:
        usual = self._pause * random.uniform(0.5, 1)  # noqa: S311
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        await asyncio.sleep(max(usual, min(_with_jitter(outage), self._longest_wait)))


async def pause_after(error: Exception, usual_seconds: float) -> None:
    """Sleeps for `usual_seconds`, or longer if the error has a `Retry-After`."""
    await asyncio.sleep(max(usual_seconds, _with_jitter(error) if isinstance(error, Outage) else 0))


def _with_jitter(outage: Outage) -> float:
    """Callers that were refused together should not all return together."""
    return outage.retry_after * random.uniform(1, 1.1)  # noqa: S311


def retry_after(headers: httpx.Headers) -> float:
    """The seconds that an answer asks to wait, or 0. RFC 9110, section 10.2.3."""
    asked = headers.get("retry-after", "")
    if asked.isascii() and asked.isdigit():
        return min(float(asked), _LONGEST_RETRY_AFTER)
    if (until := _timestamp(asked)) is None:
        return 0
    # A date is on the server's clock, which may differ from ours.
    now = _timestamp(headers.get("date", "")) or time.time()
    return min(max(until - now, 0), _LONGEST_RETRY_AFTER)


def _timestamp(http_date: str) -> float | None:
    try:
        moment = parsedate_to_datetime(http_date)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
