"""Holds each principal to its share of this gateway."""

import time

from muster.model.callers import Caller
from muster.model.errors import Fault, FaultCode
from muster.model.limits import Limits

_OF_PRINCIPALS = ("requests_per_second", "This principal's rate of requests")
_OF_TASK_TOKENS = ("task_token_requests_per_second", "The rate of requests by this task's tokens")


class RateLimited(Fault):
    """Unlike other limits, this one passes by itself."""


class RateLimiter:
    """Counts requests in windows of one second, so it remembers no principal for longer."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._window_ends = 0.0
        self._counts: dict[tuple[str, str], int] = {}

    def admit(self, caller: Caller) -> None:
        now = time.monotonic()
        if now >= self._window_ends:
            self._window_ends = now + 1
            self._counts.clear()
        key = (caller.tenant, caller.key_space)
        count = self._counts[key] = self._counts.get(key, 0) + 1
        limit, what = _OF_TASK_TOKENS if caller.task_id else _OF_PRINCIPALS
        if count > getattr(self._limits, limit):
            raise RateLimited(FaultCode.LIMIT_EXCEEDED, self._limits.describe(limit, what))
