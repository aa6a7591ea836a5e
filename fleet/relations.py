"""Follows the relations of records, for one caller. The API's types call these methods."""

from collections.abc import Awaitable, Sequence
from datetime import datetime

from muster.fleet.pools import read as read_pools
from muster.fleet.schedules.read import ScheduleReader
from muster.fleet.work import throttles
from muster.fleet.workers import read as read_workers
from muster.model.changes import Change
from muster.model.claims import Claim
from muster.model.cursors import Cursor
from muster.model.eligibility import Eligibility
from muster.model.paging import Page
from muster.model.pools import Lease, LeaseState, Machine, NoCapacityReason, Pool
from muster.model.selectors import Selector
from muster.model.spend import Spend
from muster.model.subjects import Definition
from muster.model.tunnels import Tunnel
from muster.model.work.records import Run
from muster.model.work.throttles import Bucket, ThrottleUse
from muster.model.workers import Worker, WorkerStats
from muster.store.queries import claims
from muster.store.queries.pools import LEASES, MACHINES, POOLS, live_machines
from muster.subjects import catalogue


class Relations(ScheduleReader):
    """All that one caller can read: it adds workers and pools to the readers of work, content and schedules.

    Loads are batched by the store and never cached, so nothing here can go stale.

    A method that only joins a batch returns the store's future. As a coroutine, it would cost a task for each
    object of a list.
    """

    def worker(self, worker_id: str) -> Awaitable[Worker | None]:
        return read_workers.worker(self.fleet, self.tenant, worker_id)

    def worker_history(
        self, worker_id: str, first: int, before: Cursor | None
    ) -> Awaitable[Sequence[Change]]:
        return read_workers.history(self.fleet, self.tenant, worker_id, first, before)

    def eligibility_at(self, worker_id: str, time: datetime) -> Awaitable[Eligibility | None]:
        return read_workers.eligibility_at(self.fleet, self.tenant, worker_id, time)

    def bucket(self, use: ThrottleUse) -> Awaitable[Bucket]:
        return throttles.bucket(self.fleet, self.tenant, use)

    def pool(self, name: str) -> Awaitable[Pool | None]:
        return self._get(POOLS, name)

    def machine(self, machine_id: str) -> Awaitable[Machine | None]:
        return self._get(MACHINES, machine_id)

    def lease(self, lease_id: str) -> Awaitable[Lease | None]:
        return self._get(LEASES, lease_id)

    def queue_position(self, lease: Lease) -> Awaitable[int | None]:
        return read_pools.queue_position(self.fleet, self.tenant, lease)

    def open_claims(self, worker_id: str, first: int, after: str | None) -> Awaitable[Sequence[Claim]]:
        self.fleet.limits.check_id("after", after)
        self.fleet.limits.check_first(first)
        return self.fleet.store.related(
            self.tenant, claims.open_of_workers, worker_id, first, after or "", rows=first
        )

    def workers_matching(self, selector: Selector) -> Awaitable[WorkerStats]:
        return read_workers.stats_of_selector(self.fleet, self.tenant, selector)

    async def worker_of_run(self, run: Run) -> Worker | None:
        claim = await self.claim(run.claim_id)
        return await self.worker(claim.worker_id) if claim else None

    async def definition_text(self, definition: Definition) -> str:
        if definition.content.text is not None:
            return definition.content.text
        await self.make_room(definition.content.size)
        return await catalogue.long_text(self.fleet.store, self.tenant, definition)

    def machines(self, pool: str) -> Awaitable[Sequence[Machine]]:
        return self.fleet.store.related(self.tenant, live_machines, pool)

    async def tunnels(self, machine: Machine) -> Sequence[Tunnel]:
        pool = await self.pool(machine.pool_name)
        return machine.tunnels_to(pool.settings.tunnels, self.fleet.address) if pool else []

    def leases(
        self,
        pool: str,
        states: tuple[LeaseState, ...] | None,
        machine_id: str | None,
        first: int,
        after: str | None,
    ) -> Awaitable[Page[Lease]]:
        return read_pools.leases(self.fleet, self.tenant, pool, states, machine_id, first, after, self.head)

    def queue(self, pool: str, first: int, after: str | None) -> Awaitable[Page[Lease]]:
        return read_pools.queue(self.fleet, self.tenant, pool, first, after, self.head)

    def spend(self, pool: str) -> Awaitable[Spend]:
        return read_pools.spend(self.fleet, self.tenant, pool)

    def refusing(self, pool: str) -> Awaitable[NoCapacityReason | None]:
        return read_pools.refusing(self.fleet, self.tenant, pool)
