"""One subscription, of either kind."""

import asyncio
from collections.abc import Callable, Sequence

from muster.gateway.execution.outlets import Outlet
from muster.gateway.execution.results import Formatted

RETRY_SECONDS = 0.5
"""Between attempts at a result for which the database did not answer."""


class Subscriber:
    __slots__ = ("_prefix", "_suffix", "fail", "outlet", "task")

    def __init__(
        self, outlet: Outlet, prefix: bytes, suffix: bytes, fail: Callable[[Sequence[Formatted]], None]
    ) -> None:
        """Each result goes to `outlet` between `prefix` and `suffix`. `fail` is called if the stream ends."""
        self.outlet = outlet
        self._prefix = prefix
        self._suffix = suffix
        self.fail = fail
        self.task: asyncio.Task[None] | None = None
        """The task that it waits in. None while a stream is in a cohort, and once it has ended."""

    def send(self, result: bytes) -> None:
        self.outlet.put(self._prefix + result + self._suffix)
