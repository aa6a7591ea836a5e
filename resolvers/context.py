"""What one execution knows: who is asking, and how to follow relations for them."""

from collections.abc import Awaitable, Sequence
from datetime import datetime

import strawberry

from muster.fleet.claims import reading as claim_reading
from muster.fleet.pools import queue as pool_queue
from muster.fleet.pools import reading as pool_reading
from muster.fleet.schedules.reading import ScheduleReader
from muster.fleet.wakeups.waiters import Parking, unattended
from muster.fleet.webhooks.editing import CheckStream
from muster.fleet.work import throttles
from muster.fleet.workers import reading as worker_reading
from muster.model import permissions
from muster.model.callers import Scope
from muster.model.changes import Change
from muster.model.claims import Claim
from muster.model.cursors import Cursor
from muster.model.eligibility import Eligibility
from muster.model.errors import Error, Refusal
from muster.model.paging import Page
from muster.model.pools import Lease, LeaseState, Machine, NoCapacityReason, Pool
from muster.model.selectors import Selector
from muster.model.spend import Spend
from muster.model.subjects import Definition
from muster.model.tunnels import Tunnel
from muster.model.work.records import Run, ThrottleUse
from muster.model.work.throttles import Bucket
from muster.model.workers import Worker, WorkerStats
from muster.schema.loaders import Loaders
from muster.subjects import catalogue


class Context(ScheduleReader, Loaders):
    """Its loads are batched by the store and never cached, so nothing here can go stale."""

    parking: Parking = staticmethod(unattended)
    check_stream: CheckStream
    """Set by the gateway, which alone can read a document."""

    def refused(self, refusal: Refusal) -> Error:
        for observer in self.fleet.refusal_observers:
            observer(refusal.error)
        return refusal.error

    def worker(self, worker_id: str) -> Awaitable[Worker | None]:
        return worker_reading.worker(self.fleet, self.tenant, worker_id)

    def worker_history(
        self, worker_id: str, first: int, before: Cursor | None
    ) -> Awaitable[Sequence[Change]]:
        return worker_reading.history(self.fleet, self.tenant, worker_id, first, before)

    def eligibility_at(self, worker_id: str, time: datetime) -> Awaitable[Eligibility | None]:
        return worker_reading.eligibility_at(self.fleet, self.tenant, worker_id, time)

    def bucket(self, use: ThrottleUse) -> Awaitable[Bucket]:
        return throttles.bucket(self.fleet, self.tenant, use)

    def pool(self, name: str) -> Awaitable[Pool | None]:
        return pool_reading.pool(self.fleet, self.tenant, name)

    def machine(self, machine_id: str) -> Awaitable[Machine | None]:
        return pool_reading.machine(self.fleet, self.tenant, machine_id)

    def lease(self, lease_id: str) -> Awaitable[Lease | None]:
        return pool_reading.lease(self.fleet, self.tenant, lease_id)

    def queue_position(self, lease: Lease) -> Awaitable[int | None]:
        return pool_queue.position(self.fleet, self.tenant, lease)

    def open_claims(self, worker_id: str, first: int, after: str | None) -> Awaitable[Sequence[Claim]]:
        return claim_reading.open_claims(self.fleet, self.tenant, worker_id, first, after)

    def workers_matching(self, selector: Selector) -> Awaitable[WorkerStats]:
        return worker_reading.stats_of_selector(self.fleet, self.tenant, selector)

    async def worker_of_run(self, run: Run) -> Worker | None:
        claim = await self.claim(run.claim_id)
        return await self.worker(claim.worker_id) if claim else None

    async def definition_text(self, definition: Definition) -> str:
        if definition.content.text is not None:
            return definition.content.text
        await self.make_room(definition.content.size)
        return await catalogue.long_text(self.fleet.store, self.tenant, definition)

    def machines(self, pool: str) -> Awaitable[Sequence[Machine]]:
        return pool_reading.machines(self.fleet, self.tenant, pool)

    def tunnels(self, machine: Machine) -> Awaitable[Sequence[Tunnel]]:
        return pool_reading.tunnels(self.fleet, self.tenant, machine)

    def leases(
        self,
        pool: str,
        states: tuple[LeaseState, ...] | None,
        machine_id: str | None,
        first: int,
        after: str | None,
    ) -> Awaitable[Page[Lease]]:
        return pool_reading.leases(self.fleet, self.tenant, pool, states, machine_id, first, after, self.head)

    def queue(self, pool: str, first: int, after: str | None) -> Awaitable[Page[Lease]]:
        return pool_queue.page(self.fleet, self.tenant, pool, first, after, self.head)

    def spend(self, pool: str) -> Awaitable[Spend]:
        return pool_reading.spend(self.fleet, self.tenant, pool)

    def refusing(self, pool: str) -> Awaitable[NoCapacityReason | None]:
        return pool_reading.refusing(self.fleet, self.tenant, pool)


Info = strawberry.Info[Context, None]


def allowed(info: Info, *any_of: Scope) -> Context:
    """The context, if its caller has one of these scopes."""
    context = info.context
    context.caller.require(*any_of)
    return context


def allowed_on_lease(info: Info, lease_id: str | None, *any_of: Scope) -> Context:
    """Like `allowed`, but the token of this very lease will also do."""
    return info.context if permissions.is_token_of(info.context.caller, lease_id) else allowed(info, *any_of)


def allowed_on_worker(info: Info, worker_id: str, *any_of: Scope) -> Context:
    """Like `allowed`, but the token of this very worker will also do."""
    return info.context if info.context.caller.worker_id == worker_id else allowed(info, *any_of)


def allowed_or_confined(info: Info, *any_of: Scope) -> Context:
    """Like `allowed`, but any confined token that can reach the field will also do."""
    return info.context if info.context.caller.is_confined else allowed(info, *any_of)
