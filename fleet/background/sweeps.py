"""Works through a tenant's due rows in short commits, and sets aside any row that makes its commit fail.

A database may refuse a row only when the commit's writes are sent together. So a commit that fails is halved
until one row is left, and commits that succeed double again.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta

from muster.fleet.background.loops import surviving
from muster.model.durations import EPOCH
from muster.model.errors import Fault
from muster.store.database.clock import Clock
from muster.store.queries.due_rows import DueRows
from muster.store.transaction import Transaction
from muster.store.writer import Command

log = logging.getLogger(__name__)

SweepCommand = Callable[[DueRows, Transaction], Awaitable[None]]
Write = Callable[[Command[None]], Awaitable[None]]

# Rows are tried again one at a time, so however many keep failing, they cost one commit in this long.
_RETRY_AFTER = timedelta(seconds=2)


class Sweep:
    """One job's progress in one tenant, for as long as that tenant has rows due."""

    def __init__(self, name: str, per_commit: int, clock: Clock) -> None:
        self._name = name
        self._per_commit = self._size = per_commit
        self._clock = clock
        self._set_aside: dict[str, None] = {}
        """The ids of the rows that failed, the longest ago first."""
        self._retried: str | None = None
        self._failed_at: datetime = EPOCH
        self._commit: asyncio.Task[bool] | None = None

    async def advance(self, write: Write, command: SweepCommand, timeout: float | None) -> bool:
        """Makes one commit, and says whether to go on at once. After `timeout`, the commit is left queued."""
        if self._commit and not self._commit.done():
            return False
        self._commit = asyncio.create_task(self._attempt(write, command))
        done, _ = await asyncio.wait([self._commit], timeout=timeout)
        return any(commit.result() for commit in done)

    async def _attempt(self, write: Write, command: SweepCommand) -> bool:
        is_retry = self._take_one_back()
        due = DueRows(self._size)

        async def apply(tx: Transaction) -> None:
            nonlocal due
            due = DueRows(self._size, self._set_aside)  # Afresh, since a command may be run more than once.
            await command(due, tx)

        with surviving(self._name):
            try:
                await write(apply)
            except Exception as error:
                self._size = max(len(due.taken) // 2, 1) if due.taken else self._size
                if isinstance(error, Fault) or not due.taken:  # No row is to blame for an outage.
                    raise
                self._note_failure(due.taken, error)
                return True
            self._size = min(2 * self._size, self._per_commit)
            return due.is_full or is_retry
        return False

    def _take_one_back(self) -> bool:
        # `abs`, since the clock may have been put back.
        if not self._set_aside or abs(self._clock.now() - self._failed_at) < _RETRY_AFTER:
            return False
        self._retried = next(iter(self._set_aside))
        del self._set_aside[self._retried]
        return True

    def _note_failure(self, row_ids: list[str], error: Exception) -> None:
        self._failed_at = self._clock.now()
        if len(row_ids) == 1:
            (row_id,) = row_ids
            self._set_aside[row_id] = None
            level = logging.DEBUG if row_id == self._retried else logging.ERROR
            log.log(
                level, "%s failed on %r, which is set aside for later", self._name, row_id, exc_info=error
            )
