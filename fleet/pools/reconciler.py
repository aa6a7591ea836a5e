"""Makes the real machines match the pools' rows: calls the drivers, and records the outcomes.

Nothing that matters is kept in memory. If a crash interrupts a call, its row still asks for it.
"""

import asyncio
import logging
from collections.abc import Callable, Collection, Coroutine
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NoReturn

from muster.fleet.background.leader import TENANTS_AT_ONCE, Leader
from muster.fleet.background.loops import cancel, surviving, wait_at_most
from muster.fleet.background.sweeps import Sweep
from muster.fleet.pools import database_copies, outcomes
from muster.fleet.pools.database_copies import Revoke
from muster.fleet.pools.driver_calls import DriverCalls, ref
from muster.fleet.pools.drivers import DriverError, MachineRef
from muster.fleet.pools.ledger import Ledger
from muster.model import reconciliation
from muster.model.durations import milliseconds
from muster.model.pools import DriverJob, Machine, MachineState, Pool, PoolState, Recipe, distinct_recipes
from muster.model.records import replace
from muster.store.queries import pools
from muster.store.queries.due_rows import DueRows
from muster.store.queries.pools import LEASES, MACHINES
from muster.store.transaction import Transaction
from muster.store.writer import Command

log = logging.getLogger(__name__)

_REST_SECONDS = 0.2
# On SQLite, or behind a pooler, no notice comes when another gateway declares a pool.
_LONGEST_SLEEP = timedelta(seconds=5)
_PER_COMMIT = 100
_VANISHED = "Its driver no longer lists it."


