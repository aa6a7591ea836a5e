"""A pool's invariants hold under any order of requests, faults, reloads and time."""

import itertools
import logging
from collections import Counter, defaultdict
from datetime import timedelta

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, precondition, rule

from muster.fleet import expiry, holds
from muster.fleet.pools import acquire, admin, driver_calls, read
from muster.fleet.pools.drivers import DriverError
from muster.fleet.wakeups.waiters import unattended
from muster.model.changes import ChangeFilter, LeaseChanged
from muster.model.pools import (
    DeclaredPool,
    LeaseRequest,
    LeaseState,
    MachineHealth,
    MachineState,
    PoolSettings,
    PoolState,
    Recipe,
)
from muster.model.spend import SpendCaps, midnight_before
from muster.store import log
from muster.store.queries.pools import LEASES
from tests.support.simulation import Simulation, explore

pytestmark = pytest.mark.heavy

POOL = "simulated"

pool_settings = st.builds(
    lambda most, least, warm, **rest: PoolSettings(
        max=most, min=min(least, most), warm=min(warm, most), upkeep_interval_ms=1_000, **rest
    ),
    most=st.integers(1, 3),
    least=st.integers(0, 2),
    warm=st.sampled_from([1, 0, 2]),
    recipe=st.builds(Recipe, st.just("cloud"), st.fixed_dictionaries({"image": st.integers(1, 2)})),
    slots=st.integers(1, 2),
    machines_per_group=st.sampled_from([None, 1]),
    machine_ttl_ms=st.sampled_from([3_600_000, 60_000]),
    idle_reap_ms=st.just(10_000),
    caps=st.builds(
        SpendCaps, st.sampled_from([None, 2]), st.sampled_from([None, 200]), st.sampled_from([None, 50])
    ),
)


class Cloud:
    """A driver whose machines are a set, and whose calls fail on demand."""

    def __init__(self):
        self.machines = set()
        self.failing = set()

    def _call(self, verb):
        if verb in self.failing:
            raise DriverError(f"{verb} is failing")

    async def provision(self, machine):
        self.machines.add(machine.id)  # A failure leaves something half made.
        self._call("provision")
        return machine.id

    async def probe(self, machine):
        self._call("probe")

    async def destroy(self, machine):
        self._call("destroy")
        self.machines.discard(machine.id)

    async def list(self, recorded):
        self._call("list")
        return set(self.machines)


