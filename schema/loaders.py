"""What a type needs in order to follow a relation. `resolvers` implements it."""

from collections.abc import Awaitable, Sequence
from datetime import datetime
from typing import Protocol

import strawberry

from muster.model.changes import Change
from muster.model.cursors import Cursor, Page
from muster.model.eligibility import Eligibility
from muster.model.pools import Lease, LeaseState, Machine, Pool
from muster.model.spend import Spend
from muster.model.workers import Worker


class Loaders(Protocol):
    def worker(self, worker_id: str) -> Awaitable[Worker | None]: ...

    def worker_history(
        self, worker_id: str, first: int, before: Cursor | None
    ) -> Awaitable[Sequence[Change]]: ...

    def eligibility_at(self, worker_id: str, time: datetime) -> Awaitable[Eligibility | None]: ...

    def pool(self, name: str) -> Awaitable[Pool | None]: ...

    def machine(self, machine_id: str) -> Awaitable[Machine | None]: ...

    def machines(self, pool: str) -> Awaitable[Sequence[Machine]]: ...

    def lease(self, lease_id: str) -> Awaitable[Lease | None]: ...

    def leases(
        self, pool: str, states: tuple[LeaseState, ...] | None, first: int, after: str | None
    ) -> Awaitable[Page[Lease]]: ...

    def queue_position(self, lease: Lease) -> Awaitable[int | None]: ...

    def spend(self, pool: str) -> Awaitable[Spend]: ...


Info = strawberry.Info[Loaders, None]