class Reconciler:
    def __init__(self, leader: Leader, drivers: DriverCalls, revoke: Revoke) -> None:
        self._leader = leader
        self._store = leader.store
        self._drivers = drivers
        self._revoke = revoke
        self._ticked_at: dict[tuple[str, str], datetime] = {}
        self._sweeps: dict[tuple[str, str], Sweep] = {}
        self._tenant_slots = asyncio.Semaphore(TENANTS_AT_ONCE)
        self.jobs: dict[tuple[str, ...], asyncio.Task[None]] = {}

    async def run(self, alarm: asyncio.Event) -> NoReturn:
        """Sleeps until a pool is due, or `alarm` says that the rows may have changed."""
        try:
            while True:
                alarm.clear()
                sleep = timedelta()
                with surviving("Reconciling pools"):
                    sleep = await self.start_due_jobs()
                await asyncio.sleep(_REST_SECONDS)
                await wait_at_most(sleep.total_seconds() - _REST_SECONDS, alarm)
        finally:
            await cancel(self.jobs.values())

    async def start_due_jobs(self) -> timedelta:
        """Returns the time until a pool is next due."""
        everywhere, now = self._store.across_tenants(), self._store.clock.now()
        for tenant, machine_id in await pools.machines_due(everywhere, now):
            self._start(("machine", tenant, machine_id), partial(self._work_on, tenant, machine_id))
        next_due = now + _LONGEST_SLEEP
        for tenant, pool in await pools.everywhere(everywhere):
            if not pool.is_declared and pool.state is PoolState.DRAINED:
                continue  # The driver of a removed pool may no longer work.
            interval = milliseconds(pool.settings.upkeep_interval_ms)
            last_tick = self._ticked_at.get((tenant, pool.name))
            # A tick that lies ahead was made before the clock was put back.
            is_tick = last_tick is None or not last_tick <= now < last_tick + interval
            if is_tick:
                self._ticked_at[tenant, pool.name] = now
                self._start(("reconcile", tenant, pool.name), partial(self._inspect, tenant, pool))
            if is_tick or (pool.due_at and pool.due_at <= now):
                self._start(("rebalance", tenant, pool.name), partial(self._rebalance, tenant, pool.name))
            next_due = min(next_due, self._ticked_at[tenant, pool.name] + interval, pool.due_at or next_due)
        return next_due - now

    def _start(self, name: tuple[str, ...], job: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Each job has its own task, so that a driver that hangs holds up nothing else."""

        async def run() -> None:
            with surviving(f"Reconciling {name!r}"):
                await job()

        if name not in self.jobs:
            self.jobs[name] = asyncio.create_task(run())
            self.jobs[name].add_done_callback(lambda _: self.jobs.pop(name))

    async def _write_until_done(self, tenant: str, command: Command[bool]) -> None:
        """`command` does a commit's worth, and says whether there is more. The pools take turns."""
        has_more: bool | None = True
        while has_more:
            async with self._tenant_slots:
                has_more = await self._leader.write_or_defer(tenant, command)

    async def _rebalance(self, tenant: str, name: str) -> None:
        fresh = Sweep(f"Rebalancing pool {name!r} in tenant {tenant!r}", _PER_COMMIT, self._store.clock)
        sweep, has_more = self._sweeps.setdefault((tenant, name), fresh), True
        while has_more:
            async with self._tenant_slots:
                has_more = await self._leader.advance(tenant, sweep, partial(self._drain_and_rebalance, name))

    async def _drain_and_rebalance(self, name: str, due: DueRows, tx: Transaction) -> None:
        ledger = await Ledger.open_for(tx, name)
        if ledger.pool.drain_by is not None and ledger.pool.drain_by <= tx.now:
            for lease_id in await tx.get_many(LEASES, await due.take(tx, pools.OPEN_IN_POOL, pool=name)):
                await self._revoke(tx, lease_id)
        ledger.rebalance()

    async def _work_on(self, tenant: str, machine_id: str) -> None:
        await database_copies.write_off_inherited(self._store, self._revoke)
        machine = await self._store.get(tenant, MACHINES, machine_id)
        if machine is None or machine.work_at is None or machine.work_at > self._store.clock.now():
            return
        failure = None
        is_new = machine.state is MachineState.PROVISIONING
        try:
            if is_new:
                machine = replace(machine, address=await self._drivers.provision(tenant, machine))
                await self._drivers.probe(tenant, machine)
            else:
                await self._drivers.destroy(tenant, machine.pool_name, machine.recipe, ref(machine))
        except DriverError as error:
            failure = str(error)
        await self._leader.write(
            tenant, partial(outcomes.provisioned if is_new else outcomes.destroyed, machine, failure)
        )

    async def _inspect(self, tenant: str, pool: Pool) -> None:
        await database_copies.write_off_inherited(self._store, self._revoke)
        # Machines made under earlier settings are known only to the driver that made them.
        in_use = [machine.recipe for machine in await self._machines(tenant, pool.name)]
        failure = None
        for recipe in distinct_recipes([pool.settings.recipe, *in_use]):
            try:
                await self._reconcile(tenant, pool.name, recipe)
            except DriverError as error:  # A failed list changes no machine.
                failure = str(error)
        if failure != pool.failure_at(DriverJob.LIST):
            await self._leader.write(tenant, partial(outcomes.listed, pool.name, failure))
        for machine in await self._machines(tenant, pool.name):
            if machine.state is MachineState.IDLE or (pool.settings.fixed and machine.has_come_up):
                self._start(("probe", tenant, machine.id), partial(self._probe, tenant, machine))

    async def _reconcile(self, tenant: str, pool: str, recipe: Recipe) -> None:
        before = [
            each for each in await self._machines(tenant, pool) if each.recipe.makes_the_same_as(recipe)
        ]
        listed = await self._drivers.list(tenant, pool, recipe, before)
        if gone := reconciliation.vanished(before, listed):
            await self._write_until_done(tenant, partial(self._write_off, pool, set(gone)))
        for orphan in reconciliation.orphans(await self._machines(tenant, pool), listed):
            self._start(
                ("orphan", tenant, orphan), partial(self._remove_orphan, tenant, pool, recipe, orphan)
            )

    async def _remove_orphan(self, tenant: str, pool: str, recipe: Recipe, machine_id: str) -> None:
        log.info("Removing %r, which pool %r has no record of", machine_id, pool)
        failure = None
        try:
            await self._drivers.destroy(tenant, pool, recipe, MachineRef(machine_id))
        except DriverError as error:  # The next list will show it again.
            failure = str(error)
        await self._leader.write(tenant, partial(outcomes.orphan_destroyed, pool, failure))

    async def _write_off(self, pool: str, vanished: Collection[str], tx: Transaction) -> bool:
        ledger = await Ledger.open_for(tx, pool)
        unmarked = [
            machine
            for machine in ledger.machines.values()
            if machine.id in vanished and machine.has_come_up and machine.reason != _VANISHED
        ]
        for machine in unmarked[:_PER_COMMIT]:
            ledger.save_machine(
                replace(machine, state=MachineState.DEGRADED, retiring=True, reason=_VANISHED)
            )
        # All are marked before any lease ends, or a waiter could be given a slot on one of them.
        all_are_marked = len(unmarked) <= _PER_COMMIT
        leases = await pools.some_leases_on(tx, pool, vanished, _PER_COMMIT) if all_are_marked else []
        for lease in leases:
            await self._revoke(tx, lease.id)
        ledger.rebalance()
        return not all_are_marked or len(leases) == _PER_COMMIT

    async def _probe(self, tenant: str, machine: Machine) -> None:
        failure = None
        try:
            await self._drivers.probe(tenant, machine)
        except DriverError as error:
            failure = str(error)
        if failure or not machine.is_serving:
            await self._leader.write(tenant, partial(outcomes.probed, machine, failure))

    async def _machines(self, tenant: str, pool: str) -> list[Machine]:
        return await self._store.related(tenant, pools.live_machines, pool)
