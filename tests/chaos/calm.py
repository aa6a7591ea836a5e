"""Follows the log while no fault is under way, until nothing in it is outstanding."""

import asyncio
import time

from tests.chaos.checkers import whatever_can_run_does, whatever_is_due_ends
from tests.chaos.history import History
from tests.chaos.outcome import read_log
from tests.chaos.task_checkers import every_task_ends_once, no_task_is_stranded

LOOK_SECONDS = 0.25
OUTSTANDING = (whatever_is_due_ends, whatever_can_run_does, every_task_ends_once, no_task_is_stranded)


class Calm:
    def __init__(self, history, reader, throttles, caller):
        self._history = history
        self._reader = reader
        self._throttles = throttles
        self._caller = caller
        self._first_call = self._first_event = 0

    def move_on(self):
        """Nothing is outstanding, so later looks need only what happens from here on."""
        self._first_call, self._first_event = len(self._history.calls), len(self._history.events)

    async def is_quiet_by(self, deadline, checkers=OUTSTANDING):
        """Note in the history what was late, since it may have ended by the time the run is checked."""
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            is_last_look = time.monotonic() > deadline
            await read_log(self._history, self._reader)
            recent = History(
                calls=self._history.calls[self._first_call :],
                events=self._history.events[self._first_event :],
            )
            await self._throttles.resume(self._caller, recent)
            outstanding = [sentence for checker in checkers for sentence in checker(recent)]
            if not outstanding or is_last_look:
                self._history.late += outstanding
                return not outstanding