class PoolSimulation(Simulation):
    def __init__(self, database, monkeypatch, reached):
        super().__init__(database)
        self.cloud = Cloud()
        monkeypatch.setattr(driver_calls, "load_driver", lambda _name: lambda _context: self.cloud)
        self.reached = reached
        self.keys = itertools.count()
        self.machines, self.leases = {}, {}

    def snapshot(self):
        return self.run(read.snapshot(self.fleet, self.tenant, POOL))

    @initialize(settings=pool_settings)
    def start(self, settings):
        self.reload(settings)
        self.run(self.reconcile())

    @rule(settings=pool_settings)
    def reload(self, settings):
        self.run(admin.declare(self.fleet, [DeclaredPool(self.tenant, POOL, settings)]))

    @rule(count=st.integers(1, 3), group=st.sampled_from([None, "a"]), priority=st.integers(0, 1))
    def acquire(self, count, group, priority):
        request = LeaseRequest(POOL, group=group, priority=priority, ttl_seconds=40)
        for _ in range(count):
            self.attempt(
                acquire.acquire_lease(
                    self.fleet, self.caller, str(next(self.keys)), request, None, unattended, wait=False
                )
            )

    @precondition(lambda self: self.leases)
    @rule(pick=st.integers(0, 20), health=st.sampled_from(MachineHealth))
    def release(self, pick, health):
        lease_id = list(self.leases)[pick % len(self.leases)]
        self.run(holds.release_lease(self.fleet, self.caller, lease_id, health, None))

    @rule(seconds=st.sampled_from([2, 15, 45]))
    def pass_time(self, seconds):
        self.clock.time += timedelta(seconds=seconds)
        self.run(expiry.sweep(self.fleet, self.leader))
        self.run(self.reconcile())

    @rule()
    def run_reconciler(self):
        self.run(self.reconcile())

    @rule(failing=st.sets(st.sampled_from(["provision", "probe", "destroy", "list"]), max_size=1))
    def break_driver(self, failing):
        self.cloud.failing = failing

    @rule()
    def lose_machines_and_crash(self):
        self.cloud.machines = {"mch_orphan"}
        self.forget_memory()

    @rule(drain=st.booleans())
    def drain_or_resume(self, drain):
        self.run((admin.drain_pool if drain else admin.resume_pool)(self.fleet, self.caller, POOL))

    @invariant()
    def holds(self):
        now = self.snapshot()
        leases = {
            lease.id: lease for lease in self.run(self.reader.find(LEASES, LEASES.select.order_by("arrival")))
        }
        self.check_machines(now)
        self.check_queue(now, leases)
        self.check_spend(now, leases.values())
        for lease_id, before in self.leases.items():
            assert before.is_open or leases[lease_id] == before, "an ended lease never changes"
        self.machines, self.leases = {machine.id: machine for machine in now.machines}, leases
        self.reached.update(lease.refusal or lease.state for lease in leases.values())

    def check_machines(self, now):
        settings = now.pool.settings
        load = Counter(lease.machine_id for lease in now.leases if lease.state is LeaseState.ACTIVE)
        assert set(load) <= {machine.id for machine in now.machines if machine.has_come_up}
        for machine in now.machines:
            assert machine.active_leases == load[machine.id]
            before = self.machines.get(machine.id)
            # A reload may lower a limit under what is there, but nothing new may pass it.
            assert machine.active_leases <= max(settings.slots, before.active_leases if before else 0)
        if any(machine.id not in self.machines for machine in now.machines):
            assert sum(not machine.failures for machine in now.machines) <= settings.max
            assert len(now.machines) <= (settings.caps.max_concurrent_workers or 2 * settings.max)
        if now.pool.state is PoolState.DRAINED:
            assert not now.leases
            assert all(machine.state is MachineState.DESTROYING for machine in now.machines)

    def check_queue(self, now, leases):
        settings = now.pool.settings
        ungrouped = [lease for lease in now.queue if lease.group is None]
        for machine in now.machines:
            has_room = (
                machine.is_serving and not now.unfit(machine) and machine.active_leases < settings.slots
            )
            assert not (has_room and ungrouped), "nobody waits beside a free slot"
        for lease in leases.values():
            before = self.leases.get(lease.id)
            if lease.state is LeaseState.ACTIVE and (before is None or before.state is LeaseState.WAITING):
                assert all(
                    lease.queue_key < other.queue_key for other in ungrouped if other.id in self.leases
                )
                assert not now.spend.is_spent
                if lease.group and settings.machines_per_group:
                    used = {each.machine_id for each in now.leases if each.group and each.machine_id}
                    held = {each.machine_id for each in self.leases.values() if each.group and each.is_open}
                    assert len(used) <= settings.machines_per_group or used <= held

    def check_spend(self, now, leases):
        def seconds_since(start):
            spans = (
                (max(each.acquired_at, start), each.ended_at or now.now)
                for each in leases
                if each.acquired_at
            )
            return sum(max((end - begin).total_seconds(), 0) for begin, end in spans)

        today = midnight_before(now.now)
        assert now.spend.worker_seconds == pytest.approx(seconds_since(today - timedelta(days=7)))
        assert now.spend.worker_seconds_today == pytest.approx(seconds_since(today))

    def teardown(self):
        try:
            if self.leases:
                self.check_log_tells_each_lease()
                self.check_nothing_leaks()
        finally:
            super().teardown()

    def check_log_tells_each_lease(self):
        told = defaultdict(list)
        for change in self.run(log.read_oldest(self.reader, ChangeFilter(), 10_000)).changes:
            if isinstance(change, LeaseChanged):
                told[change.lease_id].append(change.lease_state)
        for lease in self.run(self.reader.find(LEASES, LEASES.select)):
            assert told[lease.id][-1] is lease.state
            assert len(set(told[lease.id])) == len(told[lease.id])

    def check_nothing_leaks(self):
        self.cloud.failing = set()
        self.drain_or_resume(drain=True)
        for _ in range(4):
            self.pass_time(61)
        assert (self.snapshot().pool.state, self.snapshot().machines) == (PoolState.DRAINED, [])
        assert not self.cloud.machines


async def test_invariants_hold_whatever_happens(tmp_path, monkeypatch, caplog):
    files, reached = (str(tmp_path / f"{number}.db") for number in itertools.count()), Counter()

    await explore(lambda: PoolSimulation(next(files), monkeypatch, reached), examples=25, steps=30)

    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]
    assert {"ACTIVE", "WAITING", "RELEASED", "EXPIRED", "ACQUIRE_TIMEOUT"} <= set(reached)
