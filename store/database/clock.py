"""The one source of time."""

import time
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from muster.store.database.connection import Connection
from muster.store.database.database import Database

CLOCK_SLACK = timedelta(seconds=2)
"""A stored time that is further ahead than this was written before the clock was put back."""


class Clock:
    """This machine's time."""

    def now(self) -> datetime:
        return datetime.now(UTC)

    async def synchronise(self) -> None:
        """Reads the time from this clock's source, if that is not this machine."""

    def correct(self, theirs: datetime, asked_at: float) -> None:
        """Takes in the database's time, read at some moment since the monotonic clock said `asked_at`."""


class PostgresClock(Clock):
    """The database's time, so that gateways agree on what has expired however their own clocks stand."""

    _SLOW_ROUND_TRIP_SECONDS = 0.25

    def __init__(self, database: Database) -> None:
        self._database = database
        self._at_zero: datetime | None = None
        """The database's time when the monotonic clock read zero. No jump of this machine's time moves it."""

    def now(self) -> datetime:
        assert self._at_zero is not None, "The clock has not been synchronised."
        return self._at_zero + timedelta(seconds=time.monotonic())

    async def synchronise(self) -> None:
        await self._database.read(self._measure)

    def correct(self, theirs: datetime, asked_at: float) -> None:
        # Even a slow answer bounds the true time. A clock that is within the bounds stays as it is.
        earliest, latest = theirs - timedelta(seconds=time.monotonic()), theirs - timedelta(seconds=asked_at)
        self._at_zero = min(max(self._at_zero or earliest, earliest), latest)

    async def _measure(self, connection: Connection) -> None:
        started = time.monotonic()
        theirs: datetime = await connection.scalar(sa.select(sa.func.clock_timestamp()))
        round_trip = time.monotonic() - started
        if self._at_zero is None or round_trip < self._SLOW_ROUND_TRIP_SECONDS:
            self._at_zero = theirs - timedelta(seconds=started + round_trip / 2)
        else:
            self.correct(theirs, started)
