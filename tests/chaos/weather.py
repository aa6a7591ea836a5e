"""Storms of faults under load, and after each a calm in which the gateways must catch up."""

import asyncio
import math
import time

from tests.chaos.calm import Calm
from tests.chaos.checkers import abandoned_places_lapse
from tests.chaos.history import POLLERS
from tests.chaos.task_workload import POLLED_FOR
from tests.chaos.throttles import ACME, ANN
from tests.support.waiting import eventually

CLIENTS = 48
# A later fault can free what an earlier one left stuck, so one calm at the end would not do.
FAULTS_PER_STORM = 15
# Less than the time between a waiter's unprompted looks, so that they can hide only one lost wake-up.
RECOVERY_SECONDS = 25
# How long a poll's place in a pool's queue outlives a crash of its gateway.
PLACE_SECONDS = 60


class Weather:
    def __init__(self, history, reader, workload, new_caller, faults):
        self._history = history
        self._workload = workload
        self._faults = faults
        self._feeder = new_caller()
        self._calm = Calm(history, reader, workload.throttles, self._feeder)
        self._schedulers = new_caller(), new_caller()
        self._pairs = [(new_caller(), new_caller()) for _ in range(CLIENTS)]

    async def play(self, plan, operations, stop_at, after_storm):
        """Return False at a calm that leaves something outstanding. No storm begins after `stop_at`."""
        operations_apart = math.ceil(operations / len(plan))
        # The tasks of the rare steps run first, since a fault could deny a short run what they show.
        if not await self._calm.is_quiet_by(time.monotonic() + RECOVERY_SECONDS):
            return False
        for first in range(0, len(plan), FAULTS_PER_STORM):
            if time.monotonic() > stop_at:
                break
            self._calm.move_on()
            self._workload.habits.finishing = False
            async with asyncio.TaskGroup() as group:
                clients = [group.create_task(self._workload.keep_working(*pair)) for pair in self._pairs]
                clients.append(group.create_task(self._workload.schedules.keep_going(*self._schedulers)))
                await self._storm(plan[first : first + FAULTS_PER_STORM], operations_apart)
                self._workload.habits.finishing = True
                has_recovered = await self._recovers(clients)
                for client in clients:
                    client.cancel()
            if not (has_recovered and await self._pollers_wake()):
                return False
            after_storm(self._history, self._faults.counts)
        return True

    async def _storm(self, faults, operations_apart):
        async with asyncio.TaskGroup() as injections:
            for fault in faults:
                await self._until_answered(self._history.answered + operations_apart)
                injections.create_task(self._faults.inject(fault))

    async def _until_answered(self, count):
        await eventually(lambda: self._history.answered >= count, timeout=120)

    async def _recovers(self, clients):
        healed_at = time.monotonic()
        _, stuck = await asyncio.wait(clients, timeout=RECOVERY_SECONDS)
        if stuck:
            self._history.surprises.append(f"{len(stuck)} clients got no answer in a calm")
        is_quiet = await self._calm.is_quiet_by(healed_at + RECOVERY_SECONDS)
        self._history.recoveries.append(time.monotonic() - healed_at)
        lapsed_by = healed_at + PLACE_SECONDS + RECOVERY_SECONDS
        return is_quiet and not stuck and await self._calm.is_quiet_by(lapsed_by, [abandoned_places_lapse])

    async def _pollers_wake(self):
        """All is quiet, so only a wake-up can bring new work to a poll."""
        deadline = time.monotonic() + RECOVERY_SECONDS
        # Each kind by itself, since a poll that is woken for one would find the other.
        kinds = [(self._workload.feed_a_poller, POLLERS), (self._workload.tasks.feed_the_pollers, POLLED_FOR)]
        throttled = [(self._workload.throttles.feed_the_pollers, [use]) for use in (ACME, ANN)]
        for feed, targets in 2 * kinds + throttled:
            for target in targets:
                await feed(self._feeder, target)
            if not await self._calm.is_quiet_by(deadline):
                return False
        return True
