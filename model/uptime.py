"""When leases and claims may be expired.

A holder cannot renew while the gateway or its database is away. So an outage is followed by a grace
period, in which nothing that was held through it expires.
"""

from datetime import datetime, timedelta

from muster.model.durations import EPOCH

_OUTAGE = timedelta(seconds=2)


class Uptime:
    """Since when the leader has been writing without a break.

    Any write counts, so load is no break. A jump of the clock is one, in either direction.
    """

    def __init__(self) -> None:
        self._began_at = self._written_at = EPOCH

    def note_write(self, now: datetime) -> None:
        self._began_at, self._written_at = self.began_at(now), now

    def began_at(self, now: datetime) -> datetime:
        """When the uptime began. In a break that is `now`, since a sweep may run before the next write."""
        return now if abs(now - self._written_at) > _OUTAGE else self._began_at

    def is_in_grace(self, now: datetime, grace: timedelta) -> bool:
        return abs(now - self.began_at(now)) < grace

    def expirable_since(self, now: datetime, grace: timedelta) -> datetime:
        """Only the holds that were acquired after this may expire now."""
        return self.began_at(now) if self.is_in_grace(now, grace) else EPOCH
