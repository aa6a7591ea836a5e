"""The real fleet on a real database, with time and background work in the test's hands."""

import asyncio
import secrets
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta

from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test

from muster.fleet.background.leader import TERM, Leader
from muster.fleet.fleet import Fleet, Policy
from muster.fleet.holds import revoke_lease
from muster.fleet.pools.driver_calls import DriverCalls
from muster.fleet.pools.reconciler import Reconciler
from muster.model.callers import Caller, Scope
from muster.model.errors import Refusal
from muster.store.database.clock import Clock
from muster.store.queries import duties
from muster.store.store import open_store
from muster.subjects.directory import Directory


class ManualClock(Clock):
    def __init__(self):
        # Close to midnight, so that runs cross into another UTC day.
        self.time = datetime(2030, 1, 1, 23, 59, tzinfo=UTC)

    def now(self):
        return self.time


class Simulation(RuleBasedStateMachine):
    """Hypothesis is synchronous, so each run drives an event loop of its own, in a fresh tenant."""

    def __init__(self, database):
        super().__init__()
        self._runner = asyncio.Runner()
        self._stack = AsyncExitStack()
        self.run = self._runner.run
        self.clock = ManualClock()
        self.tenant = secrets.token_hex(6)
        self.caller = Caller(self.tenant, "dispatcher", tuple(Scope))
        self._database = database
        self.fleet = self.another_gateway()
        self.store = self.fleet.store
        self.reader = self.store.reader(self.tenant)
        self.leader = Leader(self.store, self.run(duties.hold(self.store, "simulation", TERM)))
        self.forget_memory()

    def another_gateway(self):
        store = self.run(self._stack.enter_async_context(open_store(self._database, clock=self.clock)))
        fleet = Fleet(store, Directory(store), Policy(expiry_grace=timedelta()))
        self._stack.push_async_callback(fleet.close)
        return fleet

    def teardown(self):
        self.run(self._stack.aclose())
        self._runner.close()

    def forget_memory(self):
        """What a crash does to the reconciler."""
        self._pool_reconciler = Reconciler(
            self.leader, DriverCalls(self.store, probe_rest_seconds=0), revoke_lease
        )

    def attempt(self, command):
        """Return the command's result, or None if it was refused."""
        try:
            return self.run(command)
        except Refusal:
            return None

    async def reconcile(self):
        await self._pool_reconciler.start_due_jobs()
        while self._pool_reconciler.jobs:
            await asyncio.wait(self._pool_reconciler.jobs.values())


async def explore(make_simulation, examples, steps):
    limits = settings(
        max_examples=examples,
        stateful_step_count=steps,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    await asyncio.to_thread(run_state_machine_as_test, make_simulation, settings=limits)
